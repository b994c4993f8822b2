"""The release, which models and results record."""

__version__ = "0.1.0"
