"""One text being spoken, within the server's limits."""

import asyncio
import logging
import queue
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any, Protocol, Self

import qtts
from qtts.engine.stream import ServerStream
from qtts.languages import AUTO, language_name, only_language
from qtts.model import runtime_of
from qtts.server.limits import AudioBudget, limit_growth, require_length
from qtts.server.messages import RequestError
from qtts.server.monitoring import Metrics, write_request_log
from qtts.server.request import DROPPED_HEADER, SpeechRequest
from qtts.server.settings import Settings
from qtts.text.pieces import Piece
from qtts.text.plan import Item
from qtts.text.spelling import has_number_words

log = logging.getLogger("qtts")
FINISH_HEADER = "X-Qtts-Finish-Reason"


class TextFeed:
    """Text that a client is still sending. The event loop puts, and the model's own thread takes."""

    def __init__(self, max_text: int) -> None:
        self._pieces: queue.SimpleQueue[Piece] = queue.SimpleQueue()
        self._max_text = max_text
        self._flushed = True
        self.text = ""

    def put(self, piece: Piece) -> None:
        if isinstance(piece, str):
            require_length(len(self.text) + len(piece), self._max_text)
            self.text += piece
        if piece and not (piece is qtts.FLUSH and self._flushed):  # so that the limit on text bounds the queue
            self._pieces.put(piece)
            self._flushed = piece is qtts.FLUSH

    def end(self) -> None:
        self._pieces.put(None)

    def __iter__(self) -> Iterator[Piece]:
        return iter(self._pieces.get, None)


def finish_reason(segments: Iterable[qtts.Segment]) -> str:
    """Return the finish of the first segment that was cut, or else `end`."""
    return next((segment.finish for segment in segments if segment.finish != "end"), "end")


def _cancel_started(starting: asyncio.Future[ServerStream]) -> None:
    if not starting.exception():
        starting.result().cancel()


def _can_spell(request: SpeechRequest) -> bool:
    """With no language known, the library spells in English, and leaves sentences in other scripts alone."""
    asked = language_name(request.options.get("language") or AUTO)
    language = only_language(request.model.languages) if asked == AUTO else asked
    return language is None or has_number_words(language)


def _checked_whole(plan: Iterator[Item], budget: AudioBudget | None, options: dict[str, Any]) -> Iterator[Item]:
    """Hold a plan back until all of it has passed the limits."""
    items = list(plan)
    if budget:
        budget.reserve(items, options.get("speed"), options.get("max_frames"))
    yield from items


class _Service(Protocol):
    """What an utterance needs of the service, which lies above this module."""

    settings: Settings
    metrics: Metrics
    busy: int

    def require_room(self) -> None: ...

    def tidy_soon(self) -> None: ...


class Utterance:
    """One text being spoken. It holds a place in the queue from when it is made until its `async with` ends."""

    def __init__(
        self, service: _Service, request: SpeechRequest, text: str | TextFeed, budget: AudioBudget | None
    ) -> None:
        """An utterance with a budget is sent whole. One without is live."""
        self._service, self.request, self._text, self._budget = service, request, text, budget
        self._checks_whole_text = budget is not None or (isinstance(text, str) and "replace" in request.options)
        self._stream: ServerStream | None = None
        self.segments: list[qtts.Segment] = []
        self.seconds = 0.0
        self.failure: qtts.Error | None = None  # one that the protocol has told in its own way

    async def __aenter__(self) -> Self:
        service, request = self._service, self.request
        service.require_room()
        service.busy += 1
        if request.dropped:
            log.warning("%s spoke without: %s", request.model_name, request.headers()[DROPPED_HEADER])
        try:
            self._stream = await self._start()
            if self._checks_whole_text:
                await self.accepted()
        except BaseException as error:
            await self.__aexit__(None, error, None)
            raise
        return self

    def _open_stream(self) -> ServerStream:
        """Do what `Model.astream` does, with the limits between the plan and the scheduler."""
        runtime, options = runtime_of(self.request.model), self._options()
        call = runtime.call(self._text, options, live=self._budget is None, defer=True)
        if "replace" in self.request.options:
            call.items = limit_growth(call.items, self._service.settings.max_text)
        if self._checks_whole_text:
            call.items = _checked_whole(call.items, self._budget, options)
        return ServerStream(call)

    async def _start(self) -> ServerStream:
        """Open the stream on a thread, since the stored voices that a text names are read at once."""
        starting = asyncio.get_running_loop().run_in_executor(None, self._open_stream)
        try:
            return await asyncio.shield(starting)
        except asyncio.CancelledError:  # the thread goes on, and nobody will listen to what it starts
            starting.add_done_callback(_cancel_started)
            raise
        finally:
            del starting  # it holds its error, whose traceback holds this frame

    def _options(self) -> dict[str, Any]:
        """Lay the request's options over the operator's."""
        settings, own = self._service.settings, self.request.options
        defaults = {
            "latency": settings.latency,
            "spell_numbers": settings.spell_numbers and _can_spell(self.request),
            "skip_code": settings.skip_code,
            "volume": settings.volume,
        }
        replace = {**settings.replace, **own.get("replace", {})}
        return {**defaults, **own, "replace": replace or None}

    async def accepted(self) -> None:
        """Raises what is wrong with the voice or a whole text. It waits for no speech."""
        if self._stream:
            await self._stream.accepted()

    async def next_text(self) -> str | None:
        """Return the next segment's text without waiting for its audio, or None before a pause or the end."""
        return await self._stream.next_text() if self._stream else None

    def written(self, chunk: qtts.Chunk) -> str:
        """The text of the latest chunk's segment as it was written, as far as that is known."""
        return self._stream.written(chunk) if self._stream else ""

    @property
    def warnings(self) -> list[str]:
        return self._stream.warnings if self._stream else []

    @property
    def lacks_voice(self) -> bool:
        return self._stream is not None and self._stream.lacks_voice

    @property
    def owes_speech(self) -> bool:
        return self._stream is not None and self._stream.owes_speech

    async def __aiter__(self) -> AsyncIterator[qtts.Chunk]:
        while self._stream and (chunk := await anext(self._stream, None)):
            seconds = len(chunk.samples) / chunk.sample_rate
            self.seconds += seconds
            if self._budget:
                self._budget.spend(seconds)
            if chunk.segment:
                self.segments.append(chunk.segment)
                self._service.metrics.segments.labels(self.request.model_name, chunk.segment.finish).inc()
            yield chunk
            await asyncio.sleep(0)  # ready audio must not starve other requests

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._stream:
            await self._stream.__aexit__()
        self._leave(error or self.failure)
        self.failure = None  # its traceback holds this utterance
        folder, request = self._service.settings.request_logs, self.request
        if folder and self._stream:
            facts: dict[str, Any] = {
                "protocol": request.protocol,
                "model": request.model_name,
                "text": self._text if isinstance(self._text, str) else self._text.text,
                "dropped": request.dropped,
                "options": {**request.options, "seed": self._stream.seed},
            }
            asyncio.get_running_loop().run_in_executor(None, write_request_log, folder, facts, self.segments)

    def _leave(self, error: BaseException | None) -> None:
        if isinstance(self._text, TextFeed):
            self._text.end()
        self._service.busy -= 1
        self._service.tidy_soon()
        if error is None:
            outcome = "spoken"
        elif isinstance(error, qtts.Error | RequestError):
            outcome = "failed"
        else:
            outcome = "abandoned"
        timings = self._stream.timings if self._stream else None
        self._service.metrics.count(self.request.protocol, self.request.model_name, outcome, self.seconds, timings)
        for segment in self.segments:
            if segment.finish != "end" and "max_frames" not in self.request.options:
                log.warning("%s cut a segment that did not end (%s).", self.request.model_name, segment.finish)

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
        """Return the headers of an answer that is sent whole."""
        return {**self.request.headers(), FINISH_HEADER: self.finish_reason}

    def outcome(self) -> dict[str, Any]:
        """The fields that end a reply in JSON."""
        return {"usage": self.usage(), "finish_reason": self.finish_reason, "cuts": self.cuts()}

    def usage(self) -> dict[str, int]:
        """Count words in, and frames of 80 ms out, for protocols that expect tokens."""
        words, frames = sum(len(segment.words) for segment in self.segments), round(self.seconds * 12.5)
        return {"input_tokens": words, "output_tokens": frames, "total_tokens": words + frames}
