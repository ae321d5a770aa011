"""Simulated data, and simulation-based calibration."""

import lazy_loader

__getattr__ = lazy_loader.attach(__name__, ["examples"])[0]
