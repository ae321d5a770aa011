"""The functions of the price that analysts commonly compute as columns, with their formula text."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pricezoo.arrays import Floats

type Function = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class Template:
    """A function of the price `p` and a second column `w`, with its formula text."""

    text: str
    function: Function
    inverse: Function | None = None
    """Returns `w` from the price and the function's value."""
    is_symmetric: bool = False
    """Whether a match can also mean that `w` was computed from the matched column."""


UNARY_TEMPLATES = (
    Template("{p}", lambda p, w: p),
    Template("{p} ** 2", lambda p, w: p**2),
    Template("{p} ** 3", lambda p, w: p**3),
    Template("log({p})", lambda p, w: np.log(p)),
    Template("log({p}) ** 2", lambda p, w: np.log(p) ** 2),
    Template("log1p({p})", lambda p, w: np.log1p(p)),
    Template("sqrt({p})", lambda p, w: np.sqrt(p)),
    Template("1 / {p}", lambda p, w: 1 / p),
)
QUADRATIC_TEMPLATES = (UNARY_TEMPLATES[0:2], UNARY_TEMPLATES[3:5])
"""Pairs whose combination is a centered square."""
PRODUCT_TEMPLATE = Template("{p} * {w}", lambda p, w: p * w, is_symmetric=True)
LOG_PRODUCT_TEMPLATE = Template("log({p}) * {w}", lambda p, w: np.log(p) * w)
_GAP = Template("{p} - {w}", lambda p, w: p - w, lambda p, z: p - z, is_symmetric=True)
_PREMIUM = Template("{p} / {w} - 1", lambda p, w: p / w - 1, lambda p, z: p / (1 + z))
_LOG_RATIO = Template("log({p} / {w})", lambda p, w: np.log(p / w), lambda p, z: p / np.exp(z))
_MARGIN = Template("1 - {w} / {p}", lambda p, w: 1 - w / p, lambda p, z: p * (1 - z))


def _build_clipped_templates(difference: Template) -> tuple[Template, ...]:
    """Return the positive part, the negative part and the absolute value of `difference`.

    The texts use `abs`, since decisions that need a slope refuse a comparison with the price.
    """
    text, function, inverse = difference.text, difference.function, difference.inverse
    assert inverse is not None
    return (
        Template(
            f"(abs({text}) + ({text})) / 2",
            lambda p, w: np.maximum(function(p, w), 0),
            lambda p, z: inverse(p, np.where(z > 0, z, np.nan)),
            difference.is_symmetric,
        ),
        Template(
            f"(abs({text}) - ({text})) / 2",
            lambda p, w: np.maximum(-function(p, w), 0),
            lambda p, z: inverse(p, np.where(z > 0, -z, np.nan)),
            difference.is_symmetric,
        ),
        Template(
            f"abs({text})", lambda p, w: abs(function(p, w)), is_symmetric=difference.is_symmetric
        ),
    )


BINARY_TEMPLATES = (
    _GAP,
    Template("{w} - {p}", lambda p, w: w - p, lambda p, z: p + z, is_symmetric=True),
    Template("{p} / {w}", lambda p, w: p / w, lambda p, z: p / z, is_symmetric=True),
    Template("1 - {p} / {w}", lambda p, w: 1 - p / w, lambda p, z: p / (1 - z)),
    _PREMIUM,
    Template("log({w} / {p})", lambda p, w: np.log(w / p), lambda p, z: p * np.exp(z)),
    _LOG_RATIO,
    _MARGIN,
    Template("{w} / {p}", lambda p, w: w / p, is_symmetric=True),
    Template("{p} + {w}", lambda p, w: p + w, is_symmetric=True),
    PRODUCT_TEMPLATE,
    LOG_PRODUCT_TEMPLATE,
    *(t for each in (_GAP, _PREMIUM, _LOG_RATIO, _MARGIN) for t in _build_clipped_templates(each)),
)
