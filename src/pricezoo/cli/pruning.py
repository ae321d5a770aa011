"""The command that prunes a table."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import pricezoo as pz
from pricezoo.cli.shared import (
    NOT_CONVERGED,
    Data,
    Decimal,
    Join,
    On,
    Overwrite,
    Seed,
    Sheet,
    SpecFile,
    plain_errors,
    refuse_existing,
)


def prune(
    spec: SpecFile,
    data: Data,
    by: Annotated[str | None, typer.Option(help="The column of items; by default, rows.")] = None,
    top: Annotated[int | None, typer.Option(help="Keep this many, the most popular.")] = None,
    above: Annotated[float | None, typer.Option(help="Keep those above this share.")] = None,
    cumulative: Annotated[float | None, typer.Option(help="Keep the top, to this share.")] = None,
    random: Annotated[int | None, typer.Option(help="Keep this many, by lot.")] = None,
    proportional: Annotated[
        int | None, typer.Option(help="The same, with chances by share.")
    ] = None,
    alternatives: Annotated[int | None, typer.Option(help="Sample this many in each task.")] = None,
    rest: Annotated[
        Literal["drop", "other"], typer.Option(help="What becomes of the rest.")
    ] = "drop",
    correction: Annotated[
        Literal["auto", "truncation", "weights", "none"], typer.Option(help="As in prune().")
    ] = "auto",
    compare: Annotated[
        bool, typer.Option("--compare", help="Also fit both tables, and show what moves.")
    ] = False,
    out: Annotated[Path, typer.Option(help="The .csv or .xlsx file to write.")] = Path(
        "pruned.csv"
    ),
    seed: Seed = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    join: Join = None,
    on: On = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a table with some of its items, and a record of that for `pricezoo fit` to use."""
    given = {"top": top, "above": above, "cumulative": cumulative, "random": random}
    rule: Any = {k: v for k, v in (given | {"proportional": proportional}).items() if v is not None}
    with plain_errors():
        from pricezoo.tables import selection
        from pricezoo.tables.needs import Needed

        refuse_existing([out], overwrite)
        model: Any = pz.read_spec(spec)
        needed = Needed.of(model, by)
        table = pz.read_table(data, needed, decimal=decimal, sheet=sheet, join=join, on=on)
        if alternatives is None:
            kept = pz.prune(model, table, by, rest=rest, correction=correction, seed=seed, **rule)
        elif rule:
            raise pz.InputError("Give --alternatives or a rule for the items, not both.")
        elif (rest, correction) != ("drop", "auto"):
            raise pz.InputError("--rest and --correction go with a rule, not with --alternatives.")
        else:
            kept = pz.sample_alternatives(model, table, alternatives, by, seed=seed)
        typer.echo(f"{selection.note(kept) or 'Everything was kept.'} {selection.caution(kept)}")
        # An export starts with the index, and the file is to have only the table's own columns.
        typer.echo(f"Wrote {pz.export(kept.set_index(kept.columns[0]), out)}")
        if compare:
            found = pz.pruning_sensitivity(model, table, by, {"pruned": kept}, seed=seed)
            typer.echo(repr(found))
            raise typer.Exit(0 if found.rules["converged"].all() else NOT_CONVERGED)
