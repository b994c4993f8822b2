"""A file for each normalization method, and the parts that several share."""
