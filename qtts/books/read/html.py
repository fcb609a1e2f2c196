"""An HTML file, which may be a book or a web page with an article in it."""

import codecs
import itertools
import re
from xml.etree.ElementTree import Element

from qtts.books.document import Block, Metadata, Parsed, plain_title
from qtts.books.read.epub import DAMAGE
from qtts.books.read.prose import FURNITURE, read_blocks
from qtts.books.read.tree import (
    MOST_BYTES,
    MOST_SHEETS,
    cascade,
    language_of,
    language_tag,
    parse,
    roles,
    sheets_of,
    text_of,
)
from qtts.errors import TextError, one_line
from qtts.text.decoding import decode_text

_HEAD = 4096
_COMMENT = re.compile(rb"(?s)<!--.*?-->")
_DECLARED = re.compile(rb"""(?i)<(?:\?xml[^<>]*encoding|meta[^<>]*charset)\s*=\s*["']?([\w.:-]+)""")
# As browsers take them. A declaration that could be read as ASCII is not in UTF-16.
_MEANT = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932", "utf-16": None}
_GUTENBERG = re.compile(r"(?i)(?:The Project Gutenberg e-?\w+(?: of|,) )?(.+?)(?:, by (.+?))?(?: \| Project.*)?")
_REMEDY = "Name its encoding with --encoding, or save it as UTF-8."

_FURNITURE_ROLES = {
    "navigation",
    "banner",
    "contentinfo",
    "search",
    "dialog",
    "alertdialog",
    "menu",
    "menubar",
    "toolbar",
}
_FURNITURE_NAMES = {"mw-editsection", "editsection", "headerlink", "skip-link", "mw-jump-link"}
_CONTROLS = {"nav", "dialog", "button", "select"}
_FEWEST_LINKS = 5  # to other pages; a page with fewer is no part of a site
_LARGEST_PAGE, _MOST_PAGE_ELEMENTS = 4 << 20, 30_000  # past these, the time of trafilatura is not linear
_SHINGLE, _PROSE = 20, 150  # letters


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
        if content := plain_title(meta.get("content", "")):
            named.setdefault(meta.get("name", "").lower().replace("dcterms.", "dc."), []).append(content)
    drawn = {title for svg in root.iter("svg") for title in svg.findall("title")}
    title, author = plain_title(next((text_of(each) for each in root.iter("title") if each not in drawn), "")), ""
    if is_gutenberg and (found := _GUTENBERG.fullmatch(title)):
        title, author = found[1], re.sub(r"(?<=\w{3})\.$", "", found[2] or "")
    authors = named.get("author") or ([author] if author else named.get("dc.creator", []))
    stated = [language_of(each) for each in root.iter() if each.tag in ("html", "body")]
    language = next(filter(None, [*stated[::-1], *map(language_tag, named.get("dc.language", []))]), "")
    return Metadata(named.get("dc.title", [title])[0], plain_title(", ".join(authors)), language=language)


def _declared_furniture(root: Element) -> set[Element]:
    """Menus and controls, and the header, footer and asides around the main part, if the page names one."""
    mains = [each for each in root.iter() if each.tag in ("main", "article") or "main" in roles(each)]
    found: set[Element] = set()
    has_main = set(mains)

    def visit(element: Element, is_inside: bool) -> bool:
        is_inside |= element in has_main
        holds_main = any([visit(child, is_inside) for child in element]) or element in has_main  # noqa: C419
        is_named = _FURNITURE_ROLES.intersection(roles(element)) or _FURNITURE_NAMES.intersection(
            element.get("class", "").split()
        )
        is_around = (
            mains
            and not is_inside
            and (element.tag in ("header", "footer", "aside") or "complementary" in roles(element))
        )
        if (is_named or is_around or element.tag in _CONTROLS) and not holds_main:
            found.add(element)
        return holds_main

    visit(root, False)
    return found


def _letters(text: str) -> str:
    return re.sub(r"[\W\d_]+", "", text).casefold()


def _mark_article(blocks: list[Block], markup: str) -> None:
    import trafilatura

    lines = [_letters(line) for line in (trafilatura.extract(markup, include_comments=False) or "").splitlines()]
    whole, known = "".join(lines), set(lines)
    shingles = {whole[at : at + _SHINGLE] for at in range(len(whole))}
    for block in blocks:
        text = _letters(block.text)
        found = [text[at : at + _SHINGLE] in shingles for at in range(len(text) - _SHINGLE + 1)]
        if whole and not (text in known or sum(found) * 2 > len(found)):
            block.role = block.role or FURNITURE


def read_html(data: bytes, origin: str, encoding: str | None) -> Parsed:
    """`encoding` outranks the one that the file declares. No other file is opened, not even a stylesheet."""
    if len(data) > MOST_BYTES:
        raise TextError(f"{origin} is over {MOST_BYTES >> 20} MB. Split it into parts.")
    markup = decode_text(data, origin, encoding or _declared_encoding(data), _REMEDY)
    try:
        root, _ = parse(markup, origin)
        styles = cascade(root, itertools.islice(sheets_of(root, lambda _: []), MOST_SHEETS))
        blocks = read_blocks(root, styles, "", [], _declared_furniture(root))
    except TextError:
        raise
    except DAMAGE as error:
        raise TextError(f"{origin} is damaged HTML ({one_line(error)}). Save it again, or as plain text.") from error
    is_gutenberg = "Project Gutenberg" in markup
    if not is_gutenberg and sum(not each.get("href", "#").startswith("#") for each in root.iter("a")) >= _FEWEST_LINKS:
        _mark_article(blocks, markup)
    return Parsed(blocks, _metadata(root, is_gutenberg))
