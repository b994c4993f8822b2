"""What every other folder builds on: errors, files, records, regions, progress and tasks."""
