"""Ratings corrected for how each respondent uses the scale: an ordinal probit."""

from collections.abc import Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator, model_validator

from pricezoo.arrays import Ints
from pricezoo.errors import InputError, listing
from pricezoo.models.spec import Spec
from pricezoo.priors.survey import Spacing, SurveyPriors, resolve_survey
from pricezoo.tables.coding import Coding
from pricezoo.tables.columns import Level
from pricezoo.tables.survey import Survey, point_key, read_survey

if TYPE_CHECKING:
    import pymc as pm

_FEWEST_POINTS, _MOST_POINTS, _MOST_ITEMS = 3, 101, 200


class ScaleUsage(Spec, frozen=True):
    """What respondents think of some items, apart from where and how widely they use the scale.

    Respondent i's latent ratings are `item_mean + shift_i + scale_i * z_i`, with `z_i ~ N(0, S)`,
    and each answer says between which cutpoints its latent rating lies (Rossi, Gilula and Allenby
    2001). The card in `models/scale_usage.md` gives the priors, columns and limits.

    Parameters
    ----------
    items
        The columns of ratings, all on one scale. The table has a row per respondent. Leave
        reverse-keyed items as they were answered: a habit of ticking high applies to them too.
    points
        The number of points of a scale that starts at 1; or the points themselves from low to
        high, such as `range(11)` or a list of labels.
    respondent
        The column that labels respondents in the results. By default, the table's index.
    cutpoints
        How they are spaced: "quadratic", "equal" or "free".
    priors
        Overrides by parameter, or "bayesm".

    Examples
    --------
    >>> ScaleUsage(["overall", "price", "service"], points=10)
    ScaleUsage(('overall', 'price', 'service'), points=10)
    """

    model: ClassVar[str] = "scale_usage"
    has_kernels: ClassVar[bool] = True
    observation: ClassVar[str] = "answer"
    subject: ClassVar[str] = "items"

    items: tuple[str, ...] = Field(kw_only=False)
    points: int | tuple[Level, ...]
    respondent: str | None = None
    cutpoints: Spacing = "quadratic"

    def __init__(self, items: Iterable[str] | None = None, **options: Any) -> None:
        super().__init__(**(options if items is None else options | {"items": items}))

    def graph(self, design: Survey, priors: SurveyPriors) -> "pm.Model":
        """Define the model."""
        import pymc as pm

        from pricezoo.models import survey_builders as parts

        with pm.Model(coords=self.coords(design)) as model:
            mean, cov = parts.item_population(priors)
            shift, scale = parts.usage(priors.usage)
            cutpoints = parts.cutpoints(design, priors)
            # z is split into a correlated part, which is sampled, and independent noise. Given the
            # first, the answers are independent ordered probits.
            correlated, noise_sd = parts.split(cov)
            centre = mean + shift[:, None] + scale[:, None] * correlated
            noise = parts.answers(design, centre, scale[:, None] * noise_sd, cutpoints)
            score = mean + correlated + noise_sd * noise
            pm.Deterministic("score", score, dims=("respondent", "item"))
        return model

    def design(self, table: pd.DataFrame, coding: Coding | None = None) -> Survey:
        """Check and code the table to be fitted."""
        return read_survey(table, self.items, self.scale, self.respondent)

    def priors_for(self, design: Survey) -> SurveyPriors:
        """Return the priors as plain numbers."""
        return resolve_survey(self.priors, design, self.cutpoints)

    def observed_from(self, design: Survey) -> Ints:
        """Return each answer's place on the scale, from 0."""
        return design.outcome.astype(np.int64)

    @property
    def scale(self) -> tuple[Level, ...]:
        """The points, from low to high."""
        return tuple(range(1, self.points + 1)) if isinstance(self.points, int) else self.points

    @property
    def label_columns(self) -> list[str]:
        """The columns that are read as labels, even where they look like numbers."""
        labelled = any(isinstance(point, str) for point in self.scale)
        return [*filter(None, [self.respondent]), *(self.items if labelled else ())]

    @property
    def factor_columns(self) -> list[str]:
        """The respondent column. Answers match the scale's points in any spelling."""
        return [*filter(None, [self.respondent])]

    @property
    def number_columns(self) -> list[str]:
        """The columns that are read as numbers, even where a file has a label for each."""
        return [item for item in self.items if item not in self.label_columns]

    @property
    def columns(self) -> list[str]:
        """Every column that fitting reads."""
        return [*self.items, *filter(None, [self.respondent])]

    @field_validator("items", mode="before")
    @classmethod
    def _read_items(cls, given: Any) -> Any:
        if isinstance(given, str | set | pd.DataFrame) or not isinstance(given, Iterable):
            raise InputError("items takes a list of column names, such as ['q1', 'q2', 'q3'].")
        return tuple(given)

    @field_validator("points", mode="before")
    @classmethod
    def _read_points(cls, given: Any) -> Any:
        if isinstance(given, str | set) or not isinstance(given, Integral | Iterable):
            raise InputError(
                f"points= takes a count, or a list of the points from low to high, not {given!r}."
            )
        points = int(given) if isinstance(given, Integral) else tuple(pd.Series(list(given)))
        count = points if isinstance(points, int) else len(points)
        if not _FEWEST_POINTS <= count <= _MOST_POINTS:
            raise InputError(
                f"A scale needs {_FEWEST_POINTS} to {_MOST_POINTS} points, not {count}. A list in "
                "points= names every point."
            )
        if isinstance(points, tuple):
            _check_listed(points)
        return points

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if not 2 <= len(self.items) <= _MOST_ITEMS:
            raise InputError(f"ScaleUsage takes 2 to {_MOST_ITEMS} items, not {len(self.items)}.")
        for names, option in ((self.columns, "column"), (map(point_key, self.scale), "point")):
            listed = pd.Index(list(names))
            for name in listed[listed.duplicated()]:
                raise InputError(f"The {option} {name!r} is listed twice.")
        return self


def _check_listed(points: tuple[Any, ...]) -> None:
    """Refuse what a column's `unique()` gives: an empty cell, or numbers in no order."""
    own = pd.Series(points)
    if own.isna().any() or own.isin(["", np.inf, -np.inf]).any():
        raise InputError("points= holds an empty or infinite value. List only the scale's points.")
    ordered = own.is_monotonic_increasing or own.is_monotonic_decreasing
    if pd.api.types.is_numeric_dtype(own) and not ordered:
        raise InputError(
            f"points= lists the scale from low to high, but {listing(points)} are out of order. "
            "Sort them; or, if they are codes whose order this is, write them as text."
        )
