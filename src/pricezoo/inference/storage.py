"""The saved fit: one NetCDF file with the draws, the table and a JSON record. Nothing is pickled.

`docs/saved-fits.md` describes the format.
"""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import h5netcdf  # type: ignore[import-untyped]
import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from pydantic import BaseModel, Field

from pricezoo import __version__
from pricezoo.errors import InputError
from pricezoo.inference.migrations import migrate_fit
from pricezoo.models.spec import AnyPriors
from pricezoo.tables.coding import Coding
from pricezoo.tables.columns import spelling
from pricezoo.tables.omitted_columns import DIGESTS_ATTRIBUTE

FORMAT = 2
_FORMAT_KEY, _RECORD_KEY, _TABLE_GROUP = "pricezoo_format", "pricezoo_record", "fitted_table"


@cache
def _versions() -> dict[str, str]:
    packages = ("numpy", "numba", "pymc", "nutpie")
    return {"pricezoo": __version__} | {name: metadata.version(name) for name in packages}


class Record(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """Everything about a fit but its draws and its table."""

    spec: dict[str, Any]
    coding: Coding
    priors: AnyPriors
    seed: int
    nuts_reason: str | None
    problems: list[str]
    rows_dropped: int
    timings: dict[str, float]
    cautions: list[str] = []
    versions: dict[str, str] = Field(default_factory=lambda: dict(_versions()))


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """Copy a table so that it will save. A column that Arrow cannot give back becomes text."""
    copy = table.loc[:, ~table.columns.map(str).duplicated()].copy()
    copy.columns, copy.attrs = [str(name) for name in copy.columns], {}
    for name in copy.columns:
        if not _survives(copy[name]):
            ordered = isinstance(copy[name].dtype, pd.CategoricalDtype)
            values = copy[name] if ordered else copy[name].astype(object)
            copy[name] = values.map(spelling, na_action="ignore")
    if not all(_survives(copy.index.get_level_values(k)) for k in range(copy.index.nlevels)):
        copy.index = pd.Index([str(label) for label in copy.index])
    return copy


def _survives(values: pd.Series | pd.Index) -> bool:
    if isinstance(values.dtype, pd.StringDtype) and values.dtype.storage == "pyarrow":
        return True
    if values.dtype in (np.float64, np.int64, bool):
        return True
    try:
        nested = pa.types.is_nested(pa.array(values, from_pandas=True).type)
        _unpacked(_packed(pd.DataFrame({"sample": values.array[:1]})))
    except pa.ArrowException, TypeError, ValueError, OverflowError:
        return False
    return not nested


def _packed(table: pd.DataFrame) -> bytes:
    table = table.copy(deep=False)
    table.attrs = {}  # Some versions of PyArrow would store them.
    arrow, sink = pa.Table.from_pandas(table), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(sink, arrow.schema, options=options) as out:
        out.write_table(arrow)
    return sink.getvalue().to_pybytes()


def _unpacked(packed: bytes) -> pd.DataFrame:
    return pa.ipc.open_file(packed).read_pandas()


def serialize_fit(idata: xr.DataTree, table: pd.DataFrame, record: Record) -> bytes:
    """Return the content of a fit's file, with checksums on the draws and the table.

    HDF5 writes to memory because it crashes the process when a write to disk fails.
    """
    tree = idata.copy()
    tree[_TABLE_GROUP] = xr.Dataset(
        {"arrow": ("byte", np.frombuffer(_packed(table), np.uint8))},
        attrs={DIGESTS_ATTRIBUTE: " ".join(table.attrs.get(DIGESTS_ATTRIBUTE, ()))},
    )
    for node in tree.subtree:
        for variable in node.data_vars.values():
            variable.encoding = {"fletcher32": variable.ndim > 0 and variable.dtype.kind in "iuf"}
    tree.attrs |= {_FORMAT_KEY: FORMAT, _RECORD_KEY: record.model_dump_json()}
    # `to_netcdf` cannot write to memory while a Dask client is open: it names a lock by the path.
    with h5netcdf.File(content := io.BytesIO(), "w") as file:
        for node in tree.subtree:
            store = xr.backends.H5NetCDFStore(file, group=node.path, mode="w")
            node.to_dataset(inherit=False).dump_to_store(store)
    return content.getvalue()


def read(path: str | Path) -> tuple[xr.DataTree, pd.DataFrame, Record]:
    """Read a saved fit's draws, table and record, in the current format."""
    with _reading(path) as file, xr.open_datatree(file, engine="h5netcdf") as tree:
        format_version, fields = _pop_record_fields(tree.attrs, path)
        table = _unpacked(np.asarray(tree[_TABLE_GROUP]["arrow"]).tobytes())
        if digests := tree[_TABLE_GROUP].attrs.get(DIGESTS_ATTRIBUTE):
            table.attrs[DIGESTS_ATTRIBUTE] = digests.split()
        idata = tree.load().drop_nodes(_TABLE_GROUP)
        idata, fields = migrate_fit(format_version, idata, table, fields)
        return idata, table, Record.model_validate(fields)


def read_record(path: str | Path) -> Record:
    """Read only the record of a fit that this version saved."""
    with _reading(path) as file, xr.open_dataset(file, engine="h5netcdf") as root:
        return Record.model_validate(_pop_record_fields(root.attrs, path)[1])


def _pop_record_fields(attrs: dict[Any, Any], path: str | Path) -> tuple[int, dict[str, Any]]:
    """Remove the format version and the record's JSON from `attrs`, and return them parsed."""
    if (format_version := int(attrs.pop(_FORMAT_KEY))) > FORMAT:
        raise InputError(
            f"{path} has format {format_version}, and this pricezoo reads {FORMAT}. Upgrade it."
        )
    return format_version, json.loads(attrs.pop(_RECORD_KEY))


@contextmanager
def _reading(path: str | Path) -> Iterator[Path]:
    if not Path(path).expanduser().is_file():
        raise InputError(f"There is no file {path}.")
    try:
        yield Path(path).expanduser()
    except InputError:
        raise
    except (OSError, KeyError, ValueError, RuntimeError, TypeError) as error:
        raise InputError(f"{path} is not a fit saved by pricezoo, or it is damaged.") from error
