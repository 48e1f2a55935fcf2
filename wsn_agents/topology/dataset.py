"""A network as labelled arrays, for results and drawings."""

import numpy as np
import xarray as xr

from wsn_agents.topology.graph import rows
from wsn_agents.topology.network import Network

STORED_LINK_LIMIT = 200_000


def network_dataset(network: Network) -> xr.Dataset:
    """`link_nodes` holds each link once, as two node indices, and is left out of large networks."""
    dataset = xr.Dataset(
        {
            "position": (("node", "axis"), network.positions, {"units": "m"} if network.located else {}),
            "cluster": ("node", network.clusters),
            "degree": ("node", network.degrees.astype(np.int32)),
            "sink_position": (("station", "axis")[-network.sink.position.ndim :], network.sink.position),
        },
        coords={"node": network.ids, "axis": list("xyz"[: network.positions.shape[1]])},
        attrs={"located": int(network.located)},  # netCDF has no booleans
    )
    if len(network.indices) <= 2 * STORED_LINK_LIMIT:
        ends = np.column_stack([rows(network.indptr), network.indices]).astype(np.int32)
        dataset["link_nodes"] = (("link", "end"), ends[ends[:, 0] < ends[:, 1]])
    return dataset
