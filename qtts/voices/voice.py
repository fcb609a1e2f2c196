"""A voice, as users hold it."""

import dataclasses
import functools
import hashlib
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qtts.audio.reading import read_recording
from qtts.audio.reference import prepare_reference, speech_seconds
from qtts.errors import VoiceError, one_line
from qtts.families import families
from qtts.families.base import LONGEST_REFERENCE, VoiceFormat
from qtts.files import atomic, ownership, voice_file
from qtts.files.sniff import impostor
from qtts.files.voice_file import Contents
from qtts.voices.transcript import checked_transcript, require_fit

_LARGEST_FILE = 256 << 20


@functools.cache
def voice_formats() -> list[VoiceFormat]:
    """The voice files of other engines, as the families list them."""
    return [each for family in families().values() for each in family.voice_formats]


def _foreign_format(data: bytes, path: Path | None) -> VoiceFormat | None:
    """The suffix narrows the choice, and the bytes decide. A suffix that only one format has is enough."""
    suffix = path.suffix.lower() if path else None
    by_suffix = [each for each in voice_formats() if each.suffix == suffix]
    for each in by_suffix or voice_formats():
        if each.sniff and each.sniff(data):
            return each
    return by_suffix[0] if len(by_suffix) == 1 else None


def _embedding(values: ArrayLike) -> NDArray[np.float32]:
    try:
        with np.errstate(over="ignore"):
            vector = np.array(values, np.float32).squeeze()
    except (TypeError, ValueError, OverflowError) as error:
        raise VoiceError("A speaker embedding is a list of numbers. To open a file, use Voice.load.") from error
    if vector.ndim != 1 or not len(vector) or not np.isfinite(vector).all():
        raise VoiceError(f"A speaker embedding is one row of finite numbers. Check this one, of shape {vector.shape}.")
    return vector


def _read(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except (OSError, ValueError) as error:
        raise VoiceError(f"Cannot read the voice {path}: {one_line(error)}. Check the path.") from error


def _inputs_of(recording: object) -> tuple[str, ...]:
    if isinstance(recording, str | os.PathLike):
        return (os.path.realpath(os.path.expanduser(recording)),)  # noqa: PTH111  (Path's raises for an unknown user)
    return ()


def is_voice(source: Path | bytes) -> bool:
    """Whether this is meant to be a voice file, and so not a recording."""
    if isinstance(source, Path):
        if source.suffix.lower() in {".voice", *(each.suffix for each in voice_formats())}:
            return True
        return voice_file.is_ours(_read(source, 1 << 16))
    return voice_file.is_ours(source) or any(each.sniff and each.sniff(source) for each in voice_formats())


class Voice:
    """A speaker, for the `voice` option. It never changes.

    `Model.clone` and `Voice.load` give one, and `Voice(embedding)` makes one from a bare speaker embedding.

    >>> qtts.Voice.from_recording("me.m4a").save("me.voice")
    >>> voice = qtts.Voice.load("me.voice")
    """

    _inputs: tuple[str, ...] = ()  # the recording's file, which `save` must not replace

    def __init__(self, embedding: ArrayLike) -> None:
        self._adopt(Contents({"embedding": _embedding(embedding)}))

    def _adopt(self, contents: Contents) -> None:
        for name, tensor in contents.tensors.items():
            if tensor.dtype.kind not in "fiu" or not np.isfinite(tensor).all():
                raise VoiceError(f"The voice's {name[:40]} holds values that are not finite numbers. Make it again.")
            tensor.flags.writeable = False
        self._contents = contents

    @classmethod
    def _from(cls, contents: Contents, inputs: tuple[str, ...] = ()) -> Self:
        voice = cls.__new__(cls)
        voice._inputs = inputs
        voice._adopt(contents)
        return voice

    @classmethod
    def from_recording(cls, recording: Any, transcript: str | None = None, sample_rate: int | None = None) -> Self:
        """A voice that holds only its recording. Any model that can clone encodes it when it is first used."""
        transcript, whole = checked_transcript(transcript), read_recording(recording, sample_rate)
        reference = prepare_reference(whole, has_transcript=transcript is not None, longest=LONGEST_REFERENCE)
        if transcript:
            require_fit(transcript, whole.name, *speech_seconds(whole))
        return cls._from(Contents(transcript=transcript, recording=reference.to_flac()), _inputs_of(recording))

    @classmethod
    def load(cls, source: str | os.PathLike[str] | bytes) -> "Voice":
        """Open a voice file of ours or of another engine, from its path or its bytes."""
        if isinstance(source, bytes | bytearray | memoryview):
            path, data, name = None, bytes(source), "This data"
        elif isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            data, name = _read(path, _LARGEST_FILE + 1), str(path)
        else:
            raise VoiceError(f"A voice loads from a path or bytes, not {type(source).__name__}.")
        actual = impostor(data[:64])
        if not actual and len(data) > _LARGEST_FILE:
            actual = "over 256 MB"
        if actual:
            raise VoiceError(f"{name} is {actual}, so it is no voice. Download or make it again.")
        if voice_file.is_ours(data):
            contents = voice_file.unpack(data, name)
            try:
                if not (contents.tensors or contents.recording):
                    raise VoiceError("It holds no speaker. Make it again.")
                checked_transcript(contents.transcript)
                return cls._from(contents)
            except VoiceError as error:
                raise VoiceError(f"{name} is damaged. {error}") from error
        if foreign := _foreign_format(data, path):
            return cls._from(foreign.read(data, path))
        suffixes = ", ".join(dict.fromkeys([".voice", *(each.suffix for each in voice_formats())]))
        raise VoiceError(f"{name} is not a voice file ({suffixes}), or it is cut off. For a recording, use clone.")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write our format, or another engine's if the suffix is that of one. Only its owner can read the file."""
        target = Path(path).expanduser()
        ownership.require_distinct([target], self._inputs)
        for each in voice_formats():
            if each.write and each.suffix == target.suffix.lower():
                return each.write(self._contents, target)
        return atomic.write_bytes(target, self.to_bytes(), private=True)

    def to_bytes(self) -> bytes:
        """The contents of a `.voice` file, which `Voice.load` takes."""
        return voice_file.pack(self._contents)

    def with_embedding(self, embedding: ArrayLike) -> Self:
        """A copy with another speaker embedding. It drops the recording, which no longer describes it."""
        vector, old = _embedding(embedding), self.embedding
        if old is None:
            raise VoiceError("This voice has no speaker embedding to replace. Use Voice(embedding) for a new one.")
        if vector.shape != old.shape:
            raise VoiceError(f"This voice's embedding has {old.size} values, not {vector.size}. Use one of its model.")
        tensors = {**self._contents.tensors, "embedding": vector}
        return self._from(dataclasses.replace(self._contents, tensors=tensors, recording=None), self._inputs)

    @property
    def embedding(self) -> NDArray[np.float32] | None:
        """The speaker embedding, a read-only vector, if the voice has one."""
        return self._contents.tensors.get("embedding")

    @property
    def codes(self) -> NDArray[np.int32] | None:
        """The reference's codes, [frames, codebooks], for cloning in context."""
        return self._contents.tensors.get("codes")

    @property
    def transcript(self) -> str | None:
        """The words of its recording, if they were given."""
        return self._contents.transcript

    @property
    def recording(self) -> bytes | None:
        """The bytes of an audio file, if the voice kept its recording."""
        return self._contents.recording

    @property
    def model(self) -> str | None:
        """The model that encoded it, in words, if that is known."""
        return self._contents.model_name

    @property
    def description(self) -> str | None:
        """The words that it was designed from, if it was made by `qtts voice add --describe`."""
        return self._contents.description

    @functools.cached_property
    def _digest(self) -> bytes:
        return hashlib.sha256(self.to_bytes()).digest()

    def __repr__(self) -> str:
        held = [*self._contents.tensors, *(name for name in ("transcript", "recording") if getattr(self, name))]
        return f"<Voice for {self.model or 'any model that takes it'}: {', '.join(held)}>"


# For the rest of qtts. These are not public.


def contents_of(voice: Voice) -> Contents:
    return voice._contents


def voice_from(contents: Contents, recording: object = None) -> Voice:
    """The voice takes the tensors over, and makes them read-only. `recording` is what they were made from."""
    return Voice._from(contents, _inputs_of(recording))


def changed(voice: Voice, **fields: Any) -> Voice:
    """A copy with other values in some fields of its `Contents`."""
    return Voice._from(dataclasses.replace(voice._contents, **fields), voice._inputs)


def without_transcript(voice: Voice) -> Voice:
    """A copy that clones from the speaker embedding alone."""
    tensors = {name: tensor for name, tensor in voice._contents.tensors.items() if name != "codes"}
    return changed(voice, tensors=tensors, transcript=None)
