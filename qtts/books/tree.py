"""XML or HTML as a tree. It goes through the HTML parser, because many books have slips that an XML parser refuses."""

import contextlib
import html
import re
from collections.abc import Iterator
from html.parser import HTMLParser
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from qtts.errors import TextError

EPUB_TYPE = "{epub}type"
HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
BLOCKS = HEADINGS | set(
    """address article aside blockquote body caption center dd details dialog div dl dt fieldset figcaption figure
    footer form header hgroup legend li main menu nav ol p pre section summary table tr ul""".split()  # noqa: SIM905
)
_MOST_ELEMENTS, _DEEPEST = 1_000_000, 128
_MOST_EXPANSION, _DEEPEST_ENTITY = 1 << 20, 16
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "source", "track", "wbr"}
# HTML lets a writer leave some elements open. The start of each key closes those in its value.
_CLOSES = {
    **{tag: {"p"} for tag in ("p", "blockquote", "table", "pre", "hr")},
    **{tag: {"p", *HEADINGS} for tag in HEADINGS},
    "a": {"a"},
    "li": {"p", "li"},
    "dt": {"p", "dt", "dd"},
    "dd": {"p", "dt", "dd"},
    "td": {"p", "td", "th"},
    "th": {"p", "td", "th"},
    "tr": {"p", "td", "th", "tr"},
    "rt": {"rp", "rt"},
    "rp": {"rp", "rt"},
}
_FORMATTING = {"a", "b", "big", "em", "font", "i", "small", "strong", "u"}  # often left open in old pages
_STARTS_BODY = HEADINGS | {"body", "p", "div", "pre", "center", "table", "main", "article", "section", "ul", "ol"}
_LITERAL = re.compile(r"<!--.*?(?:-->|\Z)|<!\[CDATA\[(?P<data>.*?)(?:\]\]>|\Z)|&(?P<entity>[\w.:-]+);", re.DOTALL)
_INTERNAL_SUBSET = re.compile(r"<!DOCTYPE[^<>\[]{0,500}\[")


class _Parser(HTMLParser):
    def __init__(self, origin: str) -> None:
        super().__init__()
        self._origin, self._count = origin, 0
        self._builder = TreeBuilder()
        self._builder.start("document", {})
        self._open: list[str] = []

    def _close_last(self) -> str:
        return self._builder.end(self._open.pop()).tag

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        tag = tag.rpartition(":")[2]
        self._count += 1
        if self._count > _MOST_ELEMENTS:
            raise TextError(f"{self._origin} has over {_MOST_ELEMENTS:,} elements. Split it into chapters.")
        if tag == "body" or (tag in _STARTS_BODY and not {"template", "noscript"}.intersection(self._open)):
            self.handle_endtag("head")
        if "p" in _CLOSES.get(tag, ()):
            around = next((each for each in reversed(self._open) if each not in _FORMATTING), "")
            if around in _CLOSES[tag]:
                self.handle_endtag(around)
        while self._open and (self._open[-1] in _CLOSES.get(tag, ()) or len(self._open) >= _DEEPEST):
            self._close_last()
        self._builder.start(tag, {EPUB_TYPE if name.endswith(":type") else name: value or "" for name, value in attrs})
        self._open.append(tag)
        if tag in _VOID:
            self._close_last()

    def handle_endtag(self, tag: str) -> None:
        tag = tag.rpartition(":")[2]
        if tag in HEADINGS:  # any heading's end tag closes any heading
            tag = next((each for each in reversed(self._open) if each in HEADINGS), tag)
        if tag in self._open:
            while self._close_last() != tag:
                pass

    def handle_data(self, data: str) -> None:
        self._builder.data(data)

    def tree(self, markup: str) -> Element:
        tags, last, rest = markup.rpartition(">")
        self.feed(tags + last + rest.replace("<", "&lt;"))  # the parser would search the rest anew from each
        self.close()
        while self._open:
            self._close_last()
        return self._builder.end("document")


class _EndOfDoctypeError(Exception):
    """Stops expat, which is there only to read the declarations."""


def _declarations(markup: str) -> tuple[dict[str, str], str]:
    """The entities that the DOCTYPE declares, and what follows it. One that names a file or a URL is empty."""
    entities: dict[str, str] = {}
    if not (doctype := _INTERNAL_SUBSET.search(markup)):
        return entities, markup
    data, parser, end = markup[doctype.start() :].encode(), expat.ParserCreate(), 0

    def declare(name: str, is_parameter: bool, value: str | None, *_: object) -> None:
        if not is_parameter:
            entities.setdefault(name, value or "")

    def stop() -> None:
        nonlocal end
        end = parser.CurrentByteIndex + 1
        raise _EndOfDoctypeError

    parser.EntityDeclHandler, parser.EndDoctypeDeclHandler = declare, stop
    with contextlib.suppress(_EndOfDoctypeError):
        parser.Parse(data, True)
    return entities, markup[: doctype.start()] + data[end:].decode()


def _expanded(markup: str, origin: str) -> tuple[str, int]:
    """The HTML parser knows neither declared entities nor CDATA."""
    entities, markup = _declarations(markup)
    room = _MOST_EXPANSION

    def expand(text: str, depth: int) -> str:
        def replacement(found: re.Match[str]) -> str:
            nonlocal room
            if found["data"] is not None:
                return html.escape(found["data"], quote=False)
            if found[0].startswith("<!--") and not found[0].endswith("-->"):
                return found[0].replace("<!--", "")  # a comment that is never closed hides nothing
            if found["entity"] not in entities:
                return found[0]
            room -= len(entities[found["entity"]])
            if room < 0 or depth == _DEEPEST_ENTITY:
                raise TextError(f"The XML entities of {origin} expand too far. Export the book as plain text.")
            return expand(entities[found["entity"]], depth + 1)

        return _LITERAL.sub(replacement, text)

    return expand(markup, 0), _MOST_EXPANSION - room


def parse(markup: str, origin: str) -> tuple[Element, int]:
    """The tree, and how many characters its entities added. Names are in lower case, and tags have no prefix."""
    markup, added = _expanded(markup, origin)
    return _Parser(origin).tree(markup), added


def text_of(element: Element) -> str:
    return " ".join("".join(element.itertext()).split())


def roles(element: Element) -> Iterator[str]:
    """What `epub:type` and `role` say that it is, in the former's terms."""
    for role in f"{element.get(EPUB_TYPE, '')} {element.get('role', '')}".split():
        yield role.removeprefix("doc-")
