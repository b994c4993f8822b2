"""Widgets and background jobs that several docks share."""
