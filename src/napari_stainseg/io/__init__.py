"""Slides, masks and annotation files. Each format's library is imported when first used."""
