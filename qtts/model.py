"""A loaded model: the public face of every family."""

import os
import weakref
from collections import deque
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Required, Self, Unpack, overload

import numpy as np

from qtts.audio.writing import SAMPLE_RATE
from qtts.engine.calls import Call, make_call
from qtts.engine.scheduler import Scheduler
from qtts.engine.stream import AsyncStream, Stream
from qtts.errors import Error, TextError
from qtts.families import find_model
from qtts.families.base import Description, Synthesizer
from qtts.files.sniff import sampled_digest
from qtts.languages import AUTO, language_name
from qtts.machine import release_freed, require_memory
from qtts.models.costs import too_slow
from qtts.models.locate import locate
from qtts.options import COMMON_OPTIONS, LoadKeywords, LoadOptions, SpeechOptions, lists_options
from qtts.speech import ModelInfo, Speech, Timings
from qtts.text.pieces import Piece, from_async
from qtts.text.plan import QUOTED, Item, TextRules
from qtts.voices.library import CloneOptions, VoiceLibrary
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
    loaded._weights = weights, _digest(synthesizer.description.codec_file)
    return loaded


def _digest(path: Path | None) -> str | None:
    try:
        return sampled_digest(path) if path else None
    except OSError:
        return None  # loading says what is wrong with the file


def _checked_rate(sample_rate: int | None) -> int | None:
    return None if sample_rate is None else int(SAMPLE_RATE.check(sample_rate))


class Model:
    """A loaded model, made by `qtts.load`. Safe to call from several threads, whose work is then batched.

    `speak` gives all the audio at once, `stream` and `astream` give it as it is made, and `clone` makes a voice.
    Leaving a `with` block closes the model.
    """

    def __init__(
        self, synthesizer: Synthesizer, options: LoadOptions, text_rules: TextRules, file: Path | None = None
    ) -> None:
        self._file, self._load_options = file, options
        self._weights: tuple[str | None, str | None] = None, None
        self._description, self._text_rules = synthesizer.description, text_rules
        self._scheduler = Scheduler(synthesizer, options)
        self._voices = VoiceLibrary(synthesizer, options.voice_cache)
        weakref.finalize(self, self._scheduler.close, wait=False)

    @property
    def _synthesizer(self) -> Synthesizer:
        return self._scheduler.synthesizer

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
        return self._join(self.stream(text, live=False, sample_rate=sample_rate, **options))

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
        return Stream(self, self._scheduler, *self._call(text, options, live=live), sample_rate=rate)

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
        return AsyncStream(self, self._scheduler, *self._call(pieces, options, live=live, defer=True), sample_rate=rate)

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
                return Stream(self, self._scheduler, *self._call(text, own, live=False, batch=batch), sample_rate=rate)
            except Error as error:
                if not return_errors:
                    raise
                return error

        def finish(started: Stream | Error) -> Speech | Error:
            if isinstance(started, Error):
                return started
            try:
                return self._join(started)
            except Error as error:
                if not return_errors:
                    raise
                return error

        results = []
        under_way: deque[Stream | Error] = deque()
        try:
            for item in items:
                under_way.append(start(item))
                if len(under_way) >= self._scheduler.policy.window:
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
            sample_rate: Of a bare array.
            start: Seconds of the recording to skip.
            raw: Use the recording as it is, without trimming it.
            keep_recording: Keep it in the voice, which then works with other models too: they encode it again.

        >>> with qtts.load("qwen3-0.6b-base") as model:
        ...     voice = model.clone("me.m4a")
        ...     speech = model.speak("In my own voice.", voice=voice)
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
        self,
        text: Any,
        given: Mapping[str, Any],
        *,
        live: bool,
        batch: object = None,
        defer: bool = False,
        planned: Iterator[Item] | None = None,
    ) -> Call:
        return make_call(
            self._scheduler,
            self._voices,
            self._text_rules,
            text,
            given,
            live=live,
            batch=batch,
            defer=defer,
            planned=planned,
        )

    def _join(self, stream: Stream) -> Speech:
        chunks = list(stream)
        samples = np.concatenate([np.zeros(0, np.float32), *(chunk.samples for chunk in chunks)])
        segments = [chunk.segment for chunk in chunks if chunk.segment]
        return Speech(samples, stream.sample_rate, segments, stream.seed, stream.timings or Timings())


# For the command, the server and the tools. These are not public.


def description_of(model: Model) -> Description:
    return model._description


def synthesizer_of(model: Model) -> Synthesizer[Any, Any]:
    return model._synthesizer


def origin_of(model: Model) -> tuple[Path | None, LoadOptions]:
    """The file that it was loaded from, and how."""
    return model._file, model._load_options


def weights_of(model: Model) -> tuple[str | None, str | None]:
    """Digests of its file and of its codec's, as they were when they were loaded."""
    return model._weights


def text_rules_of(model: Model) -> TextRules:
    return model._text_rules


def planned_stream(
    model: Model, items: Iterable[Item], indices: Iterator[int] | None = None, *, live: bool = False, **options: Any
) -> Stream:
    """What `stream` gives for these items of a plan, whose segments have these places in it."""
    return Stream(model, model._scheduler, *model._call(None, options, live=live, planned=iter(items)), indices)


def require_voices(model: Model, names: Iterable[str]) -> None:
    """Raise one error for all the names in tags that are not voices. `QUOTED` may be among them, and is passed over."""
    model._voices.find_named(name for name in names if name != QUOTED)


def speed_advice(model: Model, options: Mapping[str, Any]) -> str | None:
    """What to tell a listener, if the work so far shows that even a batch is slower than speech with these options."""
    with model._scheduler.changed:
        work = model._scheduler.policy.batch_work()
    if work is None:
        return None
    language = language_name(options.get("language") or AUTO)
    if language not in model.languages:  # auto, or a Piper voice's other name for its own
        language = model.languages[0] if len(model.languages) == 1 else "english"
    info, weight_bytes = model.info, model._description.bytes_per_frame
    return too_slow(work.at_speed(options.get("speed", 1.0)), info.family, info.weight_type, weight_bytes, language)
