"""Plots, pages and exports of a fit."""
