"""Where a segment's sentences begin, and how long they usually take. A listener may wait only between two."""

import bisect
import re
from collections.abc import Sequence

from qtts.engine.words import usual_seconds
from qtts.text.plan import Pause, Script

# A short word with a capital may be a title or an initial. Missing an end only makes one wait out of two.
_ENDS_SENTENCE = re.compile(r"(?![A-Z]\w{0,2}\.$).*[.!?…][\"'”’»)]*")
_SILENCE_SECONDS = 0.4  # around a sentence
_USUAL_SENTENCE_SECONDS = 6.0  # assumed of one whose end has not been written yet


class Outline:
    """A segment is one sentence, unless the model tells at which frame each word starts."""

    def __init__(self, source: str | Script) -> None:
        self._source = source
        self._events_read = self._words_timed = 0
        self._seconds = [0.0]  # of each sentence, at the usual pace
        self._starts = [0]  # the first frame of each sentence that has begun
        self._after_end = False

    def _read_on(self) -> None:
        source = self._source
        if isinstance(source, str) and self._events_read:
            return
        events = source.split() if isinstance(source, str) else source.events[self._events_read :]
        self._events_read += len(events)
        for event in events:
            if isinstance(event, Pause):
                self._seconds[-1] += event.seconds
            elif isinstance(event, str):
                self._seconds[-1] += usual_seconds(event)
                if _ENDS_SENTENCE.fullmatch(event):
                    self._seconds.append(0.0)

    def add_word_times(self, words: Sequence[tuple[str, int]]) -> None:
        """`words` holds each word so far with its first frame."""
        for word, frame in words[self._words_timed :]:
            if self._after_end and word:
                self._starts.append(frame)
            self._after_end = bool(_ENDS_SENTENCE.fullmatch(word))
        self._words_timed = len(words)

    @property
    def seconds(self) -> float:
        """How long the whole text so far takes at the usual pace."""
        self._read_on()
        return _SILENCE_SECONDS + sum(self._seconds)

    def start_of(self, frame: int) -> int:
        """The first frame of the sentence that holds this frame."""
        return self._starts[bisect.bisect_right(self._starts, frame) - 1]

    def end_of(self, frame: int, frames_per_second: float) -> float:
        """The frame at which that sentence ends, or is expected to if a usual second takes this many frames."""
        if not self._words_timed:
            return self.seconds * frames_per_second
        index = bisect.bisect_right(self._starts, frame) - 1
        if index + 1 < len(self._starts):
            return self._starts[index + 1]
        self._read_on()
        seconds = self._seconds[min(index, len(self._seconds) - 1)]
        if index + 1 >= len(self._seconds) and isinstance(self._source, Script) and not self._source.closed:
            seconds = max(seconds, _USUAL_SENTENCE_SECONDS)
        return self._starts[index] + (_SILENCE_SECONDS + seconds) * frames_per_second
