"""Nuclei: their labels, measurements and classes, and the corrections made to them."""
