"""The References tab."""
