"""Study files: TOML in which each table is a spec, with the `table` to calibrate it on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from pricezoo.errors import InputError, suggestion
from pricezoo.models.catalogue import read_toml, shipped, spec_from_dict
from pricezoo.models.spec import Spec
from pricezoo.simulations.calibration import FALSE_ALARM_RATE, Calibration
from pricezoo.simulations.checkpoints import Checkpoint
from pricezoo.simulations.examples import EXAMPLES
from pricezoo.simulations.running import sbc
from pricezoo.simulations.study import Study
from pricezoo.tables.files import read_table
from pricezoo.writing import file_names

type Studies = dict[str, tuple[Spec, pd.DataFrame]]


def built_in_folder() -> Path:
    """Return where pricezoo's own study files are."""
    return shipped("simulations/studies")


def entries(place: Path) -> dict[str, tuple[Path, Any]]:
    """Return each study's file and section, by name."""
    paths = sorted(place.glob("*.toml")) if place.is_dir() else [place]
    return {
        f"{path.stem}: {name}": (path, entry)
        for path in paths
        for name, entry in read_toml(path).items()
    }


def read_studies(place: Path, only: str = "") -> Studies:
    """Read a study file, or all in a folder. A study's name is its file's, and then its own."""
    studies = {name: _study(name, *own) for name, own in entries(place).items() if only in name}
    if not studies:
        raise InputError(f"{place} holds no study{f' with {only!r} in its name' if only else ''}.")
    return studies


def check(studies: Studies, sampler: str) -> None:
    """Refuse a study that cannot start, before any other has run."""
    for name, study in studies.items():
        with _naming(name):
            Study.of(*study, sampler, posterior=False)


def checkpoint_files(folder: Path, studies: Studies) -> list[Path]:
    """Return a checkpoint's place for each study."""
    return [folder / "replicates" / f"{name}.jsonl" for name in file_names(studies)]


def read_result(folder: Path) -> Calibration:
    """Return the one study whose results are in a folder."""
    found = list((folder / "replicates").glob("*.jsonl"))
    if len(found) != 1:
        raise InputError(f"{folder} is not the --out folder of `pricezoo sbc` for one spec.")
    return Checkpoint(found[0]).result()


def run(
    studies: Studies, checkpoints: list[Path], seed: int | None, every: list[str], **options: Any
) -> Iterator[tuple[str, Calibration]]:
    """Calibrate each study in turn. The false-alarm rate holds for all of them together.

    Each has its own seed, so that their random numbers are unrelated. That follows from its place
    among `every` study's name, so that a study picked out of a suite runs as it did there.
    """
    options["false_alarm_rate"] = FALSE_ALARM_RATE / len(studies)
    for (name, study), checkpoint in zip(studies.items(), checkpoints, strict=True):
        own = None if seed is None else seed + every.index(name)
        with _naming(name):
            result = sbc(*study, seed=own, checkpoint=checkpoint, **options)
        yield name, result


def verdicts(results: dict[str, Calibration]) -> pd.DataFrame:
    """Return a row for each study. `p_value` is its quantities' least, times their number."""
    rows = {
        name: {
            "passed": result.passed,
            "replicates": len(result.replicates),
            "raised": len(result.errors),
            "unconverged": result.unconverged,
            "rejected": result.rejected,
            "quantities": len(result.table),
            "p_value": float(f"{min(result.table['p_value'].min() * len(result.table), 1):.3g}"),
            "coverage_90": round(result.table["coverage_90"].mean(), 3),
        }
        for name, result in results.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("study")


@contextmanager
def _naming(study: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"In the study {study!r}: {error}") from error


def _study(name: str, path: Path, entry: Any) -> tuple[Spec, pd.DataFrame]:
    if not isinstance(entry, dict) or "table" not in entry:
        raise InputError(
            f"In {path}, {name!r} is not a study: a [section] with a spec's keys and a `table`. To "
            "calibrate one spec file, name a data file after it."
        )
    with _naming(name):
        options = dict(entry)
        table, spec = options.pop("table"), spec_from_dict(options)
        if isinstance(table, str):
            return spec, read_table(path.parent / table, spec)
        return spec, _example(dict(table) if isinstance(table, dict) else {})


def _example(sizes: dict[str, Any]) -> pd.DataFrame:
    if (example := str(sizes.pop("example", None))) not in EXAMPLES:
        raise InputError(
            f"The `table` must name a data file or an `example`. {suggestion(example, EXAMPLES)}"
        )
    try:
        return EXAMPLES[example](**sizes)
    except (TypeError, ValueError) as error:
        raise InputError(f"The `table` cannot be made: {error}.") from None
