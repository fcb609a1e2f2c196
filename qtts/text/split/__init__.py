"""Splitting: cutting cleaned text into sentences, phrases and quotations."""
