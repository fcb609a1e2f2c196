"""The memory that the vocoder's weights take."""

from pathlib import Path

from qtts.families.qwen3 import int8_file, qts_folder
from qtts.families.qwen3.dialects import Dialect, dialect_of
from qtts.families.qwen3.files import open_codec


def vocoder_bytes(talker: Path, codec: Path | None) -> int:
    if dialect_of(talker) is Dialect.QTS and (codec is None or codec.suffix.lower() == ".onnx"):
        return (codec or talker.with_name(qts_folder.VOCODER_FILE)).stat().st_size
    file = open_codec(talker, codec)
    values = sum(tensor.size for name, tensor in file.tensors.items() if name.startswith("tok_dec."))
    return values * (1 if int8_file.beside(talker) else 4)
