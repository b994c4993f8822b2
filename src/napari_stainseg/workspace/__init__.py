"""What a user has open and has chosen, and their own folder. Nothing here needs Qt."""
