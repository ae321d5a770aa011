"""A fitted model."""

from functools import cached_property
from pathlib import Path
from typing import Any, cast

import pandas as pd
import xarray as xr

from pricezoo.arrays import Floats
from pricezoo.errors import InputError, suggestion
from pricezoo.inference import saved_table, storage
from pricezoo.inference.convergence import mark_unconverged, suppress_convergence_marks
from pricezoo.inference.diagnostics import diagnose
from pricezoo.inference.intervals import PROB, estimates
from pricezoo.inference.variables import Variables, joint, variables_of
from pricezoo.models.spec import OUTCOME, AnyDesign, AnyPriors, Spec
from pricezoo.notebooks import as_html
from pricezoo.writing import write_file

UNIT_GROUP = "unit_posterior"
"""Where unit-level variables go when there are too many draws to keep them all."""


class Fit[S: Spec, D: AnyDesign, P: AnyPriors]:
    """A spec, its data, its resolved priors and its draws.

    Attributes
    ----------
    spec
        The model that was fitted.
    data
        A copy of the rows that were fitted, with all their columns; after `load`, the saved ones.
    held_out
        The rows that the spec kept back.
    idata
        The draws, as an ArviZ `DataTree`.
    record
        The seed, versions and everything else that is saved beside the draws.
    """

    def __init__(
        self,
        spec: S,
        data: pd.DataFrame,
        idata: xr.DataTree,
        record: storage.Record,
        design: D | None = None,
        diagnostics: pd.DataFrame | None = None,
    ) -> None:
        self.spec, self._table, self.idata, self.record = spec, data, idata, record
        self.data, self.held_out = spec.fitted(data), data[spec.held_out(data)]
        self._design, self._diagnostics = design, diagnostics
        self._save_columns: list[str] = []
        self._save_index = False

    @property
    def converged(self) -> bool:
        """Whether each population-level parameter has R-hat ≤ 1.01, bulk and tail ESS ≥ 400."""
        return not self.record.problems

    @property
    def verdict(self) -> str:
        """A sentence on convergence."""
        if self.converged:
            return "The fit has converged."
        return (
            f"The fit has NOT converged, so do not rely on it: {'; '.join(self.record.problems)}."
        )

    @property
    def priors(self) -> P:
        """The priors, as the plain numbers that were used."""
        return cast(P, self.record.priors)

    @property
    def sampler(self) -> str:
        """`"structured"`, or `"nuts"` for the reason in `record.nuts_reason`."""
        return "nuts" if self.record.nuts_reason else "structured"

    @property
    def timings(self) -> dict[str, float]:
        """CPU seconds by stage: `prepare`, `compile`, `sample` (with warm-up) and `diagnose`."""
        return self.record.timings

    @property
    def design(self) -> D:
        """The fitted table as arrays."""
        self._design = self._design or cast(D, self.spec.design(self.data, self.record.coding))
        return self._design

    @cached_property
    def variables(self) -> Variables:
        """The names and dimensions of what was drawn."""
        return variables_of(self.design, self.priors)

    @cached_property
    def draws(self) -> xr.Dataset:
        """Every variable, in the draws for which unit-level variables were kept."""
        units = self.idata[UNIT_GROUP].to_dataset() if UNIT_GROUP in self.idata else None
        return joint(self.idata["posterior"].to_dataset(), units)

    @mark_unconverged
    def summary(self, variable: str | None = None, *, prob: float = PROB) -> pd.DataFrame:
        """Summarise the population-level parameters or one variable, such as `"store_coef"`.

        The columns are `mean`, `sd`, `lower`, `upper`, `ess_bulk`, `ess_tail` and `r_hat`.
        """
        draws = self.idata["posterior"].to_dataset()
        names = list(self.variables.population)
        if variable is not None:
            names, draws = [variable], draws if variable in draws else self.draws
            if variable not in draws.data_vars:
                hint = suggestion(variable, draws.data_vars)
                raise InputError(f"The fit has no variable {variable!r}. {hint}")
        labels, values = self.variables.scalars(draws, names)
        known = None if variable else self._diagnostics
        checks = diagnose(labels, values) if known is None else known
        flat = values.reshape(values.shape[0] * values.shape[1], -1).T
        table = estimates(flat, checks.index, prob)
        table.insert(1, "sd", flat.std(axis=1, ddof=min(flat.shape[1] - 1, 1), dtype=float))
        return pd.concat([table, checks], axis=1)

    def save(
        self,
        path: str | Path,
        *,
        columns: saved_table.ColumnNames | None = None,
        keep_index: bool | None = None,
    ) -> None:
        """Write the fit, with the columns that its spec reads, to one NetCDF file.

        An existing file is replaced atomically. A failed write raises `OSError`, and changes
        neither that file nor the fit.

        Parameters
        ----------
        path
            The file to write.
        columns
            Other columns to save, such as a cost. By default none or, for a loaded fit, all that
            it was saved with.
        keep_index
            Whether to save an index of text that the spec does not read, such as email addresses.
            By default, row numbers replace it, unless the fit was loaded with it.
        """
        write_file(path, self._serialize(columns, keep_index))

    def _serialize(
        self, columns: saved_table.ColumnNames | None, keep_index: bool | None = None
    ) -> bytes:
        """Return the content of the file that `save` writes."""
        names = self._save_columns if columns is None else columns
        table = saved_table.select_saved_table(
            self.spec,
            self._table,
            saved_table.parse_column_names(names, self._table),
            self._save_index if keep_index is None else keep_index,
        )
        saved_table.validate_custom_spec(self.spec, table, self.record.coding)
        return storage.serialize_fit(self.idata, table, self.record)

    def _by_draw(self, values: Floats) -> xr.DataArray:
        """Label values by draw, with the chains end to end, and then by observation."""
        coords = {dim: self.draws[dim] for dim in ("chain", "draw")}
        shaped = values.reshape(len(coords["chain"]), len(coords["draw"]), -1)
        return xr.DataArray(shaped, coords, ("chain", "draw", self.spec.observation), OUTCOME)

    def __repr__(self) -> str:
        sizes = self.idata["posterior"].sizes
        dropped = f" ({self.record.rows_dropped:,} left out)" if self.record.rows_dropped else ""
        return (
            f"Fit of {self.spec!r}\n{len(self.data):,} rows{dropped}; {sizes['chain']} × "
            f"{sizes['draw']:,} draws from the {self.sampler} sampler, seed {self.record.seed}.\n"
            f"{self.verdict}"
        )

    def _repr_html_(self) -> str:
        title, *lines = repr(self).rsplit("\n", 2)
        with suppress_convergence_marks():
            return as_html(title, lines[::-1], self.summary())


type AnyFit = Fit[Any, Any, Any]


def kind_of(given: object) -> str:
    """Name what was given in place of a certain kind of fit."""
    if isinstance(given, Fit):
        return f"a fit of {type(given.spec).__name__}"
    return f"{type(given).__name__}. Call spec.fit(data) first"
