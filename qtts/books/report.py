"""The segments that are worth a listen, so that nobody has to hear the whole book to find them."""

import logging
import statistics

from qtts.books.write.timeline import Placed, Timeline, clock
from qtts.engine.words import usual_seconds
from qtts.speech import CUTS, Segment

log = logging.getLogger("qtts")
_EDGES = 0.3  # seconds that a segment takes beyond its words
_FAR, _SLACK = 1.5, 0.7  # a length is suspect if it is off by this factor, and by this many seconds
_USUAL_VOTES = 3  # for the usual pace, so that a voice with few segments is not its own measure


def _expected_seconds(timeline: Timeline, speed: float) -> list[float]:
    """Estimate each segment's length, at the median pace of its voice."""
    usual = [(usual_seconds(each.clip.text) + _EDGES) / speed for each in timeline.placed]
    ratios: dict[str | None, list[float]] = {}
    for each, seconds in zip(timeline.placed, usual, strict=True):
        ratio = each.clip.samples / timeline.rate / seconds
        ratios.setdefault(each.planned.spoken.voice, [1.0] * _USUAL_VOTES).append(ratio)
    paces = {voice: statistics.median(found) for voice, found in ratios.items()}
    return [seconds * paces[each.planned.spoken.voice] for each, seconds in zip(timeline.placed, usual, strict=True)]


def _doubt(segment: Segment, expected: float, end: str) -> str | None:
    seconds = segment.end - segment.start
    if segment.finish != "end":
        return f"{CUTS[segment.finish]} and was cut at {end}"
    if abs(seconds - expected) > _SLACK and not expected / _FAR <= seconds <= expected * _FAR:
        return f"lasts {seconds:.1f} s where its text suggests {expected:.1f} s"
    return f"took {segment.retries + 1} attempts" if segment.retries else None


def report(timeline: Timeline, speed: float, by_chapter: bool) -> list[Segment]:
    """Warn of each doubtful segment, and give them. With `by_chapter`, times count from the start of each chapter."""
    doubtful = []
    firsts: dict[int, Placed] = {}
    for placed, expected in zip(timeline.placed, _expected_seconds(timeline, speed), strict=True):
        chapter, segment = placed.planned.chapter, timeline.segment(placed)
        zero = firsts.setdefault(chapter, placed).offset / timeline.rate if by_chapter else 0.0
        start, end = (f"{chapter}@" * by_chapter + clock(time - zero) for time in (segment.start, segment.end))
        if doubt := ", and ".join(filter(None, [placed.planned.doubt, _doubt(segment, expected, end)])):
            log.warning('The segment at %s %s: "%s"', start, doubt, segment.text)
            doubtful.append(segment)
    return doubtful
