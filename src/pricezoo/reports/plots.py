"""Each picture of a report, as a function that returns a Matplotlib figure."""

import functools
from collections.abc import Callable

from matplotlib.figure import Figure

from pricezoo.inference.convergence import mark_unconverged
from pricezoo.reports import (
    calibration_page,
    choice_exhibits,
    diffusion_exhibits,
    group_exhibits,
    page,
    positioning_exhibit,
    price_exhibits,
    prior_exhibit,
    segment_exhibits,
    study_exhibits,
    survey_exhibits,
)
from pricezoo.reports.exhibits import Exhibit
from pricezoo.reports.trellis import trellis as trellis_exhibit
from pricezoo.simulations.calibration import Calibration


def _figure_of[**P](exhibit: Callable[P, Exhibit]) -> Callable[P, Figure]:
    @functools.wraps(exhibit, assigned=("__name__", "__doc__"))
    def plot(*args: P.args, **kwargs: P.kwargs) -> Figure:
        figure = exhibit(*args, **kwargs).figure
        assert figure is not None
        return figure

    return mark_unconverged(plot)


coefficients = _figure_of(group_exhibits.coefficients)
elasticities = _figure_of(group_exhibits.elasticities)
group_effects = _figure_of(group_exhibits.group_effects)
shrinkage = _figure_of(group_exhibits.shrinkage)
trellis = _figure_of(trellis_exhibit)
price_curves = _figure_of(price_exhibits.price_curves)

covariate_effects = _figure_of(choice_exhibits.covariate_effects)
heterogeneity = _figure_of(choice_exhibits.heterogeneity)
importance = _figure_of(choice_exhibits.importance)
item_scores = _figure_of(study_exhibits.item_scores)
root_likelihood = _figure_of(study_exhibits.root_likelihood)
part_worths = _figure_of(choice_exhibits.part_worths)
positioning = _figure_of(positioning_exhibit.positioning)
share_curves = _figure_of(choice_exhibits.share_curves)

class_coefficients = _figure_of(segment_exhibits.class_coefficients)
clusters = _figure_of(segment_exhibits.clusters)
membership_effects = _figure_of(segment_exhibits.membership_effects)
pair_density = _figure_of(segment_exhibits.pair_density)
population_density = _figure_of(segment_exhibits.population_density)
profiles = _figure_of(segment_exhibits.profiles)
segments = _figure_of(segment_exhibits.segments)

correlations = _figure_of(survey_exhibits.correlations)
cutpoints = _figure_of(survey_exhibits.cutpoints)
item_means = _figure_of(survey_exhibits.item_means)
response_styles = _figure_of(survey_exhibits.response_styles)

forecast = _figure_of(diffusion_exhibits.forecast)

predictive_check = _figure_of(page.predictive_exhibit)
prior_posterior = _figure_of(prior_exhibit.prior_posterior)


def ranks(result: Calibration, most: int = calibration_page.PANELS) -> Figure:
    """Plot each quantity's ranks against the band that decides its verdict, the worst first."""
    return calibration_page.ecdf_differences(result, most)
