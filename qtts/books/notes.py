"""Footnotes and endnotes: which paragraphs they are, and which paragraph cites each."""

import itertools
import re

from qtts.books import titles
from qtts.books.prose import Block, Citation

_LABEL = re.compile(r"[\[(]?(\d+|[*†‡§¶]+|[a-z](?=[\]).]))")
_WAY_BACK = re.compile(r"(?i) ?[(\[](?:return|back)(?: to text)?[)\]],?|(?<=[.!?”]) (?:return|back)(?: to text)?$")


def _is_plain_note(note: Block, citation: Citation, citing: int, places: dict[str, int]) -> bool:
    """Whether a link leads to a note, in a book that does not label them."""
    returns = [link for link in note.links if places.get(link) == citing]
    label = _LABEL.match(note.text)
    has_label = bool(label and label[1] == citation.label.strip("[](). "))
    if not citation.is_mark:  # a bare number may as well lead to a page or a chapter
        return bool(returns) and has_label and not note.level and len(note.text.split()) > 1
    if note.level:
        return bool(returns) and has_label and len(note.text.split()) == 1
    return bool(returns or note.group or has_label)


def _first_blocks(blocks: list[Block], places: dict[str, int]) -> dict[int, int]:
    """For the first block of each note that is cited, the first block that cites it."""
    cited: dict[int, int] = {}
    for at, block in enumerate(blocks):
        for citation in block.citations:
            target = places.get(citation.place, at)
            if target == at or target in cited:
                continue
            note = blocks[target]
            is_backwards = target < at and (block.is_note or at in cited or not note.group)
            if note.is_note or (not is_backwards and _is_plain_note(note, citation, at, places)):
                cited[target] = at
    return cited


def _end(blocks: list[Block], start: int, limit: int, is_gathered: bool) -> int:
    """Where a note ends. `is_gathered` is whether only notes stand between it and `limit`, but for a heading."""
    first = blocks[start]
    for at in range(start + 1, limit):
        block = blocks[at]
        if block.page != first.page:
            return at
        if (first.group and block.group == first.group) or (at == start + 1 and not re.search(r"[^\W\d]", first.text)):
            continue
        is_more = block.is_note if first.is_note else is_gathered and not first.group
        if block.level or block.anchors or _LABEL.match(block.text) or block.text == "---" or not is_more:
            return at
    return limit


def find_notes(blocks: list[Block], places: dict[str, int]) -> dict[int, list[int]]:
    """Marks the blocks that are notes, and gives the indices of those to read after each block that cites some."""
    cited = _first_blocks(blocks, places)
    starts, following = sorted(cited), dict[int, list[int]]()
    spans = {}
    for start, limit in itertools.pairwise([*starts, len(blocks)]):
        page = blocks[start].page
        is_followed = limit in cited and blocks[limit].page == page and cited[limit] < start
        spans[start] = range(start, _end(blocks, start, limit, is_followed or blocks[cited[start]].page != page))
    for at in itertools.chain(*spans.values()):
        blocks[at].is_note = True
    owners: dict[int, int] = {}  # a note that another cites follows the same paragraph
    for start, citing in cited.items():
        if not blocks[citing].is_note or citing in owners:
            owner = owners.get(citing, citing)
            following.setdefault(owner, []).extend(spans[start])
            owners |= dict.fromkeys(spans[start], owner)
    for block, after in itertools.pairwise(blocks):
        block.is_note |= after.is_note and bool(titles.NOTES.match(block.text))
    for block in blocks:
        if block.is_note and block.links:
            block.text = _WAY_BACK.sub("", block.text) or block.text
    return following
