"""Plain text and markdown as a book."""

import re

from qtts.books.document import Chapter, Document

_HEADING = re.compile(r"(?m)^(?:#{1,2} +(\S.*)|((?:CHAPTER|Chapter) [\dIVXLC]+(?:[.:].*)?)\r?$)")


def read_plain(text: str) -> Document:
    found = list(_HEADING.finditer(text))
    if len(found) < 2:
        return Document([Chapter("", text)])
    starts, titles = [0, *(each.start() for each in found)], ["", *((each[1] or each[2]).strip() for each in found)]
    parts = zip(titles, starts, [*starts[1:], len(text)], strict=True)
    return Document([Chapter(title, text[start:end]) for title, start, end in parts if text[start:end].strip()])
