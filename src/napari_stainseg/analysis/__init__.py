"""Tissue classes, the features of nuclei, and classifiers on those."""
