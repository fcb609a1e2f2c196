"""Other engines' voice files: VoiceClonePromptV2 prompts, and qwentts.cpp's .spk and .rvq."""

import contextlib
import dataclasses
import functools
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from qtts.errors import OutputError, TextError, VoiceError, one_line
from qtts.families.base import VoiceFormat
from qtts.files import atomic, ownership
from qtts.files.voice_file import Contents
from qtts.text.decoding import decode_text

log = logging.getLogger("qtts")
_CODEBOOKS, _CODE_BITS = 16, 11
_FRAME_BYTES = _CODEBOOKS * _CODE_BITS // 8
_SCHEMA = 2
_ENCODER_RATE, _STAND_IN_RATE = 24_000, 16_000
_RATE_NOTE = "speaker_encoder_sample_rate_hz"
_LARGEST_SIBLING = 1 << 20  # bytes


def _damaged(name: object, fault: str) -> VoiceError:
    return VoiceError(f"Cannot use {name}: {fault}. Export it again, or clone the recording.")


def _voice(name: object, embedding: np.ndarray, codes: np.ndarray | None = None, text: str | None = None) -> Contents:
    if not np.isfinite(embedding).all():
        raise _damaged(name, "its speaker embedding holds NaN or infinity")
    if not embedding.any():
        raise _damaged(name, "its speaker embedding is empty")
    tensors = {"embedding": embedding} if codes is None else {"embedding": embedding, "codes": codes}
    return Contents(tensors, family="qwen3", transcript=text)


def _fits_codebooks(codes: np.ndarray) -> bool:
    return codes.ndim == 2 and codes.shape[1] == _CODEBOOKS and not (codes >> _CODE_BITS).any()


def _parts(voice: Contents, path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """The embedding, and the codes if the voice clones in context."""
    embedding = voice.tensors.get("embedding")
    if embedding is None:
        raise VoiceError(
            f"Cannot write {path}: no Qwen3-TTS model has encoded this voice. "
            "Clone it with one first, as `qtts voice export -m qwen3-0.6b-base` does."
        )
    codes = voice.tensors.get("codes") if voice.transcript else None
    if codes is not None and not _fits_codebooks(codes):
        raise VoiceError(f"Cannot write {path}: this voice's codes are not those of Qwen3-TTS. Save it as .voice.")
    return embedding, codes


@functools.cache
def _prompt_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="prompt.proto", package="qwen3tts.prompt", syntax="proto3")
    for name, kind in ("TensorI32", kinds.TYPE_SINT32), ("TensorF32", kinds.TYPE_FLOAT):
        tensor = file.message_type.add(name=name)
        tensor.field.add(name="shape", number=1, type=kinds.TYPE_UINT32, label=kinds.LABEL_REPEATED)
        tensor.field.add(name="values", number=2, type=kind, label=kinds.LABEL_REPEATED)
    prompt = file.message_type.add(name="VoiceClonePromptV2")
    prompt.field.add(name="schema_version", number=1, type=kinds.TYPE_UINT32)
    prompt.field.add(name="source", number=2, type=kinds.TYPE_STRING)
    prompt.field.add(name="model_id", number=3, type=kinds.TYPE_STRING)
    prompt.field.add(name="speaker_encoder_sample_rate_hz", number=4, type=kinds.TYPE_UINT32)
    prompt.field.add(name="x_vector_only_mode", number=5, type=kinds.TYPE_BOOL)
    prompt.field.add(name="icl_mode", number=6, type=kinds.TYPE_BOOL)
    prompt.field.add(name="ref_text", number=7, type=kinds.TYPE_STRING)
    prompt.field.add(name="ref_code", number=8, type=kinds.TYPE_MESSAGE, type_name="TensorI32")
    prompt.field.add(name="ref_spk_embedding", number=9, type=kinds.TYPE_MESSAGE, type_name="TensorF32")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{file.package}.{prompt.name}"))


def _parse_prompt(data: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return _prompt_class().FromString(data)
    except (DecodeError, UnicodeDecodeError):
        return None


def _is_prompt(data: bytes) -> bool:
    prompt = _parse_prompt(data)
    return prompt is not None and prompt.schema_version > 0 and prompt.HasField("ref_spk_embedding")


def _prompt_codes(name: object, prompt: Any) -> np.ndarray:
    shape, values = list(prompt.ref_code.shape), np.array(prompt.ref_code.values, np.int32)
    if not len(values) or shape != [len(values) / _CODEBOOKS, _CODEBOOKS]:
        raise _damaged(name, f"it has {len(values)} codes in the shape {shape[:4]}, not [frames, {_CODEBOOKS}]")
    if not _fits_codebooks(codes := values.reshape(shape)):
        raise _damaged(name, f"it has codes outside 0 to {2**_CODE_BITS - 1}")
    if not prompt.ref_text.strip():
        raise _damaged(name, "it has codes but no transcript")
    return codes


def _read_prompt(data: bytes, path: Path | None) -> Contents:
    name, prompt = path or "the voice prompt", _parse_prompt(data)
    if prompt is None or not prompt.schema_version:
        raise _damaged(name, "it is cut short, or is not a VoiceClonePromptV2")
    if prompt.schema_version != _SCHEMA:
        raise _damaged(name, f"its schema version is {prompt.schema_version}, and qtts reads {_SCHEMA}")
    if prompt.icl_mode == prompt.x_vector_only_mode:
        raise _damaged(name, "it must set exactly one of icl_mode and x_vector_only_mode")
    shape, embedding = list(prompt.ref_spk_embedding.shape), np.array(prompt.ref_spk_embedding.values, np.float32)
    if shape != [len(embedding)]:
        raise _damaged(name, f"its speaker embedding has {len(embedding)} values in the shape {shape[:4]}")
    context = (_prompt_codes(name, prompt), prompt.ref_text) if prompt.icl_mode else ()
    voice = _voice(name, embedding, *context)
    if prompt.speaker_encoder_sample_rate_hz == _STAND_IN_RATE:
        log.warning(
            "The speaker embedding of %s comes from the qts engine's stand-in encoder, not the model's own, so it may "
            "not sound like the speaker. Clone the recording again with qtts.",
            name,
        )
    notes = {"source": prompt.source, "model_id": prompt.model_id, _RATE_NOTE: prompt.speaker_encoder_sample_rate_hz}
    return dataclasses.replace(voice, notes={key: str(value) for key, value in notes.items() if value})


def _write_prompt(voice: Contents, path: Path) -> None:
    embedding, codes = _parts(voice, path)
    is_stand_in = voice.notes.get(_RATE_NOTE) == str(_STAND_IN_RATE)
    prompt = _prompt_class()(
        schema_version=_SCHEMA,
        source=voice.notes.get("source", "qtts"),
        model_id=voice.notes.get("model_id", voice.model_name),
        speaker_encoder_sample_rate_hz=_STAND_IN_RATE if is_stand_in else _ENCODER_RATE,
        x_vector_only_mode=codes is None,
        icl_mode=codes is not None,
        ref_text=None if codes is None else voice.transcript,
        ref_code=None if codes is None else {"shape": codes.shape, "values": codes.ravel().tolist()},
        ref_spk_embedding={"shape": embedding.shape, "values": embedding.tolist()},
    )
    atomic.write_bytes(path, prompt.SerializeToString(), private=True)


def _spk_values(data: bytes, name: object) -> np.ndarray:
    if len(data) % 4:
        raise _damaged(name, f"its {len(data)} bytes are not a whole number of float32 values")
    return np.frombuffer(data, "<f4").astype(np.float32)


def _read_spk(data: bytes, path: Path | None) -> Contents:
    name = path or "the .spk file"
    return _voice(name, _spk_values(data, name))


def _write_spk(voice: Contents, path: Path) -> None:
    embedding, codes = _parts(voice, path)
    atomic.write_bytes(path, embedding.astype("<f4").tobytes(), private=True)
    if codes is not None:
        log.info("%s holds only the speaker embedding. A .rvq keeps the codes and the transcript too.", path)


def _sibling(path: Path, suffix: str) -> Path:
    return path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)


def _read_sibling(path: Path, sibling: Path, holding: str) -> bytes:
    try:
        with sibling.open("rb") as file:
            data = file.read(_LARGEST_SIBLING + 1)
    except OSError as error:
        raise VoiceError(f"{path} needs its {holding} in {sibling}: {one_line(error)}. Put it there.") from error
    if len(data) > _LARGEST_SIBLING:
        raise _damaged(sibling, f"it is too large to be a {holding}")
    return data


def _read_rvq(data: bytes, path: Path | None) -> Contents:
    if path is None:
        raise VoiceError("A .rvq file needs the .spk and .txt files beside it. Load it by its path.")
    if not data or len(data) % _FRAME_BYTES:
        raise _damaged(path, f"its {len(data)} bytes are not one or more frames of {_FRAME_BYTES}")
    bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little").reshape(_CODEBOOKS, -1, _CODE_BITS)
    codes = np.ascontiguousarray((bits @ (1 << np.arange(_CODE_BITS))).T, np.int32)
    spk, txt = _sibling(path, ".spk"), _sibling(path, ".txt")
    embedding = _spk_values(_read_sibling(path, spk, "speaker embedding"), spk)
    try:
        transcript = decode_text(_read_sibling(path, txt, "transcript"), str(txt)).replace("\r", "\n").strip()
    except TextError as error:
        raise VoiceError(str(error)) from error
    if not transcript:
        raise VoiceError(f"{txt} is empty. Write in it what the recording says, or use {spk} alone.")
    return _voice(spk, embedding, codes, transcript)


def _holds(sibling: Path, data: bytes) -> bool:
    with contextlib.suppress(OSError):
        if sibling.is_file() and sibling.stat().st_size <= _LARGEST_SIBLING:
            held = sibling.read_bytes()
            return held.strip() == data.strip() if sibling.suffix.lower() == ".txt" else held == data
    return False


def _write_rvq(voice: Contents, path: Path) -> None:
    embedding, codes = _parts(voice, path)
    if codes is None:
        raise VoiceError(f"Cannot write {path}: this voice has no codes. Clone it with a transcript, or write a .spk.")
    bits = (codes.T[..., None] >> np.arange(_CODE_BITS) & 1).astype(np.uint8)
    siblings = {
        _sibling(path, ".spk"): embedding.astype("<f4").tobytes(),
        _sibling(path, ".txt"): str(voice.transcript).encode(),
    }
    ownership.require_distinct([path, *siblings], [])
    files = {path: np.packbits(bits, bitorder="little").tobytes()}
    for sibling, data in siblings.items():  # the user named none of these, so none is replaced
        if not os.path.lexists(sibling):
            files[sibling] = data
        elif not _holds(sibling, data):
            raise OutputError(f"Writing {path} would overwrite {sibling}. Move that, or choose another name.")
    with contextlib.ExitStack() as stack:  # none appears until all are written
        for target, data in files.items():
            stack.enter_context(atomic.replacing(target, private=True)).write_bytes(data)


FORMATS: tuple[VoiceFormat, ...] = (
    VoiceFormat(".pb", _read_prompt, _write_prompt, _is_prompt),
    VoiceFormat(".spk", _read_spk, _write_spk),
    VoiceFormat(".rvq", _read_rvq, _write_rvq),
)
