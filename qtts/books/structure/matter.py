"""What a narrator would skip: Project Gutenberg's wrapping, and front and back matter."""

import itertools
import re
from collections.abc import Container
from dataclasses import replace

from qtts.books.document import DIVISIONS, LONGEST_TITLE, Block, Link, Metadata
from qtts.books.structure.lines import Line, end_of_block, places_of
from qtts.books.structure.vocabulary import ends_sentence, is_word, matter_of

_HEADER, _LICENCE = "Project Gutenberg's header", "Project Gutenberg's licence"
_NAME = r"(?:(?:THE|THIS)\s+)?(?:COPYRIGHTED\s+)?PROJECT\s+GUTENBERG"
_START = re.compile(rf"[*\s]*(?:START\s+OF\s+{_NAME}|END[* ]*THE SMALL PRINT)", re.IGNORECASE)
_END = re.compile(rf"(?:[*\s]*END\s+OF\s+{_NAME}(?:['’]s|,?\s+E-?(?:book|text)))", re.IGNORECASE)
_CREDITS = re.compile(
    r"""(?ix) (?: (?:This\s+)? (?:e-?(?:text|book)|(?:text\s+|html\s+)?(?:file|version))\s+(?:was\s+)?
    (?:produced|prepared|created|transcribed) | produced | transcribed | scanned (?:\s+and\s+proof\w+)? )
    \s+ (?:by|from) \b"""
)
_LISTS = ("contents", "index", "list of illustrations", "list of tables", "references")
_LONGEST_NOTICE = 3000  # characters; more than this under "Copyright" is a chapter about it
_CLAIM = re.compile(r"(?i)©|\(c\)|copyright,? \d{4}|rights reserved|isbn|public domain dedication|first published")
_NOTICE = re.compile(
    r"(?i)©|\(c\)|\b(?:1[5-9]|20)\d\d\b|isbn|rights|public domain|publish|print|typeface|set in|licen[cs]"
    r"|e-?book|verlag"
)
_SENTENCE = re.compile(r"""(?:[^\W\d]{2}[)`]?[.!?:]|[。！？])["'”’)」]*$""")
_IN_ENTRY = re.compile(r"\d+|\b[IVXLC]{2,}\b|\b[Ss]ee\b|[—–]|--")
_IN_REFERENCE = re.compile(r"\d+|[.,:;(，．]")
# A year as a sentence of its own, a conference, or a list of authors.
_CITATION = re.compile(r"(?:^|\. )(?:19|20)\d\d[a-z]?\. [A-Z]|\. In Proc|^(?:(?:[A-Z]\. ?)+\w+, ){2}")
_SOURCE = re.compile(r"^\[?\d+[\].]|\b(?:1[5-9]|20)\d\d[a-z]?\b|https?:|doi:")


def _field(header: str, name: str) -> str:
    found = re.search(rf"(?m)^ *{name}:[ \t]*(\S.*(?:\n[ \t]+\S.*)*)", header)
    return " ".join(found[1].split()) if found else ""


def _skip(lines: list[Line], what: str) -> None:
    for line in lines:
        line.skipped = line.skipped or what


def mark_gutenberg(lines: list[Line], metadata: Metadata) -> Metadata:
    """Mark Project Gutenberg's header and licence. The header gives the title and the author, if the file does not."""
    end = next((at for at, line in enumerate(lines) if _END.match(line.text)), len(lines))
    _skip(lines[end:], _LICENCE)
    start = next((at for at in range(end) if _START.match(lines[at].text)), None)
    # The oldest files have their small print at the back.
    if start is None or sum(len(line.text) for line in lines[:start]) > 30_000:
        _skip(lines[end if start is None else start : end][:1], _LICENCE)
        return metadata
    at = end_of_block(lines, start, 3) if not lines[start].text.endswith("*") else start + 1
    _skip(lines[:at], _HEADER)
    header = "\n".join(line.source for line in lines[:start])
    for _ in range(3):
        at = next((each for each in range(at, end) if lines[each].text), end)
        if at < end and _CREDITS.match(lines[at].text) and len(lines[at].block.text) < 700:
            after = end_of_block(lines, at, 12)
            _skip(lines[at:after], "credits")
            at = after
    title, author = _field(header, "Title"), _field(header, "Authors?")
    if "Project Gutenberg" in metadata.title or metadata.title.endswith(f", by {author}"):  # the header says it better
        return replace(metadata, title=title or metadata.title, author=author or metadata.author)
    return replace(metadata, title=metadata.title or title, author=metadata.author or author)


def mark_landmarks(blocks: list[Block], landmarks: tuple[Link, ...], starts: Container[int]) -> None:
    """A landmark has no end, so it holds until the first sign of something else."""
    places, reached = places_of(blocks), 0
    for start, role in sorted((places[each.target], each.label) for each in landmarks if each.target in places):
        if start < reached or blocks[start].role not in (*DIVISIONS, "non-linear"):
            continue
        has_body = False
        for reached in range(start, len(blocks)):
            block = blocks[reached]
            is_next = reached in starts or block.page != blocks[start].page or block.role in ("part", "chapter")
            is_prose = role in _LISTS and role != "index" and len(block.text) > LONGEST_TITLE and not block.links
            is_other_heading = block.level and has_body and role not in ("index", "notes")
            if (reached > start and is_next) or is_prose or is_other_heading:
                break
            has_body |= not block.level
            if block.role in (*DIVISIONS, "non-linear"):
                block.role, block.kind = role, "note" if role == "notes" else block.kind


def _is_prose(text: str, kind: str) -> bool:
    """Whether a text is prose, as opposed to an entry of that kind of list."""
    text = " ".join(text.split())
    if kind == "references":
        is_source = _SOURCE.search(text) and len(_IN_REFERENCE.findall(text)) * 22 > len(text)
        if is_source or (len(text) < 500 and _CITATION.search(text)):
            return False
        return len(text) > 120 or (ends_sentence(text) and text.count(" ") > 7)
    is_sentence = _SENTENCE.search(text[-12:]) and (text.count(" ") > 2 or "。" in text)
    return bool(is_sentence) and len(_IN_ENTRY.findall(text)) * 45 < len(text) + 45


def _length_of_matter(body: list[Block], kind: str) -> int:
    """How many of the blocks under such a title are what it says. A list ends where prose begins."""
    are_prose = [block.kind == "code" or _is_prose(block.text, kind) for block in body]
    if kind in _LISTS:
        are_past = (
            is_word("notes", each.text) or (are_prose[at] and len(each.text) > 400) for at, each in enumerate(body)
        )
        end = next(itertools.compress(itertools.count(), are_past), len(body))
        while end and (body[end - 1].level or (are_prose[end - 1] and len(body[end - 1].text) > 120)):
            end -= 1
        body = body[:end]
    text = "\n".join(block.text for block in body)
    is_prose = sum(len(block.text) for block in itertools.compress(body, are_prose)) * 3 > len(text)
    if kind in _LISTS:
        return 0 if is_prose or (kind == "references" and not _SOURCE.search(text)) else len(body)
    is_notice = not is_prose or (_CLAIM if kind == "copyright" else _NOTICE).search(text)
    return len(body) if is_notice and len(text) <= _LONGEST_NOTICE else 0


def mark_by_title(blocks: list[Block], titles: dict[int, str]) -> None:
    """`titles` are the chapters', by their first blocks. References may be a mere section of one."""
    kinds = {at: matter_of(title) for at, title in titles.items()}
    for at, block in enumerate(blocks):
        if block.kind in ("heading", "paragraph") and matter_of(block.text) == "references":
            kinds[at] = "references"
    for start, limit in itertools.pairwise([*sorted(kinds), len(blocks)]):
        first, kind = blocks[start], kinds[start]
        if not kind or first.role not in DIVISIONS:
            continue
        ends = (at for at in range(start + 1, limit) if 0 < blocks[at].level <= (first.level or 9))
        span = blocks[start : next(ends, limit) if kind == "references" else limit]
        heading = span[:1] if matter_of(first.text) else []
        body = [block for block in span[len(heading) :] if block.role in DIVISIONS]
        if (length := _length_of_matter(body, kind)) or (not body and start in titles):
            for block in heading + body[:length]:
                block.role = kind
    for block, after in itertools.pairwise(blocks):  # the heading of a list that the file labels
        if after.role in _LISTS and block.role in DIVISIONS and block.page == after.page and matter_of(block.text):
            block.role = after.role
