"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import typer

from pricezoo.cli.calibrating import sbc
from pricezoo.cli.comparing import classes
from pricezoo.cli.conjoint import counts, utilities
from pricezoo.cli.converting import convert
from pricezoo.cli.fitting import fit, report
from pricezoo.cli.fitting_many import fit_many
from pricezoo.cli.pruning import prune
from pricezoo.cli.starting import demo, models, starter
from pricezoo.cli.using import decide, predict

app = typer.Typer(
    help="Multilevel Bayesian models for pricing and marketing.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo,
    models,
    starter,
    convert,
    prune,
    fit,
    fit_many,
    classes,
    report,
    predict,
    decide,
    counts,
    utilities,
    sbc,
):
    app.command()(command)
