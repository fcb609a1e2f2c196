"""An EPUB's container and package: which documents it has, and in what order."""

import io
import itertools
import posixpath
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import unquote
from xml.etree.ElementTree import Element
from xml.parsers.expat import ExpatError

from qtts.books.tree import parse
from qtts.errors import TextError, one_line
from qtts.text.decoding import decode_text

if TYPE_CHECKING:
    from qtts.books.prose import Block
    from qtts.books.styles import Sheet

_MOST_BYTES = 64 << 20  # of markup, unpacked; pictures are never read
_MOST_SHEETS, _LONGEST_FALLBACK = 64, 16  # for one document
_DECLARED = re.compile(rb"""<\?xml[^>]*encoding=["']([\w.-]+)""")
_CONTENT = {"application/xhtml+xml", "image/svg+xml", "text/html", ""}
_ENCRYPTED = 1  # a zip member's flag
# The HTML parser raises AssertionError for a malformed declaration.
_DAMAGE = (zipfile.BadZipFile, zlib.error, ExpatError, EOFError, LookupError, ValueError, RuntimeError, AssertionError)


def _key(name: str) -> str:
    """A name as it is compared, since books are made on file systems that ignore case and composition."""
    return unicodedata.normalize("NFC", name.replace("\\", "/")).casefold()


def _resolved(base: str, address: str) -> str:
    path = posixpath.join(posixpath.dirname(base), unquote(address.partition("#")[0]))
    return posixpath.normpath(f"/{path}").lstrip("/")


class _Container:
    def __init__(self, archive: zipfile.ZipFile, origin: str) -> None:
        self._archive, self._origin, self._room = archive, origin, _MOST_BYTES
        entries = archive.infolist()
        self._exact = {each.filename: each for each in entries}
        # EPUB's names are UTF-8 even without the flag that says so, for lack of which zipfile takes them for cp437.
        self._entries = {
            _key(each.filename.encode("cp437", "replace").decode(errors="replace")): each for each in entries
        }
        self._entries |= {_key(each.filename): each for each in entries}
        self._encrypted: set[zipfile.ZipInfo | None] = set()
        if self.find("META-INF/encryption.xml"):  # books with no DRM list their fonts here too
            references = self.tree("META-INF/encryption.xml").iter("cipherreference")
            self._encrypted = {self.find(_resolved("", each.attrib["uri"])) for each in references}

    def find(self, name: str) -> zipfile.ZipInfo | None:
        return self._exact.get(name) or self._entries.get(_key(name))

    def read(self, name: str) -> bytes:
        if not (entry := self.find(name)):
            raise zipfile.BadZipFile(f"it has no {name}")
        if entry.flag_bits & _ENCRYPTED or entry in self._encrypted:
            raise TextError(f"{self._origin} is encrypted (DRM), so its text cannot be read. Use a copy with no DRM.")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without bound
            raise zipfile.BadZipFile(f"{name} is packed in a way that EPUB forbids")
        with self._archive.open(entry) as member:
            data = member.read(self._room + 1)
        self._spend(len(data))
        return data

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise TextError(f"{self._origin} unpacks to over {_MOST_BYTES >> 20} MB of text. Split it into parts.")

    def tree(self, name: str) -> Element:
        data, origin = self.read(name), f"{name} in {self._origin}"
        declared = _DECLARED.match(data)
        root, added = parse(decode_text(data, origin, declared[1].decode() if declared else None), origin)
        self._spend(added)
        return root


@dataclass(frozen=True)
class Document:
    """One item of the spine."""

    path: str
    blocks: list["Block"]


class Book:
    def __init__(self, archive: zipfile.ZipFile, origin: str) -> None:
        self._container = _Container(archive, origin)
        if (rootfile := self._container.tree("META-INF/container.xml").find(".//rootfile")) is None:
            raise zipfile.BadZipFile("it names no package")
        path = rootfile.attrib["full-path"]
        self._path = path if self._container.find(path) else _resolved("", path)
        self.package = self._container.tree(self._path)
        self._items = {item.get("id"): item for item in self.package.iter("item")}
        self._parsed_sheets: dict[str, Sheet] = {}

    def _forms(self, item: Element) -> list[Element]:
        """The item and its fallbacks, best first, less pictures and whatever else holds no text."""
        chain = [item]
        while "fallback" in item.attrib and (item := self._items.get(item.get("fallback"), item)) not in chain:
            chain.append(item)
            if len(chain) == _LONGEST_FALLBACK:
                break
        types = {each: each.get("media-type", "").partition(";")[0].strip().lower() for each in chain}
        content = [each for each in chain if types[each] in _CONTENT]
        return content or [each for each in chain if re.search(r"^text/|xml$|html", types[each])]

    def _sheets(self, base: str, address: str, seen: set[str]) -> list["Sheet"]:
        """A stylesheet that is missing costs the book none of its text."""
        from qtts.books.styles import parse_sheet

        path = _resolved(base, address)
        if path in seen or len(seen) >= _MOST_SHEETS or not self._container.find(path):
            return []
        seen.add(path)
        if path not in self._parsed_sheets:
            self._parsed_sheets[path] = parse_sheet(self._container.read(path))
        sheet = self._parsed_sheets[path]
        return [*(each for address in sheet.imports for each in self._sheets(path, address, seen)), sheet]

    def _document(self, item: Element) -> Document:
        from qtts.books.styles import cascade, sheets_of
        from qtts.books.xhtml import read_blocks

        path = _resolved(self._path, item.attrib["href"])
        root = self._container.tree(path)
        seen: set[str] = set()
        sheets = sheets_of(root, lambda address: self._sheets(path, address, seen))
        blocks = read_blocks(root, cascade(root, itertools.islice(sheets, _MOST_SHEETS)))
        is_contents = "nav" in item.get("properties", "").split() and all(each.kind == "heading" for each in blocks)
        return Document(path, [] if is_contents else blocks)

    def documents(self) -> Iterator[Document]:
        """Those that have text, in reading order."""
        for reference in self.package.iter("itemref"):
            for item in self._forms(self._items[reference.attrib["idref"]]):
                if (document := self._document(item)).blocks:
                    yield document
                    break


def is_zip(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def epub_text(data: bytes, origin: str) -> str:
    """The chapters in reading order, with a blank line after each heading and paragraph."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            documents = Book(archive, origin).documents()
            return "\n\n".join(block.markdown for document in documents for block in document.blocks)
    except TextError:
        raise
    except _DAMAGE as error:
        raise TextError(
            f"{origin} is damaged or is not an EPUB ({one_line(error)}). Give an EPUB, plain text or markdown."
        ) from error
