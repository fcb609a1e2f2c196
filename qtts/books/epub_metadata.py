"""An EPUB's title, authors and cover."""

import base64
import contextlib
import itertools
import re
from collections.abc import Iterator
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from qtts.books.container import DAMAGE, Container, resolved
from qtts.books.document import Metadata
from qtts.books.navigation import Landmark
from qtts.books.package import Package, has_property
from qtts.books.titles import plain
from qtts.books.tree import text_of
from qtts.errors import TextError

_LARGEST_COVER, _MOST_COVERS = 16 << 20, 4
_PICTURE = re.compile(rb"(?s)\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP")
_SHOWN = re.compile(rb"""<(?:\w+:)?(?:img|image)\b[^<>]{0,999}?\b(?:src|href)\s*=\s*["']([^"'<]+)""")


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


def _cover_paths(package: Package, landmarks: list[Landmark]) -> Iterator[str]:
    addresses = [item.get("href", "") for item in package.items.values() if has_property(item, "cover-image")]
    for meta in package.root.iter("meta"):
        if meta.get("name") == "cover":  # it should give an item's id, but some give its address
            content = meta.get("content", "")
            addresses.append(package.items[content].get("href", "") if content in package.items else content)
    yield from (resolved(package.path, address) for address in addresses)
    yield from (unquote(each.place.partition("#")[0]) for each in landmarks if each.role == "cover")


def _cover(package: Package, landmarks: list[Landmark]) -> bytes:
    for path in itertools.islice(_cover_paths(package, landmarks), _MOST_COVERS):
        with contextlib.suppress(TextError, OSError, *DAMAGE):
            if picture := _picture(package.container, path):
                return picture
    return b""


def read_metadata(package: Package, landmarks: list[Landmark]) -> Metadata:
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
    return Metadata(plain(text_of(main[0])) if main else "", plain(", ".join(names)), _cover(package, landmarks))
