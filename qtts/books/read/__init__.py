"""A reader for each format: bytes in, blocks out, and nothing else."""
