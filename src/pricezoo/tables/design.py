"""The arrays that a table becomes, shared by every model."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from pricezoo.arrays import Flags, Floats, Ints
from pricezoo.tables.coding import Coding
from pricezoo.tables.columns import Level, Membership
from pricezoo.tables.constraints import Constraints
from pricezoo.tables.indexes import first_rows
from pricezoo.tables.series import Series

type Family = Literal["normal", "binary", "count", "choice"]
type Dispersion = Literal["lognormal", "negative_binomial", "none"]

_RESERVED = frozenset(
    {"chain", "draw", "sample", "term", "row", "task", "slot", "covariate", "coef", "sigma", "x"}
    | {"outcome", "observed", "shown", "rho", "alpha", "dispersion", "weights"}
)

PRICE_LEVEL_COEF, PRICE_LEVEL_DIM = "price_level_coef", "price_level_term"
"""The posterior variable of the price level columns' coefficients, and its dimension."""

STIPULATED = " class"
"""A column, named as no user's can be in a formula, that puts each row in a latent class."""


def dimension(name: str) -> str:
    """Name the dimension of a factor's levels: the factor's own name, unless that is taken."""
    return f"{name}_level" if name in _RESERVED else name.replace("/", "_")


@dataclass(frozen=True)
class Rows:
    """What prediction needs of a table, in the table's row order."""

    x: Floats
    z: tuple[Floats, ...] = ()
    """The columns whose coefficients vary, for each grouping factor."""
    members: tuple[Membership, ...] = ()
    noise: Membership | None = None
    """Each row's level of `noise_by`."""
    offset: Floats | None = None
    """The log of each row's exposure, or the correction for sampled alternatives."""
    task: Ints | None = None
    """Each alternative's choice task, numbered from 0."""
    covariates: Floats | None = None
    """Centred covariates of each respondent in the fitted table; in another, of each new one."""
    traits: Floats | None = None
    """What predicts the latent class of each new unit, centred."""
    classes: Ints | None = None
    """Each row's latent class, from 0, where that is stipulated and not inferred."""
    z_centers: dict[str, Floats] = field(default_factory=dict)
    """For factors with a varying price slope: each group's price level in that column of `z`, and
    0 in the others, shape (group, varying column). The population distribution describes the
    coefficients of `z` less these centers."""

    def center_z(
        self, factor_index: int, factor_name: str, rows: Ints | slice = slice(None)
    ) -> Floats:
        """Return the varying columns whose coefficients follow the population distribution."""
        z, centers = self.z[factor_index][rows], self.z_centers.get(factor_name)
        return z if centers is None else z - centers[self.members[factor_index].index[rows]]

    def minus(self, other: Rows) -> Rows:
        """Return rows whose linear predictor is the difference between these rows' and others'."""
        z = tuple(mine - theirs for mine, theirs in zip(self.z, other.z, strict=True))
        return replace(self, x=self.x - other.x, z=z, offset=None)


def uncenter_effects[T](effects: T, centers: Floats | None) -> T:
    """Turn effects on the columns `z - centers` into effects on `z`, whose first column is 1.

    `effects` is a NumPy or PyTensor array of shape (..., group, varying column).
    """
    if centers is None:
        return effects
    return effects - (effects * centers).sum(-1)[..., None] * np.eye(centers.shape[1])[0]  # type: ignore[operator]


@dataclass(frozen=True)
class Factor:
    """A grouping factor, and the population part of its groups' coefficients.

    Group j's own coefficients are `(predictors[j, predictor_of] * coef) @ loading` plus its
    deviation: `loading` ties a common column to the varying term that it shifts, and `predictors`
    holds the group-level multipliers, of which the first is 1.
    """

    name: str
    levels: list[Level]
    terms: list[str]
    basis: Floats
    loading: Floats
    predictors: Floats
    predictor_of: Ints
    center_weights: Floats | None = None
    """Gives each row's `Rows.z_centers` from its common columns, shape (term, varying term)."""

    @property
    def dim(self) -> str:
        """The dimension of the levels."""
        return dimension(self.name)

    @property
    def own_columns(self) -> Flags:
        """The common columns that shift every group alike, in terms that vary."""
        return self.loading.any(axis=1) & (self.predictor_of == 0)

    @property
    def lift(self) -> Floats:
        """The change in `coef` that adds 1 to a varying term in every group, by that term."""
        lift = np.linalg.pinv(self.loading * self.own_columns[:, None]) * self.own_columns
        return lift if self.center_weights is None else lift - self.center_weights.T

    def variable(self, suffix: str) -> str:
        """Name one of the factor's variables or dimensions, such as `store_sd`."""
        return f"{self.name.replace('/', '_')}_{suffix}"

    def population_part[T](self, coef: T) -> T:
        """Return each group's expected coefficients, for NumPy or PyTensor `coef[..., term]`."""
        chosen = np.eye(self.predictors.shape[1])[self.predictor_of].T
        return self.predictors @ ((coef[..., None, :] * chosen) @ self.loading)  # type: ignore[index]


@dataclass(frozen=True)
class Components:
    """A mixture of `size` normals, or a Dirichlet `process` that is cut off at that many."""

    size: int
    process: bool

    @property
    def coords(self) -> dict[str, list[Level]]:
        """The labels of its dimension."""
        return {"component": [*range(1, self.size + 1)]}


@dataclass(frozen=True)
class Classes:
    """Latent classes. Their coefficients form one vector: the shared ones, then each class's."""

    size: int
    starts: int
    varies: Flags
    """The terms that differ by class."""
    traits: list[str]
    trait_basis: Floats
    values: Floats
    """The covariates that predict membership: their labels, their basis and each unit's values."""
    shares: Floats
    """Each unit's share of the population."""

    @property
    def predictors(self) -> Floats:
        """Each unit's traits, after a 1."""
        return np.c_[np.ones(len(self.values)), self.values]

    @property
    def terms(self) -> Ints:
        """The term of each entry in the vector."""
        return np.r_[np.flatnonzero(~self.varies), np.tile(np.flatnonzero(self.varies), self.size)]

    @property
    def owners(self) -> Ints:
        """The class of each entry in the vector, from 1; for a shared one, 0."""
        counts = [(~self.varies).sum(), *[self.varies.sum()] * self.size]
        return np.arange(self.size + 1).repeat(counts)

    @property
    def entries(self) -> Ints:
        """The entry in the vector, by class and term."""
        own = (np.flatnonzero(np.isin(self.owners, [0, k + 1])) for k in range(self.size))
        return np.array([places[np.argsort(self.terms[places])] for places in own])

    def expanded(self, matrix: Floats) -> Floats:
        """Turn a change of basis for one class into the vector's. Shared terms take the average."""
        row, column = self.owners[:, None], self.owners
        share = np.where((column == 0) | (row == column), 1, (row == 0) / self.size)
        return matrix[np.ix_(self.terms, self.terms)] * share

    @property
    def coords(self) -> dict[str, list[Level]]:
        """The labels of its dimensions."""
        return {"class": [*range(1, self.size + 1)], "trait": ["Intercept", *self.traits]}


class Floor(NamedTuple):
    """The least that a normal outcome can be, on the formula's scale."""

    value: float
    censored: bool
    """Whether lower outcomes are recorded as the floor. If not, their rows are missing."""


@dataclass(frozen=True)
class Design:
    """A table ready to be fitted: checked, coded and free of pandas."""

    family: Family
    coding: Coding
    rows: Rows
    outcome: Floats
    """On the formula's scale; for choices, as `answers.py` says."""
    terms: list[str]
    """The formula's columns, followed by those of `coding.price_level_terms`."""
    parents: list[str]
    """The formula term that each column of `terms` comes from."""
    basis: Floats
    factors: tuple[Factor, ...] = ()
    noise_by: str | None = None
    covariates: list[str] = field(default_factory=list)
    covariate_basis: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    weights: Floats | None = None
    series: Series | None = None
    dispersion: Dispersion = "none"
    mixture: Components | None = None
    classes: Classes | None = None
    """How the first factor's coefficients are distributed, if not as one normal."""
    second: int = 0
    constraints: Constraints | None = None
    """For choices: as `Answers.second`, and what holds of every respondent's part-worths."""
    floor: Floor | None = None

    @property
    def formula_terms(self) -> list[str]:
        """The columns whose coefficients the posterior variable `coef` holds."""
        return self.terms[: len(self.terms) - len(self.coding.price_level_terms)]

    @property
    def observation_weights(self) -> Floats:
        """How many each row, or each choice task, counts for."""
        task = self.rows.task
        return self.row_weights if task is None else self.row_weights[first_rows(task)]

    @property
    def scaled_classes(self) -> bool:
        """Whether each latent class has its own residual scale."""
        return bool(self.classes) and self.family == "normal" and not self.noise_by

    @property
    def row_weights(self) -> Floats:
        """How many rows each row counts for."""
        return np.ones(len(self.outcome)) if self.weights is None else self.weights

    @property
    def coords(self) -> dict[str, list[Level]]:
        """The labels of every dimension of the posterior."""
        coords: dict[str, list[Level]] = {"term": [*self.formula_terms]}
        if self.coding.price_level_terms:
            coords[PRICE_LEVEL_DIM] = [*self.coding.price_level_terms]
        for factor in self.factors:
            coords[factor.dim] = factor.levels
            coords[factor.variable("term")] = coords[factor.variable("other_term")] = [
                *factor.terms
            ]
        if self.noise_by:
            coords[dimension(self.noise_by)] = self.coding.groups[self.noise_by]
        if self.covariates:
            coords["covariate"] = [*self.covariates]
        segments = self.mixture or self.classes
        return coords | (segments.coords if segments else {})
