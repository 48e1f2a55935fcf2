"""xarray objects as tables, so that their times and ids follow the same rules as a file's."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from wsn_agents.errors import InputError
from wsn_agents.files.layouts import TIME_NAMES, TYPE_NAMES, choose_types
from wsn_agents.files.limits import check_cells
from wsn_agents.files.networks.nodes import NODE_NAMES
from wsn_agents.files.results.netcdf import in_utc
from wsn_agents.files.settings import ReadingsFormat, option
from wsn_agents.files.tables.table import SourceTable, from_frame, key
from wsn_agents.text import listing


def labelled_table(
    source: xr.Dataset | xr.DataArray, name: str, format: ReadingsFormat, types: Sequence[str] | None
) -> tuple[SourceTable, ReadingsFormat]:
    """One array by (time, node, type), or an array by (time, node) for each type."""
    if isinstance(source, xr.DataArray):
        source = source.to_dataset(name=source.name or (types[0] if types and len(types) == 1 else "value"))
    data = in_utc(source)
    time = _dimension(data, format.time_column, TIME_NAMES)
    node = _dimension(data, format.node_column, NODE_NAMES)
    kind = _dimension(data, format.type_column, TYPE_NAMES)
    if time is None or node is None:
        raise InputError(
            f"{name} needs dimensions of time and node, and has: {listing(data.dims)}. "
            f"Name them with {option('time_column')} and {option('node_column')}."
        )
    arrays = _by_type(data, name, (time, node), kind, format.value_column)
    if types is not None:
        present = list(arrays)
        arrays = {wanted: arrays[present[i]] for wanted, i in choose_types(name, present, types).items()}
    slots, nodes = data.sizes[time], data.sizes[node]
    if not slots * nodes:
        raise InputError(f"{name} has no times or no nodes. Check the selection that made it.")
    check_cells(name, slots * nodes * len(arrays))
    times, ids = (from_frame(pd.DataFrame({"labels": data[d].values}), name).columns[0] for d in (time, node))
    if pa.types.is_timestamp(times.type) and "timezone" in data[time].attrs:
        times = times.cast(pa.timestamp(times.type.unit, data[time].attrs["timezone"]))
    rows = np.arange(slots * nodes)
    columns = [times.take(rows // nodes), ids.take(rows % nodes)]
    columns += [pa.chunked_array([array.values.astype(float).ravel()]) for array in arrays.values()]
    table = SourceTable(
        name, ["time", "node", *arrays], columns, rows // nodes, "time index", has_options=True
    )
    names = {"time_column": "time", "node_column": "node", "type_column": None, "value_column": None}
    return table, format.model_copy(update={**names, "layout": "rows"})


def _dimension(data: xr.Dataset, given: str | None, aliases: Sequence[str]) -> Hashable | None:
    names = {key(str(dimension)): dimension for dimension in data.dims}
    return next((names[alias] for alias in ([key(given)] if given else aliases) if alias in names), None)


def _by_type(
    data: xr.Dataset, name: str, plane: tuple[Hashable, Hashable], kind: Hashable | None, chosen: str | None
) -> dict[str, xr.DataArray]:
    numeric = {str(label): array for label, array in data.data_vars.items() if array.dtype.kind in "iuf"}
    usable = {label: array for label, array in numeric.items() if chosen in (None, label)}
    cubes = [label for label, array in usable.items() if set(array.dims) == {*plane, kind}]
    if len(cubes) == 1:
        cube = usable[cubes[0]].transpose(kind, *plane)
        labels = [str(label) for label in cube[kind].values]
        if len(set(labels)) < len(labels):
            raise InputError(f"{name} has a type twice among {listing(labels)}. Give each its own name.")
        return dict(zip(labels, cube, strict=True))
    planes = {
        label: array.transpose(*plane) for label, array in usable.items() if set(array.dims) == set(plane)
    }
    if cubes or not planes:
        raise InputError(
            f"{name} needs one array by time, node and type, or one by time and node for each type. "
            f"Choose from {listing(numeric) or 'none'} with {option('value_column')}."
        )
    return planes
