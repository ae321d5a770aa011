"""What the regression specs share: a formula with groups, and row weights."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

import pandas as pd
from pydantic import model_validator

from pricezoo.arrays import Floats
from pricezoo.errors import InputError
from pricezoo.models import segmenting
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.populations import LatentClasses, Pooled
from pricezoo.tables import columns, regression, selection
from pricezoo.tables.coding import Coding
from pricezoo.tables.design import Design, Family, Rows
from pricezoo.tables.formula import Formula
from pricezoo.tables.price_level_design import append_price_levels, extend_design
from pricezoo.tables.price_levels import ConstantGroupPriceError, learn_price_levels
from pricezoo.tables.validation.accept import format_accept

if TYPE_CHECKING:
    import bambi


class Regression(FormulaSpec, frozen=True):
    """A spec with one outcome per row."""

    weights: str | None = None

    def to_bambi(self, data: pd.DataFrame, *, approximate: bool = False) -> "bambi.Model":
        """Return the same model, with the same priors, as a bambi model.

        Its table holds the coded columns under plain names, such as `log_price`. What bambi cannot
        express is refused by name. With `approximate=True` the nearest model is returned instead,
        with a warning that lists the differences.
        """
        from pricezoo.models.bambi_bridge import to_bambi

        return to_bambi(self, data, approximate=approximate)

    def rows(self, table: pd.DataFrame, coding: Coding) -> Rows:
        """Code any table for prediction."""
        table = segmenting.with_row_ids(table, "new ") if self._rows_are_units else table
        rows = regression.regression_rows(self.parsed, coding, table)
        return self._with_classes(rows, coding, table)

    def on_rows(self, design: Design, table: pd.DataFrame) -> Design:
        """Return a fitted design with another table's rows and outcomes in place of its own."""
        return replace(super().on_rows(design, table), weights=self._weights(table))

    def usable(self, data: pd.DataFrame) -> pd.DataFrame:
        """Return the rows to fit. Where each is a unit of its own, they are numbered."""
        table = super().usable(data)
        if not self._rows_are_units:
            return table
        if segmenting.ROW_ID in table and table[segmenting.ROW_ID].duplicated().any():
            raise InputError(
                f"The column {segmenting.ROW_ID!r} repeats, and latent classes without a bracket "
                "take it to number the rows. Rename it, or name the unit in a bracket."
            )
        return segmenting.with_row_ids(table)

    def adapted(self, table: pd.DataFrame) -> Self:
        """Return the spec with any correction that a pruned table calls for."""
        if selection.BELOW in table and not hasattr(self, "truncated_below"):
            raise InputError(
                "The table was pruned with a correction that only Demand can make. Prune the "
                "whole table with this spec."
            )
        if selection.WEIGHT not in table:
            return self
        own = self.weights not in (None, selection.WEIGHT)
        if own and f"“{self.weights}”" not in selection.note(table):
            raise InputError(
                f"The table was pruned without weights={self.weights!r}, so its own weights leave "
                "them out. Prune the whole table with this spec."
            )
        return self.changed(weights=selection.WEIGHT)

    def with_outcomes(self, data: pd.DataFrame) -> pd.DataFrame:
        """Check another table that has outcomes. If it was not pruned, its rows count once."""
        if self.weights == selection.WEIGHT and self.weights not in columns.require_table(data):
            data = data.assign(**{selection.WEIGHT: 1})
        return super().with_outcomes(data)

    @property
    def parsed(self) -> Formula:
        """The formula that the model follows."""
        if isinstance(self.population, Pooled):
            return replace(super().parsed, varying=())
        if self.population is None:
            return super().parsed
        return segmenting.segmented_formula(super().parsed, self.population)

    @property
    def unit(self) -> tuple[str, ...]:
        """The columns that tell apart the units of the first grouping factor."""
        return next((bracket.columns for bracket in self.parsed.varying), ())

    @property
    def _rows_are_units(self) -> bool:
        return isinstance(self.population, LatentClasses) and not super().parsed.varying

    @model_validator(mode="after")
    def _check_population(self) -> Self:
        if self.parsed.varying and self._rows_are_units and self.weights:
            raise InputError(
                "With weights=, LatentClasses needs a bracket that names the unit, as in "
                "(price | customer)."
            )
        return self

    @property
    def label_columns(self) -> list[str]:
        """The columns that are read as labels, even where they look like numbers."""
        groups = [name for varying in super().parsed.varying for name in varying.columns]
        return [*super().label_columns, *groups]

    @property
    def columns(self) -> list[str]:
        """Every column that fitting reads."""
        return [*super().columns, *filter(None, [self.weights])]

    def _design(
        self, family: Family, table: pd.DataFrame, coding: Coding | None, outcome: Floats
    ) -> Design:
        is_new, coding = coding is None, coding or self._learn(table)
        rows = self.rows(table, coding)
        design = regression.regression_design(family, self.parsed, coding, table, rows, outcome)
        design = replace(design, weights=self._weights(table))
        if is_new and self.price and design.factors and self.priors != "bayesm":
            design = self._learn_price_levels(design, table, self.price)
        return self._with_population(extend_design(design), table)

    def _learn_price_levels(self, design: Design, table: pd.DataFrame, price: str) -> Design:
        try:
            encodings = learn_price_levels(
                design,
                self.parsed,
                table,
                price,
                time=getattr(self, "time", None),
                allow_constant="price_levels" in self.accept,
            )
        except ConstantGroupPriceError as error:
            option = format_accept("price_levels", self.accept)
            raise InputError(
                f"{error} If the groups are periods, or got their prices at random, pass {option}."
            ) from None
        if isinstance(self.population, LatentClasses):  # A class has no distribution of slopes.
            encodings = {
                name: encoding.model_copy(update={"center_weights": {}})
                for name, encoding in encodings.items()
            }
        coding = design.coding.model_copy(update={"price_levels": encodings})
        rows = append_price_levels(design.rows, self.parsed, coding)
        return replace(design, coding=coding, rows=rows)

    def _weights(self, table: pd.DataFrame) -> Floats | None:
        return columns.positive(table, self.weights) if self.weights else None

    def _learn(self, table: pd.DataFrame) -> Coding:
        return self._with_traits(regression.learn_coding(self.parsed, table), table)
