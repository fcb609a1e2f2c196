"""The int8 vocoder's file: a GGUF beside the talker, with the weights and scales of the layers that are int8."""

import logging
from pathlib import Path

from qtts.errors import ModelError
from qtts.families.base import INT8_SUFFIX, Fact, weights_key
from qtts.files.sniff import unreadable
from qtts.weights.gguf_file import GGUFFile, TensorType

log = logging.getLogger("qtts")
ARCHITECTURE = "qtts-int8-vocoder"


def codec_key(codec: GGUFFile) -> str:
    return weights_key(codec.floats("tok_dec.dec.0.conv.bias"))


def takes_signed_weights() -> bool:
    from qtts.kernels.cpu import PATH

    return "vnni" in PATH.name


def beside(talker: Path) -> GGUFFile | None:
    path = talker.with_suffix(INT8_SUFFIX)
    if not path.exists():
        return None
    file = GGUFFile(path)
    if file.architecture != ARCHITECTURE:
        raise unreadable(path, "as an int8 vocoder", "it holds something else")
    return file


def for_codec(talker: Path, codec: GGUFFile) -> GGUFFile | None:
    """The talker's int8 vocoder, if it has one that can run with this codec."""
    file = beside(talker)
    if file is None:
        return None
    # A graph reads its weights from one folder.
    is_float = all(tensor.type == TensorType.F32 for tensor in codec.tensors.values())
    if not is_float or file.path.resolve().parent != codec.path.resolve().parent:
        log.warning("%s needs the F32 codec in its own folder, so the vocoder runs in float32.", file.path)
        return None
    if file.fields.text(f"{ARCHITECTURE}.codec") != codec_key(codec):
        raise ModelError(f"{file.path} was calibrated for another codec. Delete it, or convert the model again.")
    return file


def summary(file: GGUFFile | None) -> str:
    if file is None:
        return Fact.of("{type}", type="float32")
    keys = file.fields.under(ARCHITECTURE)
    count = sum(tensor.type == TensorType.I8 for tensor in file.tensors.values())
    return Fact.of(
        "{type} in {int8_layers} of {layers} layers, {snr_db:.1f} dB when calibrated (at least {least_snr_db:g} asked)",
        type="int8",
        int8_layers=count,
        layers=keys.integer("candidates"),
        snr_db=keys.number("snr"),
        least_snr_db=keys.number("least_snr"),
    )
