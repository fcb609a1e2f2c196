"""Takes in the clips of a version 1 work file. They have no keys, and their text was split and spelt in another way."""

import bisect
import itertools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from difflib import Match, SequenceMatcher
from typing import NamedTuple

from qtts.books.selection import Selection
from qtts.books.work.job import Job, differences, keys
from qtts.books.work.planning import Planned
from qtts.books.work.spool import Spool
from qtts.model import Model
from qtts.text.plan import Item, More, Spoken
from qtts.text.tokens import Token, tokenize
from qtts.text.unspaced import IDEOGRAPHS

# All in words. A window at a time keeps the cost linear.
_WINDOW, _MOST_MISSED = 200, 5000
_REACHES = {400: 2, 8000: 3}  # how far ahead to look, and the shortest match that counts there
_SURE, _FEW, _OPENING = 3, 8, 40  # a match that is no chance; what may repeat; too little to know a book by
_WORD = re.compile(rf"[{IDEOGRAPHS}]|[^\W_{IDEOGRAPHS}]+")
_NUMERAL = re.compile(r"\d+|[ivxlcdm]+")


class _Word(NamedTuple):
    text: str
    segment: int
    token: int
    is_firm: bool  # it is said as it is written, so every version says it alike


def _tokens(segment: Planned) -> list[Token]:
    return list(segment.spoken.tokens) or tokenize(segment.spoken.text)


def _words(plan: list[Planned]) -> list[_Word]:
    return [
        _Word(text, number, at, token.text.strip() == token.written.strip())
        for number, segment in enumerate(plan)
        for at, token in enumerate(_tokens(segment))
        for text in _WORD.findall(unicodedata.normalize("NFKC", token.text).casefold())
    ]


def _cover(matches: list[Match], words: int, shortest: int) -> bool:
    return 3 * sum(each.size for each in matches if each.size >= shortest) >= words


def _matches(said: list[str], book: list[str]) -> Iterator[Match]:
    at = place = last = 0
    while at < len(said) and at - last < _MOST_MISSED:
        window, tried = said[at : at + _WINDOW], []
        is_last = at + _WINDOW >= len(said)
        for reach, shortest in _REACHES.items():
            found = SequenceMatcher(None, window, book[place : place + reach], False).get_matching_blocks()[:-1]
            tried.append(found)
            if _cover(found, len(window), shortest):
                break
        else:
            found = tried[0] if is_last else []
        while found and not is_last and found[-1].size < _SURE:
            found.pop()
        yield from (Match(at + each.a, place + each.b, each.size) for each in found)
        if is_last:
            return
        if found:
            at = last = at + found[-1].a + found[-1].size
            place += found[-1].b + found[-1].size
        else:
            at += _WINDOW // 2


def _from_token(segment: Planned, first: int) -> Planned:
    if not first:
        return segment
    items: list[Item] = [Spoken.of(_tokens(segment)[first:], segment.spoken.voice)]
    if len(segment.items) > 1:  # word by word, where a dialogue's turns must stay
        words = [at for at, item in enumerate(segment.items) if isinstance(item, More) and isinstance(item.event, str)]
        items = [item for at, item in enumerate(segment.items) if at not in words[:first]]
    return replace(Planned.of(segment.chapter, segment.index, items, 0.0), after=segment.after)


def _join(plan: list[Planned], book: list[_Word], heard: dict[int, int], last: Match) -> int:
    """The first word that is still to be said. In doubt it is an earlier one."""
    join = last.b + last.size
    segment = book[join - 1].segment
    first = bisect.bisect_left(book, segment, key=lambda word: word.segment)
    while missed := [at for at in range(max(first, join - _FEW), join) if book[at].is_firm and at not in heard]:
        join = missed[0]
    start, tokens = join, _tokens(plan[segment])
    while start > first and not book[start - 1].is_firm:
        start -= 1
        if tokens[book[start].token].written and (start == first or book[start - 1].token != book[start].token):
            break
    return start if start < last.b else join  # halves of two readings would make a wrong number


def spliced(old: list[Planned], plan: list[Planned]) -> list[Planned]:
    """The old segments, and all of the plan that they lack. Just the plan, if they are of another book."""
    said, book = _words(old), _words(plan)
    matches = list(_matches([word.text for word in said], [word.text for word in book]))
    opens_alike = len(said) <= _OPENING and matches and matches[0].b == 0
    if not matches or not (opens_alike or _cover(matches, len(said), 2)):
        return plan
    while len(matches) > 1 and matches[-1].size < _SURE:
        if not any(word.is_firm for word in book[matches[-2].b + matches[-2].size : matches[-1].b]):
            break
        matches.pop()  # it may match by chance, and would pass over words
    heard = {each.b + step: each.a + step for each in matches for step in range(each.size)}
    join = _join(plan, book, heard, matches[-1])

    old, chapters = list(old), {said[at].segment: plan[book[word].segment].chapter for word, at in heard.items()}
    for before, after in itertools.pairwise([Match(0, 0, 0), *matches]):
        was = [word.text for word in said[before.a + before.size : after.a]]
        now = book[before.b + before.size : min(after.b, join)]
        is_alike = "".join(was) == "".join(word.text for word in now) or any(map(_NUMERAL.fullmatch, was))
        is_changed = not is_alike and any(word.is_firm for word in now) and bool(was or now[0].token)
        if is_changed or len(was) > len(now) + _FEW:
            number = said[min(before.a + before.size, after.a)].segment
            old[number] = replace(old[number], doubt="was spoken by an earlier version, from other words")

    lacking: dict[int, list[Planned]] = {}  # by the old segment that they follow
    number = -1
    for segment, group in itertools.groupby(range(join), lambda at: book[at].segment):
        places = list(group)
        marks = "".join("+" if at in heard else "-" for at in places if book[at].is_firm)
        number = max([number, *(said[heard[at]].segment for at in places if at in heard)])
        is_whole = join == len(book) or book[join].segment != segment
        if is_whole and (marks.count("-") > marks.count("+") or "-" * _SURE in marks):
            doubt = "may repeat words that an earlier version spoke" if "+" in marks else ""
            lacking.setdefault(number, []).append(replace(plan[segment], doubt=doubt))

    result, chapter = lacking.get(-1, []), plan[book[matches[0].b].segment].chapter
    for number, each in enumerate(old):
        chapter = max(chapters.get(number, chapter), result[-1].chapter if result else 0)
        result += [replace(each, chapter=chapter), *lacking.get(number, [])]
    if join == len(book):
        return result
    word, previous = book[join], book[join - 1]
    is_inside = join > 0 and previous.segment == word.segment
    following = _from_token(plan[word.segment], word.token if is_inside else 0)
    if heard.get(join - 1) != len(said) - 1 or (is_inside and previous.token == word.token):
        following = replace(following, doubt="follows what an earlier version spoke, and may repeat a few words")
    rest = [following, *plan[word.segment + 1 :]]
    return [replace(each, chapter=min(each.chapter, following.chapter)) for each in result] + rest


def imported(spool: Spool, plan: list[Planned], read: Selection, job: Job, model: Model) -> list[Planned]:
    """Gives each old clip a key, and gives the plan in which they have their place."""
    clips = [clip for clip in spool.clips if clip.key is None]
    old, end = [], 0.0
    for clip in clips:
        spoken = Spoken(clip.text, tokens=tuple(tokenize(clip.text)))
        old.append(Planned(1, clip.number, spoken, (spoken,), max(0.0, clip.start - end)))
        end = clip.start + clip.samples / spool.rate
    earlier = spool.first_job or job
    for clip, key in zip(clips, keys(old, earlier, model), strict=True):
        spool.clips[clip.number] = replace(clip, key=key)
    if not old or differences(earlier, job):
        return plan
    plan, olds, chapters = spliced(old, plan), {id(each.spoken) for each in old}, sorted(read.read)
    for at, each in enumerate(plan):
        if id(each.spoken) in olds and not read.is_chosen:  # it stays, even if this version skips its chapter
            plan[at] = replace(each, chapter=chapters[max(0, bisect.bisect_right(chapters, each.chapter) - 1)])
    return plan
