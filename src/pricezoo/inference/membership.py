"""What the rows of each unit say about its latent class, in each draw."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from pricezoo.arrays import Floats, Ints
from pricezoo.inference.distributions import drawn_labels
from pricezoo.inference.likelihood import pointwise
from pricezoo.inference.prediction import Posterior
from pricezoo.inference.variables import Variables
from pricezoo.models.formula_spec import FormulaSpec
from pricezoo.models.spec import AnyDesign, Spec
from pricezoo.tables.design import Design
from pricezoo.tables.indexes import combine, first_rows
from pricezoo.tables.sums import accumulate

_BATCH_CELLS = 10_000_000


def log_joint(
    spec: FormulaSpec, posterior: Posterior, traits: Floats | None = None
) -> Iterator[Floats]:
    """Yield the log density of being in each class with its outcomes, by class, unit and draw.

    The draws come a few at a time. The units are those of the posterior's design, in order;
    `traits` are theirs, if they are not the fitted ones.
    """
    design, classes = posterior.design, posterior.design.classes
    assert classes
    unit, weights = _observed_units(design), design.observation_weights
    traits = classes.values if traits is None else traits
    for some in posterior.pieces(-(-classes.size * len(traits) * posterior.size // _BATCH_CELLS)):
        joint = some.log_shares(traits)
        for k, total in enumerate(joint):
            for which, values in pointwise(spec, all_in(some, k)):
                accumulate(total, unit[which], weights[which], values)
        yield joint


def unit_log_likelihood(spec: FormulaSpec, posterior: Posterior) -> Floats:
    """Return each fitted unit's log likelihood with its class summed out, by unit and draw."""
    return _joined((logsumexp(own, axis=0) for own in log_joint(spec, posterior)), posterior)


def by_class(spec: FormulaSpec, posterior: Posterior) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Yield some observations' numbers, their log likelihoods, and their units' `log_joint`.

    Both are by class, observation and draw. A row's likelihood is given all its unit's other rows.
    """
    joint, unit = _joined(log_joint(spec, posterior), posterior), _observed_units(posterior.design)
    each = [pointwise(spec, all_in(posterior, k), given_later=True) for k in range(len(joint))]
    for found in zip(*each, strict=True):
        which = found[0][0]
        yield which, np.stack([values for _, values in found]), joint[:, unit[which]]


def all_in(posterior: Posterior, k: int) -> Posterior:
    """Put every row of the posterior's design in one class, from 0."""
    design = posterior.design
    rows = replace(design.rows, classes=np.full(len(design.outcome), k))
    return replace(posterior, design=replace(design, rows=rows))


def fitted_chances(posterior: Posterior) -> Floats:
    """Return each fitted unit's chance of each class."""
    labels, count = posterior.labels, posterior.draws.sizes["class"]
    return np.column_stack([(labels == k).mean(axis=0) for k in range(count)])


def completed(
    spec: Spec, design: AnyDesign, variables: Variables, arrays: dict[str, Floats], seed: int
) -> dict[str, Floats]:
    """Add a draw of what the PyMC model sums out to its variables, which are by chain and draw."""
    assert isinstance(spec, FormulaSpec)
    assert isinstance(design, Design)
    rng, shape = np.random.default_rng(seed), arrays["coef"].shape[:2]
    labels = [
        drawn_labels(softmax(own, axis=0), rng.random(own.shape[1:])).T
        for own in log_joint(spec, Posterior(design, variables.dataset(arrays), seed))
    ]
    by_chain = np.hstack([own.reshape(shape[0], -1, own.shape[1]) for own in labels])
    return arrays | class_units(design, by_chain, arrays["class_coef"])


def class_units(design: Design, labels: Ints, class_coef: Floats) -> dict[str, Floats]:
    """Return the unit-level variables, given each unit's class from 0, which is the last axis."""
    [factor] = design.factors
    loading = factor.loading[: class_coef.shape[-1]]  # No price level term varies by class.
    own = (class_coef @ loading).astype(np.float32 if labels.size > 1e6 else float)
    return {
        factor.variable("class"): (labels + 1).astype(np.int8),
        factor.variable("coef"): own[*np.indices(labels.shape, sparse=True)[:-1], labels],
    }


def _observed_units(design: Design) -> Ints:
    """Return the unit of each row, or of each task."""
    unit = combine([design.rows.members[0].index])
    return unit if design.rows.task is None else unit[first_rows(design.rows.task)]


def _joined(pieces: Iterable[Floats], posterior: Posterior) -> Floats:
    """Put values from `posterior.pieces` back in the order of its draws, which come last."""
    chains = posterior.draws.sizes["chain"]
    by_chain = np.concatenate([own.reshape(*own.shape[:-1], chains, -1) for own in pieces], -1)
    return by_chain.reshape(*by_chain.shape[:-2], -1)
