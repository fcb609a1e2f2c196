"""The lines that start chapters in plain text."""

import itertools
import re
import statistics
from typing import NamedTuple

from qtts.books.contents import entry_keys, has_page_number, title_key
from qtts.books.labels import Label, label_of
from qtts.books.lines import LITERAL, Lines, ends_sentence
from qtts.books.matter import kind_of_title

_SECTION = re.compile(r"\d+\.\d")
_SHORT = 55  # characters; a longer line may be one of a wrapped paragraph


class _Heading(NamedTuple):
    at: int
    end: int
    label: Label
    title: str


def _paragraph(lines: Lines, at: int) -> list[str]:
    """Its first four lines at most, which is more than a heading has."""
    return list(itertools.takewhile(bool, (lines[at + ahead] for ahead in range(4))))


def _is_title(text: str) -> bool:
    """As opposed to a short first paragraph."""
    if text == LITERAL or not text.lstrip("_*")[:1].isalnum() or text[0].islower() or label_of(text):
        return False
    if text.isupper():
        return len(text) < 200
    words = [word for word in text.split() if len(word) > 3]
    is_in_capitals = len(words) > 1 and all(word[0].isupper() for word in words)
    return len(text) < 80 and text[-1] not in ",:;—-，" and (is_in_capitals or not ends_sentence(text))


def _heading(lines: Lines, at: int) -> _Heading | None:
    line, above = lines[at], lines[at - 1]
    if not (label := label_of(line)) or line[0].islower() or has_page_number(label.title):
        return None
    paragraph, title = _paragraph(lines, at), label.title
    if title[:1].islower() or title.startswith(tuple(",;()'’，")) or title.endswith((",", ";", "。")):
        return None
    if title and not line.isupper() and ends_sentence(title) and not (label.is_set_off and len(line) < 80):
        return None
    if line[0].isdigit() and label.kind == "numeral" and title.endswith(".") and not title.isupper():
        return None
    if above:  # then it could be the end of a wrapped sentence, or an item of a list
        is_ended = ends_sentence(above) or above.isupper() or not above.isascii() or len(above) < 30
        if label.kind == "numeral" or not is_ended or len(line) > _SHORT or above[-1] in ",:":
            return None
    rest = " ".join(paragraph[1:])
    if len(paragraph) == 1:
        size = 1
    elif len(paragraph) < 4 and (rest.isupper() or (not title and _is_title(rest))) and not label_of(paragraph[1]):
        size = len(paragraph)
    elif label.kind == "numeral" or rest[0].islower() or (len(line) > _SHORT and not line.isupper()):
        return None
    else:
        size = 1
    words, end = paragraph[:size], at + size
    if not title and len(paragraph) == 1 and label.kind != "name":
        below = next(lines.filled(end), end)
        if 0 < len(following := _paragraph(lines, below)) < 4 and _is_title(text := " ".join(following)):
            has_text = next(lines.filled(below + len(following)), None) is not None
            if has_text and (len(following) == 1 or text.isupper()):
                words, end = [line, text], below + len(following)
    if not title and len(words) > 1 and words[0][-1].isalnum():
        words[0] += ":"
    return _Heading(at, end, label, " ".join(" ".join(each.strip("*_") for each in words).split()))


def _in_sequence(headings: list[_Heading], parts: list[_Heading], *, restarts: bool) -> list[_Heading]:
    found: list[_Heading] = []
    due = 1
    for each in sorted(headings + parts):
        if each.label.kind == "part":
            restarts = True
        elif each.label.number == str(due) or (each.label.number == "1" and restarts):
            found.append(each)
            due = int(each.label.number) + 1
    return found


def _numerals(lines: Lines, headings: list[_Heading], parts: list[_Heading]) -> list[_Heading]:
    """Lists and pages are numbered too, but a list's items are short and a page may end in mid-sentence."""
    titled = _in_sequence([each for each in headings if each.label.title], parts, restarts=False)
    lone = _in_sequence([each for each in headings if not each.label.title], parts, restarts=True)
    is_like_list = any(lines[each.at][0].isdigit() and not each.title.isupper() for each in titled)
    for found, least in ((titled, 1500 if is_like_list else 100), (lone, 100)):
        pairs = list(itertools.pairwise(found))
        if pairs and statistics.median(sum(map(len, lines.bare[a.end : b.at])) for a, b in pairs) >= least:
            before = [next(filter(None, reversed(lines.bare[a.at : b.at]))) for a, b in pairs]
            if found is titled or sum(line[-1].islower() or line[-1] == "," for line in before) * 3 <= len(pairs):
                return found
    return []


def _is_set_apart(lines: Lines, at: int) -> bool:
    """In capitals, under four blank lines and close above its text, as Project Gutenberg sets a heading."""
    end = at + len(_paragraph(lines, at))
    is_apart = not any(lines.bare[at - 4 : at]) and any(lines.bare[end : end + 3])
    return is_apart and lines[at].isupper() and lines[at][0].isalpha() and not lines[at].startswith(("THE END", "FIN"))


def find_chapter_lines(lines: Lines, contents: list[range]) -> dict[int, str]:
    """Each chapter's title, by the number of its first line."""
    listed = {at for each in contents for at in each}
    headings = [each for at in lines.filled() if at not in listed and (each := _heading(lines, at))]
    chapters, parts, numerals, names = (
        [each for each in headings if each.label.kind == kind] for kind in ("chapter", "part", "numeral", "name")
    )
    starts = {each.at for each in chapters}
    in_list = {
        at for each in chapters if (below := next(lines.filled(each.at + 1), 0)) in starts for at in (each.at, below)
    }
    chapters = [each for each in chapters if each.at not in in_list] or _numerals(lines, numerals, parts)
    numbered = sorted(chapters + parts) if chapters or len(parts) > 1 else []
    is_book = bool(numbered or contents) or sum("log" in each.label.number for each in names) > 1
    found = {each.at: each.title for each in numbered + names} if is_book else {}
    taken = listed | {at for each in numbered for at in range(each.at, each.end)}
    entries = {key for at in listed if not _SECTION.match(lines[at]) for key in entry_keys(lines[at])}
    entries -= {key for each in numbered for key in entry_keys(each.title)}
    for at in lines.filled(contents[0].stop if contents else 0) if is_book else ():
        if (
            at not in taken
            and not lines[at - 1]
            and (not lines[at + 1] or lines[at + 1].isupper())
            and len(lines[at]) < 100
        ):
            is_among_numbered = bool(numbered) and numbered[0].at < at < numbered[-1].at
            is_appended = bool(numbered) and at > numbered[-1].at and _is_set_apart(lines, at)
            if not is_among_numbered and (title_key(lines[at]) in entries or kind_of_title(lines[at]) or is_appended):
                entries.discard(title_key(lines[at]))
                found[at] = " ".join(" ".join(_paragraph(lines, at)).strip("*_").split())
    return found
