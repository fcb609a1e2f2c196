"""Cutting blocks into chapters, with what a narrator skips set apart."""

import itertools
import logging
import re
from dataclasses import dataclass, replace

from qtts.books.document import DIVISIONS, Block, Chapter, Document, Metadata, Parsed
from qtts.books.structure.contents import mark_contents
from qtts.books.structure.headings import mark_headings
from qtts.books.structure.lines import blocks_of, lines_of
from qtts.books.structure.matter import mark_by_title, mark_gutenberg, mark_landmarks
from qtts.books.structure.notes import with_notes_placed
from qtts.books.structure.outline import TITLE_PAGE, Start, chapter_starts, heading_of
from qtts.books.structure.verse import mark_verse
from qtts.books.structure.vocabulary import (
    ROMAN,
    is_a,
    is_book_title,
    joined,
    key_of,
    label_of,
    matter_of,
    number_of,
    plain,
)

log = logging.getLogger("qtts")
_SCATTERED = ("not the article", "page furniture")


@dataclass
class _Section:
    title: str
    blocks: list[Block]
    skipped: str | None = None
    is_part: bool = False

    @property
    def is_all_headings(self) -> bool:
        return all(block.level or block.kind == "rule" for block in self.blocks)


def _with_title(metadata: Metadata, blocks: list[Block]) -> Metadata:
    """A lone top heading is the title, if the file states none."""
    text = [block for block in blocks if block.role in DIVISIONS]
    first, *others = [block for block in text if block.kind == "heading"] or [Block("rule", "")]
    is_top = (first.level == 1 or first in text[:1]) and all(each.level > first.level for each in others)
    if metadata.title or not is_top or is_a("chapter", first.text):
        return metadata
    return replace(metadata, title=heading_of(first))


def _sections(parsed: Parsed, starts: dict[int, Start]) -> list[_Section]:
    """Notes stay in their chapter, unless they have a file to themselves or are the book's one section of notes."""
    blocks, sections, scattered = parsed.blocks, list[_Section](), dict[str, _Section]()
    with_text = {block.page for block in blocks if block.kind != "note" and block.text}
    headed = [at for at, block in enumerate(blocks) if block.kind == "note" and block.level]
    title, start = "", None  # of the chapter that skipped matter may interrupt, and of one that awaits its first block
    for at, block in enumerate(blocks):
        start = starts.get(at) or start
        if block.role in _SCATTERED:
            scattered.setdefault(block.role, _Section("", [], block.role)).blocks.append(block)
            continue
        last = sections[-1] if sections else None
        is_new_file = parsed.is_markup and (not at or block.page != blocks[at - 1].page)
        skipped = None if block.role in DIVISIONS else block.role
        if block.kind == "note" and skipped in (None, "notes", "non-linear"):
            is_apart = headed == [at] or (parsed.is_markup and block.page not in with_text) or (start and skipped)
            skipped = "notes" if is_apart else last.skipped if last and not start else None
        is_new = (start and (is_new_file or not skipped)) or (is_new_file and skipped == "non-linear")
        if last and (skipped == last.skipped or not (block.text or start)) and not is_new:
            last.blocks.append(block)
            last.title = last.title or (start.title if start else "")
        else:
            heading = plain(block.text) if skipped and matter_of(block.text) else heading_of(block)
            own = start or Start(heading or ("" if skipped or is_new_file else title))
            if not skipped or is_new_file or start or (heading and last and not last.is_all_headings):
                title = "" if skipped else own.title
            sections.append(_Section((skipped and heading) or own.title or heading, [block], skipped, own.is_part))
        start = None
    return sections + list(scattered.values())


def _is_title_page(section: _Section, after: _Section) -> bool:
    """Whether it only announces what comes after it."""
    if section.skipped or after.skipped or any(matter_of(each.title) for each in (section, after)):
        return False
    if section.is_part or section.blocks[0].role == "part":
        is_next = number_of(after.title) == number_of(section.title) + 1 > 1
        is_sibling = after.is_part and (section.title.split()[:1] == after.title.split()[:1] or is_next)
        size = sum(len(block.text) for block in section.blocks if block.kind != "note")
        return size <= TITLE_PAGE and not is_sibling
    return section.is_all_headings and not (is_a("chapter", section.title) and is_a("chapter", after.title))


def _with_title_pages_joined(sections: list[_Section], book_title: str) -> list[_Section]:
    """A part's title page joins its first chapter. The book's own stays apart, as its opening credits."""
    first = next((each for each in sections if not each.skipped), None)
    kept: list[_Section] = []
    for section in reversed(sections):
        is_opening = section is first and not (is_a("part", section.title) or is_a("chapter", section.title))
        after = kept[-1] if kept else None
        if after and not any(block.text for block in section.blocks):
            after.blocks[:0] = section.blocks
        elif after and not is_opening and _is_title_page(section, after):
            after.blocks[:0] = section.blocks
            if not is_book_title(section.title, book_title):
                after.title = joined(section.title, after.title)
        elif after and is_opening and section.is_all_headings and after.is_all_headings and not after.skipped:
            section.blocks += after.blocks  # a subtitle may have an entry of its own
            kept[-1] = section
        else:
            kept.append(section)
    if first and not first.title and key_of(first.blocks[0].text) == key_of(book_title):
        first.title = book_title
    return kept[::-1]


def _say_numerals(blocks: list[Block], starts: dict[int, Start]) -> None:
    """Alone, I, V or X is read as a letter. A numeral needs a neighbour in the count, so "C. Darwin" stays a name."""
    pattern = re.compile(rf"\s*{ROMAN}(?:(?P<stop>[.:](?= +\S))|[.:]?(?= *$))", re.MULTILINE)
    numerals = {at: found for at in starts if (found := pattern.match(blocks[at].text))}
    numbers = {number_of(found[0].strip()) for found in numerals.values()}
    numbers |= {number_of(each.title) for each in starts.values() if pattern.match(each.title)}
    for at, numeral in numerals.items():
        if {(number := number_of(numeral[0].strip())) - 1, number + 1} & numbers:
            blocks[at].text = f"{number}{':' if numeral['stop'] else ''}{blocks[at].text[numeral.end() :]}"


def _warn_of_gaps(titles: list[str]) -> None:
    labels = [(title, label) for title in titles if (label := label_of(title)) and label.kind in ("chapter", "numeral")]
    numbered = [(title, label.number) for title, label in labels if label.number]
    present = {number for _, number in numbered}
    gaps = [
        (title, a) for (title, a), (_, b) in itertools.pairwise(numbered) if b > a + 1 and (a == 1 or a - 1 in present)
    ]
    gaps = [(title, number) for title, number in gaps if number + 1 not in present or len(present) < len(numbered)]
    if gaps and len(gaps) * 2 < len(numbered):
        names = ", ".join(f'"{title[:40]}"' for title, _ in gaps[:5])
        log.warning(
            "The chapters' numbers have a gap after %s. No text is left out, but a heading may be missing.", names
        )


def document_of(parsed: Parsed) -> Document:
    """No text is dropped, and something is always left to read."""
    lines = lines_of(with_notes_placed([replace(block) for block in parsed.blocks]))
    metadata = mark_gutenberg(lines, parsed.metadata)
    mark_contents(lines)
    metadata = _with_title(metadata, parsed.blocks)
    mark_headings(lines)
    blocks, found = blocks_of(lines)
    parsed = replace(parsed, blocks=blocks, metadata=metadata)
    starts = chapter_starts(parsed, found)
    mark_landmarks(blocks, parsed.landmarks, starts)
    mark_by_title(blocks, {at: each.title for at, each in starts.items()})
    sections = _with_title_pages_joined(_sections(parsed, starts), metadata.title)
    _warn_of_gaps([starts[at].title for at in sorted(starts) if blocks[at].role in DIVISIONS])
    _say_numerals(blocks, starts)
    mark_verse(blocks, parsed.is_markup)
    if not any(not each.skipped and any(block.text for block in each.blocks) for each in sections):
        sections = [each if each.skipped == "notes" else replace(each, skipped=None) for each in sections]
    return Document(
        [Chapter(each.title, each.blocks, each.skipped) for each in sections] or [Chapter("", [])], metadata
    )
