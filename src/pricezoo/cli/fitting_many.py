"""The command that fits each category on its own."""

import csv
import warnings
from pathlib import Path
from typing import Annotated

import typer

import pricezoo as pz
from pricezoo.cli.shared import (
    BAD_INPUT,
    NOT_CONVERGED,
    Columns,
    Data,
    Decimal,
    Join,
    On,
    Out,
    Overwrite,
    Sampler,
    Seed,
    Sheet,
    SpecFile,
    plain_errors,
    refuse_existing,
    split_option_values,
)


def fit_many(
    spec: SpecFile,
    data: Data,
    by: Annotated[list[str], typer.Option(help="The column of categories; repeat it for more.")],
    out: Out = Path("results"),
    seed: Seed = None,
    sampler: Sampler = "auto",
    columns: Columns = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    join: Join = None,
    on: On = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit each category on its own, and write fits/, fits.csv and summaries.csv.

    The same command resumes. Exits with 2 if a category failed, or 3 if one has not converged.
    """
    with plain_errors(), warnings.catch_warnings(action="ignore", category=pz.FailureWarning):
        from pricezoo.inference.many import jobs_for
        from pricezoo.tables.needs import Needed

        folder, status, summaries = out / "fits", out / "fits.csv", out / "summaries.csv"
        model = pz.read_spec(spec)
        needed = Needed.of(model, labels=tuple(by))
        table = pz.read_table(data, needed, decimal=decimal, sheet=sheet, join=join, on=on)
        names = split_option_values(columns)
        jobs = jobs_for(model, table, by, seed, sampler=sampler, columns=names)
        files = {job.file for job in jobs}
        refuse_existing([status, summaries], overwrite or _lists_only(status, files))
        fits = pz.fit_many(
            model, table, by, folder=folder, columns=names, seed=seed, sampler=sampler
        )
        summaries.unlink(missing_ok=True)
        typer.echo(f"Wrote {pz.export(fits.table, status)}")
        if fits:
            typer.echo(f"Wrote {pz.export(fits.summary(), summaries)}")
    typer.secho(fits.verdict, fg="green" if fits.converged else "red", err=not fits.converged)
    if not fits.converged:
        raise typer.Exit(BAD_INPUT if fits.failed else NOT_CONVERGED)


def _lists_only(status: Path, files: set[str]) -> bool:
    """Say whether an earlier run's table has no fit that this run's will lack."""
    if not status.is_file():
        return False
    with status.open(encoding="utf-8-sig", errors="replace", newline="") as text:
        rows = csv.DictReader(text)
        listed = {Path(row["file"]).name for row in rows if row.get("file")}
        return {"status", "file"} <= {*(rows.fieldnames or ())} and listed <= files
