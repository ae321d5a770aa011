"""The commands that only choice studies have."""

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
    SpecFile,
    conclude,
    plain_errors,
    refuse_existing,
)

Table = Annotated[Path | None, typer.Option(help="The .csv or .xlsx file to write.")]


def counts(
    spec: SpecFile,
    data: Data,
    out: Table = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    join: Join = None,
    on: On = None,
    overwrite: Overwrite = False,
) -> None:
    """Show how often each level of a choice study was chosen, without fitting anything."""
    with plain_errors():
        refuse_existing([out] if out else [], overwrite)
        model = pz.read_spec(spec)
        rows = pz.read_table(data, model, decimal=decimal, sheet=sheet, join=join, on=on)
        table = pz.counts(model, rows)  # type: ignore[arg-type]
        typer.echo(table.round(3).to_string())
        if out:
            typer.echo(f"Wrote {pz.export(table, out)}")


def utilities(
    saved: Saved,
    out: Table = None,
    scale: Annotated[str | None, typer.Option(help="As in respondent_utilities().")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write each respondent's utilities; by default to utilities.csv, beside the fit."""
    with plain_errors():
        path = out or saved.with_name("utilities.csv")
        refuse_existing([path], overwrite)
        result = pz.load(saved)
        typer.echo(f"Wrote {pz.export(pz.respondent_utilities(result, scale), path)}")
    conclude(result)
