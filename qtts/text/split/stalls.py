"""Speaking a finished sentence when the source of a live text stalls after it.

The text is watched after the clean-up, which runs with the source on a thread of its own. So no markup hides a
sentence's end, and a stall leaves whatever markup is open as it was.
"""

import contextlib
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

import regex

from qtts.text.clean.marks import LINE, PARAGRAPH, PAUSE, VOICE
from qtts.text.split.abbreviations import Ends, last_word, stop_after
from qtts.text.split.sentences import CLOSERS, GERMAN_CLOSERS, Sentence, split_sentences, weight

_Piece = TypeVar("_Piece")
_TICK_SECONDS = 0.05
_STALL_TICKS = 10  # counted, not timed, so that a process that was itself held up does not blame the source
_CONTEXT = 200  # characters
_STOPS = r"\p{Sentence_Terminal}…"  # of every script: a stall also ends a sentence that the splitter would not
_BLANKS = f" \n{LINE}{PARAGRAPH}"
_END = regex.compile(
    rf"(?r)(?<![{_STOPS}])(?P<stops>[{_STOPS}]+)(?P<closers>(?: ?[{CLOSERS}]|[{GERMAN_CLOSERS}])*)"
    rf"(?P<space>[{_BLANKS}]*)\Z"
)
_LATE_MARKS = regex.compile(rf"\A[{_STOPS}{CLOSERS}]+")


class Listener(Protocol):
    def has_left(self) -> bool: ...

    def is_running_dry(self) -> bool: ...

    def silent_seconds(self) -> float:
        """How long it is since all the speech so far was heard."""


def ends_plainly(cleaned: str, language: str) -> bool:
    """Whether this text ends a sentence, with no need to see what follows."""
    text = cleaned.rpartition(PAUSE)[2].rpartition(VOICE)[2]
    if not (end := _END.search(text)):
        return False
    body = text[: end.start()]
    if end["stops"] != "." or end["closers"]:
        return True
    if body[-1:].isdigit():  # it may be a decimal, a German ordinal or the number of an item
        going_on = f"{body}. Word"
        found = split_sentences(iter([going_on]), weight(going_on), language, eager=False)
        return bool(end["space"]) and any(isinstance(each, Sentence) and each.text == "Word" for each in found)
    ends, word = stop_after(body, language), last_word(body)
    is_label = word.istitle() and body.removesuffix(word).rstrip(" ")[-1:].isalnum()  # "see Fig."
    return ends == Ends.ALWAYS or (ends == Ends.UNLESS_NUMBER and not is_label)


class StallWatch:
    """Serves one text. Its source is read on one thread, and no further ahead than it would be without the watch."""

    def __init__(self, listener: Listener, language: str) -> None:
        self._listener, self._language = listener, language
        self._has_stalled = self._awaits_source = False
        # From that thread: cleaned text, an event to set once more is wanted, and then its error or StopIteration.
        self._news = queue.SimpleQueue[object]()

    def silence_heard(self) -> float:
        """How much of the gap before the next segment a stall has already supplied, in seconds."""
        return self._listener.silent_seconds() if self._has_stalled else 0.0

    def cleaned(
        self, pieces: Iterator[_Piece], clean: Callable[[Iterator[_Piece]], Iterator[_Piece]], flush: _Piece
    ) -> Iterator[str | _Piece]:
        """What `clean` makes of the pieces, with a flush wherever a sentence must not wait any longer."""
        cleaning = clean(self._on_demand(pieces))
        threading.Thread(target=self._read, args=(cleaning,), name="qtts-text", daemon=True).start()
        del pieces, cleaning  # that thread alone holds the source, and so is the one that closes it
        recent, ticks, lacks_closers = "", 0, False
        while not self._listener.has_left():
            try:
                news = self._news.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                ticks += self._awaits_source
                if ticks >= _STALL_TICKS and self._is_due(recent):
                    self._has_stalled, lacks_closers, recent = True, recent[-1] not in _BLANKS, ""
                    yield flush
                continue
            ticks = 0
            if isinstance(news, threading.Event):
                news.set()
            elif isinstance(news, StopIteration):
                return
            elif isinstance(news, BaseException):
                try:
                    raise news
                finally:
                    del news  # its traceback holds this frame
            elif not isinstance(news, str):
                recent = ""
                yield flush
            elif text := _LATE_MARKS.sub("", news) if lacks_closers else news:  # they belong to what has been spoken
                recent, lacks_closers = (recent + text)[-_CONTEXT:], False
                yield text

    def _is_due(self, recent: str) -> bool:
        return ends_plainly(recent, self._language) and self._listener.is_running_dry() and self._news.empty()

    def _on_demand(self, pieces: Iterator[_Piece]) -> Iterator[_Piece]:
        with contextlib.suppress(StopIteration):
            while self._is_wanted():
                self._awaits_source = True
                piece = next(pieces)
                self._awaits_source = False
                yield piece
        self._awaits_source = False

    def _is_wanted(self) -> bool:
        self._news.put(wanted := threading.Event())
        while not self._listener.has_left():
            if wanted.wait(_TICK_SECONDS):
                return True
        return False

    def _read(self, cleaning: Iterator[object]) -> None:
        try:
            for each in cleaning:
                self._news.put(each)
            self._news.put(StopIteration())
        except BaseException as error:  # whatever the caller's own iterator raised
            self._news.put(error)
