"""A file for each image format. Each format's library is imported when first used."""
