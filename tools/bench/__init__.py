"""Benchmarks: `qtts bench`, and the comparison with another engine."""
