"""Headings, chapters, notes, verse and skipped matter, each worked out once, on blocks."""
