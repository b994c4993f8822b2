"""The Normalize tab."""
