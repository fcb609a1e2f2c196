"""An HTML file, which may be a book or a web page with an article in it."""

import codecs
import itertools
import re
import warnings
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from qtts.books.document import Block, Metadata, Parsed, plain_title
from qtts.books.formats import ENCODING_REMEDY
from qtts.books.read.epub import DAMAGE
from qtts.books.read.prose import FURNITURE, read_blocks
from qtts.books.read.tree import (
    HEADINGS,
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
from qtts.text.tokens import words

_HEAD = 4096
_COMMENT = re.compile(rb"(?s)<!--.*?-->")
_DECLARED = re.compile(rb"""(?i)<(?:\?xml[^<>]*encoding|meta[^<>]*charset)\s*=\s*["']?([\w.:-]+)""")
# As browsers take them. A declaration that could be read as ASCII is not in UTF-16.
_MEANT = {"ascii": "cp1252", "iso8859-1": "cp1252", "gb2312": "gb18030", "shift_jis": "cp932", "utf-16": None}
_GUTENBERG = re.compile(r"(?i)(?:The Project Gutenberg e-?\w+(?: of|,) )?(.+?)(?:, by (.+?))?(?: \| Project.*)?")

_FURNITURE_ROLES = words("navigation banner contentinfo search dialog alertdialog menu menubar toolbar")
_FURNITURE_NAMES = {"mw-editsection", "editsection", "headerlink", "skip-link", "mw-jump-link"}
_WIDGET = re.compile(r"(?i)^(?:comments|comment-?list|comments-area|(?:[a-z]+-)?(?:gallery|slideshow|carousel))$")
_LISTS = {"div", "section", "ol", "ul"}
_IS_BOOK = re.compile(r"""(?i)(?:START|END) OF TH(?:E|IS) PROJECT GUTENBERG|<title>[^<]{0,200}Project Gutenberg""")
_CONTROLS = {"nav", "dialog", "button", "select"}
_FEWEST_LINKS = 5  # to other pages; a page with fewer is no part of a site
_LARGEST_PAGE, _MOST_PAGE_TAGS = 4 << 20, 50_000  # these bound the time that trafilatura takes
_SHINGLE, _PROSE, _LONGEST_GAP = 20, 60, 1000  # letters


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


def _letters(text: str) -> str:
    return re.sub(r"[\W\d_]+", "", text).casefold()


def _declared_furniture(root: Element, title: str, is_site: bool) -> set[Element]:
    """Menus, controls, galleries and comments, and the header, footer and asides around a main part."""
    mains = {each for each in root.iter() if each.tag in ("main", "article") or "main" in roles(each)}
    total = sum(len(text_of(each)) for each in root.iter("p"))
    found: set[Element] = set()

    def visit(element: Element, is_outside: bool) -> int:
        """Gives the length of its paragraphs. What holds most of them was left open or is misnamed."""
        is_outside &= element not in mains and element.tag != "section"  # whose header is its own
        size = sum(visit(child, is_outside) for child in element) + (len(text_of(element)) if element.tag == "p" else 0)
        names = set(f"{element.get('class', '')} {element.get('id', '')}".split())
        is_named = element.tag in _CONTROLS or _FURNITURE_ROLES.intersection(roles(element)) or names & _FURNITURE_NAMES
        is_around = is_outside and (element.tag in ("header", "footer", "aside") or "complementary" in roles(element))
        if is_around and element.tag == "header" and any(text_of(each) == title for each in element.iter("h1")):
            return size
        is_widget = is_site and element.tag in _LISTS and any(map(_WIDGET.search, names))
        if ((is_named or is_around) and size * 2 <= total) or (is_widget and total - size > _LONGEST_GAP):
            found.add(element)
        elif element.tag == "nav" and size * 2 > total:
            element.tag = "div"
        return size

    visit(root, bool(mains))
    return found


def _extracted(texts: list[str], markup: str) -> list[bool]:
    """Whether each text is among those that trafilatura takes for the article."""
    with warnings.catch_warnings(action="ignore"):  # about proxies, for the downloads that we never ask of it
        import trafilatura

    lines = [_letters(line) for line in (trafilatura.extract(markup, include_comments=False) or "").splitlines()]
    whole, known = "".join(lines), set(lines) - {""}
    shingles = {whole[at : at + _SHINGLE] for at in range(len(whole))}
    matches = ([text[at : at + _SHINGLE] in shingles for at in range(len(text) - _SHINGLE + 1)] for text in texts)
    return [text in known or sum(found) * 2 > len(found) for text, found in zip(texts, matches, strict=True)]


def _paths(element: Element, above: int = 0) -> Iterator[tuple[str, int]]:
    """The start of each paragraph, with a number that stands for the tags and classes of its ancestors."""
    path = hash((above, element.tag, *map(_letters, element.get("class", "").split()[:1])))
    if element.tag in ("p", "li") or element.tag in HEADINGS:
        yield _letters(text_of(element))[:_PROSE], above
    for child in element:
        yield from _paths(child, above if element.tag in ("ul", "ol", "li", "blockquote") else path)


def _mark_furniture(blocks: list[Block], root: Element, links: set[str], title: str, markup: str) -> None:
    """Trafilatura drops lists and captions, and takes one chapter of a book, so we keep more than it does."""
    cited = {link.target for block in blocks for link in block.links if link.is_mark}
    blocks = [block for block in blocks if not block.role and block.kind != "note" and cited.isdisjoint(block.anchors)]
    texts = [_letters(block.text) for block in blocks]
    kept = _extracted(texts, markup)
    if not any(kept):
        return
    known = dict(_paths(root))
    paths = [known.get(text[:_PROSE]) if text and text not in links else None for text in texts]
    is_prose = (kept[at] and len(texts[at]) >= _PROSE and each.kind != "item" for at, each in enumerate(blocks))
    article = set(itertools.compress(paths, is_prose)) - {None}
    kept = [is_kept or path in article for is_kept, path in zip(kept, paths, strict=True)]
    for is_kept, group in itertools.groupby(range(len(blocks)), kept.__getitem__):
        run = [] if is_kept else list(group)
        is_gap = run and run[0] and run[-1] + 1 < len(blocks) and sum(len(texts[at]) for at in run) <= _LONGEST_GAP
        is_gap = is_gap and max(len(texts[run[0] - 1]), len(texts[run[-1] + 1])) >= _PROSE
        for at in run:
            is_title = blocks[at].level == 1 and texts[at] and texts[at] in _letters(title)
            opens_article = blocks[at].level and at == run[-1] and at + 1 < len(blocks)
            if not (is_title or ((is_gap or opens_article) and texts[at] not in links)):
                blocks[at].role = FURNITURE


def read_html(data: bytes, origin: str, encoding: str | None) -> Parsed:
    """`encoding` outranks the one that the file declares. No other file is opened, not even a stylesheet."""
    if len(data) > MOST_BYTES:
        raise TextError(f"{origin} is over {MOST_BYTES >> 20} MB. Split it into parts.")
    markup = decode_text(data, origin, encoding or _declared_encoding(data), ENCODING_REMEDY)
    is_gutenberg = "Project Gutenberg" in markup
    try:
        root, _ = parse(markup, origin)
        metadata = _metadata(root, is_gutenberg)
        styles = cascade(root, itertools.islice(sheets_of(root, lambda _: []), MOST_SHEETS))
        links = [each for each in root.iter("a") if not each.get("href", "#").startswith("#")]
        is_book = _IS_BOOK.search(markup) or any("chapter" in roles(each) for each in root.iter())
        is_site = len(links) >= _FEWEST_LINKS and not is_book
        blocks = read_blocks(root, styles, "", [], _declared_furniture(root, metadata.title, is_site))
        is_small = len(markup) <= _LARGEST_PAGE and markup.count("<") <= _MOST_PAGE_TAGS
        if is_site and is_small:
            _mark_furniture(blocks, root, {_letters(text_of(each)) for each in links} - {""}, metadata.title, markup)
    except TextError:
        raise
    except DAMAGE as error:
        raise TextError(f"{origin} is damaged HTML ({one_line(error)}). Save it again, or as plain text.") from error
    return Parsed(blocks, metadata, is_markup=True)
