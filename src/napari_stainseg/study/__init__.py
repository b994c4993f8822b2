"""Studies: which normalization and which model suit a lab's own annotated images."""
