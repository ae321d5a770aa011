"""Checks of a design before it is fitted, and of a fit afterwards."""
