"""Where chapters start: the entries of a table of contents, stated or implied, that a listener would call chapters."""

import bisect
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from qtts.books.document import DIVISIONS, Block, OutlineEntry, Parsed
from qtts.books.structure.headings import LONGEST_CHAPTER
from qtts.books.structure.lines import places_of
from qtts.books.structure.vocabulary import (
    is_a,
    is_book_title,
    is_credit,
    is_word,
    joined,
    label_of,
    matter_of,
    number_of,
    plain,
)

# In characters, of which about 900 are spoken in a minute.
TITLE_PAGE = 600  # at most, with an epigraph
_SHORTEST_CHAPTER = 6000  # where nothing but size tells a chapter from a section
_BARE_NUMBER = re.compile(r"\b(?:[IVXLC]+|\d{1,2})\W*$")
_SECTION = re.compile(r"\d+\.\d")


class Start(NamedTuple):
    title: str
    is_part: bool = False  # a part or a volume, whose chapters follow


@dataclass
class _Node:
    """An entry of a table of contents, with the index of its first block."""

    title: str
    start: int
    children: list["_Node"] = field(default_factory=list)


def _all(entries: list[_Node]) -> Iterator[_Node]:
    for entry in entries:
        yield entry
        yield from _all(entry.children)


def _targets(outline: Sequence[OutlineEntry]) -> list[str]:
    return [target for entry in outline for target in (entry.target, *_targets(entry.children))]


def _located(outline: Sequence[OutlineEntry], places: dict[str, int]) -> list[_Node]:
    """Keep the entries that lead somewhere. One whose anchor is missing leads to its file, unless another does."""
    taken = {places.get(target) for target in _targets(outline)}

    def locate(entries: Sequence[OutlineEntry]) -> Iterator[_Node]:
        for entry in entries:
            start = places.get(entry.target)
            if start is None and (file := places.get(f"{entry.target.partition('#')[0]}#")) not in taken:
                taken.add(start := file)
            children = list(locate(entry.children))
            if start is not None or children:
                yield _Node(plain(entry.title), children[0].start if start is None else start, children)

    return list(locate(outline))


def heading_of(block: Block) -> str:
    return plain(block.text) if block.level else ""


def _is_subtitle(blocks: list[Block], at: int, is_after_title: bool) -> bool:
    """Whether a heading only goes on from the one before it, as the author's name does on a title page."""
    block, before = blocks[at], blocks[at - 1]
    if not (at and before.level and before.page == block.page) or label_of(block.text) or matter_of(block.text):
        return False
    if is_credit(block.text) or before.text.lower() == "by":
        return True
    size = 0
    for later in blocks[at + 1 : at + 30]:
        if later.level:
            return size <= TITLE_PAGE / 2 and is_after_title and 1 < later.level < block.level
        size += len(later.text)
    return False


def _implied(blocks: list[Block], found: dict[int, str]) -> list[_Node]:
    """The table of contents that the headings imply. `found` has the titles of those that the file did not mark."""
    last = top = _Node("", -2)
    parents = [(0, top)]
    for at, block in enumerate(blocks):
        if block.kind != "heading" or block.role not in DIVISIONS or is_word("end", block.text):
            continue
        title = found.get(at) or heading_of(block)
        if at not in found:
            follows_found = last.start == at - 1 and last.start in found and not number_of(title)
            if follows_found or _is_subtitle(blocks, at, is_after_title=parents[-1][0] == 1):
                continue
            label, own = label_of(last.title), label_of(title)
            is_bare = label and label.kind in ("chapter", "numeral") and not label.title
            if is_bare and last.start == at - 1 and not (own and own.number) and not _SECTION.match(title):
                last.title = joined(last.title, title)  # "Chapter 1", and then its name
                continue
        while parents[-1][0] >= block.level:
            parents.pop()
        parents[-1][1].children.append(last := _Node(title, at))
        parents.append((block.level, last))
    return top.children


class _Chooser:
    def __init__(self, parsed: Parsed) -> None:
        self._blocks, self._title, self._has_files = parsed.blocks, parsed.metadata.title, parsed.is_markup
        sizes = (len(each.text) * (each.role in DIVISIONS and each.kind != "note") for each in parsed.blocks)
        self.sums = [0, *itertools.accumulate(sizes)]

    def _is_the_book(self, entry: _Node) -> bool:
        is_list = matter_of(entry.title) in ("contents", "list of illustrations")
        return is_list or is_book_title(entry.title, self._title)

    def _holds_chapters(self, entry: _Node, end: int, entries: list[_Node]) -> bool:
        children, blocks = entry.children, self._blocks
        if is_a("part", entry.title) or any(is_a("chapter", child.title) for child in children):
            return True
        if is_a("chapter", entry.title):
            return False
        size = self.sums[end] - self.sums[entry.start]
        is_whole = size > self.sums[-1] * 2 / 3 and (entry is entries[0] or len(children) > len(entries))
        is_whole &= len(entries) == 1 or self._has_files or size > _SHORTEST_CHAPTER
        if is_whole or self._is_the_book(entry) or matter_of(children[-1].title) == "index":
            return True
        if _SECTION.match(children[-1].title):
            return False
        if blocks[entry.start].role in ("part", "chapter"):
            return blocks[entry.start].role == "part"
        has_title_page = self.sums[children[0].start] - self.sums[entry.start] <= TITLE_PAGE
        are_files = self._has_files and len({blocks[child.start].page for child in children}) == len(children) > 1
        are_sections = all(_BARE_NUMBER.search(each.title) for each in children)
        are_long = size / len(children) > _SHORTEST_CHAPTER and not are_sections
        return size > LONGEST_CHAPTER or (has_title_page and (are_files or are_long))

    def starts(self, entries: list[_Node]) -> dict[int, Start]:
        edges = sorted({each.start for each in _all(entries)} | {len(self._blocks)})
        chosen: list[tuple[_Node, str, bool]] = []

        def choose(siblings: list[_Node], part: str) -> None:
            for entry in siblings:
                end = edges[bisect.bisect(edges, max(each.start for each in _all([entry])))]
                is_part = bool(entry.children) and self._holds_chapters(entry, end, entries)
                chosen.append((entry, part, is_part or is_a("part", entry.title)))
                if is_part:
                    choose(entry.children, "" if self._is_the_book(entry) else entry.title)

        choose(entries, "")
        counts, found = Counter(entry.title for entry, _, _ in chosen), dict[int, Start]()
        for entry, part, is_part in chosen:
            earlier = found.get(entry.start)
            is_ambiguous = counts[entry.title] > 1 or (earlier and earlier.is_part)
            if earlier and is_a("part", earlier.title):
                part, is_ambiguous = earlier.title, True
            found[entry.start] = Start(joined(part if is_ambiguous else "", entry.title), is_part)
        return found


def chapter_starts(parsed: Parsed, found: dict[int, str]) -> dict[int, Start]:
    """Find each chapter's first block: from a table of contents that works, or else the headings, or the files."""
    blocks, chooser, places = parsed.blocks, _Chooser(parsed), places_of(parsed.blocks)
    files = [
        at for at, block in enumerate(blocks) if parsed.is_markup and (not at or block.page != blocks[at - 1].page)
    ]
    by_headings = chooser.starts(_implied(blocks, found))
    # A long book's title page has headings of many sizes.
    opening = [at for at in sorted(by_headings) if chooser.sums[at] < TITLE_PAGE < chooser.sums[-1] / 40]
    for at in opening[1:-1]:
        if not label_of(by_headings[at].title) and not matter_of(by_headings[at].title) and at not in found:
            del by_headings[at]
    for outline in parsed.outlines:
        entries = _located(outline, places)
        starts, works = chooser.starts(entries), sum(1 for _ in _all(entries)) * 2 > len(_targets(outline))
        if works and (len(starts) > 1 or (starts and len(by_headings) < 2 and len(files) < 3)):
            break
    else:
        starts = by_headings
        if len(starts) < max(2, len(files) / 3):
            starts = {at: Start(heading_of(blocks[at])) for at in files} | starts
    # A table may list only where the story begins.
    for start, end in itertools.pairwise([*sorted(starts), len(blocks)]):
        if chooser.sums[end] - chooser.sums[start] > max(LONGEST_CHAPTER, chooser.sums[-1] / 2):
            starts = starts | {at: each for at, each in by_headings.items() if start <= at < end}
    # A file that is not listed goes on with the chapter before it, unless it is plainly something else.
    listed = sorted(starts)
    for at in files:
        before, heading = bisect.bisect(listed, at), heading_of(blocks[at])
        is_chapter = blocks[at].role in ("part", "chapter") or is_a("chapter", heading)
        is_repeated = before and heading and heading == heading_of(blocks[listed[before - 1]])
        if not before or matter_of(starts[listed[before - 1]].title) == "contents" or (is_chapter and not is_repeated):
            starts.setdefault(at, Start(heading))
    return starts
