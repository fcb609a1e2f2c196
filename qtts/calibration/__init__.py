"""Choosing small weights by the inputs that they meet while the model speaks."""
