"""Cleaning: taking out of a text what is not to be said, such as markup, emoji and citations."""
