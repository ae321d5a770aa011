"""What a report says about latent classes, mixtures and clusters."""

import numpy as np
import pandas as pd

from pricezoo.decisions.assigning import ASSIGNED, CLASS
from pricezoo.decisions.segmentation import segmentation
from pricezoo.decisions.segments import TINY
from pricezoo.errors import counted, listing
from pricezoo.inference.cluster_fit import ClusterFit
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.reports import segment_exhibits as show
from pricezoo.reports.exhibits import Findings
from pricezoo.reports.group_exhibits import usual_term

_UNSURE = 0.8
_MOST_NAMED = 8


def add_segments(fit: FormulaFit, found: Findings) -> None:
    """Describe the population, if it is not one normal."""
    if not (fit.design.classes or fit.design.mixture):
        return
    known, factor = segmentation(fit, "report"), fit.design.factors[0]
    sizes = show.segments(fit, known)
    if fit.design.classes:
        found.sentences += _sentences(sizes.table, "class", "classes")
        found.sentences += [
            f"Results by {name} are left out, since the table has a column of that name. Rename it."
            for name in fit.data.columns.intersection([CLASS, ASSIGNED])
        ]
        found.exhibits += [sizes, show.class_coefficients(fit)]
        found.show(show.membership_effects, fit)
        found.show(show.profiles, fit, None, known)
        return
    count = float(fit.draws.get("effective_components", np.ones(1)).mean())
    found.sentences.append(
        f"By {factor.name}, the coefficients follow a mixture of normal distributions, as varied "
        f"as {count:.1f} components of equal size. The densities below show its shape."
    )
    found.exhibits.append(show.population_density(fit))
    if len(factor.terms) > 1:
        term, places = usual_term(fit, factor), fit.posterior[factor.variable("corr")].mean(axis=0)
        partner = np.argsort(-abs(places[factor.terms.index(term)]))[1]
        found.exhibits.append(show.pair_density(fit, [term, factor.terms[partner]]))
    found.exhibits.append(sizes)


def cluster_findings(fit: ClusterFit) -> Findings:
    """Work out everything that the report shows of the posterior."""
    known, found = segmentation(fit, "report"), Findings("Clusters", ", ".join(fit.design.names))
    sizes = show.segments(fit, known)
    found.sentences += _sentences(show.notable(sizes.table), "component", "components")
    found.sentences.append(
        "Each component is a bell curve. A skewed column takes several to describe, which are then "
        "not separate kinds: cluster its log() instead."
    )
    found.show(show.clusters, fit, known)
    found.exhibits += [sizes, show.profiles(fit, None, known)]
    return found


def _sentences(table: pd.DataFrame, one: str, many: str) -> list[str]:
    if len(table) == 1:
        return [f"One {one} holds {table['mean'].iloc[0]:.0%} of the population."]
    shares = listing((f"{share:.0%}" for share in table["mean"]), _MOST_NAMED)
    certainty = (table["certainty"] * table["assigned"]).sum() / table["assigned"].sum()
    sentences = [
        f"The {len(table)} {many} hold {shares} of the population. Put in its likeliest {one}, a "
        f"unit is in the right one {certainty:.0%} of the time"
        + (f", so the {many} overlap a good deal." if certainty < _UNSURE else ".")
    ]
    if tiny := int(table["tiny"].sum()):
        sentences.append(
            f"The last {counted(tiny, 'share')} of these {'is' if tiny == 1 else 'are'} under "
            f"{TINY:.0%}, too small to estimate or to price for. Fit fewer {many}."
        )
    return sentences
