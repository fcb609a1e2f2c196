"""Finding a table of contents in plain text. Its entries have page numbers, or come again as headings."""

import itertools
import re
from collections.abc import Iterator

from qtts.books.labels import label_of
from qtts.books.lines import Lines
from qtts.books.matter import kind_of_title

_PAGE = re.compile(r"(?:\. ?\. ?|…|\s\s|\t)(?:\d{1,4}|[ivxlc]{1,8})$")
_LINK = re.compile(r"(?:[-*+]|[\d.]+)?\s*\[.*\]\(#[^()]*\)$")
_LONGEST_ENTRY = 200
_MOST_BETWEEN = 300  # characters between two entries, such as a chapter's summary


def has_page_number(line: str) -> bool:
    return bool(_PAGE.search(line[-14:]))


def title_key(line: str) -> str:
    """The same for an entry and its heading."""
    return re.sub(r"[\W_]+", "", _PAGE.sub("", line)).casefold()


def entry_keys(line: str) -> set[str]:
    if len(line) > _LONGEST_ENTRY:
        return set()
    keys = {title_key(line)}
    if not (label := label_of(line.lstrip("#-*+ "))) or label.title:
        keys.add(title_key(re.sub(r" \d{1,4}$", "", line)))  # a PDF may have only a space before the page number
    if label:
        keys |= {title_key(label.title), f"{label.kind} {label.number}"}
    return keys - {""}


def _is_bare_list(lines: Lines, at: int) -> bool:
    """Whether three chapter lines follow one another here."""
    kinds = (label and label.kind for label in (label_of(lines[each]) for each in lines.filled(at)))
    return all(kind == "chapter" for kind in itertools.islice(itertools.chain(kinds, [None]), 3))


def _end(lines: Lines, first: int, last_seen: dict[str, int]) -> tuple[int, int]:
    """The line after the last entry, and how many entries there are."""

    def is_entry(at: int) -> bool:
        line = lines[at]
        comes_again = any(last_seen.get(key, 0) > at for key in entry_keys(line))
        return comes_again or has_page_number(line) or (len(line) < 500 and bool(_LINK.match(line)))

    opening: set[str] = set()
    seen: set[str] = set()
    end, count, between = first, 0, 0
    for at in lines.filled(first):
        label = label_of(lines[at])  # two chapters may share a title
        keys = {f"{label.kind} {label.number}"} if label and label.kind == "chapter" else entry_keys(lines[at])
        if lines[at].startswith("#") or between > _MOST_BETWEEN:
            break
        if keys & seen and not has_page_number(lines[at]):  # the book has begun, unless each part counts anew
            following = itertools.islice(lines.filled(at + 1), 3)
            if keys & opening or any(len(lines[each]) > 55 and not is_entry(each) for each in following):
                break
        if is_entry(at):
            end, count, between, opening = at + 1, count + 1, 0, opening or keys
            seen |= keys
        else:
            between += max(len(lines[at]), 30)
    return end, count


def find_contents(lines: Lines) -> Iterator[tuple[range, str]]:
    """The lines of each list, and its heading if it has one."""
    last_seen: dict[str, int] | None = None
    done = 0
    for at in lines.filled():
        if at < done or len(lines[at]) > _LONGEST_ENTRY:
            continue
        has_heading = len(lines[at]) < 40 and kind_of_title(lines[at]) == "contents"
        if has_heading and lines[at][0].islower():
            continue
        if has_heading or _is_bare_list(lines, at):
            if last_seen is None:
                last_seen = {key: each for each in lines.filled() for key in entry_keys(lines[each])}
            end, count = _end(lines, at + has_heading, last_seen)
            if count >= 2:
                yield range(at, end), lines[at].strip("#*_.: ") if has_heading else ""
                done = end
