"""The commands that ask a saved fit for answers."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import pricezoo as pz
from pricezoo.cli.shared import (
    Data,
    Decimal,
    Join,
    On,
    Overwrite,
    Saved,
    Sheet,
    conclude,
    plain_errors,
    refuse_existing,
)


def predict(
    saved: Saved,
    data: Data,
    out: Annotated[
        Path | None,
        typer.Option(help="A .csv or .xlsx file; by default, predictions.csv beside the fit."),
    ] = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    join: Join = None,
    on: On = None,
    overwrite: Overwrite = False,
) -> None:
    """Write new rows with their expected outcome, or for clusters their density and cluster."""
    with plain_errors():
        import pandas as pd

        from pricezoo.tables.needs import Needed

        path = out or saved.with_name("predictions.csv")
        refuse_existing([path], overwrite)
        if path.suffix.lower() not in (".csv", ".xlsx"):
            raise pz.InputError(f"--out takes a name that ends in .csv or .xlsx, not {path}.")
        result = pz.load(saved)
        if isinstance(result.spec, pz.Bass):
            raise pz.InputError("Bass needs no new rows: use `pricezoo decide` with forecast.")
        needed = Needed.of(result.spec)
        if (response := getattr(result.spec, "response", None)) is not None:
            # The outcome of a future row may well be a spreadsheet error.
            outcome_only = set(response.columns).difference(result.spec.parsed.predictors)
            needed = replace(needed, unused_columns=tuple(outcome_only))
        table = pz.read_table(data, needed, decimal=decimal, sheet=sheet, join=join, on=on)
        predicted = result.predict(table)
        name = "expected" if "new_group" in predicted else "density"
        if name == "density":
            predicted["assigned_class"] = pz.membership(result, table)["assigned_class"].to_numpy()
        elif new := int(predicted["new_group"].sum()):
            typer.echo(f"In {new:,} of the {len(table):,} rows, the group is new to the fit.")
        names = {"mean": name, "lower": f"{name}_lower", "upper": f"{name}_upper"}
        predicted = predicted.rename(columns=names)
        for name in predicted.columns.intersection(table.columns):
            raise pz.InputError(f"{data} has a column {name!r} already. Rename or remove it.")
        typer.echo(f"Wrote {pz.export(pd.concat([table, predicted], axis=1), path)}")
    conclude(result)


def decide(
    saved: Saved,
    scenario: Annotated[Path, typer.Argument(help="A TOML file of questions.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder for the tables; by default, beside the fit.")
    ] = None,
    decimal: Decimal = None,
    overwrite: Overwrite = False,
) -> None:
    """Answer a scenario file's questions from a saved fit, and write a CSV table for each."""
    with plain_errors():
        from pricezoo.reports.exports import write_csv
        from pricezoo.scenarios import answers
        from pricezoo.writing import file_names

        result = pz.load(saved)
        tables = answers(result, scenario, decimal)
        paths = [(out or saved.parent / scenario.stem) / f"{n}.csv" for n in file_names(tables)]
        refuse_existing(paths, overwrite)
        for (name, table), path in zip(tables.items(), paths, strict=True):
            write_csv(table, path)
            shown = table.to_string(max_rows=12, float_format="{:,.3f}".format)
            typer.echo(f"{name}\n{shown}\nWrote {path}\n")
    conclude(result)
