"""Readers that turn fielded choice studies, and scanner panels, into the one long table."""
