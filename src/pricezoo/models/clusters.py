"""Clusters: a mixture of normals over observed columns."""

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator, model_validator

from pricezoo.errors import InputError
from pricezoo.models.model_size import validate_cluster_size
from pricezoo.models.populations import DirichletProcess, Mixture, population_of
from pricezoo.models.segmenting import components_of
from pricezoo.models.spec import OUTCOME, AnyDesign, Spec
from pricezoo.priors.clusters import ClusterPriors, cluster_priors
from pricezoo.tables.coding import Coding
from pricezoo.tables.columns import validate_not_dates
from pricezoo.tables.formula import Terms, parse
from pricezoo.tables.points import Points, points_of

if TYPE_CHECKING:
    import pymc as pm

_FEWEST_ROWS = 10


class Clusters(Spec, frozen=True):
    """Rows that fall into clusters, each a multivariate normal with its own shape.

    A row is `N(mean_k, cov_k)` with the chance `weight_k`. The card in `models/clusters.md` gives
    the priors, columns and limits.

    Parameters
    ----------
    variables
        A list of numeric columns, or a right-hand side such as "log(spend) + visits".
    population
        `Mixture(k)`, or by default `DirichletProcess()`, which learns the number of clusters.
    priors
        Overrides by parameter.

    Examples
    --------
    >>> Clusters("log(spend) + visits", population=Mixture(3))
    Clusters('log(spend) + visits', population=Mixture(3))
    """

    model: ClassVar[str] = "clusters"
    has_kernels: ClassVar[bool] = True
    subject: ClassVar[str] = "variables"

    variables: str | tuple[str, ...] = Field(kw_only=False)
    population: Mixture | DirichletProcess = DirichletProcess()

    def __init__(self, variables: Any = None, **options: Any) -> None:
        super().__init__(**options, **({} if variables is None else {"variables": variables}))

    def graph(self, design: Points, priors: ClusterPriors) -> "pm.Model":
        """Define the model."""
        import pymc as pm

        from pricezoo.models.mixture_builders import Normals, normals

        dims = "column", "other_column"
        with pm.Model(coords=self.coords(design)) as model:
            own = normals(design.mixture, priors.components, len(design.names), "column")
            means = priors.centre.variable("centre") + own.means
            own = Normals(own.weights, means, own.covariances + np.diag(priors.rounding) ** 2)
            mean = pm.Deterministic("column_mean", own.mean, dims="column")
            own.describe(mean, "column_sd", "column_corr", dims)
            observed = pm.Data("observed", design.outcome, dims=("row", "column"))
            own.variable(OUTCOME, observed=observed, dims=("row", "column"))
        return model

    def build_design(self, table: pd.DataFrame) -> AnyDesign:
        """Return the design for a new fit, whose columns cannot be dates."""
        for name in self.columns:
            validate_not_dates(table, name)
        validate_cluster_size(self.terms)
        return super().build_design(table)

    def design(self, table: pd.DataFrame, coding: Coding | None = None) -> Points:
        """Check and code the table to be fitted."""
        if len(table) < (fewest := max(_FEWEST_ROWS, getattr(self.population, "k", 0))):
            raise InputError(f"{self.population!r} needs {fewest} rows or more.")
        return points_of(self.terms, table, coding, components_of(self.population))

    def priors_for(self, design: Points) -> ClusterPriors:
        """Return the priors as plain numbers."""
        return cluster_priors(self.priors, design)

    @property
    def terms(self) -> Terms:
        """What is clustered."""
        listed = not isinstance(self.variables, str)
        formula = parse(
            " + ".join(f"`{name}`" for name in self.variables) if listed else self.variables
        )
        if formula.response or formula.varying or not formula.common.terms:
            raise InputError("Clusters takes a list of columns, or a sum such as 'log(a) + b'.")
        return Terms(False, formula.common.terms)

    @property
    def columns(self) -> list[str]:
        """Every column that fitting reads."""
        return list(dict.fromkeys(name for part in self.terms.parts for name in part.columns))

    @property
    def label_columns(self) -> list[str]:
        """None: every column holds numbers."""
        return []

    @property
    def number_columns(self) -> list[str]:
        """Every column."""
        return self.columns

    @field_validator("variables", mode="before")
    @classmethod
    def _from_index(cls, given: Any) -> Any:
        return tuple(given) if isinstance(given, pd.Index | np.ndarray) else given

    @field_validator("population", mode="before")
    @classmethod
    def _read_population(cls, given: Any) -> Any:
        population = population_of(given) or DirichletProcess()
        if not isinstance(population, Mixture | DirichletProcess) or population.of:
            raise InputError(
                f"Clusters takes Mixture(k) or DirichletProcess(), not {population!r}."
            )
        return population

    @model_validator(mode="after")
    def _check_variables(self) -> Self:
        if not self.variables or not self.columns:
            raise InputError("Clusters needs at least one column.")
        return self
