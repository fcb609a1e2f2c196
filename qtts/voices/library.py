"""From whatever was given as `voice` to something that one model is ready to speak with."""

import hashlib
import logging
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qtts.errors import OptionError, VoiceError
from qtts.families.base import NON_COMMERCIAL, StageClock, Synthesizer
from qtts.voices import store
from qtts.voices.container import Contents
from qtts.voices.voice import Voice, checked_transcript, is_voice

log = logging.getLogger("qtts")
_LONGEST_RAW_SECONDS = 120  # the encoders' memory grows with the square of the length


@dataclass(frozen=True)
class Reading:
    """How to take a recording."""

    transcript: str | None = None
    start: float | None = None
    raw: bool = False


class VoiceLibrary:
    def __init__(self, synthesizer: Synthesizer, slots: int) -> None:
        self._synthesizer, self._slots = synthesizer, slots
        self._prepared: OrderedDict[Hashable, Any] = OrderedDict()
        self._looking, self._preparing = threading.Lock(), threading.RLock()

    def clone(self, source: Any, reading: Reading, sample_rate: int | None = None, *, keep: bool = False) -> Voice:
        from qtts.audio.reading import read_recording
        from qtts.audio.reference import prepare_reference

        synthesizer, transcript = self._synthesizer, checked_transcript(reading.transcript)
        synthesizer.require_cloning()
        if transcript and not synthesizer.takes("transcript"):
            raise OptionError("This model clones from the sound alone. Leave the transcript out.")
        recording = read_recording(source, sample_rate)
        if reading.start:
            rest, rate = recording.after(reading.start), recording.sample_rate
            most = None if transcript else round(synthesizer.longest_reference * rate)
            recording = replace(read_recording(rest[:most], rate), name=recording.name)
        if not reading.raw:
            longest = synthesizer.longest_reference
            recording = prepare_reference(recording, has_transcript=transcript is not None, longest=longest)
        elif len(recording.samples) > _LONGEST_RAW_SECONDS * recording.sample_rate:
            raise VoiceError(f"{recording.name} is over {_LONGEST_RAW_SECONDS} s long. Shorten it, or leave out raw.")
        with self._preparing:
            tensors = synthesizer.encode_voice(recording, transcript)
        model, kept = synthesizer.voice_model, recording.to_flac() if keep else None
        return Voice._from(
            Contents(tensors, synthesizer.info.family, model.key, model.name, transcript, recording=kept)
        )

    def prepare(self, given: Any, reading: Reading, clock: StageClock) -> Any:
        """What the synthesizer's `prepare` takes as its voice."""
        synthesizer = self._synthesizer
        if isinstance(given, list | tuple):
            return self._prepare_several(given, reading, clock)
        preset = next((name for name in synthesizer.voices if isinstance(given, str) and name == given.lower()), None)
        if given is None or preset:
            if reading.transcript is not None or reading.start is not None:
                raise OptionError("transcript and voice_start are about a recording. Give the recording as voice too.")
            name = preset or synthesizer.default_voice
            return name and self._cached(name, lambda: self._preset(name), clock)
        source = self._find(given)
        if isinstance(source, Voice):
            key: Hashable = source._digest
        elif isinstance(source, Path):
            status = source.stat()
            key = source.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns
        else:
            key = hashlib.sha256(source).digest()

        def prepare() -> Any:
            if isinstance(source, Voice):
                voice = self._fit(source, reading)
            elif is_voice(source):
                voice = self._fit(Voice.load(source), reading)
            else:
                voice = self.clone(source, reading)
            try:
                return synthesizer.prepare_voice(voice._contents)
            except VoiceError as error:
                if isinstance(source, Path):
                    raise VoiceError(f"Cannot use {source}. {error}") from error
                raise

        return self._cached((key, reading), prepare, clock)

    def _prepare_several(self, given: Sequence[Any], reading: Reading, clock: StageClock) -> Any:
        most = self._synthesizer.most_speakers
        if not 1 <= len(given) <= most or any(each is None or isinstance(each, list | tuple) for each in given):
            remedy = "Give one or two" if most > 1 else "Give one, or for a dialogue use kyutai-1.6b"
            raise VoiceError(f"This model cannot take this list of {len(given)} voices. {remedy}.")
        speakers = tuple(self.prepare(each, reading, clock) for each in given)
        if len(speakers) == 1:
            return speakers[0]
        return self._cached(speakers, lambda: self._synthesizer.prepare_dialogue(speakers), clock)

    def _preset(self, name: str) -> Any:
        if self._synthesizer.voice_licences.get(name) == NON_COMMERCIAL:
            log.warning("The voice %s is under %s.", name, NON_COMMERCIAL)
        return self._synthesizer.prepare_preset(name)

    def _find(self, given: Any) -> Voice | Path | bytes:
        if isinstance(given, Voice | bytes):
            return given
        if not isinstance(given, str | os.PathLike):
            raise VoiceError(
                f"voice must be a Voice, a name, a path or bytes, not {type(given).__name__}. For an array, use clone."
            )
        if isinstance(given, str) and (stored := store.find(given)):
            return stored
        if os.path.isfile(path := os.path.expanduser(given)):  # noqa: PTH111, PTH113  (Path's raise for odd names)
            return Path(path)
        if isinstance(given, str) and (found := self._synthesizer.find_voice(given)):
            return found
        known = [*self._synthesizer.voices, *store.names()]
        choices = f"one of: {', '.join(known)}; or " if known else ""
        presets = "" if self._synthesizer.voices else " This model has no presets; qwen3-0.6b and qwen3-1.7b do."
        raise VoiceError(
            f"There is no voice or file {str(given)[:200]!r}.{presets} Use {choices}the path of a recording or voice."
        )

    def _fit(self, voice: Voice, reading: Reading) -> Voice:
        """The voice as this model encodes it."""
        synthesizer, contents, transcript = self._synthesizer, voice._contents, reading.transcript
        synthesizer.require_voices()
        model = synthesizer.voice_model
        fits = contents.family in (None, synthesizer.info.family) and contents.model_key in (None, model.key)
        if reading.start and not voice.recording:
            raise VoiceError("voice_start skips a part of a recording, and this voice kept none. Leave it out.")
        if contents.tensors and fits and transcript in (None, voice.transcript) and not reading.start:
            return voice
        if voice.recording:
            own = voice.transcript if synthesizer.takes("transcript") and not reading.start else None
            return self.clone(voice.recording, replace(reading, transcript=own if transcript is None else transcript))
        if not fits:
            raise VoiceError(
                f"This voice fits {voice.model or f'{contents.family} models'}, not {model.name}, and it kept no "
                "recording. Use that model, or clone the recording again with this one."
            )
        if voice.codes is None:
            raise VoiceError("This voice has no reference for a transcript to go with. Clone the recording with it.")
        return voice._changed(transcript=checked_transcript(transcript))

    def _cached(self, key: Hashable, prepare: Callable[[], Any], clock: StageClock) -> Any:
        """One voice is prepared at a time, so that it is never done twice at once. A hit waits for none."""
        if (found := self._look_up(key)) is not None:
            return found
        with self._preparing:
            if (found := self._look_up(key)) is not None:
                return found
            with clock("speaker_encoding"):
                prepared = prepare()
            with self._looking:
                self._prepared[key] = prepared
                while len(self._prepared) > self._slots:
                    self._prepared.popitem(last=False)
        return prepared

    def _look_up(self, key: Hashable) -> Any:
        with self._looking:
            if key in self._prepared:
                self._prepared.move_to_end(key)
            return self._prepared.get(key)
