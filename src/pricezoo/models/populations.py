"""How varying coefficients are distributed, where that is not one multivariate normal."""

from typing import Any, Literal

from pydantic import Field, field_validator

from pricezoo.errors import InputError, suggestion
from pricezoo.models.validation import Options
from pricezoo.options import whole_number
from pricezoo.tables.covariates import covariate_terms

MOST_SEGMENTS = 50


class _Population(Options, frozen=True):
    @field_validator("k", "most", mode="before", check_fields=False)
    @classmethod
    def _check_count(cls, given: Any, info: Any) -> int:
        if whole_number(info.field_name, given, 1 + (info.field_name == "most")) > MOST_SEGMENTS:
            raise InputError(f"{info.field_name} may be at most {MOST_SEGMENTS}, not {given}.")
        return int(given)

    def __repr__(self) -> str:
        chosen = self.model_dump(exclude_defaults=True).items()
        options = (repr(value) if name == "k" else f"{name}={value!r}" for name, value in chosen)
        return f"{type(self).__name__}({', '.join(options)})"

    __str__ = __repr__


class _Counted(_Population, frozen=True):
    k: int = Field(kw_only=False)

    def __init__(self, k: int | None = None, **options: Any) -> None:
        super().__init__(**options, **({} if k is None else {"k": k}))


class Pooled(_Population, frozen=True):
    """Everyone shares one set of coefficients. In a spec file, `population = "pooled"`."""

    kind: Literal["pooled"] = "pooled"


class Mixture(_Counted, frozen=True):
    """Each unit's coefficients come from one of `k` normal distributions.

    Parameters
    ----------
    k
        The number of components. Those that the data do not need stay nearly empty.
    of
        The grouping factor, if the formula has several. The others stay normal.

    Examples
    --------
    >>> Mixture(3)
    Mixture(3)

    In a spec file, `population = { kind = "mixture", k = 3 }`.
    """

    kind: Literal["mixture"] = "mixture"
    of: str | None = None


class DirichletProcess(_Population, frozen=True):
    """A `Mixture` whose number of components is learned, up to `most`.

    In a spec file, `population = "dirichlet_process"`.
    """

    kind: Literal["dirichlet_process"] = "dirichlet_process"
    most: int = 20
    of: str | None = None


class LatentClasses(_Counted, frozen=True):
    """Each unit belongs to one of `k` classes, whose members share their coefficients.

    In a regression, the formula's bracket names the unit and the terms that differ by class.
    Without a bracket, every term differs and each row is a unit.

    Parameters
    ----------
    k
        The number of classes.
    covariates
        A right-hand side of facts about the unit, which predict its class.
    starts
        How many starting points each chain tries.

    Examples
    --------
    >>> LatentClasses(3, covariates="age + income")
    LatentClasses(3, covariates='age + income')

    In a spec file, `population = { kind = "latent_classes", k = 3 }`.
    """

    kind: Literal["latent_classes"] = "latent_classes"
    covariates: str | None = None
    starts: int = Field(default=8, ge=1)

    @field_validator("covariates")
    @classmethod
    def _check_covariates(cls, given: str | None) -> str | None:
        return given if covariate_terms(given) else None


type Population = Pooled | Mixture | DirichletProcess | LatentClasses

_KINDS: dict[str, type[Population]] = {
    kind.model_fields["kind"].default: kind
    for kind in (Pooled, Mixture, DirichletProcess, LatentClasses)
}


def population_of(given: object) -> object:
    """Accept a population, its name, or the table that stands for it in a file."""
    if given is None or isinstance(given, _Population):
        return given
    options = {"kind": given} if isinstance(given, str) else given
    if not isinstance(options, dict):
        raise InputError(
            "population= takes Pooled(), Mixture(k), DirichletProcess() or LatentClasses(k), not "
            f"{given!r}."
        )
    if (kind := str(options.get("kind"))) not in _KINDS:
        problem = f"There is no population {kind!r}" if "kind" in options else "It needs a `kind`"
        raise InputError(f"Cannot use population={given!r}. {problem}. {suggestion(kind, _KINDS)}")
    return _KINDS[kind](**options)
