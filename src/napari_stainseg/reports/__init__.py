"""Plots and figures, for people to read."""
