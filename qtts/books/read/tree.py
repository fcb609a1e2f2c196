"""Markup as a tree, with the little of its CSS that changes what is said.

It all goes through the HTML parser, because many books have slips that an XML parser refuses.
"""

import contextlib
import html
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import cssselect2
import tinycss2
from lxml import etree

from qtts.errors import TextError
from qtts.text.tokens import words

EPUB_TYPE = "{epub}type"
HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
BLOCKS = HEADINGS | words("""
    address article aside blockquote body caption center dd details dialog div dl dt fieldset figcaption figure
    footer form header hgroup legend li main menu nav ol p pre section summary table tr ul
""")
MOST_BYTES, MOST_ELEMENTS = 64 << 20, 1_000_000
_DEEPEST, _MOST_SEARCHES = 128, 10**9
_MOST_EXPANSION, _DEEPEST_ENTITY = 1 << 20, 16
_VOID = {"embed", "source", "track", "wbr"}  # those that lxml does not know
# Old pages leave elements open, within which lxml closes nothing. The start of each key closes those in its value.
_CLOSES = {"p": {"p"}, "rt": {"rp", "rt"}, "rb": {"rp", "rt"}} | dict.fromkeys(HEADINGS, HEADINGS | {"p"})
_FORMATTING = {"a", "b", "big", "em", "font", "i", "small", "strong", "u"}
# With a prefix, lxml parses what these hold, and goes on after the end of a page.
_MISREAD = re.compile(r"(?i)</?(?=iframe|noframes|noembed|meta\s[^<>]*refines)|</(?=body|html|meta>)")
_LITERAL = re.compile(r"<!--.*?(?:-->|\Z)|<!\[CDATA\[(?P<data>.*?)(?:\]\]>|\Z)|&(?P<entity>[\w.:-]+);", re.DOTALL)
_INTERNAL_SUBSET = re.compile(r"<!DOCTYPE[^<>\[]{0,500}\[")

Style = dict[str, str]
_Declaration = tuple[bool, str, str]  # whether it is !important, the property, the value
_PROPERTIES = {"display", "visibility", "vertical-align", "float", "position", "list-style-type"}
MOST_SHEETS = 64  # for one document
_LARGEST = 1 << 20  # characters
_SCREEN = re.compile(r"(?i)(?:^|,)\s*(?:only\s+)?(?:all|screen|speech)\s*(?:,|$)|^\s*$")
# Matching these, or a long chain of ancestors, takes time that grows faster than the document.
_COSTLY = re.compile(r"~(?!=)|\(|-of-type")
_LONGEST_CHAIN = 4


class _Builder:
    """Builds a tree from lxml's events, and keeps it within limits."""

    def __init__(self, origin: str, end_tags: int) -> None:
        self._origin, self._count = origin, 0
        self._most_open = max(2 * _DEEPEST, _MOST_SEARCHES // (end_tags + 1))  # lxml searches them for each end tag
        self._builder = TreeBuilder()
        self._root = self._builder.start("document", {})
        self._open: list[Element] = []
        self._started: list[Element] = []  # those that lxml takes to be open
        self.data = self._builder.data

    def _close(self, element: Element) -> None:
        while element in self._open:
            self._builder.end(self._open.pop().tag)

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        self._count += 1
        if self._count > MOST_ELEMENTS:
            raise TextError(f"{self._origin} has over {MOST_ELEMENTS:,} elements. Split it into chapters.")
        if len(self._started) > self._most_open:
            raise TextError(f"The elements of {self._origin} are nested too deeply. Save it as plain text.")
        around = next((each for each in reversed(self._open) if each.tag not in _FORMATTING), self._root)
        if around.tag in _CLOSES.get(tag, ()):
            self._close(around)
        if len(self._open) >= _DEEPEST:
            self._close(self._open[-1])
        named = {EPUB_TYPE if name.endswith(":type") else name: value for name, value in attributes.items()}
        element = self._builder.start(tag, named)
        self._open.append(element)
        self._started.append(element)
        if tag in _VOID:
            self._close(element)

    def end(self, _: str) -> None:
        if self._started:
            self._close(self._started.pop())

    def close(self) -> Element:
        if self._open:
            self._close(self._open[0])
        self._builder.end("document")
        return self._root


class _EndOfDoctypeError(Exception):
    """Stops expat, which is there only to read the declarations."""


def _entities(markup: str) -> tuple[dict[str, str], str]:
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
    entities, markup = _entities(markup)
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
    data = (_MISREAD.sub(r"\g<0>x:", markup) or " ").encode(errors="replace")
    parser = etree.HTMLParser(target=_Builder(origin, markup.count("</")), encoding="utf-8", huge_tree=True)
    return etree.fromstring(data, parser), added


def text_of(element: Element) -> str:
    return " ".join("".join(element.itertext()).split())


def roles(element: Element) -> Iterator[str]:
    """What `epub:type` and `role` say that it is, in the former's terms."""
    for role in f"{element.get(EPUB_TYPE, '')} {element.get('role', '')}".split():
        yield role.removeprefix("doc-")


def language_of(element: Element) -> str:
    return language_tag(element.get("xml:lang") or element.get("lang", ""))


def language_tag(text: str) -> str:
    """Give the BCP 47 tag in a text, or an empty string if it names no one language."""
    tag = text.strip().replace("_", "-")
    return tag if re.fullmatch(r"(?i)(?!und|mul|zxx)[a-z]{2,3}(?:-[a-z\d]{1,8}){0,4}", tag) else ""


def name_key(name: str) -> str:
    """A name as it is compared, since books are made on file systems that ignore case and composition."""
    return unicodedata.normalize("NFC", name.replace("\\", "/")).casefold()


def resolved(base: str, address: str) -> str:
    """The file that an address in the file `base` names."""
    if not (name := unquote(address.partition("#")[0])):
        return base
    return posixpath.normpath(f"/{posixpath.join(posixpath.dirname(base), name)}").lstrip("/")


def place(base: str, address: str) -> str:
    """Where a link in the file `base` leads, as `file#id`. Every way to write one place gives the same string."""
    return f"{name_key(resolved(base, address)).replace('#', '%23')}#{unquote(address.partition('#')[2])}"


def _declarations(source: Any) -> list[_Declaration]:
    found = []
    for each in tinycss2.parse_blocks_contents(source):
        if each.type == "declaration":
            name = "list-style-type" if each.lower_name == "list-style" else each.lower_name
            if name in _PROPERTIES:
                found.append((each.important, name, tinycss2.serialize(each.value).strip().lower()))
    return found


def _selectors(prelude: list[Any]) -> Iterator[Any]:
    for text in tinycss2.serialize(prelude).split(","):
        if not _COSTLY.search(text) and len(re.findall(r"[^\s>+]+", text)) <= _LONGEST_CHAIN:
            try:
                compiled = cssselect2.compile_selector_list(text, {"epub": "epub"})
            except cssselect2.SelectorError:  # as in a browser, one that is not understood is passed over
                continue
            yield from (selector for selector in compiled if not selector.pseudo_element)


@dataclass
class Sheet:
    imports: list[str] = field(default_factory=list)
    matcher: Any = field(default_factory=cssselect2.Matcher)
    is_empty: bool = True

    def _add(self, rules: Iterable[Any]) -> None:
        for rule in rules:
            if rule.type == "qualified-rule" and (declarations := _declarations(rule.content)):
                for selector in _selectors(rule.prelude):
                    self.matcher.add_selector(selector, declarations)
                    self.is_empty = False
            elif rule.type == "at-rule" and rule.lower_at_keyword == "media":
                if _SCREEN.search(tinycss2.serialize(rule.prelude)):
                    self._add(tinycss2.parse_rule_list(rule.content or []))
            elif rule.type == "at-rule" and rule.lower_at_keyword == "import":
                target, *media = [token for token in rule.prelude if token.type != "whitespace"] or [None]
                if target and _SCREEN.search(tinycss2.serialize(media)):
                    self.imports.append(tinycss2.serialize([target]).removeprefix("url").strip("()\"' "))


def parse_sheet(source: str | bytes) -> Sheet:
    sheet = Sheet()
    if len(source) <= _LARGEST:
        is_text = isinstance(source, str)
        sheet._add(tinycss2.parse_stylesheet(source) if is_text else tinycss2.parse_stylesheet_bytes(source)[0])
    return sheet


def sheets_of(root: Element, load: Callable[[str], list[Sheet]]) -> Iterator[Sheet]:
    """`load` gives the sheet at an address, after those that it imports."""
    for element in root.iter():
        if element.tag == "style" and _SCREEN.search(element.get("media", "")):
            sheet = parse_sheet(element.text or "")
            for address in sheet.imports:
                yield from load(address)
            yield sheet
        elif element.get("rel", "").lower() == "stylesheet" and _SCREEN.search(element.get("media", "")):
            yield from load(element.get("href", ""))


def cascade(root: Element, sheets: Iterable[Sheet]) -> dict[Element, Style]:
    """The style of each element that has one. Nothing is inherited."""
    matchers = [sheet.matcher for sheet in sheets if not sheet.is_empty]
    styles = {}
    for wrapper in cssselect2.ElementWrapper.from_xml_root(root).iter_subtree():
        element = wrapper.etree_element
        matches = [match for matcher in matchers for match in matcher.match(wrapper)]
        found = [each for *_, declarations in sorted(matches, key=lambda match: match[0]) for each in declarations]
        if 0 < len(element.get("style", "")) <= _LARGEST:
            found += _declarations(element.get("style"))
        if found:
            styles[element] = {name: value for _, name, value in sorted(found, key=lambda each: each[0])}
    return styles
