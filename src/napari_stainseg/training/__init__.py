"""Training nuclei networks."""
