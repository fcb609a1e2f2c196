"""The work of a book: its plan, the file that keeps finished segments, and speaking the others."""
