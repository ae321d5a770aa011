"""Priors on a vector of coefficients, or of sds."""

from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from pricezoo.arrays import Floats
from pricezoo.priors.distributions import Prior, stacked
from pricezoo.tables.design import Classes


class Independent(BaseModel, frozen=True):
    """Independent priors on coordinates that `basis` turns into the user's units."""

    labels: list[str]
    priors: list[Prior]
    basis: list[list[float]]

    @property
    def matrix(self) -> Floats:
        """The basis as an array."""
        return np.array(self.basis)

    def moments(self) -> tuple[Floats, Floats]:
        """Return the coordinates' means and standard deviations, if all priors are normal."""
        mean, sd = np.array([[p.params["mu"], p.params["sigma"]] for p in self.priors]).T
        return mean, sd

    def with_priors(self, priors: dict[str, Prior]) -> Self:
        """Replace some of the priors, by label."""
        pairs = zip(self.labels, self.priors, strict=True)
        return self.model_copy(update={"priors": [priors.get(*pair) for pair in pairs]})

    def by_class(self, classes: Classes) -> Independent:
        """Return the prior of the vector that `Classes.entries` reads: each class has this one."""
        terms = classes.terms.tolist()
        return Independent(
            labels=[self.labels[term] for term in terms],
            priors=[self.priors[term] for term in terms],
            basis=classes.expanded(self.matrix).tolist(),
        )

    def variable(self, name: str) -> Any:
        """Add the coordinates to the PyMC model in context, and return them in the user's units."""
        return self.matrix @ stacked(f"{name}_raw", self.priors)

    def described(self, variable: str) -> list[tuple[str, str, str]]:
        """Give each prior with what it applies to."""
        functionals = np.linalg.inv(self.matrix)
        return [
            (f"{variable}[{label}]", str(prior), _combination(weights, self.labels, label))
            for label, prior, weights in zip(self.labels, self.priors, functionals, strict=True)
        ]


def _combination(weights: Floats, labels: list[str], own: str) -> str:
    """Spell out a weighted sum of coefficients; empty if it is just the coefficient `own`."""
    parts = [
        f"{'-' if weight < 0 else '+'} {abs(weight):.3g} × {label}".replace(" 1 × ", " ", 1)
        for weight, label in zip(weights, labels, strict=True)
        if abs(weight) > 1e-9 * np.abs(weights).max()
    ]
    text = " ".join(parts[:4] + ["…"] * (len(parts) > 4)).removeprefix("+ ")
    return "" if text == own else text
