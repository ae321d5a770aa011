"""Lets `python -m pricezoo` stand for the `pricezoo` command."""

from pricezoo.cli import app

app(prog_name="pricezoo")
