"""What the commands share: options, exit codes and the handling of errors."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import pricezoo as pz

if TYPE_CHECKING:
    from pricezoo.inference.fit import AnyFit

NOT_CALIBRATED, BAD_INPUT, NOT_CONVERGED = 1, 2, 3

Saved = Annotated[Path, typer.Argument(metavar="FIT.nc", help="A saved fit.")]
SpecFile = Annotated[Path, typer.Argument(help="A TOML file that describes the model.")]
Out = Annotated[Path, typer.Option(help="The folder for the results.")]
Seed = Annotated[int | None, typer.Option(help="The same seed gives the same draws.")]
Data = Annotated[Path, typer.Argument(help="A CSV, TSV, Excel, Parquet or SPSS file.")]
Sheet = Annotated[str | None, typer.Option(help="The workbook's sheet.")]
Join = Annotated[Path | None, typer.Option(help="A second table, of store or respondent facts.")]
On = Annotated[str | None, typer.Option(help="The column that the two tables share.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing results.")]
Sampler = Annotated[Literal["auto", "nuts"], typer.Option(help="Which sampler.")]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark, where a file leaves it open.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(help="Columns to save besides those that the spec reads, as cost,region."),
]


@contextmanager
def plain_errors() -> Iterator[None]:
    """Show a problem with the input, or with the disk, as one message."""
    try:
        with warnings.catch_warnings(action="ignore", category=pz.ConvergenceWarning):
            yield
    except (pz.InputError, OSError, MemoryError) as error:
        typer.secho(f"Error: {format_error(error)}", fg="red", err=True)
        raise typer.Exit(BAD_INPUT) from None


def format_error(error: Exception) -> str:
    """Return the message to show for an exception."""
    if isinstance(error, FileExistsError):
        return f"{error.filename} is a file, where a folder is needed. Choose another name."
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return "There is not enough memory for this." if isinstance(error, MemoryError) else str(error)


def split_option_values(values: list[str] | None) -> list[str]:
    """Return the items of an option that may be repeated, or separated by commas."""
    return [item.strip() for value in values or () for item in value.split(",") if item.strip()]


def refuse_existing(paths: list[Path], overwrite: bool) -> None:
    """Stop before any work, if it would replace a file unasked."""
    for path in paths:
        if path.exists() and not overwrite:
            raise pz.InputError(f"{path} exists. Choose another --out, or pass --overwrite.")


def conclude(result: AnyFit) -> None:
    """Say whether the fit has converged, and exit accordingly."""
    typer.secho(result.verdict, fg="green" if result.converged else "red", err=not result.converged)
    if caution := getattr(result, "caution", ""):
        typer.secho(caution, fg="yellow")
    if not result.converged:
        raise typer.Exit(NOT_CONVERGED)
