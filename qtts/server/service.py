"""What every protocol shares: choosing a model and a voice, and speaking within the server's limits."""

import asyncio
import gc
import logging
import queue
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar
from urllib.parse import quote

import qtts
from qtts.engine.stream import Progress
from qtts.machine import release_freed
from qtts.model import description_of
from qtts.options import COMMON_OPTIONS
from qtts.server.messages import Message, Refusal
from qtts.server.records import Metrics, write_request_log
from qtts.server.rewriting import can_spell, known_language, read_replacements, within_growth_limit
from qtts.server.settings import Settings
from qtts.text.pieces import Piece
from qtts.voices import store, turns

log = logging.getLogger("qtts")
DROPPED_HEADER = "X-Qtts-Dropped"
_TIDY_SECONDS = 0.25  # after the last utterance
_READERS, _FETCHERS = 2, 8
_Result = TypeVar("_Result")


@dataclass
class Order:
    """A request in the library's terms: the model and the speech options. A protocol fills it in."""

    protocol: str
    model_name: str
    model: qtts.Model
    options: dict[str, Any] = field(default_factory=dict)  # a model that cannot honour one refuses the request
    dropped: list[str] = field(default_factory=list)

    def set_or_drop(self, sent_as: str, option: str, value: Any) -> None:
        """An option that stock clients send unasked: a model that cannot honour it speaks without it."""
        if value is not None and option in self.model.options:
            self.options[option] = value
        elif value is not None:
            self.dropped.append(sent_as)

    def read_common(self, fields: Message, stock: Mapping[str, Sequence[str]] | None = None) -> None:
        """The fields that qtts adds to every protocol. `stock` is as for `choose_voice`."""
        if name := fields.get("quote_voice", str):
            voice = self._named_voice("quote_voice", name, stock) or description_of(self.model).default_preset
            if voice is None:
                raise Refusal("This model has no default voice. Give a stored one as quote_voice.", param="quote_voice")
            self.options["quote_voice"] = voice
        self.set_or_drop("latency", "latency", fields.choice("latency", COMMON_OPTIONS["latency"].choices))
        self.set_or_drop("spell_numbers", "spell_numbers", fields.get("spell_numbers", bool))
        self.set_or_drop("replace", "replace", read_replacements(fields))
        if fields.values.get("raw"):  # it would lift the guards that bound a request's work
            self.dropped.append("raw")

    def drop_latency(self) -> None:
        """For audio that is sent whole."""
        if self.options.pop("latency", None):
            self.dropped.append("latency")

    def choose_voice(self, name: str | None, stock: Mapping[str, Sequence[str]] | None = None) -> None:
        """A preset or a stored voice, never a path. `stock` maps a client's own names to the presets nearest them."""
        if voice := self._named_voice("voice", name, stock):
            self.options["voice"] = voice

    def _named_voice(
        self, param: str, name: str | None, stock: Mapping[str, Sequence[str]] | None
    ) -> str | qtts.Voice | None:
        """None for the model's default."""
        lower, presets = (name or "").lower(), self.model.voices
        if lower in presets:
            return lower
        if name and (stored := store.find(name)):
            return stored
        if stock and lower in stock:
            self.dropped.append(f"{param}={name}")
            return next((preset for preset in stock[lower] if preset in presets), None)
        if lower not in ("", "default"):
            known = ", ".join(["default", *presets, *store.names()])
            raise Refusal(f"There is no voice {str(name)[:200]!r}. Use one of: {known}.", param=param)
        return None

    def headers(self) -> dict[str, str]:
        return {DROPPED_HEADER: quote(", ".join(self.dropped), safe=" ,=/+")} if self.dropped else {}


class TextFeed:
    """Text that a client is still sending. The event loop puts, and the model's own thread takes."""

    def __init__(self, longest: int) -> None:
        self._pieces: queue.SimpleQueue[Piece | None] = queue.SimpleQueue()
        self._longest, self._flushed, self.text = longest, True, ""
        self.has_begun = asyncio.Event()  # with a letter, or else it has ended

    def put(self, piece: Piece) -> None:
        if isinstance(piece, str):
            _require_length(len(self.text) + len(piece), self._longest)
            self.text += piece
            if any(map(str.isalpha, piece)):
                self.has_begun.set()
        if piece and not (piece is qtts.FLUSH and self._flushed):  # so that the limit on text bounds the queue
            self._pieces.put(piece)
            self._flushed = piece is qtts.FLUSH

    def end(self) -> None:
        self._pieces.put(None)
        self.has_begun.set()

    def __iter__(self) -> Iterator[Piece]:
        return iter(self._pieces.get, None)


def _require_length(length: int, longest: int) -> None:
    if length > longest:
        raise Refusal(f"The text is over the limit of {longest} characters. Send it in parts.", param="input")


class Utterance:
    """One text being spoken. It holds a place in the queue from when it is made until its `async with` ends."""

    def __init__(self, service: "Service", order: Order, text: str | TextFeed, live: bool) -> None:
        self._service, self.order, self._text, self._live = service, order, text, live
        self._stream: qtts.AsyncStream | None = None
        self.segments: list[qtts.Segment] = []
        self.seconds = 0.0
        self.failure: qtts.Error | None = None  # one that the protocol has told in its own way

    async def __aenter__(self) -> Self:
        service, order = self._service, self.order
        service.require_room()
        service.busy += 1
        if order.dropped:
            log.warning("%s spoke without: %s", order.model_name, order.headers()[DROPPED_HEADER])
        try:
            options = await self._options()
            self._stream = order.model.astream(await self._checked_text(), live=self._live, **options)
        except BaseException as error:
            self._leave(error)
            raise
        return self

    @property
    def _text_so_far(self) -> str:
        return self._text if isinstance(self._text, str) else self._text.text

    async def _options(self) -> dict[str, Any]:
        """The request's, over the operator's."""
        settings, own = self._service.settings, self.order.options
        spells = settings.spell_numbers
        if spells and "spell_numbers" not in own:
            language = known_language(self.order.model, own)
            if language is None and isinstance(self._text, TextFeed):
                await self._text.has_begun.wait()
            spells = can_spell(language, self._text_so_far)
        replace = {**settings.replace, **own.get("replace", {})}
        return {"latency": settings.latency, "spell_numbers": spells, **own, "replace": replace or None}

    async def _checked_text(self) -> str | Iterable[Piece]:
        text, order = self._text, self.order
        if "replace" not in order.options:
            return text
        pieces = [text] if isinstance(text, str) else text
        checked = within_growth_limit(pieces, order.model, order.options, self._service.settings.max_text)
        if isinstance(text, str):
            await asyncio.to_thread(list, checked)  # so that it is refused before any of it is spoken
            return text
        return checked

    async def accepted(self) -> None:
        """Raises what is wrong with the voice or a whole text. It waits for no speech."""
        if self._stream:
            await Progress(self._stream).accepted()

    async def next_text(self) -> str | None:
        """Of the segment that comes next, without waiting for its audio. None before a pause or the end."""
        return await Progress(self._stream).next_text() if self._stream else None

    @property
    def lacks_voice(self) -> bool:
        return self._stream is not None and self._stream.timings is None and Progress(self._stream).lacks_voice

    @property
    def owes_speech(self) -> bool:
        return self._stream is not None and self._stream.timings is None and Progress(self._stream).owes_speech

    async def __aiter__(self) -> AsyncIterator[qtts.Chunk]:
        while self._stream and (chunk := await anext(self._stream, None)):
            self.seconds += len(chunk.samples) / chunk.sample_rate
            if chunk.segment:
                self.segments.append(chunk.segment)
            yield chunk
            await asyncio.sleep(0)  # ready audio must not starve other requests

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._stream:
            await self._stream.__aexit__()
        self._leave(error or self.failure)
        folder, order = self._service.settings.request_logs, self.order
        if folder and self._stream:
            facts: dict[str, Any] = {
                "protocol": order.protocol,
                "model": order.model_name,
                "text": self._text_so_far,
                "dropped": order.dropped,
                "options": {**order.options, "seed": self._stream.seed},
            }
            asyncio.get_running_loop().run_in_executor(None, write_request_log, folder, facts, self.segments)

    def _leave(self, error: BaseException | None) -> None:
        if isinstance(self._text, TextFeed):
            self._text.end()
        self._service.busy -= 1
        self._service.tidy_soon()
        if error is None:
            outcome = "spoken"
        elif isinstance(error, qtts.Error | Refusal):
            outcome = "failed"
        else:
            outcome = "abandoned"
        timings = self._stream.timings if self._stream else None
        self._service.metrics.count(self.order.protocol, self.order.model_name, outcome, self.seconds, timings)
        for segment in self.segments:
            if segment.finish != "end" and "max_frames" not in self.order.options:
                log.warning("%s cut a segment that did not end (%s).", self.order.model_name, segment.finish)

    def usage(self) -> dict[str, int]:
        """For protocols that count tokens: words in, and frames of 80 ms out."""
        words, frames = sum(len(segment.words) for segment in self.segments), round(self.seconds * 12.5)
        return {"input_tokens": words, "output_tokens": frames, "total_tokens": words + frames}


class VoiceThreads:
    """For voices only, so that nothing else waits behind them. Work that is cancelled while it waits never starts."""

    def __init__(self, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, "qtts-voice")

    async def run(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        def counted() -> _Result:
            with turns.working():
                return work(*arguments)

        return await asyncio.get_running_loop().run_in_executor(self._pool, counted)


class Service:
    """Used on the event loop only."""

    def __init__(self, models: Mapping[str, qtts.Model], settings: Settings) -> None:
        self.models, self.settings = models, settings
        self.busy = 0
        self.metrics = Metrics(lambda: self.busy)
        self.readers, self.fetchers = VoiceThreads(_READERS), VoiceThreads(_FETCHERS)  # a host may be slow
        self._tidying: asyncio.TimerHandle | None = None

    def tidy_soon(self) -> None:
        if self._tidying:
            self._tidying.cancel()
        self._tidying = asyncio.get_running_loop().call_later(_TIDY_SECONDS, self._tidy)

    def _tidy(self) -> None:
        """Cycles hold on to FFmpeg's buffers, and the allocator to all that cloning once needed."""
        if not self.busy:
            gc.collect()
            release_freed()

    def order(
        self, protocol: str, name: str | None, voice: str | None, suits: Callable[[qtts.Model], bool] | None = None
    ) -> Order:
        """For the named model, or else the first that suits the request and has the voice."""
        if name is None:
            stored = bool(voice) and store.stored_name(str(voice)) in store.names()

            def merit(model: qtts.Model) -> tuple[bool, bool, bool]:
                return not suits or suits(model), (voice or "").lower() in model.voices, stored and model.can_clone

            name = max(self.models, key=lambda each: merit(self.models[each]))
        if name not in self.models:
            message = f"There is no model {name[:200]!r} here. Use one of: {', '.join(self.models)}."
            raise Refusal(message, 404, "model", "model_not_found")
        return Order(protocol, name, self.models[name])

    def require_room(self, count: int = 1) -> None:
        if self.busy + count > self.settings.max_queue:
            raise Refusal(f"The server is at its limit of {self.settings.max_queue} utterances. Try again soon.", 429)

    def feed(self) -> TextFeed:
        return TextFeed(self.settings.max_text)

    def speak(self, order: Order, text: str | TextFeed, *, live: bool = True) -> Utterance:
        """Use it as `async with service.speak(...) as utterance: async for chunk in utterance`."""
        _require_length(len(text) if isinstance(text, str) else 0, self.settings.max_text)
        if not live:
            order.drop_latency()
        return Utterance(self, order, text, live)
