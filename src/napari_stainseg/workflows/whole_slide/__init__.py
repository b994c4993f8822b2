"""Segmenting a slide of any size: cut into chunks, segmented, and stitched."""
