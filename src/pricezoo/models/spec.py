"""What every model specification is, and what each must provide."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import field_validator
from pydantic.alias_generators import to_snake

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.errors import InputError, listing, suggestion
from pricezoo.models.validation import Options
from pricezoo.notebooks import as_html
from pricezoo.priors import Prior, PriorChoice, ResolvedPriors
from pricezoo.priors.clusters import ClusterPriors
from pricezoo.priors.diffusion import DiffusionPriors
from pricezoo.priors.resolve import SETS
from pricezoo.priors.survey import SurveyPriors
from pricezoo.tables.coding import Coding
from pricezoo.tables.columns import require_table
from pricezoo.tables.design import Design
from pricezoo.tables.launches import Launches
from pricezoo.tables.points import Points
from pricezoo.tables.survey import Survey
from pricezoo.tables.validation.accept import CheckName, parse_accept
from pricezoo.tables.validation.similar_labels import validate_labels

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

type Tensor = Any
"""A PyTensor variable."""
type AnyDesign = Design | Survey | Points | Launches
type AnyPriors = ResolvedPriors | SurveyPriors | ClusterPriors | DiffusionPriors

OUTCOME = "outcome"
"""The name of the observed variable in every PyMC model."""
DEFINED: dict[str, type[Spec]] = {}
"""Every spec class by its `model`. Of one that is defined again, as in a notebook, the last."""


class Spec(Options, frozen=True):
    """An immutable, serialisable description of a model. It holds no data and no draws."""

    model: ClassVar[str]
    """Its name in spec files and saved fits: by default the class's, as in `win_loss`."""
    has_kernels: ClassVar[bool] = False
    """Whether the structured sampler has kernels for the `graph` in the same class body."""
    observation: ClassVar[str] = "row"
    """The dimension of the observed variable."""
    subject: ClassVar[str]
    """The option that is given first, without its name."""

    priors: PriorChoice = "default"
    accept: tuple[CheckName, ...] = ()
    """The input checks to skip. `docs/input-checks.md` describes them."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "model" not in vars(cls):  # Under its parent's name, a saved fit would load as that.
            cls.model = to_snake(cls.__name__)
        DEFINED[cls.model] = cls

    @field_validator("priors", mode="before")
    @classmethod
    def _read_priors(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {name: Prior.of(prior) for name, prior in given.items()}
        if given is not None and str(given) not in SETS:
            raise InputError(f"There is no set of priors {given!r}. {suggestion(given, SETS)}")
        return given or "default"

    _parse_accept = field_validator("accept", mode="before")(parse_accept)

    def __repr__(self) -> str:
        chosen = [name for name in self.to_dict() if name not in ("model", self.subject)]
        options = "".join(f", {name}={getattr(self, name)!r}" for name in chosen)
        return f"{type(self).__name__}({getattr(self, self.subject)!r}{options})"

    __str__ = __repr__

    def _repr_html_(self) -> str:
        options = {key: str(value) for key, value in self.to_dict().items() if key != "model"}
        return as_html(type(self).__name__, [], pd.Series(options).to_frame("value"))

    def to_dict(self) -> dict[str, Any]:
        """Return the spec as plain values, with the keys of a spec file."""
        plain, fields = self.model_dump(mode="json"), type(self).model_fields
        chosen = {k: v for k, v in plain.items() if getattr(self, k) != fields[k].default}
        return {"model": self.model, self.subject: None, **chosen}

    def build(self, data: pd.DataFrame) -> "pm.Model":
        """Return the PyMC model of this spec for a table."""
        spec, design = self._designed(data)
        return spec.graph(design, spec.priors_for(design))

    def resolve_priors(self, data: pd.DataFrame) -> AnyPriors:
        """Return the priors as plain numbers for a table. They print readably."""
        spec, design = self._designed(data)
        return spec.priors_for(design)

    def _designed(self, data: pd.DataFrame) -> tuple[Self, AnyDesign]:
        spec = self.adapted(table := self.usable(data))
        return spec, spec.build_design(spec.fitted(table))

    def build_design(self, table: pd.DataFrame) -> AnyDesign:
        """Return the design for a new fit. Unlike `design`, this never runs for a saved fit."""
        for name in self.factor_columns:
            validate_labels(table, name, self.accept)
        return self.design(table)

    def prior_predictive(
        self, data: pd.DataFrame, *, draws: int = 500, seed: int | None = None
    ) -> "xr.DataTree":
        """Draw parameters (group `prior`) and outcomes (`prior_predictive`) from the priors."""
        import pymc as pm

        return pm.sample_prior_predictive(draws, model=self.build(data), random_seed=seed)

    def fit(
        self,
        data: pd.DataFrame,
        *,
        seed: int | None = None,
        chains: int = 4,
        draws: int | None = None,
        sampler: Literal["auto", "nuts"] = "auto",
        progress: bool | None = None,
    ) -> Any:
        """Return a `Fit`, sampled until it has converged; or warn that it has not.

        Parameters
        ----------
        data
            The table to fit.
        seed
            The same seed gives the same draws. Without one, a seed is drawn and kept in the fit.
        chains
            How many chains to run; they share the machine's cores.
        draws
            Exactly this many draws per chain, in place of running until converged.
        sampler
            "auto" takes the structured sampler wherever it covers the model, and NUTS elsewhere.
        progress
            Whether to show a progress bar. By default, only in a terminal or a notebook.
        """
        from pricezoo.inference.fitting import fit  # The one import that points to a later stage.

        return fit(
            self, data, seed=seed, chains=chains, draws=draws, sampler=sampler, progress=progress
        )

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """Every column that fitting reads."""

    @property
    @abstractmethod
    def label_columns(self) -> list[str]:
        """The columns that are read as labels, even where they look like numbers."""

    @property
    @abstractmethod
    def number_columns(self) -> list[str]:
        """The columns that are read as numbers, even where a file has a label for each."""

    @property
    def factor_columns(self) -> list[str]:
        """The columns in which each different text is a different level."""
        return self.label_columns

    @property
    def is_structured(self) -> bool:
        """Whether the structured sampler, and the closed forms, describe this spec's model.

        A subclass inherits that only for as long as it inherits its graph and observed values.
        """
        return bool(vars(self.source_of("graph", "observed_from")).get("has_kernels"))

    @classmethod
    def source_of(cls, *methods: str) -> type:
        """Return the nearest class, from this one up, whose own body has any of those methods."""
        return next(kind for kind in cls.__mro__ if vars(kind).keys() & methods)

    def usable(self, data: pd.DataFrame) -> pd.DataFrame:
        """Return the rows to fit: all of them, unless the spec says which to leave out."""
        return require_table(data, self.columns)

    def adapted(self, table: pd.DataFrame) -> Self:
        """Return the spec with any correction that a pruned table calls for."""
        return self

    def changed(self, **options: Any) -> Self:
        """Return the spec with other values of some options."""
        return type(self)(**dict(self) | options)

    def left_out(self, data: pd.DataFrame) -> int:
        """Count the rows that `usable` leaves out."""
        return 0

    @property
    def left_out_reason(self) -> str:
        """Which rows `left_out` counts, as a phrase that follows "rows"."""
        return "that the spec excludes"

    def validate_categories(self, table: pd.DataFrame, by: Sequence[str]) -> None:
        """Check what no single category shows, before `table` is split by the columns `by`."""
        for name in by:
            validate_labels(table, name, self.accept)

    def held_out(self, table: pd.DataFrame) -> Flags:
        """Mark the usable rows that are kept back, to test the fit on."""
        return np.zeros(len(table), bool)

    def fitted(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the usable rows that are not held out."""
        return table[~held] if (held := self.held_out(table)).any() else table

    @abstractmethod
    def design(self, table: pd.DataFrame, coding: Coding | None = None) -> AnyDesign:
        """Check and code the table to be fitted; with a stored coding, code it as before."""

    @abstractmethod
    def priors_for(self, design: Any) -> AnyPriors:
        """Return the priors as plain numbers, for a result of `design`."""

    @abstractmethod
    def graph(self, design: Any, priors: Any) -> "pm.Model":
        """Define the model, for the results of `design` and `priors_for`."""

    def coords(self, design: Any) -> dict[str, Any]:
        """Return the labels of the PyMC model's dimensions."""
        return design.coords | {self.observation: range(len(design.outcome))}

    def observed_from(self, design: Any) -> Floats | Ints:
        """Return the value of the PyMC model's observed variable."""
        return design.outcome

    def outcome_from(self, design: Any, observed: Floats | Ints) -> Floats:
        """Turn a value of the PyMC model's observed variable into a design's `outcome`."""
        return np.asarray(observed, float)


def entry_for[T](spec: Spec, table: Mapping[type, T]) -> T:
    """Look a spec up in a table by its class, or else by its nearest ancestor."""
    for kind in type(spec).__mro__:
        if kind in table:
            return table[kind]
    raise InputError(
        f"{type(spec).__name__} extends none of {listing((kind.__name__ for kind in table), 12)}. "
        "docs/adding-a-model.md says what a new kind of model needs."
    )
