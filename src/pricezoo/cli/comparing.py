"""The command that chooses a number of classes."""

from pathlib import Path
from typing import Annotated

import typer

import pricezoo as pz
from pricezoo.cli.fitting import write_results
from pricezoo.cli.shared import (
    Columns,
    Data,
    Decimal,
    Join,
    On,
    Out,
    Overwrite,
    Seed,
    Sheet,
    SpecFile,
    conclude,
    plain_errors,
    refuse_existing,
    split_option_values,
)


def classes(
    spec: SpecFile,
    data: Data,
    most: Annotated[int, typer.Option(min=2, help="Try from 1 to this many classes.")] = 5,
    out: Out = Path("results"),
    seed: Seed = None,
    columns: Columns = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    join: Join = None,
    on: On = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare numbers of latent classes or clusters, and write the chosen fit's results.

    The comparison goes to classes.csv, and each unit's class to membership.csv.
    """
    names = "fit.nc", "summary.csv", "report.html", "classes.csv", "membership.csv"
    *paths, compared, members = (out / name for name in names)
    with plain_errors():
        from pricezoo.inference.saved_table import parse_column_names

        refuse_existing([*paths, compared, members], overwrite)
        model = pz.read_spec(spec)
        table = pz.read_table(data, model, decimal=decimal, sheet=sheet, join=join, on=on)
        saved_columns = parse_column_names(split_option_values(columns), table)
        result = pz.compare_classes(model, table, range(1, most + 1), seed=seed)
        typer.echo(f"{result!r}\nThe seed was {result.best.record.seed}.")
        typer.echo(f"Wrote {pz.export(result.table, compared)}")
        typer.echo(f"Wrote {pz.export(pz.membership(result.best), members)}")
        write_results(result.best, paths, None, columns=saved_columns)
    conclude(result.best)
