"""Cutting the blocks of an EPUB or an HTML file into chapters, with what a narrator skips set apart."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from qtts.books import titles
from qtts.books.boundaries import TITLE_PAGE, Start, chapter_starts, heading_at
from qtts.books.document import Chapter
from qtts.books.landmarks import mark_matter
from qtts.books.navigation import Entry, Landmark
from qtts.books.notes import find_notes
from qtts.books.prose import Block


@dataclass
class _Section:
    title: str
    start: int
    end: int
    skipped: str | None
    is_part: bool


def _sections(blocks: list[Block], starts: dict[int, Start]) -> list[_Section]:
    """Notes stay in their chapter, unless they have a file to themselves or are the book's one section of notes."""
    with_text = {block.page for block in blocks if not (block.is_note or block.level or block.text == "---")}
    with_notes = {block.page for block in blocks if block.is_note}
    headed = [at for at, block in enumerate(blocks) if block.is_note and block.level and not blocks[at - 1].is_note]
    sections: list[_Section] = []
    title = ""  # of the chapter that skipped matter may interrupt
    for at, block in enumerate(blocks):
        last = sections[-1] if sections else None
        is_new_page = not at or block.page != blocks[at - 1].page
        skipped = block.matter
        if block.page in with_notes and block.page not in with_text and skipped in (None, "non-linear"):
            skipped = "notes"
        elif block.is_note and skipped in (None, "notes"):
            skipped = "notes" if at in starts or headed == [at] or not last else last.skipped
            if at in starts and not block.level and not block.matter:
                skipped = None
        is_new = at in starts or skipped == "non-linear" if is_new_page else at in starts and not skipped
        if last and skipped == last.skipped and not is_new:
            last.end = at + 1
            last.title = last.title or (starts[at].title if at in starts else "")
            continue
        resumed = "" if skipped or is_new_page else title
        start = starts.get(at) or Start(heading_at(blocks, at) or resumed)
        if not skipped or is_new_page or at in starts:
            title = "" if skipped else start.title
        heading = block.text if skipped and titles.CONTENTS.match(block.text) else heading_at(blocks, at)
        heading = titles.plain(heading)
        sections.append(_Section((skipped and heading) or start.title or heading, at, at + 1, skipped, start.is_part))
    for section in sections:
        own = [block for block in blocks[section.start : section.end] if block.text != "---"]
        if any(block.is_note for block in own) and all(block.is_note or block.level for block in own):
            section.skipped = "notes"
    return sections


def _is_title_page(section: _Section, after: _Section, blocks: list[Block]) -> bool:
    """Whether it only announces what comes after it."""
    if section.skipped or after.skipped or any(titles.CONTENTS.match(each.title) for each in (section, after)):
        return False
    own = blocks[section.start : section.end]
    if section.is_part or own[0].division == "part":
        is_sibling = after.is_part and section.title.split()[:1] == after.title.split()[:1]
        return sum(len(block.text) for block in own) <= TITLE_PAGE and not is_sibling
    is_empty_chapter = titles.CHAPTER.match(section.title) and titles.CHAPTER.match(after.title)
    return not is_empty_chapter and all(block.level or block.text == "---" for block in own)


def _joined(sections: list[_Section], blocks: list[Block], book_title: str) -> list[_Section]:
    """A part's title page joins its first chapter. The book's own stays apart, as its opening credits."""
    first = next((each for each in sections if not each.skipped), None)
    kept: list[_Section] = []
    for section in reversed(sections):
        is_opening = section is first and not (titles.PART.match(section.title) or titles.CHAPTER.match(section.title))
        is_rule = section.end - section.start == 1 and blocks[section.start].text == "---"
        if kept and is_rule:
            kept[-1].start = section.start
        elif kept and not is_opening and _is_title_page(section, kept[-1], blocks):
            kept[-1].start = section.start
            if not titles.is_same(section.title, book_title):
                kept[-1].title = titles.joined(section.title, kept[-1].title)
        else:
            kept.append(section)
    if first and first in kept[1:]:  # a subtitle may have an entry of its own
        second = kept[kept.index(first) - 1]
        is_subtitle = all(block.level or block.text == "---" for block in blocks[first.start : second.end])
        if is_subtitle and not second.skipped and not titles.CONTENTS.match(second.title):
            first.end = second.end
            kept.remove(second)
    if first and not first.title and titles.is_same(blocks[first.start].text, book_title):
        first.title = book_title
    return kept[::-1]


def _chapter(section: _Section, blocks: list[Block], following: dict[int, list[int]], placed: set[int]) -> Chapter:
    span = range(section.start, section.end)
    said = [at for at in span if section.skipped == "notes" or not blocks[at].is_note]
    left = [each for at in span if at not in placed for each in (at, *following.get(at, ()))]
    # A heading among notes goes if all that was under it has gone.
    with_notes: list[int] = []
    for at in reversed(left):
        block, after = blocks[at], blocks[with_notes[-1]] if with_notes else None
        is_heading = block.level or titles.NOTES.match(block.text) or block.text == "---"
        if is_heading and at not in placed and (block.is_note or section.skipped == "notes"):
            is_among_notes = after and (after.is_note or section.skipped == "notes")
            if not after or not is_among_notes or 0 < after.level <= block.level:
                continue
        with_notes.append(at)
    text, noted = ("\n\n".join(blocks[at].markdown for at in each) for each in (said, with_notes[::-1]))
    return Chapter(section.title, text, None if noted == text else noted, section.skipped)


def chapters_of(
    blocks: list[Block], book_title: str, tables: Sequence[list[Entry]] = (), landmarks: Sequence[Landmark] = ()
) -> list[Chapter]:
    places = {anchor: at for at, block in reversed(list(enumerate(blocks))) for anchor in block.anchors}
    following = find_notes(blocks, places)
    for cover in (each.place for each in landmarks if each.role == "cover" and each.place in places):
        if blocks[places[cover]].file != cover.partition("#")[0]:  # a picture, whose name is not the next page's
            del places[cover]
    starts = chapter_starts(blocks, places, list(tables), book_title)
    mark_matter(blocks, places, landmarks, starts)
    placed = set(itertools.chain(*following.values()))
    sections = _joined(_sections(blocks, starts), blocks, book_title)
    return [_chapter(section, blocks, following, placed) for section in sections]
