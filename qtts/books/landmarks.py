"""Finding what a narrator skips where no element says so: from a book's landmarks, and from runs of links."""

import itertools
from collections.abc import Container, Iterable, Iterator

from qtts.books import titles
from qtts.books.navigation import Landmark
from qtts.books.prose import Block
from qtts.books.semantics import MATTER

_LONGEST_ENTRY = 200  # characters in a line of a table of contents
_FEWEST_ENTRIES = 3


def _mark_landmark(blocks: list[Block], start: int, matter: str, starts: Container[int]) -> int:
    """A landmark has no end, so this stops at the first sign of something else, and gives that block's index."""
    is_list, has_body = matter == "contents" or matter.startswith("list"), False
    for at in range(start, len(blocks)):
        block = blocks[at]
        is_next = at in starts or block.page != blocks[start].page or block.division
        is_prose = is_list and len(block.text) > _LONGEST_ENTRY and not block.links
        if (at > start and is_next) or is_prose or (block.level and has_body and matter not in ("index", "notes")):
            return at
        has_body |= not block.level
        if block.matter in (None, "non-linear"):
            block.matter = matter
            block.is_note |= matter == "notes"
    return len(blocks)


def _runs_of_links(blocks: list[Block]) -> Iterator[range]:
    """Short lines with links. One line with none, such as the name of a part, does not end a run."""
    run = range(0)
    for at, block in enumerate(blocks):
        is_short = len(block.text) <= _LONGEST_ENTRY * max(len(block.links), 1)
        is_text = not is_short or block.citations or block.is_note or (block.level and block.anchors)
        if run and (is_text or at > run.stop + 1 or block.page != blocks[run.start].page):
            yield run
            run = range(0)
        if block.links and not is_text:
            run = range(run.start if run else at, at + 1)
    yield run


def _mark_linked_contents(blocks: list[Block], places: dict[str, int], starts: Container[int]) -> None:
    for run in _runs_of_links(blocks):
        targets = {places.get(link, -1) for at in run for link in blocks[at].links}
        chapters = [at for at in targets if at >= run.stop and (at in starts or blocks[at].level)]
        words = sum(len(blocks[at].text) for at in run)
        # Prose that points ahead to chapters says much more than their names.
        is_bare = words <= sum(2 * len(blocks[at].text[:_LONGEST_ENTRY]) + 30 for at in chapters)
        if len(chapters) >= max(_FEWEST_ENTRIES, len(targets) / 2) and is_bare:
            for at in run:
                blocks[at].matter = blocks[at].matter or "contents"


def mark_matter(
    blocks: list[Block], places: dict[str, int], landmarks: Iterable[Landmark], starts: Container[int]
) -> None:
    """`starts` has the first block of each chapter."""
    reached = 0
    known = (each for each in landmarks if each.role in MATTER and each.place in places)
    for landmark in sorted(known, key=lambda each: places[each.place]):
        start = places[landmark.place]
        is_in_its_file = blocks[start].file == landmark.place.partition("#")[0]  # and not past a page of pictures
        if start >= reached and is_in_its_file and blocks[start].matter in (None, "non-linear"):
            reached = _mark_landmark(blocks, start, MATTER[landmark.role], starts)
    _mark_linked_contents(blocks, places, starts)
    for block, after in itertools.pairwise(blocks):
        if block.page == after.page and not block.matter and titles.CONTENTS.match(block.text):
            block.matter = after.matter
