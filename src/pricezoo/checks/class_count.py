"""Fit a range of numbers of classes, and compare them."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pricezoo.checks.comparison import ranked
from pricezoo.checks.importance import warn_unreliable
from pricezoo.checks.maximum import maximum_likelihood
from pricezoo.checks.scores import cluster_scores, find_groups, scores
from pricezoo.decisions.segmentation import segmentation
from pricezoo.decisions.segments import TINY
from pricezoo.errors import ConvergenceWarning, InputError, listing
from pricezoo.inference.cluster_fit import ClusterFit
from pricezoo.inference.fit import AnyFit
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.intervals import PROB, interval_width
from pricezoo.models.clusters import Clusters
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.populations import LatentClasses
from pricezoo.models.spec import Spec
from pricezoo.notebooks import as_html
from pricezoo.options import choose_seed, listed, whole_number

_NEGLIGIBLE_ELPD = 4.0


@dataclass(frozen=True)
class ClassComparison:
    """The result of `compare_classes`."""

    table: pd.DataFrame
    """A row for each k."""
    fits: dict[int, Any]
    k: int
    """The fewest classes that predict left-out units as well as any, within the noise."""

    @property
    def best(self) -> Any:
        """The fit with `k` classes."""
        return self.fits[self.k]

    @property
    def sentences(self) -> list[str]:
        """The choice, and what to know about it."""
        table = self.table
        found = [f"k = {self.k} is the fewest that predicts left-out units as well as any."]
        if self.k == table.index.max():
            found.append("It is also the most that was tried, so more may do better.")
        if table.loc[self.k, "tiny"]:
            found.append(f"One of its classes holds under {TINY:.0%} of the units.")
        if not table["converged"].all():
            unsettled = listing(table.index[~table["converged"]])
            found.append(f"For k = {unsettled} the fit has NOT converged; see its verdict.")
        return found

    def __repr__(self) -> str:
        shown = self.table.drop(columns=["lower", "upper", "difference_lower", "difference_upper"])
        return "\n".join([*self.sentences, shown.round(2).to_string()])

    def _repr_html_(self) -> str:
        return as_html("How many classes?", self.sentences, self.table)


def compare_classes(
    spec: Spec,
    data: pd.DataFrame,
    k: Iterable[int] = range(1, 6),
    *,
    seed: int | None = None,
    refits: int = 0,
    progress: bool | None = None,
    prob: float = PROB,
) -> ClassComparison:
    """Fit a spec with each number of latent classes, or `Clusters` with each number of components.

    The table has the columns of `compare`, with whole units left out. Beside them, `aic` and `bic`
    come from the maximum `log_likelihood`, with the units as the sample; lower is better. `entropy`
    is 1 if every unit's class is certain, and 0 if the data say nothing of it. `smallest` is the
    least class's share, and `tiny` flags one under 1%.

    Parameters
    ----------
    spec
        Its own number of classes does not matter. Without a population, it gets `LatentClasses`.
    data, seed, progress
        As in `spec.fit`.
    k
        The numbers of classes to try.
    refits, prob
        As in `loo`.
    """
    counts = sorted(whole_number("k", count, 1) for count in listed(k))
    if len(counts) < 2:
        raise InputError("k= takes several numbers of classes to compare, such as range(1, 6).")
    specs, width = {count: _with_count(spec, count) for count in counts}, interval_width(prob)
    seed, refits = choose_seed(seed), whole_number("refits", refits, 0)
    specs[counts[-1]].resolve_priors(data)  # Whatever would refuse a fit does so before any runs.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fits = {count: own.fit(data, seed=seed, progress=progress) for count, own in specs.items()}
    scored = {count: _scores(fit, refits) for count, fit in fits.items()}
    table = ranked(scored, width)
    facts = pd.DataFrame.from_dict({n: _facts(fit) for n, fit in fits.items()}, orient="index")
    table = table.drop(columns=["weight", "units"]).sort_index().join(facts).rename_axis("k")
    close = (table["difference_upper"] >= 0) | (table["difference"] > -_NEGLIGIBLE_ELPD)
    result = ClassComparison(table, fits, int(close.idxmax()))
    if not result.best.converged:
        warnings.warn(f"With k = {result.k}: {result.best.verdict}", ConvergenceWarning, 2)
    if failed := table.loc[result.k, "unreliable"]:
        remedy = "Their scores are too high, so weigh the BIC too, or allow refits=."
        warn_unreliable(f"{failed} of the units with k = {result.k}", remedy)
    return result


def _with_count(spec: Spec, count: int) -> Spec:
    if isinstance(spec, Clusters):
        population = {"kind": "mixture"}
    elif isinstance(spec, FormulaSpec) and isinstance(spec.population, LatentClasses | None):
        population = (spec.population or LatentClasses(1)).model_dump()
    else:
        raise InputError(
            "compare_classes() needs a spec with LatentClasses, or Clusters. To compare mixtures, "
            "use holdout() or compare()."
        )
    return spec.changed(population=population | {"k": count})


def _scores(fit: AnyFit, refits: int) -> pd.DataFrame:
    if isinstance(fit, ClusterFit):
        return cluster_scores(fit)
    assert isinstance(fit, FormulaFit)
    return scores(fit, find_groups(fit.data, fit.design.factors[0].name), refits)


def _facts(fit: AnyFit) -> dict[str, float]:
    from scipy.special import entr

    found, facts = segmentation(fit, ""), {}
    if isinstance(fit, FormulaFit):
        height, size = maximum_likelihood(fit)
        facts = {"log_likelihood": height, "parameters": size, "aic": 2 * size - 2 * height}
        facts["bic"] = size * math.log(len(found.units)) - 2 * height
    doubt = entr(found.chances).sum(axis=1).mean() / np.log(max(len(found.segments), 2))
    smallest = found.sizes.mean(axis=1).min()
    return facts | {
        "entropy": 1 - doubt,
        "smallest": smallest,
        "tiny": smallest < TINY,
        "converged": fit.converged,
    }
