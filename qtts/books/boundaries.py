"""Where chapters start: the entries of a table of contents that a listener would call chapters."""

import bisect
import itertools
from collections import Counter
from dataclasses import dataclass

from qtts.books import titles
from qtts.books.navigation import Entry, heading_entries
from qtts.books.prose import Block

# In characters, of which about 900 are spoken in a minute.
TITLE_PAGE = 600  # at most, with an epigraph
_SHORTEST_CHAPTER, _LONGEST_CHAPTER = 6000, 90_000  # where nothing but size tells a chapter from a section or a part


@dataclass(frozen=True)
class Start:
    title: str
    is_part: bool = False  # a part or a volume, whose chapters follow


def _located(entries: list[Entry], places: dict[str, int]) -> list[Entry]:
    """Those that lead somewhere. One whose anchor is missing leads to its file, unless another does."""
    taken = {places.get(each.place) for entry in entries for each in entry.all()}

    def locate(entry: Entry) -> list[Entry]:
        start = places.get(entry.place)
        if start is None and (file := places.get(f"{entry.place.partition('#')[0]}#")) not in taken:
            start = file
            taken.add(file)
        children = [found for child in entry.children for found in locate(child)]
        if start is None and not children:
            return []
        return [Entry(entry.title, entry.place, children, children[0].start if start is None else start)]

    return [found for entry in entries for found in locate(entry)]


class _Chooser:
    def __init__(self, blocks: list[Block], entries: list[Entry], book_title: str) -> None:
        self._blocks, self._entries, self._book_title = blocks, entries, book_title
        self._sums = [0, *itertools.accumulate(0 if each.matter or each.is_note else len(each.text) for each in blocks)]
        self._starts = sorted({each.start for entry in entries for each in entry.all()} | {len(blocks)})

    def _holds_chapters(self, entry: Entry) -> bool:
        children, blocks = entry.children, self._blocks
        if not children:
            return False
        if titles.PART.match(entry.title) or any(titles.CHAPTER.match(child.title) for child in children):
            return True
        if titles.CHAPTER.match(entry.title):
            return False
        end = self._starts[bisect.bisect(self._starts, max(each.start for each in entry.all()))]
        size = self._sums[end] - self._sums[entry.start]
        is_whole = size > self._sums[-1] * 2 / 3 and (entry in self._entries[:1] or len(children) > len(self._entries))
        if is_whole or titles.is_same(entry.title, self._book_title) or titles.CONTENTS.match(entry.title):
            return True
        if titles.SECTION.match(children[-1].title):
            return False
        if blocks[entry.start].division:
            return blocks[entry.start].division == "part"
        has_title_page = self._sums[children[0].start] - self._sums[entry.start] <= TITLE_PAGE
        are_files = len({blocks[child.start].page for child in children}) == len(children) > 1
        return size > _LONGEST_CHAPTER or (has_title_page and (are_files or size / len(children) > _SHORTEST_CHAPTER))

    def starts(self) -> dict[int, Start]:
        chosen: list[tuple[Entry, str, bool]] = []

        def choose(entries: list[Entry], part: str) -> None:
            for entry in entries:
                is_part = self._holds_chapters(entry)
                chosen.append((entry, part, is_part or bool(titles.PART.match(entry.title))))
                if is_part:
                    is_book = titles.is_same(entry.title, self._book_title) or titles.CONTENTS.match(entry.title)
                    choose(entry.children, "" if is_book else entry.title)

        choose(self._entries, "")
        counts, found = Counter(entry.title for entry, _, _ in chosen), dict[int, Start]()
        for entry, part, is_part in chosen:
            earlier = found.get(entry.start)
            is_ambiguous = counts[entry.title] > 1 or (earlier and earlier.is_part)
            if earlier and titles.PART.match(earlier.title):
                part, is_ambiguous = earlier.title, True
            found[entry.start] = Start(titles.joined(part if is_ambiguous else "", entry.title), is_part)
        return found


def heading_at(blocks: list[Block], at: int) -> str:
    return titles.plain(blocks[at].text) if blocks[at].level else ""


def _within_the_bulk(blocks: list[Block], starts: dict[int, Start], by_headings: dict[int, Start]) -> dict[int, Start]:
    """The headings in an entry that holds most of a long book, as when a table lists only where the story begins."""
    least = max(_LONGEST_CHAPTER, sum(len(block.text) for block in blocks) / 2)
    for start, end in itertools.pairwise([*sorted(starts), len(blocks)]):
        if sum(len(block.text) for block in blocks[start:end]) > least:
            return {at: each for at, each in by_headings.items() if start <= at < end}
    return {}


def chapter_starts(
    blocks: list[Block], places: dict[str, int], tables: list[list[Entry]], book_title: str
) -> dict[int, Start]:
    """By the index of each one's first block. They come from a table that works, or else the headings, or the files."""
    files = [at for at, block in enumerate(blocks) if not at or block.page != blocks[at - 1].page]
    by_headings = _Chooser(blocks, heading_entries(blocks), book_title).starts()
    for table in tables:
        entries = _located(table, places)
        listed, found = (sum(1 for entry in each for _ in entry.all()) for each in (table, entries))
        starts = _Chooser(blocks, entries, book_title).starts()
        if found * 2 > listed and (len(starts) > 1 or (starts and len(by_headings) < 2 and len(files) < 3)):
            break
    else:
        starts = by_headings
        if len(starts) < max(2, len(files) / 3):
            starts = {at: Start(heading_at(blocks, at)) for at in files} | starts
    starts |= _within_the_bulk(blocks, starts, by_headings)
    # A file that is not listed goes on with the chapter before it, unless it is plainly something else.
    listed_starts, ordered = dict(starts), sorted(starts)
    for at in files:
        before = bisect.bisect(ordered, at)
        title = listed_starts[ordered[before - 1]].title if before else ""
        heading = heading_at(blocks, at)
        is_chapter = blocks[at].division or titles.CHAPTER.match(heading)
        is_repeated = before and heading and heading == heading_at(blocks, ordered[before - 1])
        if not before or titles.CONTENTS.match(title) or (is_chapter and not is_repeated):
            starts.setdefault(at, Start(heading))
    return starts
