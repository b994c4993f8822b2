"""The Workbench dock, with a folder for each of its larger tabs."""
