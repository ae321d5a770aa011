"""The commands that fit and report."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pricezoo as pz
from pricezoo.cli.shared import (
    Columns,
    Data,
    Decimal,
    Join,
    On,
    Out,
    Overwrite,
    Sampler,
    Saved,
    Seed,
    Sheet,
    SpecFile,
    conclude,
    format_error,
    plain_errors,
    refuse_existing,
    split_option_values,
)

if TYPE_CHECKING:
    import pandas as pd

    from pricezoo.inference.fit import AnyFit

CostOption = Annotated[
    str | None, typer.Option(help="The unit cost, as a number or a column, to recommend prices.")
]
Quantity = Annotated[str | None, typer.Option(help="The column of units per quote or order.")]
Products = Annotated[Path | None, typer.Option(help="For choice, the market; yours comes first.")]


def fit(
    spec: SpecFile,
    data: Data,
    out: Out = Path("results"),
    seed: Seed = None,
    chains: Annotated[int, typer.Option(help="How many chains to run.")] = 4,
    draws: Annotated[
        int | None, typer.Option(help="Draws per chain, in place of running until converged.")
    ] = None,
    sampler: Sampler = "auto",
    cost: CostOption = None,
    quantity: Quantity = None,
    products: Products = None,
    columns: Columns = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
    join: Join = None,
    on: On = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit a model, and write fit.nc, summary.csv and report.html.

    fit.nc holds the columns that the spec reads, and those of --cost, --quantity and --columns.
    Exits with 2 for input that cannot be used, and with 3 if the fit has not converged.
    """
    paths = [out / name for name in ("fit.nc", "summary.csv", "report.html")]
    with plain_errors():
        from pricezoo.inference.saved_table import parse_column_names
        from pricezoo.reports.page import require_options
        from pricezoo.tables.columns import numbers, positive
        from pricezoo.tables.needs import Needed

        refuse_existing(paths, overwrite)
        model, unit_cost = pz.read_spec(spec), _cost(cost)
        require_options(model, unit_cost, products is not None, quantity)
        needed = Needed.of(model, unit_cost, quantity)
        table = pz.read_table(data, needed, decimal=decimal, sheet=sheet, join=join, on=on)
        if isinstance(unit_cost, str) and products is None:
            numbers(table, unit_cost)
        if quantity is not None:
            positive(table, quantity)
        saved_columns = parse_column_names(split_option_values(columns), table)
        out.mkdir(parents=True, exist_ok=True)
        result = model.fit(table, seed=seed, chains=chains, draws=draws, sampler=sampler)
        dropped = result.record.rows_dropped
        left_out = f", leaving out {dropped:,} {model.left_out_reason}" if dropped else ""
        typer.echo(f"Fitted {len(result.data):,} rows{left_out}, with seed {result.record.seed}.")
        write_results(
            result, paths, unit_cost, products, decimal, quantity=quantity, columns=saved_columns
        )
    conclude(result)


def report(
    saved: Saved,
    out: Annotated[
        Path | None, typer.Option(help="The page to write; by default, report.html beside the fit.")
    ] = None,
    cost: CostOption = None,
    quantity: Quantity = None,
    products: Products = None,
    sbc: Annotated[Path | None, typer.Option(help="The results folder of `pricezoo sbc`.")] = None,
    tables: Annotated[
        Path | None, typer.Option(help="Also write every table: to an .xlsx file, or a folder.")
    ] = None,
    decimal: Decimal = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the HTML report of a saved fit."""
    with plain_errors():
        page = out or saved.with_name("report.html")
        refuse_existing([page, *filter(None, [tables])], overwrite)
        result, unit_cost = pz.load(saved), _cost(cost)
        from pricezoo.inference.convergence import add_converged_column, suppress_convergence_marks
        from pricezoo.reports.page import Report
        from pricezoo.simulations.suite import read_result

        if page.resolve() == saved.resolve():
            raise pz.InputError("--out names the fit itself. Give the page a name of its own.")
        if page.suffix.lower() not in (".html", ".htm"):
            raise pz.InputError(f"--out takes a name that ends in .html, not {page}.")
        calibration = read_result(sbc) if sbc else None
        market = _market(result, products, unit_cost, decimal)
        with suppress_convergence_marks():
            made = Report(result, unit_cost, market, quantity)
            typer.echo(f"Wrote {made.write(page, calibration)}")
        if tables:
            exported = made.tables() if result.converged else add_converged_column(made.tables())
            typer.echo(f"Wrote {pz.export(exported, tables)}")
    conclude(result)


def write_results(
    result: AnyFit,
    paths: list[Path],
    cost: float | str | None,
    products: Path | None = None,
    decimal: str | None = None,
    *,
    quantity: str | None = None,
    columns: Sequence[str] = (),
) -> None:
    """Write the fit first, so that nothing after it can lose it."""
    saved, summary, page = paths
    report_columns = [name for name in (cost, quantity) if isinstance(name, str)]
    result.save(saved, columns=[*columns, *result.data.columns.intersection(report_columns)])
    for stale in (summary, page):
        stale.unlink(missing_ok=True)
    typer.echo(f"Wrote {saved}")
    typer.echo(f"Wrote {pz.export(result.summary(), summary)}")
    try:
        market = _market(result, products, cost, decimal)
        pz.report(result, page, cost=cost, products=market, quantity=quantity)
    except Exception as error:  # noqa: BLE001 - whatever it was, the user must hear that the fit is safe
        raise pz.InputError(
            f"The report failed: {format_error(error)} The fit is saved, so "
            f"`pricezoo report {saved}` can retry."
        ) from None
    typer.echo(f"Wrote {page}")


def _cost(text: str | None) -> float | str | None:
    """Read a number, which may be written as in a table, or else a column's name."""
    import pandas as pd

    from pricezoo.tables.numerals import is_ambiguous, readings

    try:
        return None if text is None else float(text)
    except ValueError:
        found = readings(pd.Series([text]))
    if found and (is_ambiguous(found) or "%" in str(text)):
        raise pz.InputError(f"--cost {text} is unclear. Write an amount per unit, such as 1299.5.")
    return float(next(iter(found.values()))[0]) if found else text


def _market(
    result: AnyFit, path: Path | None, cost: object, decimal: str | None
) -> pd.DataFrame | None:
    from pricezoo.scenarios import read_rows

    return None if path is None else read_rows(result, path, decimal, cost)
