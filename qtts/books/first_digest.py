"""The text by which a resume file of format version 1 knew an EPUB.

Such a file holds only a digest of the text that its release took from the book. Taking the text in the same way is the
one means to tell that the book is unchanged. This text is never spoken, and nothing here may be improved.
"""

import io
import posixpath
import re
import zipfile
import zlib
from html.parser import HTMLParser
from urllib.parse import unquote

from qtts.errors import TextError
from qtts.text.decoding import decode_text

_MOST_BYTES = 64 << 20
_SILENT = {"head", "title", "script", "style", "nav", "svg", "rt", "rp", "template"}
_BLOCKS = re.compile(r"h[1-6]|p|div|li|d[dlt]|tr|table|[ou]l|pre|blockquote|section|article|aside|(fig)?caption")
_MARKS = {"br": "\n", "hr": "\n\n---\n\n", "td": " ", "th": " "}
_DECLARED = re.compile(rb"""<\?xml[^>]*encoding=["']([\w.-]+)""")


class _Document(HTMLParser):
    def __init__(self, data: bytes) -> None:
        super().__init__()
        self.elements: dict[str, list[dict[str, str]]] = {"rootfile": [], "item": [], "itemref": []}
        self._parts: list[str] = []
        self._silenced: list[str] = []
        declared = _DECLARED.match(data)
        self.feed(decode_text(data, "The book", declared[1].decode() if declared else None))
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        tag = tag.rpartition(":")[2]
        if tag in self.elements:
            self.elements[tag].append({name: value or "" for name, value in attrs})
        if tag in _SILENT:
            self._silenced.append(tag)
        elif tag == "body":
            self._silenced.clear()
        elif not self._silenced:
            self._parts.append("\n\n" if _BLOCKS.fullmatch(tag) else _MARKS.get(tag, ""))

    def handle_endtag(self, tag: str) -> None:
        tag = tag.rpartition(":")[2]
        if tag in self._silenced:
            while self._silenced.pop() != tag:
                pass
        elif _BLOCKS.fullmatch(tag):
            self._parts.append("\n\n")

    def handle_data(self, data: str) -> None:
        if not self._silenced:
            self._parts.append(re.sub(r"\s+", " ", data))

    def text(self) -> str:
        lines = (" ".join(line.split()) for line in "".join(self._parts).split("\n"))
        return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def _text(archive: zipfile.ZipFile) -> str:
    room = _MOST_BYTES

    def read(name: str) -> _Document:
        nonlocal room
        entry = archive.getinfo(name)
        room -= entry.file_size
        if room < 0 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile(name)
        with archive.open(entry) as member:
            return _Document(member.read(entry.file_size))

    root = read("META-INF/container.xml").elements["rootfile"][0]["full-path"]
    package = read(root).elements
    items = {item.get("id"): item for item in package["item"]}
    chapters = [
        posixpath.normpath(posixpath.join(posixpath.dirname(root), unquote(item["href"].partition("#")[0])))
        for item in (items[reference["idref"]] for reference in package["itemref"])
        if "nav" not in item.get("properties", "").split() and not item.get("media-type", "").startswith("image/")
    ]
    return "\n\n".join(filter(None, (read(name).text() for name in chapters)))


def first_epub_text(data: bytes) -> str | None:
    """None if that release could not have read these bytes as an EPUB."""
    damage = zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, RuntimeError, AssertionError
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _text(archive)
    except (TextError, *damage):
        return None
