"""The likelihood of whole groups in a model with latent classes, which are summed out."""

from dataclasses import replace

import numpy as np

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.checks.marginal import Marginal
from pricezoo.errors import InputError
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.membership import unit_log_likelihood
from pricezoo.inference.prediction import Posterior
from pricezoo.tables.design import Rows
from pricezoo.tables.indexes import first_rows
from pricezoo.tables.sums import adder


class ClassMarginal(Marginal):
    """For groups that hold whole units."""

    def __init__(self, fit: FormulaFit, group: Ints) -> None:
        super().__init__(fit, group)
        if self._own_noise:
            raise InputError("With LatentClasses, whole levels of noise_by= cannot be left out.")

    def log_likelihood(
        self, posterior: Posterior, wanted: Flags, held_out: Rows | None = None
    ) -> Floats:
        """Return the wanted groups' log likelihood, by group and draw. It is exact."""
        design = self._fit.design
        design = replace(design, rows=replace(design.rows, noise=(held_out or design.rows).noise))
        by_unit = unit_log_likelihood(self._fit.spec, replace(posterior, design=design))
        group = self._group[first_rows(design.rows.members[0].index)]
        return (adder(group) @ by_unit)[np.flatnonzero(wanted)]
