"""The commands for a new user."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import pricezoo as pz
from pricezoo.cli.fitting import write_results
from pricezoo.cli.shared import (
    Out,
    Overwrite,
    conclude,
    plain_errors,
    refuse_existing,
)

if TYPE_CHECKING:
    import pandas as pd

_QUESTIONS = {
    "demand": "How does quantity sold respond to price?",
    "win_loss": "How likely is a quote to win at a price?",
    "orders": "How many orders come in, when some periods have none?",
    "choice": "Which product does a respondent pick?",
    "maxdiff": "Which items matter most, by picks of the best and the worst?",
    "scale_usage": "What do ratings say, apart from habits of using the scale?",
    "clusters": "Which kinds of customer do some columns show?",
    "bass": "How large is a new product's market, and when will its sales peak?",
}


def models() -> None:
    """List the models."""
    for name, question in _QUESTIONS.items():
        typer.echo(f"{name:<13}{question}")
    typer.echo("\nFor a spec and a table to start from: pricezoo starter MODEL")


def starter(
    model: Annotated[str, typer.Argument(help="One of those that `pricezoo models` lists.")],
    out: Annotated[Path, typer.Option(help="The folder for the two files.")] = Path(),
    overwrite: Overwrite = False,
) -> None:
    """Write a spec to edit, and a simulated table that it fits."""
    with plain_errors():
        from pricezoo.errors import suggestion
        from pricezoo.models.catalogue import shipped
        from pricezoo.writing import atomically

        if model not in _QUESTIONS:
            raise pz.InputError(f"There is no model {model!r}. {suggestion(model, _QUESTIONS)}")
        spec, table = out / f"{model}.toml", out / f"{model}.csv"
        refuse_existing([spec, table], overwrite)
        text = (shipped("models") / spec.name).read_text(encoding="utf-8")
        [(line, example)] = re.findall(r"(# Table: pz\.examples\.(\w+)\(\))", text)
        with atomically(spec) as partial:
            partial.write_text(text.replace(line, f"# Table: {table.name}"), encoding="utf-8")
        with atomically(table) as partial:
            pz.examples.EXAMPLES[example]().to_csv(partial, index=False)
    typer.echo(f"Wrote {spec} and {table}. Next: pricezoo fit {spec} {table}")


def demo(
    out: Out = Path("pricezoo-demo"),
) -> None:
    """Simulate six stores, fit their demand, and recommend a price for each."""
    sales, truth = pz.examples.chain_sales(), pz.examples.CHAIN["elasticity"]
    current = sales[sales["week"] == sales["week"].max()]
    typer.echo(
        f"Fitting {len(sales)} simulated store-weeks. The first run compiles, for under a minute."
    )
    with plain_errors():
        spec = pz.Demand("log(units) ~ log(price) + display + (log(price) | store)", price="price")
        result = spec.fit(sales, seed=1)
        pooled = spec.changed(population=pz.Pooled()).fit(sales, seed=1)
        elasticities = pz.elasticity(result, by="store")[["mean", "lower", "upper"]]
        _print_table("Price elasticity, with 90% intervals", elasticities.assign(truth=truth))
        typer.echo(
            f"One regression for all stores gives {pz.elasticity(pooled)['mean'].iloc[0]:.2f}, "
            "because the busiest stores charge the most."
        )
        best = pz.optimal_price(result, "cost", "store", data=current)
        _print_table(
            f"The most profitable price at a unit cost of {pz.examples.CHAIN_COST:.2f}, and its "
            "gain in a week",
            best[["current_price", "price", "lower", "upper", "gain", "chance_better"]],
        )
        gain = best["gain"].sum()
        fraction = gain / (best["profit"].sum() - gain)
        typer.echo(f"These prices add {gain:.0f} a week, or {fraction:.1%} of profit.\n")
        paths = [out / f"six_stores.{suffix}" for suffix in ("nc", "csv", "html")]
        write_results(result, paths, "cost", columns=["week"])
    conclude(result)


def _print_table(title: str, table: pd.DataFrame) -> None:
    """Print every column, whatever the terminal's width."""
    typer.echo(f"\n{title}:\n\n{table.to_string(float_format='{:.2f}'.format)}\n")
