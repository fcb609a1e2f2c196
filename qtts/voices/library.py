"""From whatever was given as `voice` to something that one model is ready to speak with."""

import contextlib
import hashlib
import logging
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

from qtts.audio.reading import read_recording
from qtts.audio.reference import prepare_reference, speech_seconds
from qtts.errors import OptionError, VoiceError, one_line
from qtts.families import families
from qtts.families.base import NON_COMMERCIAL, Cloning, StageClock, Synthesizer, closed_error
from qtts.files.voice_file import Contents
from qtts.voices import store
from qtts.voices.transcript import checked_transcript, require_fit
from qtts.voices.turns import IsWanted, Turns
from qtts.voices.voice import Voice, changed, contents_of, is_voice, voice_from

log = logging.getLogger("qtts")
_LONGEST_RAW_SECONDS = 120  # the encoders' memory grows with the square of the length
# Work that needs much memory goes one at a time, in two lines: a saved voice need not wait for recordings.
_RECORDINGS, _REFERENCES = object(), object()
# The slow half of getting a voice. It gives what the synthesizer's `begin` takes.
Preparation = Callable[[StageClock, IsWanted], Any]


class Preset(str):
    """A name that means the model's preset, even if a stored voice has that name too."""


@dataclass(frozen=True)
class CloneOptions:
    """How to take a recording."""

    transcript: str | None = None
    start: float | None = None
    raw: bool = False
    is_own_transcript: bool = False  # it came with a saved voice, which must go on speaking


@dataclass(frozen=True)
class _Unencoded:
    recording: Path | bytes
    options: CloneOptions


def _identity(source: Voice | Path | bytes) -> Hashable:
    """A key for the cache that changes when the source does."""
    if isinstance(source, Voice):
        return source._digest
    if isinstance(source, bytes):
        return hashlib.sha256(source).digest()
    try:
        status = source.stat()
    except OSError as error:
        raise VoiceError(f"Cannot read {source}: {one_line(error)}. Keep it until the speech begins.") from error
    return source.resolve(), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def require_named(names: Iterable[str], presets: Sequence[str], takes_voices: bool) -> None:
    """Raise one error for all the names in tags that are neither presets nor stored voices."""
    from qtts.text.clean.marks import voice_name

    own, stored = set(map(voice_name, presets)), store.names()
    unknown = [name for name in names if (key := voice_name(name)) not in own and store.stored_name(key) not in stored]
    if unknown:
        known = ["default", *presets, *(stored if takes_voices else ())]
        raise VoiceError(
            f"There is no voice {' or '.join(repr(name[:60]) for name in unknown)}. A [voice:NAME] tag takes a "
            f"preset or a stored voice (see `qtts voice add`). Use one of: {', '.join(known)}."
        )


class VoiceLibrary:
    def __init__(self, synthesizer: Synthesizer[Any, Any], slots: int) -> None:
        self._synthesizer: Synthesizer[Any, Any] | None = synthesizer
        self._model, self._slots = synthesizer.description, slots
        self._prepared: OrderedDict[Hashable, Any] = OrderedDict()
        self._looking, self._turns = threading.Lock(), Turns()
        self._passed_over: set[str] = set()  # the stored voices for which a preset has spoken

    def close(self) -> None:
        self._synthesizer = None
        with self._looking:
            self._prepared.clear()

    def _open_synthesizer(self) -> Synthesizer[Any, Any]:
        if self._synthesizer is None:
            raise closed_error()
        return self._synthesizer

    def _cloning(self, *, from_recording: bool = False) -> Cloning[Any]:
        """The model's part for voices other than presets, or an error that says why it cannot serve."""
        why_not = self._model.why_no_cloning if from_recording else self._model.why_no_voices
        cloning = self._open_synthesizer().cloning
        if why_not or cloning is None:
            raise VoiceError(why_not)
        return cloning

    def clone(self, source: Any, options: CloneOptions, sample_rate: int | None = None, *, keep: bool = False) -> Voice:
        with self._turns.take(_RECORDINGS, lambda: True):
            return self._encode(source, options, sample_rate, keep=keep)

    def _encode(
        self, source: Any, options: CloneOptions, sample_rate: int | None = None, *, keep: bool = False
    ) -> Voice:
        model, transcript = self._model, checked_transcript(options.transcript)
        cloning = self._cloning(from_recording=True)
        if transcript and not model.takes("transcript"):
            raise OptionError("This model clones from the sound alone. Leave the transcript out.")
        recording = read_recording(source, sample_rate)
        if options.start:
            rest, rate = recording.after(options.start), recording.sample_rate
            most = None if transcript else round(model.longest_reference * rate)
            recording = replace(read_recording(rest[:most], rate), name=recording.name)
        if not options.raw:
            whole, longest = recording, model.longest_reference
            recording = prepare_reference(whole, has_transcript=transcript is not None, longest=longest)
            if transcript and not options.is_own_transcript:
                require_fit(transcript, whole.name, *speech_seconds(whole))
        elif len(recording.samples) > _LONGEST_RAW_SECONDS * recording.sample_rate:
            raise VoiceError(f"{recording.name} is over {_LONGEST_RAW_SECONDS} s long. Shorten it, or leave out raw.")
        tensors, kept = cloning.encode(recording, transcript), recording.to_flac() if keep else None
        key, name = astuple(model.voice_model) if model.voice_model else (None, None)
        return voice_from(Contents(tensors, model.info.family, key, name, transcript, recording=kept), source)

    def check(self, voice: Voice, options: CloneOptions) -> None:
        """Refuse a voice that this model cannot speak in, as far as that can be told without preparing it."""
        if isinstance(fitted := self._fit(voice, options), Voice):
            self._cloning().check(contents_of(fitted))

    def preset_meant(self, given: Any) -> Preset | None:
        """The preset that `given` names. A stored voice of that name outranks it, if this model can speak in that."""
        if not isinstance(given, str) or (name := given.lower()) not in self._model.presets:
            return None
        if isinstance(given, Preset) or (stored := store.find(name)) is None:
            return Preset(name)
        try:
            self.check(stored, CloneOptions())
        except VoiceError as error:
            if name not in self._passed_over:
                self._passed_over.add(name)
                log.warning("This is the model's preset %s, and not your stored voice of that name. %s", name, error)
            return Preset(name)
        return None

    def find(self, given: Any, options: CloneOptions) -> Preparation:
        """Do the quick half of getting a voice, which raises what it can, and give the slow half."""
        model = self._model
        if isinstance(given, list | tuple):
            return self._find_several(given, options)
        preset = self.preset_meant(given)
        if given is None or preset:
            if options.transcript is not None or options.start is not None:
                raise OptionError("transcript and voice_start are about a recording. Give the recording as voice too.")
            name = preset or model.default_preset
            return lambda clock, is_wanted: name and self._cached(name, lambda: self._preset(name, clock), is_wanted)
        source = self._source(given)
        if source is None:
            return lambda clock, is_wanted: self._prepare(self._family_voice(given), options, clock, is_wanted, [])
        if isinstance(source, Voice):
            self.check(source, options)
        elif not is_voice(source):
            self._cloning(from_recording=True)
        encoded: list[Voice] = []
        return lambda clock, is_wanted: self._prepare(source, options, clock, is_wanted, encoded)

    def find_named(self, names: Iterable[str]) -> dict[str, Preparation]:
        """Find the voices that a text names. Anybody may have written it, so only presets and stored voices count."""
        from qtts.text.clean.marks import voice_name

        presets = {voice_name(name): name for name in self._model.presets}
        wanted = {name: voice_name(name) for name in names}
        require_named(wanted, self._model.presets, self._model.takes_voices)
        found = {}
        for name, key in wanted.items():
            try:
                if (voice := presets.get(key) or store.find(key)) is None:
                    raise store.unknown(key)
                found[name] = self.find(voice, CloneOptions())
            except VoiceError as error:
                raise VoiceError(f"Cannot use [voice:{key}]. {error}") from error
        return found

    def _find_several(self, given: Sequence[Any], options: CloneOptions) -> Preparation:
        most = self._model.most_speakers
        if not 1 <= len(given) <= most or any(each is None or isinstance(each, list | tuple) for each in given):
            remedy = "Give one or two" if most > 1 else "Give one, or for a dialogue use kyutai-1.6b"
            raise VoiceError(f"This model cannot take this list of {len(given)} voices. {remedy}.")
        found = [self.find(each, options) for each in given]

        def prepare(clock: StageClock, is_wanted: IsWanted) -> Any:
            speakers = tuple(each(clock, is_wanted) for each in found)
            return self._cached(speakers, lambda: self._dialogue(speakers, clock), is_wanted)

        return prepare if len(found) > 1 else found[0]

    def _prepare(
        self,
        source: Voice | Path | bytes,
        options: CloneOptions,
        clock: StageClock,
        is_wanted: IsWanted,
        encoded: list[Voice],
    ) -> Any:
        """`encoded` keeps what a recording gave, which is small, in case the same call must prepare it again."""

        def prepare() -> Any:
            voice: Voice | _Unencoded
            if encoded:
                voice = encoded[0]
            elif isinstance(source, Voice):
                voice = self._fit(source, options)
            elif is_voice(source):
                voice = self._fit(Voice.load(source), options)
            else:
                voice = _Unencoded(source, options)
            line = None
            if isinstance(voice, _Unencoded):
                line = _RECORDINGS
            elif voice.codes is not None:
                line = _REFERENCES
            turn = self._turns.take(line, is_wanted) if line else contextlib.nullcontext()
            with turn, clock("speaker_encoding"):
                if isinstance(voice, _Unencoded):
                    voice = self._encode(voice.recording, voice.options)
                    encoded.append(voice)
                try:
                    return self._cloning().prepare(contents_of(voice))
                except VoiceError as error:
                    if isinstance(source, Path):
                        raise VoiceError(f"Cannot use {source}. {error}") from error
                    raise

        return self._cached((_identity(source), options), prepare, is_wanted)

    def _dialogue(self, speakers: Sequence[Any], clock: StageClock) -> Any:
        with clock("speaker_encoding"):
            return self._cloning().dialogue(speakers)

    def _preset(self, name: str, clock: StageClock) -> Any:
        if self._model.preset_licences.get(name) == NON_COMMERCIAL:
            log.warning("The voice %s is under %s.", name, NON_COMMERCIAL)
        with clock("speaker_encoding"):
            return self._open_synthesizer().preset(name)

    def _source(self, given: Any) -> Voice | Path | bytes | None:
        """Where a voice comes from, or None for a name that may need a download."""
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
        family = families().get(self._model.info.family)
        if isinstance(given, str) and family and family.is_published_voice(given):
            return None
        return self._family_voice(given)

    def _family_voice(self, given: Any) -> Path:
        cloning = self._open_synthesizer().cloning
        if isinstance(given, str) and cloning and (found := cloning.find(given)):
            return found
        known = [*self._model.presets, *store.names()]
        choices = f"one of: {', '.join(known)}; or " if known else ""
        presets = "" if self._model.presets else " This model has no presets; qwen3-0.6b and qwen3-1.7b do."
        raise VoiceError(
            f"There is no voice or file {str(given)[:200]!r}.{presets} Use {choices}the path of a recording or voice."
        )

    def _fit(self, voice: Voice, options: CloneOptions) -> Voice | _Unencoded:
        """The voice as this model encodes it, or the recording to make that from."""
        model, contents, transcript = self._model, contents_of(voice), options.transcript
        self._cloning()
        key, name = astuple(model.voice_model) if model.voice_model else (None, None)
        fits = contents.family in (None, model.info.family) and contents.model_key in (None, key)
        if options.start and not voice.recording:
            raise VoiceError("voice_start skips a part of a recording, and this voice kept none. Leave it out.")
        if contents.tensors and fits and transcript in (None, voice.transcript) and not options.start:
            return voice
        if voice.recording:
            self._cloning(from_recording=True)
            own = voice.transcript if model.takes("transcript") and not options.start else None
            if transcript in (None, own):
                options = replace(options, transcript=own, is_own_transcript=True)
            return _Unencoded(voice.recording, options)
        if not fits:
            raise VoiceError(
                f"This voice fits {voice.model or f'{contents.family} models'}, not {name}, and it kept no "
                "recording. Use that model, or clone the recording again with this one."
            )
        if voice.codes is None:
            raise VoiceError("This voice has no reference for a transcript to go with. Clone the recording with it.")
        transcript = checked_transcript(transcript)
        if transcript and model.frame_samples and not options.raw:
            seconds = len(voice.codes) * model.frame_samples / model.sample_rate
            require_fit(transcript, "this voice", seconds / 2, seconds)  # codes do not show the pauses
        return changed(voice, transcript=transcript)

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
