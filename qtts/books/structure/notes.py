"""Footnotes and endnotes: which blocks they are, and which paragraph cites each."""

import itertools
import re
from dataclasses import replace

from qtts.books.document import Block, Link
from qtts.books.structure.lines import places_of
from qtts.books.structure.vocabulary import is_word

_LABEL = re.compile(r"[\[(]?(\d+|[*†‡§¶]+|[a-z](?=[\]).]))")
_WAY_BACK = re.compile(r"(?i) ?[(\[](?:return|back)(?: to text)?[)\]],?|(?<=[.!?”]) (?:return|back)(?: to text)?$")


def _is_unlabelled_note(note: Block, link: Link, returns: bool) -> bool:
    """Whether a link leads to a note that the file does not call one. `returns` if that links back to the paragraph."""
    label = _LABEL.match(note.text)
    has_label = bool(label and label[1] == link.label.strip("[](). "))
    if not link.is_mark:  # a bare number may as well lead to a page or a chapter
        return returns and has_label and not note.level and len(note.text.split()) > 1
    if note.level:
        return returns and has_label and len(note.text.split()) == 1
    return returns or bool(note.group) or has_label


def _citations(blocks: list[Block]) -> dict[int, int]:
    """Map the first block of each note that is cited to the first block that cites it."""
    places, cited = places_of(blocks), dict[int, int]()
    linked = {(at, places.get(link.target)) for at, block in enumerate(blocks) for link in block.links}
    for at, block in enumerate(blocks):
        for link in block.links:
            target = places.get(link.target, at)
            is_number = link.label.strip("()").isdecimal() and not block.text.startswith(link.label)
            if target == at or target in cited or not (link.is_mark or is_number):
                continue
            note = blocks[target]
            is_backwards = target < at and (block.kind == "note" or at in cited or not note.group)
            if note.kind == "note" or (not is_backwards and _is_unlabelled_note(note, link, (target, at) in linked)):
                cited[target] = at
    return cited


def _end(blocks: list[Block], start: int, limit: int, is_gathered: bool) -> int:
    """Where a note ends. `is_gathered` is whether only notes stand between it and `limit`, but for a heading."""
    first = blocks[start]
    is_only_label = not re.search(r"[^\W\d]", first.text)
    for at in range(start + 1, limit):
        block = blocks[at]
        if block.page != first.page:
            return at
        if (first.group and block.group == first.group) or (at == start + 1 and is_only_label):
            continue
        is_more = block.kind == "note" if first.kind == "note" else is_gathered and not first.group
        if block.level or block.anchors or _LABEL.match(block.text) or not block.text or not is_more:
            return at
    return limit


def _without_emptied_headings(blocks: list[Block], moved: set[int]) -> set[int]:
    """The indices of the blocks that stay. A heading of notes goes if all that stood under it has gone."""
    kept, has_gone, after = set[int](), False, None
    for at in reversed(range(len(blocks))):
        block = blocks[at]
        if at in moved:
            has_gone = True
            continue
        is_heading = block.kind == "note" and (block.level or not block.text or is_word("notes", block.text))
        if not (is_heading and has_gone) or (after and after.kind == "note" and not 0 < after.level <= block.level):
            kept.add(at)
            has_gone, after = False, block
    return kept


def with_notes_placed(blocks: list[Block]) -> list[Block]:
    """Every note gets the kind "note". One that is cited moves to just after its paragraph."""
    for block in blocks:
        if block.role == "notes":
            block.kind = "note"
    cited, spans = _citations(blocks), {}
    for start, limit in itertools.pairwise([*sorted(cited), len(blocks)]):
        page = blocks[start].page
        is_followed = limit in cited and blocks[limit].page == page and cited[limit] < start
        spans[start] = range(start, _end(blocks, start, limit, is_followed or blocks[cited[start]].page != page))
    for at in itertools.chain(*spans.values()):
        blocks[at].kind = "note"
    with_text = {block.page for block in blocks if block.kind != "note" and block.text and not block.level}
    for block, after in reversed(list(itertools.pairwise(blocks))):
        is_over_notes = after.kind == "note" and after.page == block.page
        if is_over_notes and (is_word("notes", block.text) or (block.level and block.page not in with_text)):
            block.kind = "note"
        if after.kind == "note" and after.links:
            after.text = _WAY_BACK.sub("", after.text) or after.text
    owners, following = dict[int, int](), dict[int, list[int]]()
    for start, citing in cited.items():  # a note that another cites follows the same paragraph
        if blocks[citing].kind != "note" or citing in owners:
            owner = owners.get(citing, citing)
            following.setdefault(owner, []).extend(spans[start])
            owners |= dict.fromkeys(spans[start], owner)
    placed = []
    for at in sorted(_without_emptied_headings(blocks, set(owners))):
        placed.append(block := blocks[at])
        role = "" if block.role in ("part", "chapter") else block.role
        placed += [replace(blocks[n], page=block.page, role=role, level=0, anchors=()) for n in following.get(at, ())]
    return placed
