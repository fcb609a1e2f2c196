"""The files of an EPUB, in a zip archive or a folder."""

import os
import posixpath
import re
import unicodedata
import zipfile
import zlib
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element
from xml.parsers.expat import ExpatError

from qtts.books.tree import parse
from qtts.errors import TextError
from qtts.text.decoding import decode_text

ROOT_FILE = "META-INF/container.xml"
# The HTML parser raises AssertionError for a malformed declaration.
DAMAGE = (zipfile.BadZipFile, zlib.error, ExpatError, EOFError, LookupError, ValueError, RuntimeError, AssertionError)
_MOST_BYTES = 64 << 20  # of markup, unpacked
_DECLARED = re.compile(rb"""<\?xml[^>]*encoding=["']([\w.-]+)""")
_ENCRYPTED = 1  # a zip member's flag


def _key(name: str) -> str:
    """A name as it is compared, since books are made on file systems that ignore case and composition."""
    return unicodedata.normalize("NFC", name.replace("\\", "/")).casefold()


def resolved(base: str, address: str) -> str:
    """The file that an address in the file `base` names."""
    if not (name := unquote(address.partition("#")[0])):
        return base
    return posixpath.normpath(f"/{posixpath.join(posixpath.dirname(base), name)}").lstrip("/")


def place(base: str, address: str) -> str:
    """Where a link in the file `base` leads, as `file#id`. Every way to write one place gives the same string."""
    return f"{_key(resolved(base, address)).replace('#', '%23')}#{unquote(address.partition('#')[2])}"


def _files(folder: Path) -> set[str]:
    """Without links that lead out of the folder."""
    folder = folder.resolve()
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    inside = (path for path in paths if path.is_file() and path.resolve().is_relative_to(folder))
    return {path.relative_to(folder).as_posix() for path in inside}


class Container:
    def __init__(self, source: zipfile.ZipFile | Path, origin: str) -> None:
        self._source, self._origin, self._room = source, origin, _MOST_BYTES
        self._names: dict[str, str] = {}
        if isinstance(source, Path):
            self._exact = _files(source) if (source / ROOT_FILE).exists() else set()
        else:
            self._exact = set(source.namelist())
            # EPUB's names are UTF-8 even without the flag that says so. Without it, zipfile takes them for cp437.
            for name in source.namelist():
                self._names[_key(name.encode("cp437", "replace").decode(errors="replace"))] = name
        self._names |= {_key(name): name for name in sorted(self._exact)}
        self._encrypted: set[str | None] = set()
        if self.find("META-INF/encryption.xml"):  # books with no DRM list their fonts here too
            references = self.tree("META-INF/encryption.xml").iter("cipherreference")
            self._encrypted = {self.find(resolved("", each.attrib["uri"])) for each in references}

    def find(self, name: str) -> str | None:
        return name if name in self._exact else self._names.get(_key(name))

    def head(self, name: str, size: int) -> bytes:
        """At most `size` bytes, which do not count as text."""
        if not (stored := self.find(name)):
            raise zipfile.BadZipFile(f"it has no {name}")
        source = self._source
        if stored in self._encrypted or (
            not isinstance(source, Path) and source.getinfo(stored).flag_bits & _ENCRYPTED
        ):
            raise TextError(f"{self._origin} is encrypted (DRM), so its text cannot be read. Use a copy with no DRM.")
        if isinstance(source, Path):
            with (source / stored).open("rb") as file:
                return file.read(min(size, os.fstat(file.fileno()).st_size))
        if source.getinfo(stored).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile(f"{name} is packed in a way that EPUB forbids")  # and may unpack without bound
        with source.open(stored) as member:
            return member.read(size)

    def read(self, name: str) -> bytes:
        data = self.head(name, max(self._room, 0) + 1)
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
