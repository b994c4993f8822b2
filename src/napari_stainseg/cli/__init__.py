"""The `stainseg` command."""
