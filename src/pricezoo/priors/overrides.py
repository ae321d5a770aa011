"""The priors that a user gave by name."""

from pricezoo.errors import InputError, suggestion
from pricezoo.priors.distributions import MATRIX_PRIORS, Prior

type PriorChoice = str | dict[str, Prior]
"""The name of a set, or overrides of the defaults by parameter."""


class Overrides:
    """Hands out the user's priors by name, and remembers which names were on offer."""

    def __init__(self, given: dict[str, Prior]) -> None:
        self.given = given
        self.offered: list[str] = []

    def take(self, *names: str, kind: str) -> Prior | None:
        """Return the prior under the first of `names` that the user gave."""
        self.offered += names
        name = next((name for name in names if name in self.given), None)
        if name is None:
            return None
        prior = self.given[name]
        if kind in MATRIX_PRIORS or prior.dist in MATRIX_PRIORS:
            if prior.dist != kind:
                needed = f"an {kind}" if kind in MATRIX_PRIORS else "a one-dimensional"
                raise InputError(f"{name!r} needs {needed} prior, not {prior}.")
        elif kind == "scale" and not prior.lies_within(0):
            raise InputError(f"{name!r} cannot be negative, but {prior} can. Try HalfNormal.")
        elif kind == "correlation" and not prior.lies_within(-1, 1):
            raise InputError(f"{name!r} lies between -1 and 1, but {prior} does not. Try Uniform.")
        return prior

    def take_covariance(self, name: str, size: int, *, rivals: bool) -> Prior | None:
        """Return an inverse Wishart, which rules out `rivals` on the sds and correlations."""
        if cov := self.take(name, kind="InverseWishart"):
            if rivals:
                owner = name.removesuffix("_cov")
                raise InputError(f"Give {owner!r} a prior on _cov, or on _sd and _corr; not both.")
            if cov.params["nu"] < size or not cov.params["nu"].is_integer():
                raise InputError(f"In {cov}, nu must be a whole number of at least {size}.")
        return cov

    def check_all_used(self) -> None:
        """Refuse a name that was never on offer."""
        for name in self.given.keys() - self.offered:
            hint = suggestion(name, self.offered)
            raise InputError(f"priors= names {name!r}, which this model does not have. {hint}")
