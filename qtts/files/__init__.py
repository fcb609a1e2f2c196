"""Reading and writing files: GGUF, checkpoints, caches and the hub."""
