"""Which chapters of a book are read, and with what text."""

import itertools
import logging
import numbers
import re
from collections.abc import Iterable
from dataclasses import dataclass

from qtts.books.document import Chapter, Document
from qtts.errors import OptionError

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


@dataclass(frozen=True)
class Selection:
    """Chapters are numbered from 1, those that are skipped included."""

    chapters: dict[int, Chapter]  # all of them
    read: frozenset[int]
    footnotes: bool
    is_chosen: bool  # by number

    @classmethod
    def of(
        cls,
        document: Document,
        chapters: str | Iterable[int] | None = None,
        read_all: bool = False,
        footnotes: bool = False,
    ) -> "Selection":
        numbered = dict(enumerate(document.chapters, 1))
        if chapters is not None:
            read = _numbers(chapters, len(numbered))
        else:
            # Notes that no paragraph cites have no other place.
            wanted = (None, "notes") if footnotes else (None,)
            read = {number for number, chapter in numbered.items() if read_all or chapter.skipped in wanted}
            read = read or set(numbered)  # a whole book is never skipped
        return cls(numbered, frozenset(read), footnotes or read_all, chapters is not None)

    @property
    def is_part(self) -> bool:
        """Whether a chapter is left out that would be read if none were chosen."""
        return not self.read >= self.of(Document(list(self.chapters.values()))).read

    @property
    def titles(self) -> dict[int, str]:
        return {number: chapter.title for number, chapter in self.chapters.items()}

    def text(self, number: int) -> str:
        return self.chapters[number].spoken(self.footnotes)

    def whole_text(self, *, pauses: bool = True) -> str:
        between = f"\n\n[pause:{CHAPTER_SECONDS}]\n\n" if pauses else "\n\n"
        texts = [self.text(number) for number in sorted(self.read)]
        return texts[0] if len(texts) == 1 else between.join(filter(str.strip, texts))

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
        if not self.footnotes and any(chapter.spoken(True) != chapter.text for chapter in read):
            log.info("Leaving out the footnotes. --footnotes reads each after its paragraph.")
