"""Whole jobs, shared by Python, the command line and the plugin."""
