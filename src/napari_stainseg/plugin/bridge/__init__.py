"""Between napari's layers and the library's slides and nuclei."""
