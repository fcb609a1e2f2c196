"""A loaded model: the public face of every family."""

import os
import weakref
from collections import deque
from collections.abc import AsyncIterable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from qtts.engine.calls import Call, after, make_call
from qtts.engine.scheduler import Scheduler
from qtts.engine.stream import AsyncStream, Stream
from qtts.errors import Error, TextError
from qtts.families import find_model
from qtts.families.base import Description, Synthesizer
from qtts.languages import AUTO, choose_language
from qtts.machine import release_freed, require_memory
from qtts.options import COMMON_OPTIONS, LoadOptions
from qtts.speech import ModelInfo, Speech, Timings
from qtts.store import catalogue
from qtts.store.advice import too_slow
from qtts.text.pieces import Piece, from_async
from qtts.text.plan import TextRules
from qtts.voices.library import CloneOptions, VoiceLibrary
from qtts.voices.voice import Voice


def load(model: str | os.PathLike[str], **options: Any) -> "Model":
    """Load a catalogue name (pulled if it is missing), a model folder or a model file."""
    parsed = LoadOptions.parse(options)
    family, path = find_model(catalogue.locate(model))
    require_memory(path, parsed.codec, lambda: family.weight_bytes(path, parsed.codec))
    synthesizer = family.load(path, parsed)
    release_freed()
    return Model(synthesizer, parsed, family.text)


class Model:
    """Made by `qtts.load`. Safe to call from several threads, whose work is then batched."""

    def __init__(self, synthesizer: Synthesizer, options: LoadOptions, text_rules: TextRules) -> None:
        self._description, self._text_rules = synthesizer.description, text_rules
        self._scheduler = Scheduler(synthesizer, options)
        self._voices = VoiceLibrary(synthesizer, options.voice_cache)
        weakref.finalize(self, self._scheduler.close, wait=False)

    @property
    def _synthesizer(self) -> Synthesizer:
        return self._scheduler.synthesizer

    @property
    def sample_rate(self) -> int:
        return self._description.sample_rate

    @property
    def voices(self) -> list[str]:
        """The presets."""
        return list(self._description.presets)

    @property
    def voice_licences(self) -> dict[str, str]:
        """Of the presets that have a licence of their own."""
        return dict(self._description.preset_licences)

    @property
    def languages(self) -> list[str]:
        return list(self._description.languages)

    @property
    def options(self) -> list[str]:
        """The speech options that this model honours."""
        return [*COMMON_OPTIONS, *(option.name for option in self._description.options)]

    @property
    def most_speakers(self) -> int:
        return self._description.most_speakers

    @property
    def can_clone(self) -> bool:
        return self._description.why_no_cloning is None

    @property
    def info(self) -> ModelInfo:
        return self._description.info

    def speak(self, text: str | Iterable[Piece], **options: Any) -> Speech:
        return self._join(Stream(self, self._scheduler, *self._call(text, options, live=False)))

    def stream(self, text: str | Iterable[Piece], *, live: bool = True, **options: Any) -> Stream:
        """Speech as it is made. With `live=False` the total time counts instead of the next sound, as for a file.

        An iterable of text is read on another thread.
        """
        return Stream(self, self._scheduler, *self._call(text, options, live=live))

    def astream(
        self, text: str | Iterable[Piece] | AsyncIterable[Piece], *, live: bool = True, **options: Any
    ) -> AsyncStream:
        """`stream` for asyncio. The text may be an asynchronous iterable.

        The voice is prepared on another thread, so an error in a recording or voice file comes at iteration.
        """
        pieces = from_async(text) if isinstance(text, AsyncIterable) else text
        return AsyncStream(self, self._scheduler, *self._call(pieces, options, live=live, defer=True))

    def speak_batch(
        self, items: Iterable[str | Mapping[str, Any]], *, return_errors: bool = False, **options: Any
    ) -> list[Any]:
        """A `Speech` for each item: a text, or a mapping of `text` and options that override the shared ones."""
        if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
            raise TextError("speak_batch takes a list of texts, or of mappings with a text. For one text use speak.")

        def start(item: Any) -> Stream:
            own = {**options, **item} if isinstance(item, Mapping) else {**options, "text": item}
            return Stream(self, self._scheduler, *self._call(own.pop("text", None), own, live=False, batch=start))

        def attempt(step: Any, argument: Any) -> Any:
            try:
                return argument if isinstance(argument, Error) else step(argument)
            except Error as error:
                if not return_errors:
                    raise
                return error

        results = []
        under_way: deque[Any] = deque()
        try:
            for item in items:
                under_way.append(attempt(start, item))
                if len(under_way) >= self._scheduler.policy.window:
                    results.append(attempt(self._join, under_way.popleft()))
            while under_way:
                results.append(attempt(self._join, under_way.popleft()))
        finally:
            for stream in under_way:
                if isinstance(stream, Stream):
                    stream.cancel()
        return results

    def clone(
        self,
        recording: Any,
        transcript: str | None = None,
        *,
        sample_rate: int | None = None,
        start: float | None = None,
        raw: bool = False,
        keep_recording: bool = False,
    ) -> Voice:
        """A voice from a recording: a path, the bytes of a file, or an array with its `sample_rate`.
        `start` skips that many seconds of it.

        One that keeps its recording works with other models too, which encode it again.
        """
        self._scheduler.require_open()
        start = None if start is None else COMMON_OPTIONS["voice_start"].check(start)
        return self._voices.clone(recording, CloneOptions(transcript, start, raw), sample_rate, keep=keep_recording)

    def warm_up(self) -> None:
        """Read the weights in and run each stage once, so that the first real sentence is quick."""
        self.speak("Hello.", seed=0, raw=True, max_frames=2 if self._description.takes("max_frames") else None)

    def close(self) -> None:
        """Stop the model's threads and let go of its weights. Streams that are still open fail."""
        self._scheduler.close()
        self._voices.close()
        release_freed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(
        self, text: Any, given: Mapping[str, Any], *, live: bool, batch: object = None, defer: bool = False
    ) -> Call:
        return make_call(
            self._scheduler, self._voices, self._text_rules, text, given, live=live, batch=batch, defer=defer
        )

    def _join(self, stream: Stream) -> Speech:
        chunks = list(stream)
        samples = np.concatenate([np.zeros(0, np.float32), *(chunk.samples for chunk in chunks)])
        segments = [chunk.segment for chunk in chunks if chunk.segment]
        return Speech(samples, self.sample_rate, segments, stream.seed, stream.timings or Timings())


# For the command, the server and the tools. These are not public.


def description_of(model: Model) -> Description:
    return model._description


def resumed_stream(model: Model, text: str, done: int, **options: Any) -> Stream:
    """What `stream(live=False)` gives after its first `done` segments. Times start from 0."""
    request, items = model._call(text, options, live=False)
    return Stream(model, model._scheduler, request, after(items, done), done)


def speed_advice(model: Model, options: Mapping[str, Any]) -> str | None:
    """What to tell a listener, if the work so far shows that even a batch is slower than speech with these options."""
    with model._scheduler.changed:
        work = model._scheduler.policy.batch_work()
    if work is None:
        return None
    language = choose_language(options.get("language"), model.languages) if model.languages else AUTO
    if language == AUTO:
        language = model.languages[0] if len(model.languages) == 1 else "english"
    info, weight_bytes = model.info, model._description.bytes_per_frame
    return too_slow(work.at_speed(options.get("speed", 1.0)), info.family, info.weight_type, weight_bytes, language)
