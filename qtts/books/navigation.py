"""What a book says of its own structure: its table of contents, its headings and its landmarks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from qtts.books import titles
from qtts.books.container import place
from qtts.books.prose import Block
from qtts.books.tree import roles, text_of

_LONGEST_TITLE_PAGE = 300  # characters under a subtitle


@dataclass
class Entry:
    title: str
    place: str = ""
    children: list["Entry"] = field(default_factory=list)
    start: int = -1  # the index of its first block, once that is known

    def all(self) -> Iterator["Entry"]:
        yield self
        for child in self.children:
            yield from child.all()


@dataclass(frozen=True)
class Landmark:
    role: str
    place: str


def _nearest(element: Element, tags: set[str], stop: str = "") -> Iterator[Element]:
    """The descendants with one of the tags, without looking inside those or inside `stop`."""
    for child in element:
        if child.tag in tags:
            yield child
        elif child.tag != stop:
            yield from _nearest(child, tags, stop)


def nav_entries(root: Element, path: str) -> list[Entry]:
    """From an EPUB 3 navigation document."""

    def entry(item: Element) -> Entry:
        link = next(_nearest(item, {"a"}, "li"), None)
        label = next(_nearest(item, {"span"}, "li"), Element("span")) if link is None else link
        described = (each.get("title") or each.get("alt", "") for each in label.iter())
        title = text_of(label) or next(filter(None, described), item.text or "")
        target = place(path, label.attrib["href"]) if label.get("href") else ""
        return Entry(titles.plain(title), target, [entry(each) for each in _nearest(item, {"li"})])

    navs = list(root.iter("nav"))
    tables = [nav for nav in navs if "toc" in roles(nav)] or [nav for nav in navs if not list(roles(nav))]
    return [entry(item) for nav in tables[:1] for item in _nearest(nav, {"li"})]


def ncx_entries(root: Element, path: str) -> list[Entry]:
    """From EPUB 2's table of contents."""
    entries = []
    for point in _nearest(root, {"navpoint"}):
        title = next(map(text_of, _nearest(point, {"navlabel"}, "navpoint")), "")
        address = next((each.get("src") for each in _nearest(point, {"content"}, "navpoint")), "")
        entries.append(Entry(titles.plain(title), place(path, address) if address else "", ncx_entries(point, path)))
    return entries


def nav_landmarks(root: Element, path: str) -> list[Landmark]:
    links = (link for nav in _nearest(root, {"nav"}) if "landmarks" in roles(nav) for link in nav.iter("a"))
    return [Landmark(role, place(path, link.get("href", ""))) for link in links for role in roles(link)]


def guide_landmarks(package: Element, path: str) -> list[Landmark]:
    references = package.iter("reference")
    return [Landmark(each.get("type", "").lower(), place(path, each.get("href", ""))) for each in references]


def _is_subtitle(blocks: list[Block], at: int, is_after_title: bool) -> bool:
    """Whether a heading only goes on from the one before it, as the author's name does on a title page."""
    block, before = blocks[at], blocks[at - 1]
    if not (at and before.level and before.page == block.page):
        return False
    if any(pattern.match(block.text) for pattern in (titles.CHAPTER, titles.PART, titles.CONTENTS)):
        return False
    if titles.CREDIT.match(block.text) or before.text.lower() == "by":
        return True
    size = 0
    for later in range(at + 1, len(blocks)):
        if size > _LONGEST_TITLE_PAGE:
            return False
        if level := blocks[later].level:
            return block.text.lower().startswith("by ") or (is_after_title and 1 < level < block.level)
        size += len(blocks[later].text)
    return False


def heading_entries(blocks: list[Block]) -> list[Entry]:
    """The table of contents that the headings imply."""
    top = Entry("")
    parents, last = [(0, top)], top
    for at, block in enumerate(blocks):
        if not block.level or block.is_note or block.matter:
            continue
        if _is_subtitle(blocks, at, is_after_title=parents[-1][0] == 1):
            continue
        title = titles.plain(block.text)
        is_numbered = titles.CHAPTER.match(title) or titles.PART.match(title)
        is_bare = titles.BARE_NUMBER.match(last.title) and not titles.BARE_NUMBER.match(title)
        if is_bare and last.start == at - 1 and not is_numbered and not titles.SECTION.match(title):
            last.title = titles.joined(last.title, title)  # "Chapter 1", and then its name
            continue
        while parents[-1][0] >= block.level:
            parents.pop()
        last = Entry(title, start=at)
        parents[-1][1].children.append(last)
        parents.append((block.level, last))
    return top.children
