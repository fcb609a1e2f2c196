"""The little of a book's CSS that changes what is said: what is hidden, raised, on a line of its own, or numbered."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import Element

import cssselect2
import tinycss2

Style = dict[str, str]
_Declaration = tuple[bool, str, str]  # whether it is !important, the property, the value
_PROPERTIES = {"display", "visibility", "vertical-align", "float", "position", "list-style-type"}
MOST_SHEETS = 64  # for one document
_LARGEST = 1 << 20  # characters
_SCREEN = re.compile(r"(?i)(?:^|,)\s*(?:only\s+)?(?:all|screen|speech)\s*(?:,|$)|^\s*$")
# Matching these, or a long chain of ancestors, takes time that grows faster than the document.
_COSTLY = re.compile(r"~(?!=)|\(|-of-type")
_LONGEST_CHAIN = 4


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
