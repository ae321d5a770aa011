"""Fit each category of a table on its own, side by side, and keep every fit that finishes."""

import hashlib
import os
import tempfile
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from pricezoo import __version__
from pricezoo.errors import InputError, listing
from pricezoo.inference import fitting
from pricezoo.inference.executors import each_outcome
from pricezoo.inference.fits import Category, Fits
from pricezoo.inference.runs import Request, monitoring
from pricezoo.inference.saved_table import ColumnNames, get_saved_columns, parse_column_names
from pricezoo.models.catalogue import added_code
from pricezoo.models.spec import Spec
from pricezoo.options import listed, one_of
from pricezoo.tables.coding import levels_in
from pricezoo.tables.columns import Level, holds_labels, require_table, spelling
from pricezoo.writing import file_names, write_file


@dataclass(frozen=True)
class Job:
    """All that a worker needs, and the name of its result."""

    label: Level
    spec: Spec
    rows: pd.DataFrame
    options: dict[str, Any]
    file: str
    extra_columns: list[str]


def fit_many(
    spec: Spec | Mapping[Any, Spec],
    data: pd.DataFrame,
    by: str | list[str],
    *,
    folder: str | Path | None = None,
    columns: ColumnNames | None = None,
    executor: Executor | None = None,
    seed: int | None = None,
    chains: int = 4,
    draws: int | None = None,
    sampler: Literal["auto", "nuts"] = "auto",
    progress: bool | None = None,
) -> Fits:
    """Fit each category or SKU on its own, in parallel. One that fails loses none of the others.

    Parameters
    ----------
    spec
        One spec for all categories, or a dictionary with one for each.
    by
        The column of categories. Those of several columns are named as in `a:b`.
    folder
        Where each fit is saved as it finishes. The same call then resumes: it fits only the
        categories that failed, did not finish, or whose rows, spec or options have changed.
    columns
        Columns to save in those files besides the ones that the spec reads, as in `Fit.save`. The
        fits in the result have all columns of `data` regardless.
    executor
        A `concurrent.futures` executor or a Dask client. By default, a local process per core.
    seed
        The same seed gives the same draws, on any executor. Each category's own seed follows from
        it and from the category's name.
    chains, draws, sampler, progress
        As in `spec.fit`.
    """
    if not isinstance(folder, str | os.PathLike | None):
        raise InputError(f"folder= takes the name of a folder, not {folder!r}.")
    jobs = jobs_for(spec, data, by, seed, chains, draws, sampler, columns)
    temporary = tempfile.TemporaryDirectory(prefix="pricezoo-") if folder is None else None
    place = Path(temporary.name if temporary else str(folder)).expanduser().resolve()
    place.mkdir(parents=True, exist_ok=True)
    waiting, errors = [job for job in jobs if not (place / job.file).exists()], {}
    with monitoring(progress) as monitor, monitor.stage("sample", "Fitting", len(waiting)):
        for job, outcome in each_outcome(executor, _run, waiting):
            monitor.advance(1)
            if isinstance(outcome, BaseException):
                errors[job.label] = outcome
            else:
                write_file(place / job.file, outcome)
    categories = {job.label: Category(place / job.file, job.spec, job.rows) for job in jobs}
    fits = Fits(":".join(listed(by)), categories, errors, temporary)
    fits.warn()
    return fits


def jobs_for(
    spec: Spec | Mapping[Any, Spec],
    data: pd.DataFrame,
    by: str | list[str],
    seed: int | None,
    chains: int = Request.chains,
    draws: int | None = None,
    sampler: str = "auto",
    columns: ColumnNames | None = None,
) -> list[Job]:
    """Check the options of `fit_many`, and return a job for each category."""
    Request.of(seed, chains, draws)
    one_of("sampler", sampler, "auto", "nuts")
    parts, extra_columns = _split(data, by), parse_column_names(columns, data)
    specs, options = _specs(spec, parts), {"chains": chains, "draws": draws, "sampler": sampler}
    if isinstance(spec, Spec):
        spec.validate_categories(data, listed(by))
    read = {name for own in specs.values() for name in {*own.columns} - {*own.label_columns}}
    for name in filter(partial(_is_spoilt, data), read & {*data.columns}):
        parts = {label: _with_numbers(rows, name) for label, rows in parts.items()}
    return [
        _job(label, specs[label], rows, seed, options, extra_columns)
        for label, rows in parts.items()
    ]


def _is_spoilt(table: pd.DataFrame, name: str) -> bool:
    """Say whether a stray cell has made text of numbers, which clean parts would take as labels."""
    try:
        holds_labels(table, name)
    except InputError:
        return True
    return False


def _with_numbers(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    numbers = pd.to_numeric(rows[name], errors="coerce")
    return rows.assign(**{name: numbers}) if numbers.count() == rows[name].count() else rows


def _split(data: pd.DataFrame, by: str | list[str]) -> dict[Level, pd.DataFrame]:
    names = listed(by)
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError("by= takes the name of a column, or a list of them.")
    levels, index = levels_in(require_table(data), names, ":".join(names))
    return dict(zip(levels.tolist(), (rows for _, rows in data.groupby(index)), strict=True))


def _specs(spec: Any, parts: dict[Level, pd.DataFrame]) -> dict[Level, Spec]:
    if not isinstance(spec, Mapping):
        spec = dict.fromkeys(parts, spec)
    given = {spelling(label): own for label, own in spec.items()}
    if wrong := [own for own in given.values() if not isinstance(own, Spec)]:
        raise InputError(f"fit_many() needs a spec, not {type(wrong[0]).__name__}.")
    if lacking := [label for label in parts if spelling(label) not in given]:
        raise InputError(f"There is no spec for {listing(map(repr, lacking))}.")
    if spare := given.keys() - map(spelling, parts):
        raise InputError(f"There are no rows for {listing(map(repr, sorted(spare)))}.")
    return {label: given[spelling(label)] for label in parts}


def _job(
    label: Level,
    spec: Spec,
    rows: pd.DataFrame,
    seed: int | None,
    options: dict[str, Any],
    extra_columns: list[str],
) -> Job:
    """Name the file for all that decides the fit, so that none is reused or replaced wrongly."""
    name = spelling(label)
    if seed is not None:
        seed = int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:4]) // 2
    options = options | {"seed": seed}
    kinds = [(column, _kind(values)) for column, values in rows.items()]
    saved_columns = get_saved_columns(spec, rows, extra_columns)
    described = __version__, label, spec.to_dict(), added_code(spec), options, kinds, saved_columns
    digest = hashlib.sha256(repr(described).encode())
    cells = rows.apply(lambda own: own.map(repr) if own.dtype == object else own)
    digest.update(pd.util.hash_pandas_object(cells).to_numpy().tobytes())
    file = f"{file_names([name])[0]}-{digest.hexdigest()[:12]}.nc"
    return Job(label, spec, rows, options, file, extra_columns)


def _kind(values: pd.Series) -> object:
    """Return a column's type or, since their order sets the baseline, the categories it uses."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return [*values.cat.remove_unused_categories().cat.categories]
    return str(values.dtype)


def _run(job: Job) -> bytes:
    """Return the saved fit itself, since a worker may not share the caller's disk."""
    result = fitting.fit_quietly(job.spec, job.rows, progress=False, **job.options)
    return result._serialize(job.extra_columns)
