"""One text being spoken, within the server's limits."""

import asyncio
import functools
import logging
import queue
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any, Protocol, Self

import qtts
from qtts.engine.stream import Progress
from qtts.server.holding import Allowance, Asked
from qtts.server.messages import Refusal
from qtts.server.order import DROPPED_HEADER, Order
from qtts.server.records import Metrics, write_request_log
from qtts.server.rewriting import can_spell, known_language, within_growth_limit
from qtts.server.settings import Settings
from qtts.text.pieces import Piece

log = logging.getLogger("qtts")
FINISH_HEADER = "X-Qtts-Finish-Reason"


class TextFeed:
    """Text that a client is still sending. The event loop puts, and the model's own thread takes."""

    def __init__(self, longest: int) -> None:
        self._pieces: queue.SimpleQueue[Piece] = queue.SimpleQueue()
        self._longest, self._flushed, self.text = longest, True, ""
        self.has_begun = asyncio.Event()  # with a letter, or else it has ended

    def put(self, piece: Piece) -> None:
        if isinstance(piece, str):
            require_length(len(self.text) + len(piece), self._longest)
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


def require_length(length: int, longest: int) -> None:
    if length > longest:
        raise Refusal(f"The text is over the limit of {longest} characters. Send it in parts.", param="input")


def finish_reason(segments: Iterable[qtts.Segment]) -> str:
    """That of the first which was cut, or else `end`."""
    return next((segment.finish for segment in segments if segment.finish != "end"), "end")


def _cancel_started(starting: asyncio.Future[qtts.AsyncStream]) -> None:
    if not starting.exception():
        starting.result().cancel()


class Host(Protocol):
    """What an utterance needs of the service, which lies above this module."""

    settings: Settings
    metrics: Metrics
    busy: int

    def require_room(self) -> None: ...

    def tidy_soon(self) -> None: ...


class Utterance:
    """One text being spoken. It holds a place in the queue from when it is made until its `async with` ends."""

    def __init__(self, service: Host, order: Order, text: str | TextFeed, live: bool) -> None:
        self._service, self.order, self._text, self._live = service, order, text, live
        self._stream: qtts.AsyncStream | None = None
        self.segments: list[qtts.Segment] = []
        self.seconds = 0.0
        self.allowance = None if live else Allowance(service.settings)  # what is not live is sent whole
        self.failure: qtts.Error | None = None  # one that the protocol has told in its own way

    async def __aenter__(self) -> Self:
        service, order = self._service, self.order
        service.require_room()
        service.busy += 1
        if order.dropped:
            log.warning("%s spoke without: %s", order.model_name, order.headers()[DROPPED_HEADER])
        try:
            options = await self._options()
            if self.allowance:
                asked = Asked(self._text_so_far, options.get("speed"), options.get("max_frames"))
                await self.allowance.require_room([asked])
            self._stream = await self._start(await self._checked_text(), options)
        except BaseException as error:
            self._leave(error)
            raise
        return self

    async def _start(self, text: str | Iterable[Piece], options: dict[str, Any]) -> qtts.AsyncStream:
        """On a thread, since the stored voices that a text names are read at once."""
        start = functools.partial(self.order.model.astream, text, live=self._live, **options)
        starting = asyncio.get_running_loop().run_in_executor(None, start)
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:  # the thread goes on, and nobody will listen to what it starts
            starting.add_done_callback(_cancel_started)
            raise
        finally:
            del starting  # it holds its error, whose traceback holds this frame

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
        defaults = {"latency": settings.latency, "spell_numbers": spells, "skip_code": settings.skip_code}
        return {**defaults, "volume": settings.volume, **own, "replace": replace or None}

    async def _checked_text(self) -> str | Iterable[Piece]:
        text, order = self._text, self.order
        if "replace" not in order.options:
            return text
        pieces = [text] if isinstance(text, str) else text
        counted = {"skip_code": self._service.settings.skip_code, **order.options}
        checked = within_growth_limit(pieces, order.model, counted, self._service.settings.max_text)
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

    def written(self, chunk: qtts.Chunk) -> str:
        """The text of the latest chunk's segment as it was written, as far as that is known."""
        return Progress(self._stream).written(chunk) if self._stream else ""

    @property
    def warnings(self) -> list[str]:
        return Progress(self._stream).warnings if self._stream else []

    @property
    def lacks_voice(self) -> bool:
        return self._stream is not None and self._stream.timings is None and Progress(self._stream).lacks_voice

    @property
    def owes_speech(self) -> bool:
        return self._stream is not None and self._stream.timings is None and Progress(self._stream).owes_speech

    async def __aiter__(self) -> AsyncIterator[qtts.Chunk]:
        while self._stream and (chunk := await anext(self._stream, None)):
            seconds = len(chunk.samples) / chunk.sample_rate
            self.seconds += seconds
            if self.allowance:
                self.allowance.spend(seconds)
            if chunk.segment:
                self.segments.append(chunk.segment)
                self._service.metrics.segments.labels(self.order.model_name, chunk.segment.finish).inc()
            yield chunk
            await asyncio.sleep(0)  # ready audio must not starve other requests

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._stream:
            await self._stream.__aexit__()
        self._leave(error or self.failure)
        self.failure = None  # its traceback holds this utterance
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

    @property
    def finish_reason(self) -> str:
        return finish_reason(self.segments)

    def cuts(self) -> list[dict[str, Any]]:
        return [
            {
                "finish_reason": segment.finish,
                "text": segment.written,
                "start_ms": round(1000 * segment.start),
                "end_ms": round(1000 * segment.end),
            }
            for segment in self.segments
            if segment.finish != "end"
        ]

    def headers(self) -> dict[str, str]:
        """For an answer that is sent whole."""
        return {**self.order.headers(), FINISH_HEADER: self.finish_reason}

    def outcome(self) -> dict[str, Any]:
        """The fields that end a reply in JSON."""
        return {"usage": self.usage(), "finish_reason": self.finish_reason, "cuts": self.cuts()}

    def usage(self) -> dict[str, int]:
        """For protocols that count tokens: words in, and frames of 80 ms out."""
        words, frames = sum(len(segment.words) for segment in self.segments), round(self.seconds * 12.5)
        return {"input_tokens": words, "output_tokens": frames, "total_tokens": words + frames}
