"""Building streaming ONNX graphs over GGUF tensors, and running them."""
