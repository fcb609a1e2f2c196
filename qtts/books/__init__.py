"""Audiobooks: reading a book into chapters, keeping its speech in a work file, and writing it out."""
