"""Building streaming ONNX graphs over GGUF tensors, and running them."""

import os

# ONNX Runtime otherwise starts a thread that uploads usage events, and that hangs or crashes a forked child on exit.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
