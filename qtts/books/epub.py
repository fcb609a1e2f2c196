"""The text of an EPUB. Its XML goes through the HTML parser, which forgives slips and expands no declared entity."""

import io
import posixpath
import re
import zipfile
import zlib
from html.parser import HTMLParser
from urllib.parse import unquote

from qtts.errors import TextError, one_line
from qtts.text.decoding import decode_text

_MOST_BYTES = 64 << 20  # of markup, unpacked; pictures are never read
_SILENT = {"head", "title", "script", "style", "nav", "svg", "rt", "rp", "template"}
_BLOCKS = re.compile(r"h[1-6]|p|div|li|d[dlt]|tr|table|[ou]l|pre|blockquote|section|article|aside|(fig)?caption")
_DECLARED = re.compile(rb"""<\?xml[^>]*encoding=["']([\w.-]+)""")
_INTERNAL_SUBSET = re.compile(r"<!DOCTYPE[^<>\[]{0,500}\[")


class _Document(HTMLParser):
    def __init__(self, markup: str) -> None:
        super().__init__()
        self._elements: list[tuple[str, dict[str, str]]] = []
        self._parts: list[str] = []
        self._silenced: list[str] = []
        self.feed(markup)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        tag = tag.rpartition(":")[2]
        if tag in ("rootfile", "item", "itemref", "cipherreference"):
            self._elements.append((tag, {name: value or "" for name, value in attrs}))
        if tag in _SILENT:
            self._silenced.append(tag)
        elif tag == "body":
            self._silenced.clear()
        elif not self._silenced:
            marks = {"br": "\n", "hr": "\n\n---\n\n", "td": " ", "th": " "}
            self._parts.append("\n\n" if _BLOCKS.fullmatch(tag) else marks.get(tag, ""))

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

    def find(self, tag: str) -> list[dict[str, str]]:
        return [attributes for name, attributes in self._elements if name == tag]

    def text(self) -> str:
        lines = (" ".join(line.split()) for line in "".join(self._parts).split("\n"))
        return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


class _Book:
    def __init__(self, archive: zipfile.ZipFile, origin: str) -> None:
        self._archive, self._origin, self._room = archive, origin, _MOST_BYTES

    def _read(self, name: str) -> _Document:
        entry = self._archive.getinfo(name)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without bound
            raise zipfile.BadZipFile(f"{name} is packed in a way that EPUB forbids")
        with self._archive.open(entry) as member:
            data = member.read(self._room + 1)
        self._room -= len(data)
        if self._room < 0:
            raise TextError(f"{self._origin} unpacks to over {_MOST_BYTES >> 20} MB of text. Split it into parts.")
        declared = _DECLARED.match(data)
        markup = decode_text(data, f"{name} in {self._origin}", declared[1].decode() if declared else None)
        if _INTERNAL_SUBSET.search(markup):
            raise TextError(f"{name} in {self._origin} declares its own XML entities. Export the book as plain text.")
        return _Document(markup)

    def _chapters(self) -> list[str]:
        root = self._read("META-INF/container.xml").find("rootfile")[0]["full-path"]
        package = self._read(root)
        items = {item.get("id"): item for item in package.find("item")}
        spine = [items[reference["idref"]] for reference in package.find("itemref")]
        return [
            posixpath.normpath(posixpath.join(posixpath.dirname(root), unquote(item["href"].partition("#")[0])))
            for item in spine
            if "nav" not in item.get("properties", "").split() and not item.get("media-type", "").startswith("image/")
        ]

    def _encrypted(self) -> set[str]:
        """Books with no DRM list their fonts here too."""
        if "META-INF/encryption.xml" not in self._archive.namelist():
            return set()
        return {unquote(each["uri"]) for each in self._read("META-INF/encryption.xml").find("cipherreference")}

    def text(self) -> str:
        has_password = any(entry.flag_bits & 1 for entry in self._archive.infolist())
        if has_password or self._encrypted().intersection(chapters := self._chapters()):
            raise TextError(f"{self._origin} is encrypted (DRM), so its text cannot be read. Use a copy with no DRM.")
        return "\n\n".join(filter(None, (self._read(name).text() for name in chapters)))


def is_zip(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def epub_text(data: bytes, origin: str) -> str:
    """The chapters in reading order, with a blank line after each heading and paragraph."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _Book(archive, origin).text()
    except TextError:
        raise
    # The HTML parser raises AssertionError for a malformed declaration.
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, RuntimeError, AssertionError) as error:
        raise TextError(
            f"{origin} is damaged or is not an EPUB ({one_line(error)}). Give an EPUB, plain text or markdown."
        ) from error
