"""Tensors in files: GGUF and checkpoints, quantising them, and repacking them for the kernels."""
