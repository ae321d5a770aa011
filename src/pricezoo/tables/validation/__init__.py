"""Checks of the table for a new fit. A saved fit never runs them."""
