"""SRT and WebVTT, written as the segments arrive."""

import contextlib
import html
import itertools
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

from qtts.audio import timestamp
from qtts.errors import OutputError
from qtts.files import atomic
from qtts.speech import Segment

Cue = tuple[float, float, str]
SUFFIXES = (".srt", ".vtt")
_LINE, _SECONDS = 42, 7.0  # a cue is at most two such lines, for this long
_CLAUSE_ENDS = tuple(".,;:!?。，、；：！？")
_ESTIMATED = "NOTE Word times are estimated, so a cue that starts or ends inside a segment is approximate.\n\n"


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise OutputError(f"Cannot tell the subtitle format of {path}. End its name with .srt or .vtt.")


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)


def _lines(text: str) -> list[str]:
    text = " ".join(text.split())
    width = _LINE * len(text) // max(1, _width(text))
    return textwrap.wrap(text, max(1, width), break_long_words=_width(text) > len(text), break_on_hyphens=False)


def _carried_on(segment: Segment) -> float | None:
    """If the segment starts inside a number that the one before has shown, the time at which that number ends."""
    if segment.written and (not segment.words or segment.words[0].written):
        return None
    return next((word.start for word in segment.words if word.written), segment.end)


def _cues(segment: Segment, start: float) -> Iterator[Cue]:
    """Slices of the segment's written text, so that none of it is lost and its spacing stays."""
    text, marks, cursor = segment.written, [], 0
    plain = text.replace("’", "'")  # a model may give its words either way
    for word in segment.words:
        if word.written and (found := plain.find(word.written.replace("’", "'"), cursor)) >= 0:
            if cursor and word.start < segment.end:
                space = text.rfind(" ", cursor, found)  # an opening quote goes with its word
                marks.append((found if space < 0 else space + 1, word.start))
            cursor = found + len(word.written)
    first = 0
    for (place, time), (following, until) in itertools.pairwise([*marks, (len(text), segment.end)]):
        shown = text[first:place].rstrip()
        is_full = len(_lines(text[first:following])) > 2 or until - start > _SECONDS
        is_natural = shown.endswith(_CLAUSE_ENDS) and _width(shown) >= _LINE and len(_lines(text[first:])) > 2
        if (is_full or is_natural) and time > start:
            yield start, time, shown
            first, start = place, time
    if text:
        yield start, segment.end, text[first:]


def _escape(text: str, is_vtt: bool) -> str:
    """SRT has no escapes, so an invisible word joiner breaks up what players would take for markup."""
    return html.escape(text, quote=False) if is_vtt else re.sub(r"<(?=[/\w])|\{(?=\\)|--(?=>)", "\\g<0>\u2060", text)


def try_subtitles(path: Path) -> None:
    check_suffix(path)
    atomic.try_writing(path)


@contextlib.contextmanager
def subtitle_file(path: Path | None) -> Iterator[Callable[[Segment], None]]:
    """The file appears, whole, when the block ends well. With no path, nothing is written."""
    if path is None:
        yield lambda segment: None
        return
    check_suffix(path)
    is_vtt, numbers, notes = path.suffix.lower() == ".vtt", itertools.count(1), [_ESTIMATED]
    with atomic.replacing(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        held: list[Cue] = []  # the latest cue, which the next segment may prolong

        def write(start: float, end: float, text: str) -> None:
            if (begins := round(start * 1000)) < (ends := round(end * 1000)):  # a segment may be cut to nothing
                times = " --> ".join(timestamp(time).replace(".", "." if is_vtt else ",") for time in (begins, ends))
                lines = _escape("\n".join(_lines(text)), is_vtt)
                file.write(f"{next(numbers)}\n{times}\n{lines}\n\n")

        def add(segment: Segment) -> None:
            if is_vtt and notes and any(word.estimated for word in segment.words):
                file.write(notes.pop())
            start = segment.start
            if held and (until := _carried_on(segment)) is not None:
                if until >= segment.end and segment.written:  # cut short: its other words still need some time
                    until = start
                held[0], start = (held[0][0], until, held[0][2]), until
            held.extend(_cues(segment, start))
            while len(held) > 1:
                write(*held.pop(0))

        file.write("WEBVTT\n\n" if is_vtt else "")
        yield add
        for cue in held:
            write(*cue)
