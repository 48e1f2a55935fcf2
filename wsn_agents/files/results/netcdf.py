"""Labelled arrays to and from NetCDF."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from wsn_agents.errors import InputError

NETCDF_SUFFIXES = (".nc", ".nc4", ".netcdf")


def in_utc(data: xr.Dataset) -> xr.Dataset:
    """NetCDF and NumPy have no time zones: keep UTC, with the zone in a `timezone` attribute."""
    for name, index in data.indexes.items():
        if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
            attributes = {**data[name].attrs, "timezone": str(index.tz)}
            data = data.assign_coords({name: (name, index.tz_convert(None), attributes)})
    return data


def write_netcdf(data: xr.Dataset, path: Path) -> None:
    data = in_utc(data).drop_encoding()
    for name, variable in data.data_vars.items():
        if variable.dtype == object:  # a protocol's Python objects are kept as they print
            data[name] = variable.copy(data=np.frompyfunc(str, 1, 1)(variable.values))
    encoding = {name: _encoding(variable) for name, variable in data.variables.items()}
    # HDF5 does not recover from a failed write, so it works in memory and Python meets the disk.
    path.write_bytes(data.to_netcdf(engine="h5netcdf", encoding=encoding))


def _encoding(variable: xr.Variable) -> dict[str, Any]:
    if variable.size < 1000 or variable.dtype.kind in "OUT":  # text stays text, which cannot be compressed
        return {}
    if variable.dtype.kind == "f" and np.isnan(variable.values).mean() < 0.5:
        return {}  # measured values hardly shrink, and trying is slow
    return {"zlib": True, "complevel": 1}


def open_netcdf(path: Path) -> xr.Dataset:
    """Open without loading the values, so that their size can be checked first."""
    try:
        return xr.open_dataset(path, decode_timedelta=False)
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is damaged or is not a NetCDF file. Write or copy it again.") from error
