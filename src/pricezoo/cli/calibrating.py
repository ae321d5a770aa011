"""The command that calibrates."""

from pathlib import Path
from typing import Annotated

import typer

import pricezoo as pz
from pricezoo.cli.shared import (
    NOT_CALIBRATED,
    Decimal,
    Join,
    On,
    Sampler,
    Sheet,
    plain_errors,
    refuse_existing,
)


def sbc(
    spec: Annotated[
        Path | None,
        typer.Argument(help="A spec file; or, alone, a study file or a folder of them."),
    ] = None,
    data: Annotated[Path | None, typer.Argument(help="The spec's data file.")] = None,
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("sbc-results"),
    replicates: Annotated[int, typer.Option(help="More detect smaller errors.")] = 200,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same result.")] = None,
    only: Annotated[str, typer.Option(help="Run only studies with this in their names.")] = "",
    sampler: Sampler = "auto",
    posterior: Annotated[
        bool, typer.Option("--posterior", help="Draw the truths from the posterior.")
    ] = False,
    decimal: Decimal = None,
    sheet: Sheet = None,
    join: Join = None,
    on: On = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start afresh.")] = False,
) -> None:
    """Calibrate one spec or, without arguments, every model; write results.csv and report.html.

    The same command resumes after an interruption. Exits with 1 if calibration fails.
    """
    with plain_errors():
        from pricezoo.options import choose_seed, whole_number
        from pricezoo.reports.calibration_page import calibration_report
        from pricezoo.reports.exports import write_csv
        from pricezoo.simulations import suite
        from pricezoo.simulations.running import FEWEST_REPLICATES

        if spec and data:
            if only:
                raise pz.InputError("--only picks from a study file. Leave it out for one spec.")
            model = pz.read_spec(spec)
            rows = pz.read_table(data, model, decimal=decimal, sheet=sheet, join=join, on=on)
            studies = {spec.stem: (model, rows)}
            every = [*studies]
        else:
            if decimal or sheet or join or on:
                raise pz.InputError(
                    "--decimal, --sheet, --join and --on apply to a data file named after a spec "
                    "file, and not to a study file's tables."
                )
            place = spec or suite.built_in_folder()
            studies, every = suite.read_studies(place, only), [*suite.entries(place)]
        # All of this comes before --overwrite deletes anything.
        suite.check(studies, sampler)
        whole_number("replicates", replicates, FEWEST_REPLICATES)
        choose_seed(seed)
        table, page, results = out / "results.csv", out / "report.html", {}
        files = suite.checkpoint_files(out, studies)
        if not all(path.exists() for path in files):
            refuse_existing([table, page], overwrite)
        for stale in [*files, table, page] if overwrite else []:
            stale.unlink(missing_ok=True)
        options = {"replicates": replicates, "sampler": sampler, "posterior": posterior}
        for name, result in suite.run(studies, files, seed, every, **options):
            typer.secho(f"{name}: {result}", fg=None if result.passed else "red")
            results[name] = result
        write_csv(suite.verdicts(results) if len(results) > 1 else result.table, table)
        typer.echo(f"Wrote {table}\nWrote {calibration_report(results, page)}")
    if not all(result.passed for result in results.values()):
        raise typer.Exit(NOT_CALIBRATED)
