"""A survey and its priors in the kernels' terms, and a chain's starting point."""

import numpy as np

from pricezoo.arrays import Ints
from pricezoo.inference.structured.kernels.lanes import WIDTH
from pricezoo.inference.structured.kernels.racks import Rack
from pricezoo.inference.structured.kernels.scales import POWER, covers, scale_weights
from pricezoo.inference.structured.kernels.survey.state import Chain, Model
from pricezoo.inference.structured.kernels.survey.usage_step import MOVES
from pricezoo.models.cutpoints import line_and_bow, quadratic
from pricezoo.priors import Prior
from pricezoo.priors.survey import SurveyPriors
from pricezoo.tables.survey import Survey


def obstacle(survey: Survey, priors: SurveyPriors) -> str | None:
    """Say why the structured sampler cannot take a scale-usage model, if it cannot."""
    if priors.item_sd:
        return "the items have priors on their sds and correlations"
    needs: list[tuple[str, Prior | None, str]] = [
        *(("item_mean", prior, "Normal") for prior in priors.item_mean.values()),
        ("curvature", priors.curvature, "Uniform"),
        ("gap", priors.gap, "Gamma"),
    ]
    for name, prior, needed in needs:
        if prior and not (prior.dist == needed and prior.is_builtin):
            return f"{name} has the prior {prior}"
    for prior in _sd_priors(priors):
        if prior and not covers(prior):
            return f"a scale has the prior {prior}"
    return None


def model_of(survey: Survey, priors: SurveyPriors, *, flat_level: bool) -> Model:
    """Return what all chains share."""
    usage = priors.usage
    sd_weights = np.array([scale_weights(prior) for prior in _sd_priors(priors)])
    if usage.nu:
        sd_weights[:2, POWER] = -(usage.nu + 1)
    eta = usage.usage_corr.params["eta"] if usage.usage_corr else -(usage.nu + 1) / 2
    weight_sd = priors.common_weight.params["sigma"] if priors.common_weight else np.inf
    if flat_level:  # In the level's variance and weights, and in the shift's variance and link.
        sd_weights[[0, 2]], eta, weight_sd = 0, 1, np.inf
        sd_weights[[0, 2], POWER] = 2, 1
    bounds = priors.curvature.params if priors.curvature else {}
    means = [prior.params for prior in priors.item_mean.values()]
    line, bow = line_and_bow(len(survey.even_cutpoints))
    return Model(
        places=_racked(survey.places, len(survey.points)),
        counts=np.bincount(survey.outcome.astype(int), minlength=len(survey.points)).astype(float),
        even=survey.even_cutpoints,
        line=line,
        bow=bow,
        mean_prior=np.array([[own["mu"], own["sigma"] ** -2] for own in means]),
        degrees=priors.item_cov.params["nu"] - 1 if priors.item_cov else float(priors.contrast_nu),
        whole=bool(priors.item_cov),
        weight_precision=weight_sd**-2,
        sd_weights=sd_weights,
        corr_power=float(eta - 1),
        usage_scatter=np.array(usage.scales, float),
        curvature_range=np.array([bounds.get("lower", 0.0), bounds.get("upper", 0.0)]),
        gap_shape=priors.gap.params["alpha"] if priors.gap else 0.0,
    )


def start(priors: SurveyPriors, model: Model, rng: np.random.Generator) -> Chain:
    """Return a chain at a random point that agrees with the answers."""
    (blocks, items), even = model.places.shape, model.even
    step, (low, high) = even[1] - even[0], model.curvature_range
    shape, cuts = np.zeros(len(even) - 1 if model.gap_shape else 0), even.copy()
    if high > low:
        shape = np.array([(low + high) / 2 + (high - low) * rng.uniform(-0.1, 0.1)])
        cuts = quadratic(shape[0], even)
    edges = np.r_[cuts[0] - step, cuts, cuts[-1] + step]
    # Where there is no answer, the start is anywhere on the scale.
    place = model.places.values.astype(int)
    lower, upper = np.r_[edges[:-1], edges[0]][place], np.r_[edges[1:], edges[-1]][place]
    latent, log_scale = Rack(np.float32, blocks, items), Rack(np.float32, blocks)
    latent.values[:] = lower + (upper - lower) * rng.uniform(0.1, 0.9, place.shape)
    log_scale.values[:] = rng.normal(0, sd := rng.uniform(0.2, 0.6), log_scale.values.shape)
    variances = latent.values.var(dtype=float) * rng.uniform(0.1, 0.6, 2)
    root_count = (blocks * WIDTH) ** 0.5
    return Chain(
        latent=latent,
        lower=Rack(np.float32, blocks, items),
        upper=Rack(np.float32, blocks, items),
        log_scale=log_scale,
        level=Rack(np.float32, blocks),
        squares=Rack(np.float32, blocks),
        mean=latent.values.mean(axis=(0, 2), dtype=float),
        weights=np.full(items, 1 / items),
        within=np.zeros((items, items), np.float32),
        scatter=np.array([priors.item_cov.params["scale"] if priors.item_cov else variances[0]]),
        usage=np.array([*variances, 0.0, sd]),
        shape=shape,
        cutpoints=cuts,
        steps=np.r_[np.full(MOVES, 4 / root_count), 1 if model.gap_shape else 0.1 / root_count],
        spare=Rack(np.float32, blocks, items + 1),
        other_spare=Rack(np.float32, blocks, 2),
    )


def _sd_priors(priors: SurveyPriors) -> list[Prior | None]:
    return [priors.usage.shift_sd, priors.usage.log_scale_sd, priors.common_sd, priors.contrast_sd]


def _racked(values: Ints, filler: float) -> Rack:
    """Lay out a table by respondent and item."""
    padded = np.pad(values, [(0, -len(values) % WIDTH), (0, 0)], constant_values=filler)
    rack = Rack(np.float32, len(padded) // WIDTH, values.shape[1])
    rack.values[:] = padded.reshape(-1, WIDTH, values.shape[1]).mT
    return rack
