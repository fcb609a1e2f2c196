"""An EPUB's package: which documents it has, and in what order."""

import contextlib
import itertools
import re
import zipfile
from xml.etree.ElementTree import Element

from qtts.books.container import DAMAGE, ROOT_FILE, Container, place, resolved
from qtts.books.navigation import Entry, Landmark, guide_landmarks, nav_entries, nav_landmarks, ncx_entries
from qtts.books.prose import Block
from qtts.books.styles import MOST_SHEETS, Sheet, cascade, parse_sheet, sheets_of
from qtts.books.xhtml import read_blocks
from qtts.errors import TextError

_LONGEST_FALLBACK = 16
_CONTENT = {"application/xhtml+xml", "image/svg+xml", "text/html", ""}


def has_property(item: Element, name: str) -> bool:
    return name in item.get("properties", "").split()


class Package:
    def __init__(self, container: Container) -> None:
        self.container = container
        if (rootfile := container.tree(ROOT_FILE).find(".//rootfile")) is None:
            raise zipfile.BadZipFile("it names no package")
        path = rootfile.attrib["full-path"]
        self.path = path if container.find(path) else resolved("", path)
        self.root = container.tree(self.path)
        self.items = {item.get("id"): item for item in self.root.iter("item")}
        self._parsed_sheets: dict[str, Sheet] = {}

    def _forms(self, item: Element) -> list[Element]:
        """The item and its fallbacks, best first, less pictures and whatever else holds no text."""
        chain = [item]
        while "fallback" in item.attrib and (item := self.items.get(item.get("fallback"), item)) not in chain:
            chain.append(item)
            if len(chain) == _LONGEST_FALLBACK:
                break
        types = {each: each.get("media-type", "").partition(";")[0].strip().lower() for each in chain}
        content = [each for each in chain if types[each] in _CONTENT]
        return content or [each for each in chain if re.search(r"^text/|xml$|html", types[each])]

    def _sheets(self, base: str, address: str, seen: set[str]) -> list[Sheet]:
        """A stylesheet that is missing costs the book none of its text."""
        path = resolved(base, address)
        if path == base or path in seen or len(seen) >= MOST_SHEETS or not self.container.find(path):
            return []
        seen.add(path)
        if path not in self._parsed_sheets:
            self._parsed_sheets[path] = parse_sheet(self.container.read(path))
        sheet = self._parsed_sheets[path]
        return [*(each for address in sheet.imports for each in self._sheets(path, address, seen)), sheet]

    def _read(self, item: Element, anchors: list[str]) -> list[Block]:
        path = resolved(self.path, item.attrib["href"])
        root = self.container.tree(path)
        seen: set[str] = set()
        sheets = sheets_of(root, lambda address: self._sheets(path, address, seen))
        blocks = read_blocks(root, cascade(root, itertools.islice(sheets, MOST_SHEETS)), path, anchors)
        if has_property(item, "nav") and all(block.level or block.matter for block in blocks):
            for block in blocks:
                block.matter = block.matter or "contents"
        return blocks

    def blocks(self) -> list[Block]:
        """All of the text, in reading order. A link to a page with no text leads to the text that follows it."""
        blocks: list[Block] = []
        anchors: list[str] = []
        references = list(self.root.iter("itemref"))
        has_linear = any(each.get("linear") != "no" for each in references)
        for number, reference in enumerate(references):
            item = self.items[reference.attrib["idref"]]
            anchors.append(place(self.path, item.get("href", "").partition("#")[0]))
            page = next(filter(None, (self._read(form, anchors) for form in self._forms(item))), [])
            for block in page:
                block.page = number
                if has_linear and reference.get("linear") == "no":
                    block.matter = block.matter or "non-linear"
            blocks += page
        return blocks

    def navigation(self) -> tuple[list[list[Entry]], list[Landmark]]:
        """The tables of contents, best first, and the landmarks. The book can be read without either."""
        items = self.items.values()
        nav = next((each for each in items if has_property(each, "nav")), None)
        named = (self.items.get(spine.get("toc", "")) for spine in self.root.iter("spine"))
        typed = (each for each in items if "dtbncx" in each.get("media-type", ""))
        ncx = next((each for each in itertools.chain(named, typed) if each is not None), None)
        tables, landmarks = [], guide_landmarks(self.root, self.path)
        for item, entries in ((nav, nav_entries), (ncx, ncx_entries)):
            if item is not None:
                with contextlib.suppress(TextError, *DAMAGE):
                    path = resolved(self.path, item.attrib["href"])
                    root = self.container.tree(path)
                    tables.append(entries(root, path))
                    landmarks += nav_landmarks(root, path)
        return tables, landmarks
