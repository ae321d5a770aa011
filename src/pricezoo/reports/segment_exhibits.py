"""The pictures of latent classes, mixtures and clusters."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from pricezoo.arrays import spaced
from pricezoo.decisions import densities
from pricezoo.decisions.segmentation import Segmentation, segmentation
from pricezoo.decisions.segments import TINY, profile_table, size_table
from pricezoo.errors import InputError
from pricezoo.inference.cluster_fit import ClusterFit
from pricezoo.inference.fit import AnyFit, kind_of
from pricezoo.inference.formula_fit import FormulaFit, require_fit
from pricezoo.inference.intervals import PROB, crossed, estimates
from pricezoo.reports import charts, segment_charts
from pricezoo.reports.exhibits import MEANS, Exhibit

_MOST_PANELS, _MOST_PAIRS, _MOST_POINTS = 24, 6, 600


def segments(fit: AnyFit, found: Segmentation | None = None) -> Exhibit:
    """Plot each class's or component's share of the population."""
    table = size_table(found or segmentation(fit, "segments"), PROB)
    kind = table.index.name
    caption = (
        f"{MEANS} In the table, “assigned” counts the units for which a {kind} is the likeliest, "
        "and “certainty” is their average chance of being in it."
    )
    if kind == "component":
        caption += (
            " Components that overlap describe a shape, and are not separate kinds of customer. "
            f"Those under {TINY:.0%}, or to which no unit is assigned, are not drawn."
        )
    shown = notable(table)
    shares = 100 * shown[["mean", "lower", "upper"]].rename(lambda label: f"{kind} {label}")
    figure = charts.intervals(shares, "share of the population, %", reference=0)
    return Exhibit(f"The size of each {kind}", caption, figure, table)


def notable(sizes: pd.DataFrame) -> pd.DataFrame:
    """Leave a mixture's spare components out of the table of `segments`."""
    return sizes if sizes.index.name == "class" else sizes[~sizes["tiny"] & (sizes["assigned"] > 0)]


def class_coefficients(fit: FormulaFit) -> Exhibit:
    """Plot each class's coefficients, in a panel for each term."""
    classes = _require_classes(fit, "class_coefficients").design.classes
    assert classes
    terms = pd.Index(fit.design.terms, name="term")[classes.varies]
    table = _by_class(fit, terms, fit.posterior["class_coef"][..., classes.varies].mT)
    figure = segment_charts.by_segment(table, _MOST_PANELS, reference=0)
    return Exhibit("How the classes differ", MEANS, figure, table)


def membership_effects(fit: FormulaFit) -> Exhibit:
    """Plot how each covariate moves the log odds of each class."""
    classes = _require_classes(fit, "membership_effects").design.classes
    if not (classes and classes.traits):
        raise InputError("The classes have no covariates=.")
    traits = pd.Index(classes.traits, name="trait")
    table = _by_class(fit, traits, fit.posterior["membership_coef"][:, 1:])
    caption = (
        "The change in a class's log odds, against the average class, per unit of a covariate. "
        + MEANS
    )
    figure = segment_charts.by_segment(table, _MOST_PANELS, reference=0)
    return Exhibit("What predicts the class", caption, figure, table)


def profiles(
    fit: AnyFit, columns: str | Sequence[str] | None = None, found: Segmentation | None = None
) -> Exhibit:
    """Plot the average of some columns among each segment's members."""
    found = found or segmentation(fit, "profiles")
    table = profile_table(fit, found, columns, PROB)
    kept = notable(size_table(found, PROB)).index
    table = table[table.index.get_level_values(1).isin(kept)]
    caption = f"Averages among the members. The dashed line is the average of all. {MEANS}"
    figure = segment_charts.by_segment(table, _MOST_PANELS)
    return Exhibit(f"Who is in each {found.segments.name}", caption, figure, table)


def population_density(
    fit: AnyFit, terms: str | Sequence[str] | None = None, by: str | None = None
) -> Exhibit:
    """Plot the density of each varying coefficient over the population."""
    table = densities.population_density(fit, terms, by=by)
    caption = (
        f"The density of each coefficient over the population, with its {PROB:.0%} interval. One "
        "normal distribution would give a bell curve. In the table, “below” is the share under "
        "each value."
    )
    figure = segment_charts.density_curves(table, _MOST_PANELS)
    return Exhibit("How the population is spread", caption, figure, table)


def pair_density(fit: AnyFit, terms: Sequence[str], by: str | None = None) -> Exhibit:
    """Plot the joint density of two varying coefficients, or of two clustered columns."""
    table = densities.pair_density(fit, terms, by=by)
    caption = "The shaded regions hold 25%, 50%, 75% and 90% of what is drawn, from dark to pale."
    return Exhibit(" with ".join(terms), caption, segment_charts.contours(table["mean"]), table)


def clusters(fit: ClusterFit, found: Segmentation | None = None) -> Exhibit:
    """Plot the rows in pairs of columns, coloured by their likeliest cluster."""
    names, found = _require_clusters(fit).design.names, found or segmentation(fit, "clusters")
    if len(names) < 2:
        raise InputError("With one column, plots.population_density() shows the clusters.")
    points, labels = pd.DataFrame(fit.points(), columns=names), found.chances.argmax(axis=1) + 1
    means = points.groupby(labels).mean().rename_axis("component")
    explained = (means.loc[labels].var() / points.var()).sort_values(ascending=False)
    pairs = sorted(combinations(range(len(names)), 2), key=max)[:_MOST_PAIRS]
    some = spaced(len(points), _MOST_POINTS)
    shown = points.iloc[some][explained.index]
    caption = (
        f"Each point is a row, coloured by its likeliest component; {len(some):,} of "
        f"{len(points):,} are drawn, in the columns that tell the components apart best. The table "
        "has the averages of the rows of each colour."
    )
    return Exhibit(
        "The clusters", caption, segment_charts.groups(shown, labels[some], pairs), means
    )


def cluster_check(fit: ClusterFit) -> Exhibit:
    """Plot each column's histogram against the fitted density."""
    table = densities.population_density(_require_clusters(fit))
    caption = (
        f"If the model describes the data, each line and its {PROB:.0%} band follow the histogram."
    )
    figure = segment_charts.density_curves(table, _MOST_PANELS, fit.points().T)
    return Exhibit("Does the model reproduce the data?", caption, figure, table)


def _by_class(fit: FormulaFit, outer: pd.Index, draws: np.ndarray) -> pd.DataFrame:
    index = crossed(outer, fit.draws.indexes["class"])
    return estimates(draws.reshape(len(draws), -1).T, index, PROB)


def _require_classes(fit: FormulaFit, function: str) -> FormulaFit:
    if not require_fit(fit, function).design.classes:
        raise InputError(f"{function}() needs a fit with LatentClasses.")
    return fit


def _require_clusters(fit: object) -> ClusterFit:
    if not isinstance(fit, ClusterFit):
        raise InputError(f"This plot needs a fit of Clusters, not {kind_of(fit)}.")
    return fit
