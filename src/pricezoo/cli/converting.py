"""The command that turns a study's own files into a long table and its spec."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pricezoo as pz
from pricezoo.cli.shared import (
    Decimal,
    Join,
    Overwrite,
    Sheet,
    plain_errors,
    refuse_existing,
    split_option_values,
)

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("respondent", "task", "choice", "attributes", "sheet")
_LAYOUTS = {
    "cho": ("a .cho file", ("labels",)),
    "single": ("a single CSV", (*_COLUMNS, "labels", "concept")),
    "design": (
        "a design with answers",
        (*_COLUMNS, "labels", "concept", "version", "would_buy", "yes", "none"),
    ),
    "wide": ("a wide table", (*_COLUMNS, "alternatives", "available", "none_value")),
    "long": ("a long table", (*_COLUMNS, "concept")),
}


def _option(text: str) -> Any:
    return typer.Option(help=text, show_default=False)


def convert(
    data: Annotated[Path, typer.Argument(help="A .cho file, or a table of choices or answers.")],
    labels: Annotated[Path | None, _option("The names of the attributes and levels.")] = None,
    design: Annotated[Path | None, _option("The design that DATA has the answers to.")] = None,
    wide: Annotated[bool, typer.Option("--wide", help="DATA has one row for each task.")] = False,
    long: Annotated[bool, typer.Option("--long", help="DATA is long, with no codes.")] = False,
    out: Annotated[Path | None, _option("The CSV file; by default, DATA_long.csv here.")] = None,
    price: Annotated[str | None, _option("The price attribute, to be taken as a number.")] = None,
    holdout: Annotated[list[str] | None, _option("Tasks to hold out, as 3 or 3,7.")] = None,
    constants: Annotated[
        bool, typer.Option("--constants", help="Give each alternative a constant.")
    ] = False,
    join: Join = None,
    on: Annotated[str | None, _option("The second table's column of respondent ids.")] = None,
    respondent: Annotated[str | None, _option("The column of respondent ids.")] = None,
    task: Annotated[str | None, _option("The column of task ids.")] = None,
    concept: Annotated[str | None, _option("The column that numbers the concepts.")] = None,
    choice: Annotated[
        str | None, _option("The choices' column; with --design, Q for Q1...")
    ] = None,
    attributes: Annotated[list[str] | None, _option("The attributes, as brand,price.")] = None,
    version: Annotated[str | None, _option("With --design, the column of versions.")] = None,
    would_buy: Annotated[str | None, _option("With --design, B for dual responses B1...")] = None,
    yes: Annotated[str | None, _option("With --design, the answer for 'would buy'.")] = None,
    none: Annotated[
        bool, typer.Option("--none", help="With --design, the number after the last is none.")
    ] = False,
    alternatives: Annotated[list[str] | None, _option("With --wide, as car,bus,rail.")] = None,
    available: Annotated[str | None, _option("With --wide, offered for offered_1...")] = None,
    none_value: Annotated[str | None, _option("With --wide, the choice that means none.")] = None,
    loyalty: Annotated[list[str] | None, _option("Add loyalty to these, as brand,size.")] = None,
    order: Annotated[str | None, _option("With --loyalty, the column that says when.")] = None,
    carryover: Annotated[float | None, _option("With --loyalty; 0.8 by default.")] = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn a conjoint study or a scanner panel into a long table, with a spec that fits it.

    DATA is a Sawtooth .cho file or single CSV, unless --design, --wide or --long says otherwise.
    """
    with plain_errors():
        from pricezoo.tables.fielded import drafts
        from pricezoo.tables.fielded.account import account
        from pricezoo.tables.fielded.long import attribute_names
        from pricezoo.tables.fielded.sources import with_facts
        from pricezoo.writing import atomically, write_file

        stem = Path(data.name.removesuffix(".gz")).stem
        path, spec = _destinations(out or Path(f"{stem}_long.csv"), [data, labels, design, join])
        refuse_existing([path, spec], overwrite)
        factors = split_option_values(loyalty)
        if not factors and (order or carryover is not None):
            raise pz.InputError("--order and --carryover go with --loyalty. Add it, or drop them.")
        options = {
            **{"labels": labels, "respondent": respondent, "task": task, "concept": concept},
            **{"choice": choice, "attributes": split_option_values(attributes), "version": version},
            **{"would_buy": would_buy, "yes": yes, "none": none, "none_value": none_value},
            **{
                "alternatives": split_option_values(alternatives),
                "available": available,
                "sheet": sheet,
            },
        }
        layout = _layout(
            data, design, wide, long or bool(factors and not (wide or design or labels))
        )
        given = {name: value for name, value in options.items() if value}
        table, renamed = _read(layout, data, design, given, factors, decimal)
        table = with_facts(table, join, on)
        if factors:
            when = renamed.get(order or "", order)
            table = _with_loyalty(table, factors, when, 0.8 if carryover is None else carryover)
        if price:
            table, price = drafts.with_price(table, price, decimal)
        terms = ["alternative"] * constants + attribute_names(table)
        text = drafts.spec_text(table, terms, price, split_option_values(holdout))
        # The spec replaces its old version only once the table has been written.
        with atomically(spec) as partial_spec:
            partial_spec.write_text(text, encoding="utf-8")
            write_file(path, drafts.format_long_table(table))
        typer.echo(f"Read {data} as {_LAYOUTS[layout][0]}.")
        typer.echo("\n".join(account(table, price)))
    following = shlex.join(["pricezoo", "fit", str(spec), str(path)])
    typer.echo(f"Wrote {path} and {spec}.\nNext: {following}")


def _destinations(out: Path, inputs: list[Path | None]) -> tuple[Path, Path]:
    if out.is_dir() or out.suffix.lower() not in (".csv", ""):
        raise pz.InputError(f"--out takes a file's name, such as study.csv, not {out}.")
    path = out if out.suffix else out.with_suffix(".csv")
    if path.expanduser().resolve() in [own.expanduser().resolve() for own in inputs if own]:
        raise pz.InputError(f"{path} is one of the files to be read. Choose another --out.")
    return path, path.with_suffix(".toml")


def _layout(data: Path, design: Path | None, wide: bool, long: bool) -> str:
    from pricezoo.tables.fielded.cho import is_cho

    asked = [name for name, own in {"design": design, "wide": wide, "long": long}.items() if own]
    if len(asked) > 1 or (is_cho(data) and (design or wide)):
        raise pz.InputError("A .cho file, --design, --wide and --long are four layouts. Give one.")
    return "cho" if is_cho(data) else asked[0] if asked else "single"


def _read(
    layout: str,
    data: Path,
    design: Path | None,
    given: dict[str, Any],
    factors: list[str],
    decimal: str | None,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the long table, and the new names of any columns that --order might name."""
    from pricezoo.tables.fielded.panels import read_panel

    kind, allowed = _LAYOUTS[layout]
    if unused := [name for name in given if name not in allowed]:
        raise pz.InputError(
            f"--{unused[0].replace('_', '-')} does not apply to {kind}, which {data} is taken for. "
            "Leave it out, or name the layout with --design, --wide or --long."
        )
    if layout == "cho":
        return pz.read_cho(data, **given), {}
    if layout == "long":
        roles = {role: given.get(role) for role in ("respondent", "task", "concept", "choice")}
        return read_panel(
            data, roles, given.get("attributes"), factors, decimal, given.get("sheet")
        )
    renamed = {given["task"]: "task"} if "task" in given else {}
    if layout == "single":
        return pz.read_single_csv(data, decimal=decimal, **given), renamed
    if design is None:
        none = given.pop("none_value", None)
        return pz.wide_to_long(data, none=none, decimal=decimal, **given), renamed
    for name, keyword in {"choice": "choices", "would_buy": "would_buy"}.items():
        if names := split_option_values([given.pop(name, "")]):
            given[keyword] = names if len(names) > 1 else names[0]
    return pz.read_design(design, data, decimal=decimal, **given), renamed


def _with_loyalty(
    table: pd.DataFrame, factors: list[str], order: str | None, carryover: float
) -> pd.DataFrame:
    """Add the loyalty columns as the last of the attributes."""
    from pricezoo.tables.fielded.sources import require

    order = order and require(table, "order", order, "the table")
    factors = [require(table, "loyalty", name, "the table") for name in factors]
    added = pz.with_loyalty(table, factors, order=order, carryover=carryover)
    place = table.columns.get_loc("chosen")
    return added[[*table.columns[:place], *added.columns[table.shape[1] :], *table.columns[place:]]]
