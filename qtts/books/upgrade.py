"""Going on with a work file from before version 3, whose segments may have been split and spelt in another way."""

import bisect
import difflib
import hashlib
import itertools
from dataclasses import replace

from qtts.books.first_digest import first_epub_text
from qtts.books.reading import Book, is_packed
from qtts.books.resuming import find_place
from qtts.books.work.job import Job, differences, digest
from qtts.books.work.planning import Planned
from qtts.books.work.spool import Spool
from qtts.errors import TextError
from qtts.text.decoding import decode_text
from qtts.text.plan import Place, Spoken, after
from qtts.text.tokens import tokenize

_REACH, _COMPARED = 40, 3  # segments: on each side of the likely start of a chapter, and from each such start


def old_segments(spool: Spool) -> list[Planned]:
    segments = []
    for clip in spool.clips:
        if clip.key is None:
            spoken = Spoken(clip.text, tokens=tuple(tokenize(clip.text)))
            segments.append(Planned(1, clip.number, spoken, (spoken,), clip.lead / spool.rate))
    return segments


def is_same_book(earlier: Job, job: Job, book: Book) -> bool:
    original = book.original
    if not earlier or original is None or differences(earlier, job):
        return False
    if isinstance(original, str):
        return earlier.get("the text") == digest(original)
    if earlier.get("epub"):
        return earlier["epub"] == hashlib.sha256(original).hexdigest()
    try:
        text = first_epub_text(original) if is_packed(original) else decode_text(original, "The book")
    except TextError:
        return False
    return earlier.get("the text") == digest(text)


def _opening(segments: list[Planned], at: int) -> str:
    return " ".join(each.spoken.text for each in segments[at : at + _COMPARED]).casefold()[:120]


def _with_chapters(old: list[Planned], covered: list[Planned]) -> list[Planned]:
    """A chapter starts at the old segment that opens most like it, near where the length of the text puts it."""
    old_ends, new_ends = (
        list(itertools.accumulate((len(each.spoken.text) for each in segments), initial=0))
        for segments in (old, covered)
    )
    starts, anchor = [(0, covered[0].chapter)], 0
    for at in range(1, len(covered)):
        first = starts[-1][0]
        if covered[at].chapter == covered[at - 1].chapter or first + 1 == len(old):
            continue
        length = (new_ends[at] - new_ends[anchor]) * old_ends[-1] / new_ends[-1]
        likely = min(bisect.bisect_left(old_ends, old_ends[first] + length), len(old) - 1)
        near = range(max(first + 1, likely - _REACH), min(len(old), likely + _REACH + 1))
        opening = _opening(covered, at)
        scores = {
            each: (difflib.SequenceMatcher(None, opening, _opening(old, each)).ratio(), -abs(each - likely))
            for each in near
        }
        starts.append((max(scores, key=scores.__getitem__), covered[at].chapter))
        anchor = at
    ends = [*(first for first, _ in starts[1:]), len(old)]
    return [
        replace(each, chapter=chapter)
        for (first, chapter), end in zip(starts, ends, strict=True)
        for each in old[first:end]
    ]


def spliced(old: list[Planned], plan: list[Planned]) -> list[Planned]:
    """The old segments as they are, then the plan from the next word on."""
    place = find_place([each.spoken for each in plan], [each.spoken.text for each in old])
    rest = plan[place.segments :]
    if place.tokens:
        items = list(after(iter(rest[0].items), Place(0, place.tokens, place.lead)))
        rest[0] = replace(Planned.of(rest[0].chapter, rest[0].index, items, 0.0), after=rest[0].after)
    return _with_chapters(old, plan[: max(1, place.segments + bool(place.tokens))]) + rest
