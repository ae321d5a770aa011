"""Who is in which segment, alike for latent classes, mixtures and clusters."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from pricezoo.arrays import Floats, Ints, spaced
from pricezoo.decisions.assigning import prior_chances
from pricezoo.decisions.thinning import affordable
from pricezoo.errors import InputError
from pricezoo.inference.cluster_fit import ClusterFit
from pricezoo.inference.distributions import drawn_labels
from pricezoo.inference.fit import AnyFit, kind_of
from pricezoo.inference.formula_fit import FormulaFit
from pricezoo.inference.membership import fitted_chances, log_joint
from pricezoo.inference.variables import end_to_end
from pricezoo.models.choice import Choice
from pricezoo.models.segmenting import ROW_ID
from pricezoo.tables.coding import levels_in
from pricezoo.tables.columns import require_table
from pricezoo.tables.indexes import first_rows

_LABEL_DRAWS = 400
_MOST_CELLS, _FEWEST_DRAWS = 50_000_000, 100


@dataclass(frozen=True)
class Segmentation:
    """The fitted units, and what the fit says of their segments."""

    segments: pd.Index
    sizes: Floats
    """The population's shares, by segment and draw."""
    units: pd.Index
    unit: Ints
    """The unit of each fitted row."""
    chances: Floats
    """By unit and segment."""
    labels: Ints
    """Draws of each unit's segment, from 0."""


def segmentation(fit: AnyFit, function: str) -> Segmentation:
    """Gather a fit's segments, or refuse one that has none."""
    if isinstance(fit, ClusterFit):
        mixture = fit.distribution(len(fit.data))
        found = _summarised(mixture.log_joints(fit.points()), fit.record.seed, 0)
        return Segmentation(*_sizes(fit), fit.data.index, np.arange(len(fit.data)), *found)
    if not (isinstance(fit, FormulaFit) and (fit.design.classes or fit.design.mixture)):
        raise InputError(
            f"{function}() needs a fit with LatentClasses, Mixture or DirichletProcess, not "
            + ("one without population=." if isinstance(fit, FormulaFit) else f"{kind_of(fit)}.")
        )
    factor, unit = fit.design.factors[0], fit.design.rows.members[0].index
    units = pd.Index(factor.levels, name=factor.name)
    units = fit.data.index[first_rows(unit)] if factor.name == ROW_ID else units
    if fit.design.classes:
        labels = fit.posterior.thinned(_LABEL_DRAWS).labels.T
        return Segmentation(*_sizes(fit), units, unit, fitted_chances(fit.posterior), labels)
    cells = len(units) * len(factor.terms) * fit.draws.sizes["component"]
    posterior = affordable(fit.posterior, cells, _MOST_CELLS, _FEWEST_DRAWS)
    joints = (
        some.distribution(factor).log_joint(some.compute_effects(factor))
        for some in posterior.pieces(cells * posterior.size // 5_000_000)
    )
    return Segmentation(*_sizes(fit), units, unit, *_summarised(joints, fit.record.seed, 1))


def classified(fit: AnyFit, data: pd.DataFrame) -> tuple[pd.Index, Floats]:
    """Return the units of any table, and their chances by segment from what that table holds."""
    table = require_table(data)
    if isinstance(fit, ClusterFit):
        joints = fit.distribution(len(table)).log_joints(fit.points(table))
        return table.index, np.hstack([softmax(own, axis=0).mean(axis=2) for own in joints]).T
    if not (isinstance(fit, FormulaFit) and fit.design.classes):
        raise InputError("Only a fit with LatentClasses, or of Clusters, can classify new data=.")
    spec, coding, name = fit.spec, fit.record.coding, fit.design.factors[0].name
    answered = any(column in table for column in spec.response.columns)
    table = spec.with_outcomes(table) if answered and isinstance(spec, Choice) else table
    unit: Ints
    if name == ROW_ID:
        units, unit = table.index, np.arange(len(table))
    else:
        units, unit = levels_in(table, spec.unit, name)
    traits = spec.traits.values(coding, table, unit) if spec.traits else np.zeros((len(units), 0))
    if not answered:
        if not spec.traits:
            raise InputError(
                f"Classifying needs the outcome {spec.response.columns[0]!r}, since the classes "
                "have no covariates=."
            )
        return units, prior_chances(fit, traits)
    design = spec.on_rows(fit.design, table)
    rows = replace(design.rows, members=(design.rows.members[0]._replace(index=unit),))
    posterior = affordable(fit.posterior, len(table), _MOST_CELLS // 5, _FEWEST_DRAWS)
    joints = log_joint(spec, replace(posterior, design=replace(design, rows=rows)), traits)
    return units, np.sum([softmax(own, axis=0).sum(axis=2).T for own in joints], 0) / posterior.size


def segments_of(fit: AnyFit) -> pd.Index:
    """Return the labels of a fit's classes or components."""
    return fit.draws.indexes["class" if "class_size" in fit.draws else "component"]


def _sizes(fit: AnyFit) -> tuple[pd.Index, Floats]:
    name = "class_size" if "class_size" in fit.draws else "component_weight"
    return segments_of(fit), end_to_end(fit.draws, name).T


def _summarised(joints: Iterable[Floats], seed: int, axis: int) -> tuple[Floats, Ints]:
    """Return chances and labels from log joint densities, split by unit (axis 0) or draw (1)."""
    rng, sums, labels = np.random.default_rng(seed), [], []
    for chances in (softmax(own, axis=0) for own in joints):
        some = chances[..., spaced(chances.shape[2], _LABEL_DRAWS)]
        sums.append(chances.sum(axis=2).T)
        labels.append(drawn_labels(some, rng.random(some.shape[1:])))
    total = np.sum(sums, axis=0) if axis else np.concatenate(sums)
    return total / total.sum(axis=1, keepdims=True), np.concatenate(labels, axis)
