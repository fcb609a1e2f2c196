"""A loaded model: the public face of every family."""

import os
from collections import deque
from collections.abc import AsyncIterable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Required, Self, Unpack, overload

import numpy as np

from qtts.audio.writing import SAMPLE_RATE
from qtts.engine.stream import AsyncStream, Stream
from qtts.errors import Error, TextError
from qtts.families import find_model
from qtts.families.base import Synthesizer
from qtts.files import hashes
from qtts.machine import release_freed, require_memory
from qtts.models.locate import locate
from qtts.options import COMMON_OPTIONS, LoadKeywords, LoadOptions, SpeechOptions, lists_options
from qtts.runtime import Runtime
from qtts.speech import ModelInfo, Speech, Timings
from qtts.text.pieces import Piece, from_async
from qtts.text.plan import TextRules
from qtts.voices.library import CloneOptions
from qtts.voices.voice import Voice


class BatchItem(SpeechOptions, total=False):
    """An item of `Model.speak_batch`: its `text`, and speech options that override the shared ones.

    >>> items: list[qtts.BatchItem] = [{"text": "One."}, {"text": "Two.", "voice": "serena"}]
    >>> one, two = tts.speak_batch(items)
    """

    text: Required[str | Iterable[Piece]]


@lists_options(LoadKeywords)
def load(model: str | os.PathLike[str], **options: Unpack[LoadKeywords]) -> "Model":
    """Load a catalogue name (pulled if it is missing), a model folder or a model file.

    >>> with qtts.load("qwen3-0.6b", threads=2) as model:
    ...     model.speak("Hello there.").save("hello.wav")
    """
    parsed = LoadOptions.parse(options)
    family, path = find_model(locate(model))
    require_memory(path, parsed.codec, lambda: family.weight_bytes(path, parsed.codec))
    weights = _digest(path)  # now, since the file may be replaced while the model is in use
    synthesizer = family.load(path, parsed)
    release_freed()
    loaded = Model(synthesizer, parsed, family.text, path)
    runtime_of(loaded).digests = weights, _digest(synthesizer.description.codec_file)
    return loaded


def _digest(path: Path | None) -> str | None:
    try:
        return hashes.fingerprint(path) if path else None
    except OSError:
        return None  # loading says what is wrong with the file


def _checked_rate(sample_rate: int | None) -> int | None:
    return None if sample_rate is None else int(SAMPLE_RATE.check(sample_rate))


def _joined(stream: Stream) -> Speech:
    chunks = list(stream)
    samples = np.concatenate([np.zeros(0, np.float32), *(chunk.samples for chunk in chunks)])
    segments = [chunk.segment for chunk in chunks if chunk.segment]
    return Speech(samples, stream.sample_rate, segments, stream.seed, stream.timings or Timings())


class Model:
    """A loaded model, made by `qtts.load`. Safe to call from several threads, whose work is then batched.

    `speak` gives all the audio at once, `stream` and `astream` give it as it is made, and `clone` makes a voice.
    Leaving a `with` block closes the model.
    """

    def __init__(
        self, synthesizer: Synthesizer, options: LoadOptions, text_rules: TextRules, file: Path | None = None
    ) -> None:
        self._runtime = Runtime(synthesizer, options, text_rules, file)
        self._description = synthesizer.description

    @property
    def sample_rate(self) -> int:
        """Samples a second of the audio that it makes."""
        return self._description.sample_rate

    @property
    def voices(self) -> list[str]:
        """The names of its preset voices, for the `voice` option."""
        return list(self._description.presets)

    @property
    def voice_licences(self) -> dict[str, str]:
        """The licence of each preset that has one of its own, by name."""
        return dict(self._description.preset_licences)

    @property
    def languages(self) -> list[str]:
        """The languages that it speaks, for the `language` option."""
        return list(self._description.languages)

    @property
    def options(self) -> list[str]:
        """The names of the speech options that this model honours."""
        return [*COMMON_OPTIONS, *(option.name for option in self._description.options)]

    @property
    def most_speakers(self) -> int:
        """How many voices a list that is given as `voice` may hold. Two make a dialogue."""
        return self._description.most_speakers

    @property
    def can_clone(self) -> bool:
        """Whether it takes a recording as a voice."""
        return self._description.why_no_cloning is None

    @property
    def info(self) -> ModelInfo:
        """What was loaded, and how it runs."""
        return self._description.info

    @lists_options(SpeechOptions)
    def speak(
        self, text: str | Iterable[Piece], *, sample_rate: int | None = None, **options: Unpack[SpeechOptions]
    ) -> Speech:
        """Speak a text of any length, or its pieces, and give all the audio.

        `Model.options` names the options that this model honours. Setting another is an `OptionError`.
        `sample_rate` resamples to that rate, here and in a stream.

        >>> speech = tts.speak("Hello there.", voice="ryan", language="en", seed=1)
        >>> speech.save("hello.wav")
        """
        return _joined(self.stream(text, live=False, sample_rate=sample_rate, **options))

    @lists_options(SpeechOptions)
    def stream(
        self,
        text: str | Iterable[Piece],
        *,
        live: bool = True,
        sample_rate: int | None = None,
        **options: Unpack[SpeechOptions],
    ) -> Stream:
        """Speech as it is made. With `live=False` the total time counts instead of the next sound, as for a file.

        An iterable of text is read on another thread. Its pieces may end anywhere, and `qtts.FLUSH` among them speaks
        what is waiting.

        >>> for chunk in tts.stream(["Pieces may end mid-", "word."], voice="ryan"):
        ...     samples = chunk.samples
        """
        rate = _checked_rate(sample_rate)
        return Stream(self._runtime.call(text, options, live=live), rate)

    @lists_options(SpeechOptions)
    def astream(
        self,
        text: str | Iterable[Piece] | AsyncIterable[Piece],
        *,
        live: bool = True,
        sample_rate: int | None = None,
        **options: Unpack[SpeechOptions],
    ) -> AsyncStream:
        """`stream` for asyncio. The text may be an asynchronous iterable.

        The voice is prepared on another thread, so an error in a recording or voice file comes at iteration.

        >>> async def answer(words, send):
        ...     async for chunk in tts.astream(words, voice="ryan"):
        ...         await send(chunk.samples)
        """
        rate = _checked_rate(sample_rate)
        pieces = from_async(text) if isinstance(text, AsyncIterable) else text
        return AsyncStream(self._runtime.call(pieces, options, live=live, defer=True), rate)

    @overload
    def speak_batch(
        self,
        items: Iterable[str | BatchItem],
        *,
        return_errors: Literal[False] = False,
        sample_rate: int | None = None,
        **options: Unpack[SpeechOptions],
    ) -> list[Speech]: ...

    @overload
    def speak_batch(
        self,
        items: Iterable[str | BatchItem],
        *,
        return_errors: bool,
        sample_rate: int | None = None,
        **options: Unpack[SpeechOptions],
    ) -> list[Speech | Error]: ...

    @lists_options(SpeechOptions)
    def speak_batch(
        self,
        items: Iterable[str | BatchItem],
        *,
        return_errors: bool = False,
        sample_rate: int | None = None,
        **options: Unpack[SpeechOptions],
    ) -> list[Speech] | list[Speech | Error]:
        """A `Speech` for each item: a text, or a mapping of `text` and options that override the shared ones.

        The items are generated together, which is quicker than one by one. The first to fail raises its error, but
        with `return_errors=True` the error takes that item's place in the list.

        >>> one, two = tts.speak_batch(["One.", {"text": "Two.", "voice": "serena"}], seed=1)
        """
        if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
            raise TextError("speak_batch takes a list of texts, or of mappings with a text. For one text use speak.")

        rate = _checked_rate(sample_rate)
        batch = object()  # tells the scheduler that these calls belong together

        def start(item: object) -> Stream | Error:
            own: dict[str, Any] = {**options, **item} if isinstance(item, Mapping) else {**options, "text": item}
            text = own.pop("text", None)
            try:
                return Stream(self._runtime.call(text, own, live=False, batch=batch), rate)
            except Error as error:
                if not return_errors:
                    raise
                return error

        def finish(started: Stream | Error) -> Speech | Error:
            if isinstance(started, Error):
                return started
            try:
                return _joined(started)
            except Error as error:
                if not return_errors:
                    raise
                return error

        results = []
        under_way: deque[Stream | Error] = deque()
        try:
            for item in items:
                under_way.append(start(item))
                if len(under_way) >= self._runtime.scheduler.policy.window:
                    results.append(finish(under_way.popleft()))
            while under_way:
                results.append(finish(under_way.popleft()))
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
        """Make a voice from a recording. Clone only with the speaker's consent.

        Args:
            recording: A path, the bytes of an audio file, an array, a `(samples, rate)` pair or a `Speech`.
            transcript: The words of the recording, for a model that takes them.
            sample_rate: The rate of a bare array.
            start: Seconds of the recording to skip.
            raw: Use the recording as it is, without trimming it.
            keep_recording: Keep it in the voice, which then works with other models too: they encode it again.

        >>> with qtts.load("qwen3-0.6b-base") as model:
        ...     voice = model.clone("me.m4a")
        ...     speech = model.speak("In my own voice.", voice=voice)
        """
        self._runtime.scheduler.require_open()
        start = None if start is None else COMMON_OPTIONS["voice_start"].check(start)
        return self._runtime.voices.clone(
            recording, CloneOptions(transcript, start, raw), sample_rate, keep=keep_recording
        )

    def warm_up(self) -> None:
        """Read the weights in and run each stage once, so that the first real sentence is quick."""
        self.speak("Hello.", seed=0, raw=True, max_frames=2 if self._description.takes("max_frames") else None)

    def close(self) -> None:
        """Stop the model's threads and let go of its weights. Streams that are still open fail."""
        self._runtime.close()
        release_freed()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def runtime_of(model: Model) -> Runtime:
    """The way in for the rest of qtts. It is not public."""
    return model._runtime
