"""Networks, the model file, inference, and nuclei from predicted maps."""
