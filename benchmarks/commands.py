"""Wall seconds of each command as a whole process, on a usual table and on ten times its units."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import typer
from growth import TIMES

import pricezoo as pz

_DEMAND = (
    'model = "demand"\nprice = "price"\nformula = "log(units) ~ log(price) + (log(price) | {})"'
)
_FILES = {
    "demand.toml": _DEMAND.format("store"),
    "classes.toml": _DEMAND.format("customer"),
    "choice.toml": (Path(__file__).parents[1] / "models/choice.toml").read_text(),
    "plan.toml": '[prices]\nask = "optimal_price"\ncost = 1\nby = "store"',
}
_COMMANDS = [
    "--help",
    "fit demand.toml sales.csv --seed 1 --out demand",
    "report demand/fit.nc --cost 1 --overwrite",
    "predict demand/fit.nc sales.csv",
    "decide demand/fit.nc plan.toml",
    "prune demand.toml sales.csv --by store --top 50",
    "fit-many demand.toml sales.csv --by category --seed 1",
    "sbc demand.toml sales.csv --seed 1 --replicates 50",
    "classes classes.toml customers.csv --seed 1 --out classes",
    "fit choice.toml choices.csv --seed 1 --out choice",
    "counts choice.toml choices.csv",
    "utilities choice/fit.nc",
]


def _seconds(times: int) -> list[str]:
    """Run every command in a new folder. One that does not exit with 0 shows its code."""
    sales = pz.examples.weekly_panel(100 * times, 1, 55)
    tables = {
        "sales.csv": sales.assign(category=(sales["store"] - 1) // 20),
        "customers.csv": pz.examples.three_segments(300 * times),
        "choices.csv": pz.examples.coffee_conjoint(300 * times, 12),
    }
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.to_csv(Path(folder, name), index=False)
        for name, text in _FILES.items():
            Path(folder, name).write_text(text)
        for command in _COMMANDS:
            started, words = (
                time.perf_counter(),
                [sys.executable, "-m", "pricezoo", *command.split()],
            )
            code = subprocess.run(words, cwd=folder, stdout=subprocess.DEVNULL).returncode
            found.append(f"{time.perf_counter() - started:7.1f}" + f" (exit {code})" * bool(code))
    return found


def main() -> None:
    """Print the table."""
    for command, *seconds in zip(_COMMANDS, _seconds(1), _seconds(TIMES), strict=True):
        typer.echo(f"{command:<60}{''.join(seconds)}")


if __name__ == "__main__":
    typer.run(main)
