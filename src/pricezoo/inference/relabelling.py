"""Give each segment the same label in every draw. The posterior is the same under any labels."""

import numpy as np

from pricezoo.arrays import Floats, Ints

_MOST_ROUNDS, _SETTLED = 8, 0.005
_SLIGHT = 1e-4
_TAILS = 4.0
"""Features are matched under a t density with these degrees of freedom, since a nearly empty
segment is drawn from its prior."""

SEGMENT_AXES = {
    "class_size": 2,
    "class_coef": 2,
    "class_sigma": 2,
    "membership_coef": 3,
    "component_weight": 2,
    "component_mean": 2,
    "component_sd": 2,
    "component_corr": 2,
}
"""The variables that depend on labels, and the axis that has them."""


def relabelled(arrays: dict[str, Floats]) -> tuple[dict[str, Floats], Ints | None]:
    """Order the segments in some variables' draws alike, largest first.

    Also return the old label in each new place, by chain and draw, if there are any segments.
    """
    if "class_size" in arrays:
        sizes, features = arrays["class_size"], [arrays["class_coef"]]
        features += [np.log(arrays["class_sigma"])[..., None]] if "class_sigma" in arrays else []
    elif "component_weight" in arrays:
        sizes = arrays["component_weight"]
        features = [arrays["component_mean"], np.log(arrays["component_sd"])]
    else:
        return arrays, None
    joined = np.concatenate([*features, np.sqrt(sizes)[..., None]], axis=3)
    order = matching(joined.reshape(-1, *joined.shape[2:]), sizes.reshape(-1, sizes.shape[2]))
    order, result = order.reshape(sizes.shape), dict(arrays)
    chain, draw = np.arange(len(sizes))[:, None, None], np.arange(sizes.shape[1])[:, None]
    for name in arrays.keys() & SEGMENT_AXES.keys():
        ordered = np.moveaxis(arrays[name], SEGMENT_AXES[name], 2)[chain, draw, order]
        result[name] = np.ascontiguousarray(np.moveaxis(ordered, 2, SEGMENT_AXES[name]))
    return result, order


def matching(features: Floats, sizes: Floats) -> Ints:
    """Return, by draw and label, the segment whose features suit that label.

    In turn, each label's features are averaged, and each draw's segments are assigned to the labels
    at the least cost. Segments count by their size, and prefer a label that is usually large.
    """
    from scipy.optimize import linear_sum_assignment

    each, order = np.arange(len(sizes))[:, None], np.argsort(-sizes, axis=1)
    weights, terms = sizes**2 / (sizes**2).sum(), features.shape[2]
    points = features - np.tensordot(weights, features, 2)
    points /= np.sqrt(np.tensordot(weights, points**2, 2)) + 1e-12 * abs(features).max() + 1e-300
    # The labels start as those of the draw whose sizes are most typical.
    ranked = sizes[each, order]
    pivot = abs(ranked - np.median(ranked, axis=0)).sum(axis=1).argmin()
    centres, widths = points[pivot, order[pivot]], np.ones((sizes.shape[1], 1))
    usual = ranked.mean(axis=0) + _SLIGHT
    for done in range(_MOST_ROUNDS):
        squares = (points**2).sum(2)[:, None] - 2 * centres @ points.mT
        squares = np.maximum(squares + (centres**2).sum(1)[:, None], 0) / widths
        cost = (_TAILS + terms) * np.log1p(squares / _TAILS) + terms * np.log(widths)
        cost -= 2 * np.log(usual)[:, None]
        best = np.array([linear_sum_assignment(own)[1] for own in cost * sizes[:, None]])
        settled, order = done and (best != order).any(axis=1).mean() < _SETTLED, best
        if settled:
            break
        own, shares = points[each, order], weights[each, order] + 1e-300
        centres = np.einsum("dk,dkf->kf", shares, own) / shares.sum(axis=0)[:, None]
        usual = sizes[each, order].mean(axis=0) + _SLIGHT
        apart = (own - centres).reshape(-1, terms)
        within = apart.T @ (apart * shares.reshape(-1, 1)) + 1e-6 * np.eye(terms)
        whitening = np.linalg.inv(np.linalg.cholesky(within)).T
        points, centres = points @ whitening, centres @ whitening
        spread = ((apart @ whitening) ** 2).mean(axis=1).reshape(shares.shape)
        widths = ((shares * spread).sum(axis=0) / shares.sum(axis=0))[:, None] + 1e-6
    return order[:, np.argsort(-sizes[each, order].mean(axis=0), kind="stable")]
