"""Priors: what a user may ask for, the defaults, and the plain numbers that they resolve to."""

from pricezoo.priors.distributions import Prior
from pricezoo.priors.overrides import PriorChoice
from pricezoo.priors.resolve import resolve
from pricezoo.priors.resolved import ResolvedPriors

__all__ = ["Prior", "PriorChoice", "ResolvedPriors", "resolve"]
