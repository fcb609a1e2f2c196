"""Which chapters of a book are read, and with what text."""

import itertools
import logging
import numbers
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from qtts.books.document import Block, Chapter, Document
from qtts.errors import OptionError
from qtts.text.pieces import Verbatim, voices_named

log = logging.getLogger("qtts")
CHAPTER_SECONDS = 2.0  # between chapters
_RANGE = re.compile(r"(\d{1,9})(?:\s*([-–])\s*(\d{1,9})?)?")
_MOST_NAMED = 12


def _numbers(chapters: str | Iterable[int], count: int) -> set[int]:
    ranges = []
    if isinstance(chapters, str):
        for part in chapters.strip(" ,").split(","):
            if not (found := _RANGE.fullmatch(part.strip())):
                raise OptionError(f"chapters must be numbers and ranges such as 3-5,9 or 12-, not {chapters!r:.60}.")
            first, dash, last = found.groups()
            ranges.append((int(first), int(last or (count if dash else first))))
    else:
        given = list(chapters) if isinstance(chapters, Iterable) else [chapters]
        if not given or not all(isinstance(each, numbers.Integral) for each in given):
            raise OptionError(f"chapters must be whole numbers, or a text such as '3-5,9', not {chapters!r:.60}.")
        ranges = [(int(each), int(each)) for each in given]
    for first, last in ranges:
        if wrong := [each for each in (first, last) if not 1 <= each <= count]:
            raise OptionError(f"There is no chapter {wrong[0]}: this book has 1 to {count}. See --list-chapters.")
        if first > last:
            raise OptionError(f"The chapters {first}-{last} run backwards. Write {last}-{first}.")
    return set(itertools.chain.from_iterable(range(first, last + 1) for first, last in ranges))


def words_of(blocks: Iterable[Block]) -> str:
    """Give the text of the blocks, with none of the planner's marks."""
    from qtts.text.clean.marks import without_marks

    texts = (block.text if block.kind == "unread" else without_marks(block.text).strip() for block in blocks)
    return "\n\n".join(filter(None, texts))


def _pieces(blocks: list[Block]) -> Iterator[str]:
    """What the planner takes. Each block is followed by the break that its kind calls for."""
    from qtts.text.clean.marks import LINE, PARAGRAPH, RULE

    for block, following in itertools.zip_longest(blocks, blocks[1:]):
        if block.kind == "unread":
            yield block.text
        elif block.kind == "rule":
            yield Verbatim(RULE)
        else:
            text = block.text.replace("\n", LINE) if block.kind == "code" else block.text
            is_listed = following and following.kind == block.kind and block.kind in ("item", "row")
            yield Verbatim(text + (LINE if is_listed else PARAGRAPH))


@dataclass(frozen=True)
class Selection:
    """Chapters are numbered from 1, those that are skipped included."""

    chapters: dict[int, Chapter]  # all of them
    read: frozenset[int]
    footnotes: bool
    is_chosen: bool  # by number
    skip_code: bool = False

    @classmethod
    def of(
        cls,
        document: Document,
        chapters: str | Iterable[int] | None = None,
        read_all: bool = False,
        footnotes: bool = False,
        skip_code: bool = False,
    ) -> "Selection":
        numbered = dict(enumerate(document.chapters, 1))
        if chapters is not None:
            read = _numbers(chapters, len(numbered))
        else:
            # Notes that no paragraph cites have no other place.
            wanted = (None, "notes") if footnotes else (None,)
            read = {number for number, chapter in numbered.items() if read_all or chapter.skipped in wanted}
            read = read or set(numbered)  # a whole book is never skipped
        return cls(numbered, frozenset(read), footnotes or read_all, chapters is not None, skip_code)

    @property
    def is_part(self) -> bool:
        """Whether a chapter is left out that would be read if none were chosen."""
        return not self.read >= self.of(Document(list(self.chapters.values()))).read

    @property
    def titles(self) -> dict[int, str]:
        return {number: chapter.title for number, chapter in self.chapters.items()}

    def blocks(self, number: int) -> list[Block]:
        spoken = self.chapters[number].spoken(self.footnotes)
        return [block for block in spoken if not (self.skip_code and block.kind == "code")]

    def text(self, number: int) -> str:
        return words_of(self.blocks(number))

    def whole_text(self) -> str:
        texts = [self.text(number) for number in sorted(self.read)]
        return texts[0] if len(texts) == 1 else "\n\n".join(filter(str.strip, texts))

    def pieces(self, number: int) -> Iterator[str]:
        return _pieces(self.blocks(number))

    def all_pieces(self) -> Iterator[str]:
        """Give the pieces of the chapters that are read, with a pause between each two chapters."""
        from qtts.text.clean.marks import pause_mark

        for at, number in enumerate(number for number in sorted(self.read) if self.text(number).strip()):
            yield from [Verbatim(pause_mark(CHAPTER_SECONDS))] if at else []
            yield from self.pieces(number)

    def voices(self) -> list[str]:
        """The names in tags, found without planning. A voice goes on into the chapters after its tag."""
        from qtts.text.clean.marks import VOICE

        names, last = list[str](), ""
        for number in range(1, max(self.read, default=0) + 1):
            for block in self.blocks(number):
                if block.kind == "unread":
                    found = voices_named(block.text, self.skip_code) if "[" in block.text else []
                else:
                    found = block.text.split(VOICE)[1::2]
                if number in self.read:
                    names += found if block.text.startswith(VOICE) else [last, *found]
                last = found[-1] if found else last
        return list(dict.fromkeys(filter(None, names)))

    def announce(self) -> None:
        """Name what is left out without the user's having asked for that."""
        skipped = [] if self.is_chosen else [number for number in self.chapters if number not in self.read]
        for number in skipped[:_MOST_NAMED]:
            chapter = self.chapters[number]
            title = f' "{chapter.title}"' if chapter.title else ""
            log.info("Skipping chapter %d%s: %s.", number, title, chapter.skipped)
        if skipped:
            more = f"Skipping {len(skipped) - _MOST_NAMED} more, which --list-chapters shows. "
            log.info("%s--read-all reads everything.", more if len(skipped) > _MOST_NAMED else "")
        read = (self.chapters[number] for number in self.read)
        if not self.footnotes and any(len(chapter.spoken(False)) < len(chapter.blocks) for chapter in read):
            log.info("Leaving out the footnotes. --footnotes reads each after its paragraph.")
