"""The pathomics paper's 1,032 features, as pyradiomics defines and names them."""
