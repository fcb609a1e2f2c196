"""From whatever was given as `voice` to something that one model is ready to speak with."""

import contextlib
import hashlib
import logging
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qtts.errors import OptionError, VoiceError, one_line
from qtts.families import families
from qtts.families.base import NON_COMMERCIAL, StageClock, Synthesizer
from qtts.files.voice_file import Contents
from qtts.voices import store
from qtts.voices.turns import IsWanted, Turns
from qtts.voices.voice import Voice, changed, checked_transcript, contents_of, is_voice, voice_from

log = logging.getLogger("qtts")
_LONGEST_RAW_SECONDS = 120  # the encoders' memory grows with the square of the length
# Work that needs much memory goes one at a time, in two lines: a saved voice need not wait for recordings.
_RECORDINGS, _REFERENCES = object(), object()
# The slow half of getting a voice. It gives what the synthesizer's `prepare` takes.
Preparation = Callable[[StageClock, IsWanted], Any]


@dataclass(frozen=True)
class CloneOptions:
    """How to take a recording."""

    transcript: str | None = None
    start: float | None = None
    raw: bool = False


@dataclass(frozen=True)
class _Unencoded:
    recording: Path | bytes
    reading: CloneOptions


class VoiceLibrary:
    def __init__(self, synthesizer: Synthesizer, slots: int) -> None:
        self._synthesizer, self._slots = synthesizer, slots
        self._prepared: OrderedDict[Hashable, Any] = OrderedDict()
        self._looking, self._turns = threading.Lock(), Turns()

    def close(self) -> None:
        self._synthesizer = None  # type: ignore[assignment]
        self._prepared.clear()

    def clone(self, source: Any, reading: CloneOptions, sample_rate: int | None = None, *, keep: bool = False) -> Voice:
        with self._turns.take(_RECORDINGS, lambda: True):
            return self._encode(source, reading, sample_rate, keep=keep)

    def _encode(
        self, source: Any, reading: CloneOptions, sample_rate: int | None = None, *, keep: bool = False
    ) -> Voice:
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
        tensors = synthesizer.encode_voice(recording, transcript)
        model, kept = synthesizer.voice_model, recording.to_flac() if keep else None
        return voice_from(Contents(tensors, synthesizer.info.family, model.key, model.name, transcript, recording=kept))

    def find(self, given: Any, reading: CloneOptions) -> Preparation:
        """Quick, and raises what can be known without the slow half."""
        synthesizer = self._synthesizer
        if isinstance(given, list | tuple):
            return self._find_several(given, reading)
        preset = next((name for name in synthesizer.voices if isinstance(given, str) and name == given.lower()), None)
        if given is None or preset:
            if reading.transcript is not None or reading.start is not None:
                raise OptionError("transcript and voice_start are about a recording. Give the recording as voice too.")
            name = preset or synthesizer.default_voice
            return lambda clock, is_wanted: name and self._cached(name, lambda: self._preset(name, clock), is_wanted)
        source = self._source(given)
        if source is None:
            return lambda clock, is_wanted: self._prepare(self._family_voice(given), reading, clock, is_wanted)
        if isinstance(source, Voice):
            self._fit(source, reading)
        elif not is_voice(source):
            synthesizer.require_cloning()
        return lambda clock, is_wanted: self._prepare(source, reading, clock, is_wanted)

    def _find_several(self, given: Sequence[Any], reading: CloneOptions) -> Preparation:
        most = self._synthesizer.most_speakers
        if not 1 <= len(given) <= most or any(each is None or isinstance(each, list | tuple) for each in given):
            remedy = "Give one or two" if most > 1 else "Give one, or for a dialogue use kyutai-1.6b"
            raise VoiceError(f"This model cannot take this list of {len(given)} voices. {remedy}.")
        found = [self.find(each, reading) for each in given]

        def prepare(clock: StageClock, is_wanted: IsWanted) -> Any:
            speakers = tuple(each(clock, is_wanted) for each in found)
            return self._cached(speakers, lambda: self._dialogue(speakers, clock), is_wanted)

        return prepare if found[1:] else found[0]

    def _prepare(
        self, source: Voice | Path | bytes, reading: CloneOptions, clock: StageClock, is_wanted: IsWanted
    ) -> Any:
        if isinstance(source, Voice):
            key: Hashable = source._digest
        elif isinstance(source, Path):
            try:
                status = source.stat()
            except OSError as error:
                raise VoiceError(
                    f"Cannot read {source}: {one_line(error)}. Keep it until the speech begins."
                ) from error
            key = source.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns
        else:
            key = hashlib.sha256(source).digest()

        def prepare() -> Any:
            if isinstance(source, Voice):
                voice = self._fit(source, reading)
            elif is_voice(source):
                voice = self._fit(Voice.load(source), reading)
            else:
                voice = _Unencoded(source, reading)
            line = _RECORDINGS if isinstance(voice, _Unencoded) else None if voice.codes is None else _REFERENCES
            with self._turns.take(line, is_wanted) if line else contextlib.nullcontext(), clock("speaker_encoding"):
                if isinstance(voice, _Unencoded):
                    voice = self._encode(voice.recording, voice.reading)
                try:
                    return self._synthesizer.prepare_voice(contents_of(voice))
                except VoiceError as error:
                    if isinstance(source, Path):
                        raise VoiceError(f"Cannot use {source}. {error}") from error
                    raise

        return self._cached((key, reading), prepare, is_wanted)

    def _dialogue(self, speakers: Sequence[Any], clock: StageClock) -> Any:
        with clock("speaker_encoding"):
            return self._synthesizer.prepare_dialogue(speakers)

    def _preset(self, name: str, clock: StageClock) -> Any:
        if self._synthesizer.voice_licences.get(name) == NON_COMMERCIAL:
            log.warning("The voice %s is under %s.", name, NON_COMMERCIAL)
        with clock("speaker_encoding"):
            return self._synthesizer.prepare_preset(name)

    def _source(self, given: Any) -> Voice | Path | bytes | None:
        """None for a name that may need a download."""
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
        family = families().get(self._synthesizer.info.family)
        published = family.part("voices") if family else None
        if isinstance(given, str) and published and published.is_published_name(given):
            return None
        return self._family_voice(given)

    def _family_voice(self, given: Any) -> Path:
        if isinstance(given, str) and (found := self._synthesizer.find_voice(given)):
            return found
        known = [*self._synthesizer.voices, *store.names()]
        choices = f"one of: {', '.join(known)}; or " if known else ""
        presets = "" if self._synthesizer.voices else " This model has no presets; qwen3-0.6b and qwen3-1.7b do."
        raise VoiceError(
            f"There is no voice or file {str(given)[:200]!r}.{presets} Use {choices}the path of a recording or voice."
        )

    def _fit(self, voice: Voice, reading: CloneOptions) -> Voice | _Unencoded:
        """The voice as this model encodes it, or the recording to make that from."""
        synthesizer, contents, transcript = self._synthesizer, contents_of(voice), reading.transcript
        synthesizer.require_voices()
        model = synthesizer.voice_model
        fits = contents.family in (None, synthesizer.info.family) and contents.model_key in (None, model.key)
        if reading.start and not voice.recording:
            raise VoiceError("voice_start skips a part of a recording, and this voice kept none. Leave it out.")
        if contents.tensors and fits and transcript in (None, voice.transcript) and not reading.start:
            return voice
        if voice.recording:
            synthesizer.require_cloning()
            own = voice.transcript if synthesizer.takes("transcript") and not reading.start else None
            return _Unencoded(voice.recording, replace(reading, transcript=own if transcript is None else transcript))
        if not fits:
            raise VoiceError(
                f"This voice fits {voice.model or f'{contents.family} models'}, not {model.name}, and it kept no "
                "recording. Use that model, or clone the recording again with this one."
            )
        if voice.codes is None:
            raise VoiceError("This voice has no reference for a transcript to go with. Clone the recording with it.")
        return changed(voice, transcript=checked_transcript(transcript))

    def _cached(self, key: Hashable, prepare: Callable[[], Any], is_wanted: IsWanted) -> Any:
        """Callers that want the same voice take turns, so that it is never done twice at once."""
        if (found := self._look_up(key)) is not None:
            return found
        with self._turns.take(key, is_wanted):
            if (found := self._look_up(key)) is not None:
                return found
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
