"""Reading, changing, writing and playing audio."""
