"""A book as every reader gives it, whatever file it came from."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Chapter:
    """Its texts are what a model is given, so they are markdown, and start with the chapter's heading if it has one."""

    title: str  # plain text; empty if the book gives none
    text: str  # without its notes
    with_notes: str | None = None  # with each note after its paragraph; None if that is the same
    skipped: str | None = None  # what it is, such as "contents", if a narrator would not read it

    def spoken(self, footnotes: bool) -> str:
        return self.with_notes if footnotes and self.with_notes is not None else self.text


@dataclass(frozen=True)
class Metadata:
    title: str = ""
    author: str = ""
    cover: bytes = field(default=b"", repr=False)  # the contents of a picture file


@dataclass(frozen=True)
class Document:
    chapters: list[Chapter]  # all of its text, in reading order
    metadata: Metadata = Metadata()
