"""The Analysis dock."""
