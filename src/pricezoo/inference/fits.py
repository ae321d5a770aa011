"""The fits of many categories."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pricezoo.errors import (
    ApproximationWarning,
    ConvergenceWarning,
    FailureWarning,
    InputError,
    listing,
)
from pricezoo.inference import storage
from pricezoo.inference.convergence import CONVERGED_COLUMN, assign_converged
from pricezoo.inference.executors import JobNotRunError
from pricezoo.inference.fitting import read_fit
from pricezoo.models.spec import Spec
from pricezoo.notebooks import as_html
from pricezoo.tables.columns import Level


class Category(NamedTuple):
    """One category's saved fit, and the spec and the rows that it was fitted with."""

    path: Path
    spec: Spec
    rows: pd.DataFrame


class Fits(Mapping[Level, Any]):
    """What `fit_many` returns: a `Fit` for each category that did not fail, read when asked for.

    Each has all columns of its rows, including those that its file omits.

    Attributes
    ----------
    table
        A row for every category: its `rows` and how many were `left_out`, its `status` (converged,
        unconverged, failed or not run), any `problem` or `caution`, CPU `seconds`, and its `file`.
    failed
        The error of each category that has no fit.
    """

    def __init__(
        self,
        by: str,
        categories: dict[Level, Category],
        errors: dict[Level, BaseException],
        temporary: object = None,
    ) -> None:
        self.failed = {label: _format_failure(error) for label, error in errors.items()}
        self._temporary, rows = temporary, []
        for label, (path, _, category_rows) in categories.items():
            try:
                record = None if label in errors else storage.read_record(path)
            except InputError as error:
                record, self.failed[label] = None, f"{error} Delete it to fit this again."
            row = {
                "rows": len(category_rows),
                "status": "not run" if isinstance(errors.get(label), JobNotRunError) else "failed",
                "problem": self.failed.get(label, ""),
            }
            rows.append(row | (_described(record, path) if record else {"caution": ""}))
        names = ["rows", "left_out", "status", "problem", "caution", "seconds", "file"]
        self.table = pd.DataFrame(rows, pd.Index(list(categories), name=by), names)
        self.table["left_out"] = self.table["left_out"].astype("Int64")
        self._categories = {
            label: category for label, category in categories.items() if label not in self.failed
        }

    def __getitem__(self, label: Level) -> Any:
        if label in self.failed:
            raise KeyError(f"{label!r} has no fit: {self.failed[label]}")
        path, spec, rows = self._categories[label]
        return read_fit(path, storage.storable(spec.usable(rows)))

    def __contains__(self, label: object) -> bool:
        return label in self._categories

    def __iter__(self) -> Iterator[Level]:
        return iter(self._categories)

    def __len__(self) -> int:
        return len(self._categories)

    @property
    def converged(self) -> bool:
        """Whether every category has a fit, and each has converged."""
        return bool((self.table["status"] == "converged").all())

    @property
    def verdict(self) -> str:
        """A sentence on how many have converged, and then one for each kind of trouble."""
        done = (self.table["status"] == "converged").sum()
        return " ".join([f"{done:,} of {len(self.table):,} have converged.", *self._troubles()])

    def summary(self) -> pd.DataFrame:
        """Return every fit's `summary()`, under its category."""
        for sentence, category in self._troubles().items():
            if category is ConvergenceWarning:
                warnings.warn(sentence, category, stacklevel=2)
        return self._stacked(lambda fit: fit.summary())

    def apply(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Ask each fit the same question, such as `pz.optimal_price`, and stack the answers.

        If any fit has not converged, a stacked table has the column `converged`.
        """
        self.warn()
        return self._stacked(lambda fit: function(fit, *arguments, **options))

    def warn(self) -> None:
        """Warn of the categories that failed, have not converged, or come with a caution."""
        for sentence, kind in self._troubles().items():
            warnings.warn(sentence, kind, stacklevel=3)

    def _troubles(self) -> dict[str, type[Warning]]:
        found: dict[str, type[Warning]] = {}
        if self.failed:
            label, error = next(iter(self.failed.items()))
            found[f"There is NO fit for {listing(self.failed)}. For {label}: {error}"] = (
                FailureWarning
            )
        if unconverged := list(self.table.index[self.table["status"] == "unconverged"]):
            found[f"Do not rely on {listing(unconverged)}: NOT converged."] = ConvergenceWarning
        if len(cautions := self.table["caution"][self.table["caution"] != ""]):
            found[f"There is a caution for {listing(cautions.index)}. {cautions.iloc[0]}"] = (
                ApproximationWarning
            )
        return found

    def _stacked(self, ask: Callable[[Any], Any]) -> Any:
        if not self:
            raise InputError(self.verdict)
        answers = {}
        for label, fit in self.items():
            try:
                # The caller has issued one warning for all categories.
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    answers[label] = ask(fit)
            except InputError as error:
                raise InputError(f"For {label}: {error}") from None
        name, status = self.table.index.name, self.table["status"].to_dict()
        if "unconverged" in status.values():
            for label, answer in answers.items():
                if isinstance(answer, pd.DataFrame) and CONVERGED_COLUMN not in answer:
                    answers[label] = assign_converged(answer, status[label] == "converged")
        if all(isinstance(own, pd.DataFrame | pd.Series) for own in answers.values()):
            return pd.concat(answers, names=[name])
        return pd.Series(answers).rename_axis(name)

    def __repr__(self) -> str:
        return f"Fits by {self.table.index.name}: {self.verdict}"

    def _repr_html_(self) -> str:
        return as_html(f"Fits by {self.table.index.name}", [self.verdict], self.table)


def _format_failure(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"


def _described(record: storage.Record, path: Path) -> dict[str, object]:
    return {
        "left_out": record.rows_dropped,
        "status": "unconverged" if record.problems else "converged",
        "problem": "; ".join(record.problems),
        "caution": " ".join(record.cautions),
        "seconds": sum(record.timings.values()),
        "file": str(path),
    }
