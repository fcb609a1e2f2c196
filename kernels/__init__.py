"""Compiled arithmetic: arrays in, arrays out. Nothing here knows a model, a file or a text."""
