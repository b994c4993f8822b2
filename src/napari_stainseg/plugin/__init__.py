"""The napari plugin: all that touches napari or Qt, and no numerics."""
