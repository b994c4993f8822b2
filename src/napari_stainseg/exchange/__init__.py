"""Other tools' masks, outlines and tables, in and out."""
