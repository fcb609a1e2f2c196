"""An HTML or XHTML file as chapters."""

import codecs
import itertools
import re
from xml.etree.ElementTree import Element

from qtts.books.container import DAMAGE
from qtts.books.document import Document, Metadata
from qtts.books.titles import plain
from qtts.books.tree import parse, text_of
from qtts.errors import TextError, one_line
from qtts.text.decoding import decode_text

_MOST_BYTES, _HEAD = 64 << 20, 4096
_COMMENT = re.compile(rb"(?s)<!--.*?-->")
_DECLARED = re.compile(rb"""(?i)<(?:\?xml[^<>]*encoding|meta[^<>]*charset)\s*=\s*["']?([\w.:-]+)""")
# As browsers take them. A declaration that could be read as ASCII is not in UTF-16.
_MEANT = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932", "utf-16": None}
_GUTENBERG = re.compile(r"(?i)(?:The Project Gutenberg e-?\w+(?: of|,) )?(.+?)(?:, by (.+?))?(?: \| Project.*)?")
_REMEDY = "Name its encoding with --encoding, or save it as UTF-8."


def _declared_encoding(data: bytes) -> str | None:
    if not (declared := _DECLARED.search(_COMMENT.sub(b"", data[:_HEAD]))):
        return None
    try:
        name = codecs.lookup(declared[1].decode()).name
    except LookupError:
        return None
    return _MEANT.get(name, name)


def _metadata(root: Element, is_gutenberg: bool) -> Metadata:
    named: dict[str, list[str]] = {}
    for meta in root.iter("meta"):
        if content := plain(meta.get("content", "")):
            named.setdefault(meta.get("name", "").lower().replace("dcterms.", "dc."), []).append(content)
    drawn = {title for svg in root.iter("svg") for title in svg.findall("title")}
    title, author = plain(next((text_of(each) for each in root.iter("title") if each not in drawn), "")), ""
    if is_gutenberg and (found := _GUTENBERG.fullmatch(title)):
        title, author = found[1], re.sub(r"(?<=\w{3})\.$", "", found[2] or "")
    authors = named.get("author") or ([author] if author else named.get("dc.creator", []))
    return Metadata(named.get("dc.title", [title])[0], plain(", ".join(authors)))


def read_html(data: bytes, origin: str, encoding: str | None) -> Document:
    """`encoding` outranks the one that the file declares. No other file is opened, not even a stylesheet."""
    from qtts.books.sections import chapters_of
    from qtts.books.styles import MOST_SHEETS, cascade, sheets_of
    from qtts.books.xhtml import read_blocks

    if len(data) > _MOST_BYTES:
        raise TextError(f"{origin} is over {_MOST_BYTES >> 20} MB. Split it into parts.")
    markup = decode_text(data, origin, encoding or _declared_encoding(data), _REMEDY)
    try:
        root, _ = parse(markup, origin)
        styles = cascade(root, itertools.islice(sheets_of(root, lambda _: []), MOST_SHEETS))
        blocks = read_blocks(root, styles, "", [])
    except TextError:
        raise
    except DAMAGE as error:
        raise TextError(f"{origin} is damaged HTML ({one_line(error)}). Save it again, or as plain text.") from error
    metadata = _metadata(root, "Project Gutenberg" in markup)
    return Document(chapters_of(blocks, metadata.title), metadata)
