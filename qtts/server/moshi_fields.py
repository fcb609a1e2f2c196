"""The settings of a moshi-server request, as an order."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from starlette.datastructures import QueryParams

import qtts
from qtts.audio.reading import read_recording
from qtts.files.voice_file import Contents
from qtts.server.message import Message
from qtts.server.references import file_within
from qtts.server.refusal import Refusal
from qtts.server.service import Order, Service
from qtts.voices.voice import is_voice, voice_from

# What the official script, and the official server's own config, ask for when the user names no voice.
_STOCK_VOICES = dict.fromkeys(
    ("expresso/ex03-ex01_happy_001_channel1_334s.wav", "unmute-prod-website/default_voice.wav"), ()
)
_NUMBERS = {"seed": int, "top_k": int, "max_seq_len": int, "temperature": float, "cfg_alpha": float}
_VOICE_SECONDS = 10
_MOST_LISTED = 20  # of the folder's files, in an error
_SIGNED = re.compile(r".*\.(?P<signature>\w+@\d+)\.safetensors")  # an embedding for one Kyutai model
_OFFSET = re.compile(r"(?P<name>.+)[+ ](?P<start>\d+(\.\d*)?)")  # a bare + in a query arrives as a space


def query_fields(query: QueryParams) -> Message:
    values: dict[str, Any] = dict(query)
    for name, kind in _NUMBERS.items():
        try:
            values[name] = kind(query[name]) if name in query else None
        except ValueError:
            raise Refusal(f"{name} must be a {'whole ' * (kind is int)}number.", param=name) from None
    return Message(
        values | {"voices": [each for listed in query.getlist("voices") for each in listed.split(",")] or None}
    )


def _signature(model: qtts.Model) -> str | None:
    """Of a model that takes Kyutai's embeddings."""
    return model._synthesizer.voice_model.key if model.info.mode == "embeddings" else None


def _own_embedding(folder: Path | None, name: str, model: qtts.Model) -> Path | None:
    """The file that was made for this very model, named in full or by its recording."""
    if not (folder and name and (signature := _signature(model))):
        return None
    suffix = f".{signature}.safetensors"
    return file_within(folder, name.removesuffix(suffix) + suffix)


def _has_learnt(model: qtts.Model, guidance: float) -> bool:
    synthesizer: Any = model._synthesizer
    table = synthesizer.config.conditions.get("cfg") if _signature(model) else None
    return table is None or str(float(guidance)) in table.values


def _voice_file(folder: Path | None, name: str, *, clones: bool) -> tuple[Path, float | None] | None:
    """A file of the operator's folder, and where to start in it. A recording's embedding may stand in for it."""
    if not folder or not name:
        return None
    path = file_within(folder, name)
    if not clones and not (path and is_voice(path)):
        path = _embedding_beside(folder, name) or path
    if path:
        return path, None
    offset = _OFFSET.fullmatch(name)
    return (path, float(offset["start"])) if offset and (path := file_within(folder, offset["name"])) else None


def _names_in(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        names = (Path(parent, each).relative_to(folder).as_posix() for each in sorted(files) if each[0] != ".")
        yield from (name for name in names if file_within(folder, name))


def _embedding_beside(folder: Path, name: str) -> Path | None:
    try:
        parent, start = (folder / name).parent.resolve(), f"{Path(name).name}."
        siblings = sorted(parent.iterdir()) if parent.is_relative_to(folder.resolve()) else []
    except (OSError, ValueError, RuntimeError):
        return None
    matches = (each for each in siblings if each.name.startswith(start) and each.suffix == ".safetensors")
    unsigned = (each for each in matches if not _SIGNED.fullmatch(each.name))
    return next(filter(None, (file_within(folder, str(each)) for each in unsigned)), None)


def _read_voice_file(folder: Path, path: Path, start: float | None) -> qtts.Voice:
    if start is not None:
        raise Refusal(f"{path.name} is not a recording, so it has no start to skip. Leave out the +.", param="voice")
    for each in path.parent.iterdir():  # some formats open the files beside them
        if each.stem.lower() == path.stem.lower() and each.is_symlink() and not file_within(folder, str(each)):
            raise Refusal(f"{each.name} leads out of the voice folder. Put the file itself there.", param="voice")
    return qtts.Voice.load(path)


def _read_recording(path: Path, start: float) -> qtts.Voice:
    recording = read_recording(path)
    if start > recording.seconds - 1:
        raise Refusal(f"{path.name} lasts {recording.seconds:.1f} s. Start at least 1 s before its end.", param="voice")
    first, rate = round(start * recording.sample_rate), recording.sample_rate
    return qtts.Voice.from_recording(recording.samples[first : first + _VOICE_SECONDS * rate], sample_rate=rate)


def _read_voice(folder: Path, path: Path, start: float | None) -> qtts.Voice:
    try:
        return _read_voice_file(folder, path, start) if is_voice(path) else _read_recording(path, start or 0)
    except qtts.VoiceError as error:  # a client need not learn where the folder lies
        raise Refusal(str(error).replace(f"{folder.resolve()}{os.sep}", ""), param="voice") from error


class MoshiOrder:
    """Made at once, so that `Ready` need not wait for a voice to be read."""

    def __init__(self, service: Service, fields: Message) -> None:
        names = fields.get("voices", list) or [fields.get("voice", str, "")]
        if not all(isinstance(name, str) for name in names) or (
            fields.values.get("voices") and fields.values.get("voice")
        ):
            raise Refusal("Give either voice, or voices as a list of names.", param="voices")
        self._service, self._fields, folder = service, fields, service.settings.voice_dir
        is_file = _voice_file(folder, names[0], clones=True) is not None
        owners = [model for model in service.models.values() if _own_embedding(folder, names[0], model)]

        def suits(model: qtts.Model) -> bool:
            if owners:
                return model in owners
            speakers = min(len(names), max(each.most_speakers for each in service.models.values()))
            return model.most_speakers >= speakers and (speakers > 1 or model.can_clone or not is_file)

        self.order = order = service.order("moshi", fields.get("model", str), names[0], suits)
        if len(names) > order.model.most_speakers:
            order.dropped.append("voices")
        self._voices = [self._find(service, name) for name in names[: order.model.most_speakers]]
        self._take_settings()

    def _take_settings(self) -> None:
        order, fields = self.order, self._fields
        seed, temperature, top_k = fields.get("seed", int), fields.get("temperature", float), fields.get("top_k", int)
        is_greedy = (temperature is not None and temperature <= 0) or (top_k is not None and top_k <= 1)
        order.options["seed"] = seed and seed % 2**64
        order.take_latency(fields)
        order.wish("temperature", "temperature", 0 if is_greedy else temperature)
        order.wish("top_k", "top_k", None if is_greedy else top_k)
        if (guidance := fields.get("cfg_alpha", float)) is None or _has_learnt(order.model, guidance):
            order.wish("cfg_alpha", "cfg_alpha", guidance)
        else:
            order.dropped.append("cfg_alpha")
        self.most_frames = fields.within("max_seq_len", int, 1, 1 << 20)

    def _find(self, service: Service, name: str) -> Any:
        folder = service.settings.voice_dir
        if path := _own_embedding(folder, name, self.order.model):
            return folder, path, None
        if file := _voice_file(folder, name, clones=self.order.model.can_clone):
            return folder, *file
        try:
            self.order.choose_voice(name, _STOCK_VOICES)
        except Refusal as error:
            if files := ", ".join(itertools.islice(_names_in(folder), _MOST_LISTED)) if folder else "":
                raise Refusal(f"{error} Or use a file of the voice folder, such as: {files}.", param="voice") from None
            raise
        return self.order.options.pop("voice", None)

    def use_embedding(self, message: Message) -> None:
        try:
            with np.errstate(over="ignore"):  # a voice refuses infinity
                values = np.array(message.need("embeddings", list), np.float32).reshape(message.need("shape", list))
        except (ValueError, TypeError, OverflowError) as error:
            raise Refusal("A Voice message needs numbers as embeddings, and a shape that fits them.") from error
        if values.ndim == 3 and len(values) == 1:
            if not _signature(self.order.model):
                name = self._fields.get("model", str)
                self.order = self._service.order("moshi", name, None, lambda model: bool(_signature(model)))
                self._take_settings()
            self._voices = [voice_from(Contents({"speaker_wavs": values[0].T}, family="kyutai"))]
        else:
            self._voices = [qtts.Voice(values)]

    async def complete(self) -> Order:
        voices = [
            await self._service.readers.run(_read_voice, *each) if isinstance(each, tuple) else each
            for each in self._voices
        ]
        if voices[1:]:  # in a dialogue, the default has to be named
            voices = [each or next(iter(self.order.model.voices), None) for each in voices]
        self.order.options["voice"] = voices if voices[1:] else voices[0]
        return self.order
