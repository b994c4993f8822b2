"""Color spaces, the tissue mask, color samples, and the transforms that recolor pixels."""
