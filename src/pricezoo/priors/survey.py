"""The priors of a scale-usage model: the defaults, bayesm's, and the user's overrides."""

import math
from typing import Any, Literal

from pricezoo.errors import InputError
from pricezoo.priors.distributions import Prior
from pricezoo.priors.overrides import Overrides, PriorChoice
from pricezoo.priors.resolved import Printable
from pricezoo.tables.survey import Survey

type Spacing = Literal["quadratic", "equal", "free"]

_EXTRA_DEGREES = 3
_CORRELATION = Prior("LKJ", eta=2)
_GAP = Prior("Gamma", alpha=4, beta=4)
_SAFE_CURVATURE = 0.9
"""The share of the curvature at which two cutpoints meet."""


class Usage(Printable, frozen=True):
    """The prior on the covariance of a respondent's shift and log scale.

    Either the three separate priors, or an inverse Wishart with `nu` and a diagonal of `scales`.
    """

    shift_sd: Prior | None = None
    log_scale_sd: Prior | None = None
    usage_corr: Prior | None = None
    nu: int = 0
    scales: tuple[float, float] = (0, 0)

    def described(self) -> list[tuple[str, str, str]]:
        """Give each prior with what it applies to."""
        if self.nu:
            scale = f"diag({self.scales[0]:.4g}, {self.scales[1]:.4g})"
            prior = f"InverseWishart(nu={self.nu}, scale={scale})"
            return [("usage_cov", prior, "the covariance of shift and log scale")]
        return [(name, str(prior), "") for name, prior in self if isinstance(prior, Prior)]


class SurveyPriors(Printable, frozen=True):
    """Every prior of a scale-usage model. Print it, or call `table`."""

    item_mean: dict[str, Prior]
    contrast_sd: Prior | None = None
    contrast_nu: int = 0
    """A respondent's opinions, less their own average, have an inverse Wishart covariance with
    these degrees of freedom, around the square of `contrast_sd`."""
    common_sd: Prior | None = None
    common_weight: Prior | None = None
    """That average is a weighted sum of those contrasts, plus a normal with `common_sd`."""
    item_cov: Prior | None = None
    """In place of all the above."""
    item_sd: Prior | None = None
    item_corr: Prior | None = None
    """With `item_sd`, in place of `item_cov`."""
    usage: Usage
    curvature: Prior | None = None
    gap: Prior | None = None
    """On each gap between free cutpoints, before they are rescaled together."""

    def described(self) -> list[tuple[str, str, str]]:
        """Give each prior with what it applies to."""
        means = [(f"item_mean[{item}]", str(prior), "") for item, prior in self.item_mean.items()]
        single = [(name, str(prior), "") for name, prior in self if isinstance(prior, Prior)]
        if nu := self.contrast_nu:
            prior = f"InverseWishart(nu={nu}, scale={nu} × contrast_sd²)"
            single.insert(1, ("contrast_cov", prior, "opinions less their own average"))
        return means + single + self.usage.described()


def resolve_survey(choice: PriorChoice, survey: Survey, spacing: Spacing) -> SurveyPriors:
    """Turn a named set, or the defaults with overrides, into plain numbers."""
    bayesm, overrides = choice == "bayesm", Overrides({} if isinstance(choice, str) else choice)
    values, nu = survey.values, len(survey.items) + _EXTRA_DEGREES
    step, span = values[1] - values[0], values[-1] - values[0]
    if bayesm:
        mean = Prior("Normal", mu=float(values.mean() - step / 2), sigma=10 * step)
        covariance: dict[str, Any] = {
            "item_cov": Prior("InverseWishart", nu=nu, scale=nu * step**2)
        }
        usage = Usage(nu=20, scales=(17 * 4 * step**2, 17 * 0.5))
    else:
        mean = Prior("Normal", mu=float(values.mean()), sigma=span / 3)
        covariance = _covariance(span, len(survey.items), overrides)
        usage = Usage(
            shift_sd=overrides.take("shift_sd", kind="scale") or _positive(span / 6),
            log_scale_sd=overrides.take("log_scale_sd", kind="scale")
            or Prior("HalfNormal", sigma=0.5),
            usage_corr=overrides.take("usage_corr", kind="LKJ") or _CORRELATION,
        )
    shaped = len(values) > 3  # Two cutpoints are fixed by their sum and their sum of squares.
    priors = SurveyPriors(
        item_mean={
            item: overrides.take(f"item_mean[{item}]", "item_mean", kind="real") or mean
            for item in survey.items
        },
        **covariance,
        usage=usage,
        curvature=_curvature(len(values), 0.1 if bayesm else math.inf, overrides)
        if shaped and spacing == "quadratic"
        else None,
        gap=(overrides.take("gap", kind="scale") or _GAP) if shaped and spacing == "free" else None,
    )
    overrides.check_all_used()
    return priors


def _positive(mean: float) -> Prior:
    """Return a prior on an sd that is flat in the variance near 0, and so does not favour 0."""
    return Prior("Gamma", alpha=2, beta=2 / mean)


def _covariance(span: float, size: int, overrides: Overrides) -> dict[str, Any]:
    """By default, liking everything more is as plausible as a habit of rating everything higher.

    An inverse Wishart or LKJ prior on the whole matrix all but rules the first out, and the data
    are too weak on this point to overrule it.
    """
    sd, corr = overrides.take("item_sd", kind="scale"), overrides.take("item_corr", kind="LKJ")
    if cov := overrides.take_covariance("item_cov", size, rivals=bool(sd or corr)):
        return {"item_cov": cov}
    if sd or corr:
        half_normal = Prior("HalfNormal", sigma=span / 3)
        return {"item_sd": sd or half_normal, "item_corr": corr or _CORRELATION}
    return {
        "contrast_sd": overrides.take("contrast_sd", kind="scale")
        or Prior("LogNormal", mu=math.log(span / 6), sigma=0.5),
        "contrast_nu": size - 1 + _EXTRA_DEGREES,
        "common_sd": overrides.take("common_sd", kind="scale") or _positive(span / 7),
        "common_weight": Prior("Normal", sigma=0.5 / math.sqrt(size)),
    }


def _curvature(points: int, most: float, overrides: Overrides) -> Prior:
    # At this curvature, the first or the last gap between cutpoints closes.
    limit = ((points - 3) ** 2 + ((points - 1) ** 2 - 4) / 15) ** -0.5
    given = overrides.take("curvature", kind="real")
    if given and not given.lies_within(-limit, limit):
        raise InputError(
            f"On {points} points, 'curvature' lies between -{limit:.3f} and {limit:.3f}, or the "
            f"cutpoints would cross; {given} does not. Try Uniform."
        )
    bound = min(most, _SAFE_CURVATURE * limit)
    return given or Prior("Uniform", lower=-bound, upper=bound)
