"""The ways from a network's outputs to separate nuclei."""
