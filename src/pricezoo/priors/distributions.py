"""A prior distribution as a name and plain numbers."""

import inspect
import math
from numbers import Real
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, model_serializer, model_validator

from pricezoo.errors import InputError, listing, suggestion

_SIGNATURES: dict[str, dict[str, float | None]] = {
    "Normal": {"mu": 0.0, "sigma": 1.0},
    "StudentT": {"nu": None, "mu": 0.0, "sigma": 1.0},
    "HalfNormal": {"sigma": 1.0},
    "HalfStudentT": {"nu": None, "sigma": 1.0},
    "HalfCauchy": {"beta": None},
    "Exponential": {"lam": None},
    "Gamma": {"alpha": None, "beta": None},
    "InverseGamma": {"alpha": None, "beta": None},
    "LogNormal": {"mu": 0.0, "sigma": 1.0},
    "Uniform": {"lower": 0.0, "upper": 1.0},
    "LKJ": {"eta": None},
    "InverseWishart": {"nu": None, "scale": None},
}
"""The distributions that are known without asking PyMC, with their parameters' defaults."""

MATRIX_PRIORS = ("LKJ", "InverseWishart")


class Prior(BaseModel, frozen=True):
    """Any continuous PyMC distribution by name, or `LKJ` or `InverseWishart` for a matrix.

    Examples
    --------
    >>> print(Prior("Normal", mu=-2, sigma=0.5))
    Normal(mu=-2, sigma=0.5)

    In a spec file the same prior is `{dist = "Normal", mu = -2, sigma = 0.5}`.
    """

    dist: str
    params: dict[str, float]

    def __init__(self, dist: str, **params: float) -> None:
        if not isinstance(dist, str):
            raise InputError(f"A prior starts with a name, such as 'Normal', not {dist!r}.")
        for name, value in params.items():
            if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
                raise InputError(f"The {name!r} of a {dist} prior must be a number, not {value!r}.")
        defaults = _SIGNATURES.get(dist, {})
        if params.keys() <= defaults.keys():
            params = {name: v for name, v in (defaults | params).items() if v is not None}
        super().__init__(**{"dist": dist, **params})
        self._check()

    @model_validator(mode="before")
    @classmethod
    def _gather(cls, flat: Any) -> Any:
        if not isinstance(flat, dict) or "dist" not in flat:
            return flat
        return {"dist": flat["dist"], "params": {k: v for k, v in flat.items() if k != "dist"}}

    @model_serializer
    def _flatten(self) -> dict[str, str | float]:
        return {"dist": self.dist, **self.params}

    @classmethod
    def of(cls, given: object) -> Self:
        """Accept a prior, or the table that stands for one in a file."""
        if isinstance(given, cls):
            return given
        if isinstance(given, dict) and "dist" in given:
            return cls(**given)
        raise InputError(
            "Write a prior as Prior('Normal', mu=0, sigma=1), or in a file as "
            f"{{dist = 'Normal', mu = 0, sigma = 1}}; got {given!r}."
        )

    def __str__(self) -> str:
        return f"{self.dist}({', '.join(f'{k}={v:.4g}' for k, v in self.params.items())})"

    @property
    def is_builtin(self) -> bool:
        """Whether this is one of the distributions that are known without asking PyMC."""
        return self.dist in _SIGNATURES and self.params.keys() == _SIGNATURES[self.dist].keys()

    def lies_within(self, low: float, high: float = math.inf) -> bool:
        """Say whether the distribution has no mass outside those bounds."""
        if self.dist == "Uniform":
            return low <= self.params["lower"] and self.params["upper"] <= high
        if self.is_builtin:
            return self.dist not in ("Normal", "StudentT") and low <= 0 and high == math.inf
        outside = [low - step for step in (1e-9, 1.0)] + [high + 1e-9] * (high < math.inf)
        return all(value == -math.inf for value in self._log_density(outside))

    def variable(self, name: str, **options: Any) -> Any:
        """Add a variable with this prior to the PyMC model in context."""
        import pymc as pm

        return getattr(pm, self.dist)(name, **self.params, **options)

    def unnamed(self) -> Any:
        """Return the PyMC distribution, outside any model."""
        import pymc as pm

        return getattr(pm, self.dist).dist(**self.params)

    def _log_density(self, values: list[float]) -> list[float]:
        import pymc as pm
        from pytensor.compile.mode import Mode

        density = pm.logp(self.unnamed(), values)
        return list(density.eval(mode=Mode(linker="py", optimizer=None)))  # Nothing to compile.

    def _check(self) -> None:
        if self.is_builtin:
            floors = {"mu": -math.inf, "lower": -math.inf, "upper": self.params.get("lower", 0)}
            for name, value in self.params.items():
                if not math.isfinite(value) or value <= floors.get(name, 0):
                    raise InputError(f"In the prior {self}, {name} is out of range.")
            return
        if self.dist in MATRIX_PRIORS:
            raise InputError(f"A {self.dist} prior takes {' and '.join(_SIGNATURES[self.dist])}.")
        import pymc as pm

        known = [name for name in pm.distributions.continuous.__all__ if "Flat" not in name]
        if self.dist not in known:
            hint = suggestion(self.dist, [*known, *MATRIX_PRIORS])
            raise InputError(f"{self.dist!r} is not a proper, continuous distribution. {hint}")
        # PyMC passes over a parameter that it does not know, and would use its default.
        declared = inspect.signature(getattr(pm, self.dist).dist).parameters.values()
        names = [p.name for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        for name in self.params.keys() - names:
            raise InputError(f"A {self.dist} prior has no {name!r}. It takes {listing(names)}.")
        try:
            self._log_density([0.5])
        except (TypeError, ValueError) as error:
            raise InputError(f"PyMC rejects the prior {self}: {error}") from None


def stacked(name: str, priors: list[Prior]) -> Any:
    """Return a vector with those priors, made of one PyMC variable for each distribution."""
    import pymc as pm

    groups: dict[tuple[str, ...], list[int]] = {}
    for index, prior in enumerate(priors):
        groups.setdefault((prior.dist, *sorted(prior.params)), []).append(index)
    variables = [
        getattr(pm, dist)(
            name if len(groups) == 1 else f"{name}_{indices[0]}",
            **{key: np.array([priors[index].params[key] for index in indices]) for key in keys},
            shape=len(indices),
        )
        for (dist, *keys), indices in groups.items()
    ]
    order = np.argsort(np.concatenate(list(groups.values())))
    return variables[0] if len(groups) == 1 else pm.math.concatenate(variables)[order]
