"""The Training dock."""
