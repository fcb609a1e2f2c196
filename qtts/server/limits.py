"""The limits on what clients may ask, and the counting of a request against them. Those with flags are settings."""

import math
import threading
from collections.abc import Iterable, Iterator

import qtts
from qtts.engine.words import usual_seconds
from qtts.models.costs import FRAME_SECONDS
from qtts.server.messages import RequestError
from qtts.text.plan import Item, More, Pause, Spoken, whole_segments

# Connections.
MOST_CONNECTIONS = 1000  # on all ports together
MOST_WAITING = 16  # utterances that one connection has sent, and that are not yet spoken
MOST_ARRIVING = 128 << 20  # bytes of all unfinished bodies
SMALL_BODY = 256 << 10  # bytes of a body that is taken even so

# Waits.
REQUEST_SECONDS = 20  # for a request's headers, or a Wyoming event, to arrive
STALL_SECONDS = 60  # for a client that neither sends its body nor takes its answer
OMNI_CONFIG_SECONDS = 10  # for a WebSocket's first message
OMNI_IDLE_SECONDS = 30
MOSHI_IDLE_SECONDS = 360  # without text. A client that has gone is noticed sooner, by its missing pongs
PING_SECONDS, PONG_SECONDS = 10, 30
FETCH_SECONDS = 10  # for a host that ref_audio names
SHUTDOWN_SECONDS = 5

# Requests.
LARGEST_BODY = 16 << 20  # bytes, of a request or of one WebSocket message
LARGEST_EVENT = 1 << 20  # bytes, of each part of a Wyoming event
LONGEST_INSTRUCTION = 4096  # as OpenAI's
MOST_REPLACEMENTS = 1000
LONGEST_REPLACEMENT = 200  # characters on either side of an entry
_REPLACED_TEXT_FACTOR = 2  # a request's replacements may lengthen its text to this many times `max_text`

# Voices.
MOST_VOICES = 1000
LARGEST_RECORDING = 10 << 20
LONGEST_REFERENCE_SECONDS = 30
LONGEST_EMBEDDING = 4096
LONGEST_NOTE = 1000  # characters of an upload's consent or description

# Answers.
LONGEST_DROPPED_HEADER = 2000  # proxies allow as little as 4 KB for all headers together
LONGEST_TIMESTAMPS_HEADER = 4096
_WHOLE_ANSWER_SECONDS = 1800
_SECONDS_PER_CHARACTER = 0.09  # a large `max_text` raises that limit, so that the longest ordinary text fits


def require_length(length: int, max_text: int) -> None:
    if length > max_text:
        raise RequestError(f"The text is over the limit of {max_text} characters. Send it in parts.", param="input")


def limit_growth(plan: Iterable[Item], max_text: int) -> Iterator[Item]:
    """Pass a plan on for as long as a request's replacements keep its text within the limit."""
    length, longest = 0, _REPLACED_TEXT_FACTOR * max_text
    for item in plan:
        if isinstance(item, Spoken):
            length += len(item.text)
        elif isinstance(item, More) and isinstance(item.event, str):
            length += len(item.event) + 1
        if length > longest:
            raise qtts.TextError(f"replace makes the text longer than {longest} characters. Send it in parts.")
        yield item


class AudioBudget:
    """The audio that an answer may hold if it is sent whole. The items of a batch share one budget.

    A streamed answer needs none, since it takes no more memory for being long.
    """

    def __init__(self, max_text: int) -> None:
        self._limit = max(_WHOLE_ANSWER_SECONDS, _SECONDS_PER_CHARACTER * max_text)
        self._planned = self._spent = 0.0
        self._lock = threading.Lock()  # each item of a batch is planned on its own thread

    def reserve(self, plan: Iterable[Item], speed: float | None, max_frames: int | None) -> None:
        """Count a plan at the usual pace, so that what cannot fit is refused before it is spoken."""
        longest = max_frames * FRAME_SECONDS if max_frames else math.inf
        seconds = 0.0
        for item in whole_segments(plan):
            if isinstance(item, Pause):
                seconds += item.seconds
            else:
                seconds += min(usual_seconds(item.text), longest) / (speed or 1)
        with self._lock:
            self._planned += seconds
        self.require_plans_fit()

    def require_plans_fit(self) -> None:
        self._require_within(self._planned)

    def spend(self, seconds: float) -> None:
        """Count audio that has been made. This also stops a batch's items once a later one has overdrawn it."""
        self._spent += seconds
        self._require_within(max(self._spent, self._planned))

    def _require_within(self, seconds: float) -> None:
        if seconds > self._limit:
            message = (
                f"The audio would pass the limit of {self._limit / 60:.0f} minutes for an answer that is sent whole. "
                "Shorten the text or its pauses, send it in parts, or stream it."
            )
            raise RequestError(message, param="input", code="audio_too_long")
