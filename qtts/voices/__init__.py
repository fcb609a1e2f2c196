"""Voices: the class, its file, the store of named ones, and preparing them for a model."""
