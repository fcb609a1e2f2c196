"""From whatever was given as `voice` to something that one model is ready to speak with."""

import hashlib
import logging
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from qtts.errors import OptionError, VoiceError
from qtts.families.base import NON_COMMERCIAL, StageClock, Synthesizer
from qtts.voices import store
from qtts.voices.container import Contents
from qtts.voices.voice import Voice, checked_transcript, is_voice

log = logging.getLogger("qtts")
_LONGEST_RAW_SECONDS = 120  # the encoders' memory grows with the square of the length


class VoiceLibrary:
    def __init__(self, synthesizer: Synthesizer, slots: int) -> None:
        self._synthesizer, self._slots = synthesizer, slots
        self._prepared: OrderedDict[Hashable, Any] = OrderedDict()
        self._looking, self._preparing = threading.Lock(), threading.RLock()

    def clone(
        self, source: Any, transcript: str | None, sample_rate: int | None = None, *, raw: bool, keep: bool = False
    ) -> Voice:
        from qtts.audio.reading import read_recording
        from qtts.audio.reference import prepare_reference

        synthesizer, transcript = self._synthesizer, checked_transcript(transcript)
        synthesizer.require_cloning()
        if transcript and not synthesizer.takes("transcript"):
            raise OptionError("This model clones from the sound alone. Leave the transcript out.")
        recording = read_recording(source, sample_rate)
        if not raw:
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

    def prepare(self, given: Any, transcript: str | None, clock: StageClock, *, raw: bool) -> Any:
        """What the synthesizer's `prepare` takes as its voice."""
        synthesizer = self._synthesizer
        preset = next((name for name in synthesizer.voices if isinstance(given, str) and name == given.lower()), None)
        if given is None or preset:
            if transcript is not None:
                raise OptionError("transcript gives the words of a recording. Give the recording as voice too.")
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
                voice = self._fit(source, transcript, raw)
            elif is_voice(source):
                voice = self._fit(Voice.load(source), transcript, raw)
            else:
                voice = self.clone(source, transcript, raw=raw)
            return synthesizer.prepare_voice(voice._contents)

        return self._cached((key, transcript, raw), prepare, clock)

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
        known = [*self._synthesizer.voices, *store.names()]
        choices = f"one of: {', '.join(known)}; or " if known else ""
        presets = "" if self._synthesizer.voices else " This model has no presets; qwen3-0.6b and qwen3-1.7b do."
        raise VoiceError(
            f"There is no voice or file {str(given)[:200]!r}.{presets} Use {choices}the path of a recording or voice."
        )

    def _fit(self, voice: Voice, transcript: str | None, raw: bool) -> Voice:
        """The voice as this model encodes it."""
        synthesizer, contents = self._synthesizer, voice._contents
        synthesizer.require_voices()
        model = synthesizer.voice_model
        fits = contents.family in (None, synthesizer.info.family) and contents.model_key in (None, model.key)
        if contents.tensors and fits and transcript in (None, voice.transcript):
            return voice
        if voice.recording:
            own = voice.transcript if synthesizer.takes("transcript") else None
            return self.clone(voice.recording, own if transcript is None else transcript, raw=raw)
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
