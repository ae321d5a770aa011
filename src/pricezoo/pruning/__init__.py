"""Fit to part of the products, and see what that does."""
