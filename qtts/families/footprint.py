"""How much of a model must stay in memory while it speaks."""

import re
from pathlib import Path

from qtts.families.base import Family

_SELDOM_READ = re.compile(r"text_embd|token_embd|_enc\.|^voice\.")  # text tables, encoders and presets stay on disk


def weight_bytes(family: Family, main: Path, codec: Path | None) -> int:
    """A family whose vocoder is another file gives its `vocoder_bytes` in a module `footprint`."""
    from qtts.files.gguf_file import GGUFFile

    if main.suffix.lower() == ".onnx":
        return main.stat().st_size
    own = sum(tensor.nbytes for name, tensor in GGUFFile(main).tensors.items() if not _SELDOM_READ.search(name))
    footprint = family.part("footprint")
    return own + (footprint.vocoder_bytes(main, codec) if footprint else 0)
