"""The time and size of a report, from a saved fit on the command line."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import cases
import pandas as pd
import scale
import typer

import pricezoo as pz

_MOST_MB = 3


def main(folder: Annotated[Path, typer.Argument(help="Where the data files are.")]) -> None:
    """Print the table, and exit with 1 if a report is too slow or too large."""
    cheese, camera, rows = cases.cheese(folder), cases.camera(folder), {}
    large = scale.PROBLEMS["demand"]
    problems = {
        "cheese, with a cost": (cheese.spec, cheese.table, ["--cost", "1.8"], 10),
        "camera": (camera.spec, camera.table, [], 10),
        "30,000 groups": (large.spec, large.table(), [], 30),
        "30,000 groups, with a cost": (large.spec, large.table(), ["--cost", "0.4"], 30),
    }
    for name, (spec, table, options, target) in problems.items():
        with tempfile.TemporaryDirectory() as out:
            spec.model_copy(update={"price": "price"}).fit(table, seed=1).save(
                saved := Path(out, "fit.nc")
            )
            started = time.perf_counter()
            command = [sys.executable, "-m", pz.__name__, "report", saved, *options]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            seconds, size = time.perf_counter() - started, Path(out, "report.html").stat().st_size
        rows[name] = {"seconds": seconds, "target": target, "MB": size / 1e6}
    results = pd.DataFrame.from_dict(rows, orient="index")
    typer.echo(results.round(1).to_string())
    raise typer.Exit(
        int(((results["seconds"] > results["target"]) | (results["MB"] > _MOST_MB)).any())
    )


if __name__ == "__main__":
    typer.run(main)
