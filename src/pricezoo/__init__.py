"""Calibrated multilevel Bayesian models for pricing and marketing, from table to price."""

import lazy_loader

from pricezoo.caches import redirect_unwritable_pytensor_cache

__version__ = "0.4.0"

redirect_unwritable_pytensor_cache()

# Names load on first use, so that `pricezoo --help` does not wait for the scientific stack.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
