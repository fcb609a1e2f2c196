"""An EPUB, in a zip archive or a folder."""

import base64
import contextlib
import io
import itertools
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from urllib.parse import unquote
from xml.etree.ElementTree import Element
from xml.parsers.expat import ExpatError

from lxml.etree import LxmlError

from qtts.books.document import DIVISIONS, Block, Link, Metadata, OutlineEntry, Parsed, plain_title
from qtts.books.read.elements import MATTER
from qtts.books.read.prose import read_blocks
from qtts.books.read.tree import (
    MOST_BYTES,
    MOST_SHEETS,
    Sheet,
    cascade,
    language_tag,
    name_key,
    parse,
    parse_sheet,
    place,
    resolved,
    roles,
    sheets_of,
    text_of,
)
from qtts.errors import TextError, one_line
from qtts.text.decoding import decode_text

_ROOT_FILE = "META-INF/container.xml"
DAMAGE = (zipfile.BadZipFile, zlib.error, ExpatError, LxmlError, EOFError, LookupError, ValueError, RuntimeError)
_DECLARED = re.compile(rb"""<\?xml[^>]*encoding=["']([\w.-]+)""")
_ENCRYPTED = 1  # a zip member's flag
_LONGEST_FALLBACK = 16
_CONTENT = {"application/xhtml+xml", "image/svg+xml", "text/html", ""}
_LARGEST_COVER, _MOST_COVERS = 16 << 20, 4
_PICTURE = re.compile(rb"(?s)\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP")
_SHOWN = re.compile(rb"""<(?:\w+:)?(?:img|image)\b[^<>]{0,999}?\b(?:src|href)\s*=\s*["']([^"'<]+)""")


def _files(folder: Path) -> set[str]:
    """List a folder's files, without the links that lead out of it."""
    folder = folder.resolve()
    paths = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    inside = (path for path in paths if path.is_file() and path.resolve().is_relative_to(folder))
    return {path.relative_to(folder).as_posix() for path in inside}


class Container:
    """The files of a book, which give only so much text in all."""

    def __init__(self, source: zipfile.ZipFile | Path, origin: str) -> None:
        self._source, self._origin, self._room = source, origin, MOST_BYTES
        self._names: dict[str, str] = {}
        if isinstance(source, Path):
            self._exact = _files(source) if (source / _ROOT_FILE).exists() else set()
        else:
            self._exact = set(source.namelist())
            # EPUB's names are UTF-8 even without the flag that says so. Without it, zipfile takes them for cp437.
            for name in source.namelist():
                self._names[name_key(name.encode("cp437", "replace").decode(errors="replace"))] = name
        self._names |= {name_key(name): name for name in sorted(self._exact)}
        self._encrypted: set[str | None] = set()
        if self.find("META-INF/encryption.xml"):  # books with no DRM list their fonts here too
            references = self.tree("META-INF/encryption.xml").iter("cipherreference")
            self._encrypted = {self.find(resolved("", each.attrib["uri"])) for each in references}

    def find(self, name: str) -> str | None:
        return name if name in self._exact else self._names.get(name_key(name))

    def head(self, name: str, size: int) -> bytes:
        """Read at most `size` bytes of a file. They do not count towards the limit on text."""
        if not (stored := self.find(name)):
            raise zipfile.BadZipFile(f"it has no {name}")
        source = self._source
        has_password = not isinstance(source, Path) and source.getinfo(stored).flag_bits & _ENCRYPTED
        if has_password or stored in self._encrypted:
            raise TextError(f"{self._origin} is encrypted (DRM), so its text cannot be read. Use a copy with no DRM.")
        if isinstance(source, Path):
            with (source / stored).open("rb") as file:
                return file.read(min(size, os.fstat(file.fileno()).st_size))
        if source.getinfo(stored).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            # Other methods may unpack without bound.
            raise zipfile.BadZipFile(f"{name} is packed in a way that the format forbids")
        with source.open(stored) as member:
            return member.read(size)

    def read(self, name: str) -> bytes:
        data = self.head(name, max(self._room, 0) + 1)
        self._spend(len(data))
        return data

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise TextError(f"{self._origin} unpacks to over {MOST_BYTES >> 20} MB of text. Split it into parts.")

    def tree(self, name: str) -> Element:
        data, origin = self.read(name), f"{name} in {self._origin}"
        declared = _DECLARED.match(data)
        root, added = parse(decode_text(data, origin, declared[1].decode() if declared else None), origin)
        self._spend(added)
        return root


def _nearest(element: Element, tags: set[str], stop: str = "") -> Iterator[Element]:
    """The descendants with one of the tags, without looking inside those or inside `stop`."""
    for child in element:
        if child.tag in tags:
            yield child
        elif child.tag != stop:
            yield from _nearest(child, tags, stop)


def _nav_entries(root: Element, path: str) -> tuple[OutlineEntry, ...]:
    """Read the table of contents in an EPUB 3 navigation document."""

    def entry(item: Element) -> OutlineEntry:
        link = next(_nearest(item, {"a"}, "li"), None)
        label = next(_nearest(item, {"span"}, "li"), Element("span")) if link is None else link
        described = (each.get("title") or each.get("alt", "") for each in label.iter())
        title = text_of(label) or next(filter(None, described), item.text or "")
        target = place(path, label.attrib["href"]) if label.get("href") else ""
        return OutlineEntry(plain_title(title), target, tuple(map(entry, _nearest(item, {"li"}))))

    navs = list(root.iter("nav"))
    tables = [nav for nav in navs if "toc" in roles(nav)] or [nav for nav in navs if not list(roles(nav))]
    return tuple(entry(item) for nav in tables[:1] for item in _nearest(nav, {"li"}))


def _ncx_entries(root: Element, path: str) -> tuple[OutlineEntry, ...]:
    """Read EPUB 2's table of contents."""
    entries = []
    for point in _nearest(root, {"navpoint"}):
        title = next(map(text_of, _nearest(point, {"navlabel"}, "navpoint")), "")
        address = next((each.get("src") for each in _nearest(point, {"content"}, "navpoint")), "")
        target = place(path, address) if address else ""
        entries.append(OutlineEntry(plain_title(title), target, _ncx_entries(point, path)))
    return tuple(entries)


def _nav_landmarks(root: Element, path: str) -> list[Link]:
    links = (link for nav in _nearest(root, {"nav"}) if "landmarks" in roles(nav) for link in nav.iter("a"))
    return [Link(place(path, link.get("href", "")), role) for link in links for role in roles(link)]


def _has_property(item: Element, name: str) -> bool:
    return name in item.get("properties", "").split()


def _is_skipped(block: Block) -> bool:
    return block.role not in DIVISIONS


class _Package:
    def __init__(self, container: Container) -> None:
        self.container = container
        if (rootfile := container.tree(_ROOT_FILE).find(".//rootfile")) is None:
            raise zipfile.BadZipFile("it names no package")
        path = rootfile.attrib["full-path"]
        self.path = path if container.find(path) else resolved("", path)
        self.root = container.tree(self.path)
        self.items = {item.get("id"): item for item in self.root.iter("item")}
        self.files: dict[int, str] = {}  # the place of each page's text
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

    def _read(self, item: Element, number: int, anchors: list[str]) -> list[Block]:
        path = resolved(self.path, item.attrib["href"])
        root = self.container.tree(path)
        self.files[number] = place(path, "")
        seen: set[str] = set()
        sheets = sheets_of(root, lambda address: self._sheets(path, address, seen))
        blocks = read_blocks(root, cascade(root, itertools.islice(sheets, MOST_SHEETS)), path, anchors)
        if _has_property(item, "nav") and all(block.level or _is_skipped(block) for block in blocks):
            for block in blocks:
                block.role = block.role if _is_skipped(block) else "contents"
        return blocks

    def blocks(self) -> list[Block]:
        """Read all of the text, in order. A link to a page with no text leads to the text that follows it."""
        blocks: list[Block] = []
        anchors: list[str] = []
        references = list(self.root.iter("itemref"))
        has_linear = any(each.get("linear") != "no" for each in references)
        for number, reference in enumerate(references):
            item = self.items[reference.attrib["idref"]]
            anchors.append(place(self.path, item.get("href", "").partition("#")[0]))
            page = next(filter(None, (self._read(form, number, anchors) for form in self._forms(item))), [])
            for block in page:
                block.page = number
                if has_linear and reference.get("linear") == "no":
                    block.role = block.role if _is_skipped(block) else "non-linear"
            blocks += page
        return blocks

    def navigation(self) -> tuple[list[tuple[OutlineEntry, ...]], list[Link]]:
        """The tables of contents, best first, and the landmarks. The book can be read without either."""
        items = self.items.values()
        nav = next((each for each in items if _has_property(each, "nav")), None)
        named = (self.items.get(spine.get("toc", "")) for spine in self.root.iter("spine"))
        typed = (each for each in items if "dtbncx" in each.get("media-type", ""))
        ncx = next((each for each in itertools.chain(named, typed) if each is not None), None)
        guide = self.root.iter("reference")
        landmarks = [Link(place(self.path, each.get("href", "")), each.get("type", "").lower()) for each in guide]
        tables = []
        for item, entries in ((nav, _nav_entries), (ncx, _ncx_entries)):
            if item is not None:
                with contextlib.suppress(TextError, *DAMAGE):
                    path = resolved(self.path, item.attrib["href"])
                    root = self.container.tree(path)
                    tables.append(entries(root, path))
                    landmarks += _nav_landmarks(root, path)
        return tables, landmarks


def _picture(container: Container, path: str, steps: int = 2) -> bytes:
    """Audio files hold neither a page nor SVG, so for those it is the first picture that they show."""
    data = container.head(path, _LARGEST_COVER + 1)
    if len(data) > _LARGEST_COVER:
        return b""
    if not _PICTURE.match(data) and steps and (shown := _SHOWN.search(data)):
        if not shown[1].startswith(b"data:"):
            return _picture(container, resolved(path, shown[1].decode()), steps - 1)
        data = base64.b64decode(shown[1].partition(b",")[2])
    return data if _PICTURE.match(data) else b""


def _cover_paths(package: _Package, landmarks: list[Link]) -> Iterator[str]:
    addresses = [item.get("href", "") for item in package.items.values() if _has_property(item, "cover-image")]
    for meta in package.root.iter("meta"):
        if meta.get("name") == "cover":  # it should give an item's id, but some give its address
            content = meta.get("content", "")
            addresses.append(package.items[content].get("href", "") if content in package.items else content)
    yield from (resolved(package.path, address) for address in addresses)
    yield from (unquote(each.target.partition("#")[0]) for each in landmarks if each.label == "cover")


def _cover(package: _Package, landmarks: list[Link]) -> bytes:
    for path in itertools.islice(_cover_paths(package, landmarks), _MOST_COVERS):
        with contextlib.suppress(TextError, OSError, *DAMAGE):
            if picture := _picture(package.container, path):
                return picture
    return b""


def _metadata(package: _Package, landmarks: list[Link]) -> Metadata:
    root = next(package.root.iter("metadata"), package.root)
    refinements = {(meta.get("refines"), meta.get("property"), text_of(meta)) for meta in root.iter("meta")}
    with_roles = {target for target, name, _ in refinements if name == "role"}

    def is_author(creator: Element) -> bool:
        target = f"#{creator.get('id')}"
        if target in with_roles:
            return (target, "role", "aut") in refinements
        return creator.get("opf:role", creator.get("role", "aut")) == "aut"

    titles = [each for each in root.iter("title") if text_of(each)]
    main = [each for each in titles if (f"#{each.get('id')}", "title-type", "main") in refinements] or titles
    creators = [each for each in root.iter("creator") if text_of(each)]
    names = dict.fromkeys(text_of(each) for each in list(filter(is_author, creators)) or creators)
    title = plain_title(text_of(main[0])) if main else ""
    language = next((language_tag(text_of(each)) for each in root.iter("language")), "")
    return Metadata(title, plain_title(", ".join(names)), _cover(package, landmarks), language)


def _parsed(package: _Package) -> Parsed:
    blocks, (tables, landmarks) = package.blocks(), package.navigation()
    metadata = _metadata(package, landmarks)
    # A landmark on a page of pictures says nothing of the text that follows that page.
    files = {anchor: package.files[block.page] for block in reversed(blocks) for anchor in block.anchors}
    own = {each for each in landmarks if each.target in files and each.target.startswith(files[each.target])}
    covers = {each.target for each in landmarks if each.label == "cover" and each not in own}
    for block in blocks:
        block.anchors = tuple(anchor for anchor in block.anchors if anchor not in covers)
    matter = tuple(Link(each.target, MATTER[each.label]) for each in landmarks if each in own and each.label in MATTER)
    return Parsed(blocks, metadata, tuple(tables), matter, is_markup=True)


def read_epub(source: bytes | IO[bytes] | Path, origin: str) -> Parsed:
    """`source` is an EPUB file or its contents, or a folder that one was unpacked into."""
    try:
        if isinstance(source, Path):
            return _parsed(_Package(Container(source, origin)))
        with zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as archive:
            return _parsed(_Package(Container(archive, origin)))
    except TextError:
        raise
    except DAMAGE as error:
        raise TextError(
            f"{origin} is damaged or is not an EPUB ({one_line(error)}). Give an EPUB, plain text or markdown."
        ) from error
    except OSError as error:
        raise TextError(f"A file of {origin} cannot be read ({one_line(error)}). Check its permissions.") from error
