"""What markdown says of a book's structure: its headings and its front matter."""

import html
import re

from qtts.books.document import Metadata
from qtts.books.lines import LITERAL, Lines
from qtts.books.outline import Heading

_ATX = re.compile(r"\ufeff? {0,3}(#{1,6})[ \t]")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_NOT_A_TITLE = re.compile(r"[-*+>|] |\d+\) |.*[.,;:]$|\W*$")
_MARKS = re.compile(
    r"""(?x) \\(?P<kept>\W) | `(?P<code>[^`]+)` | \[\^[^\]]*\] | \[(?:voice|pause):[^\]]*\] | \{\#[^{}]*\}
    | !?\[(?P<link>[^\]]*)\]\([^()]*\) | </?(?:a|b|i|em|strong|span|img|br|code|sup|small)\b[^<>]*>
    | (?<!\w)[*_~]+(?=\S) | (?<=\S)[*_~]+(?!\w)"""
)
_KEYS = {"title", "author", "authors", "date", "tags", "layout", "lang", "description", "draft", "aliases", "slug"}
_LONGEST_TITLE, _LONGEST_FRONT_MATTER = 500, 20_000


def _plain(title: str) -> str:
    title = re.sub(r"\s#+$", "", title[:_LONGEST_TITLE])
    title = _MARKS.sub(lambda found: found["kept"] or found["code"] or (found["link"] or "").strip("*_`"), title)
    return " ".join(html.unescape(title).split())


def find_headings(lines: Lines) -> list[Heading]:
    found = []
    for at in lines.filled():
        line = lines[at]
        if line != LITERAL and (hashes := _ATX.match(lines.raw[at])):
            found.append(Heading(at, len(hashes[1]), _plain(line.lstrip("#"))))
        elif _UNDERLINE.fullmatch(lines[at + 1]) and lines[at - 1] in ("", LITERAL) and len(line) < 120:
            is_ruled_to_fit = len(lines[at + 1]) == len(line) and line != LITERAL
            if is_ruled_to_fit or not _NOT_A_TITLE.match(line):
                found.append(Heading(at, 1 if lines[at + 1][0] == "=" else 2, _plain(line)))
    return [each for each in found if each.title]


def _names(value: object) -> str:
    """An author may be a name, a record with a name, or a list of either."""
    names = [
        each.get("name") if isinstance(each, dict) else each for each in (value if isinstance(value, list) else [value])
    ]
    return ", ".join(" ".join(each[:_LONGEST_TITLE].split()) for each in names if isinstance(each, str))


def front_matter(lines: Lines) -> tuple[int, Metadata]:
    """How many lines of YAML open the text, and what they say."""
    end = next((at for at in lines.filled(1) if lines[at] in ("---", "...")), 0) if lines[0] == "---" else 0
    if not end or len(source := "".join(lines.raw[1:end])) > _LONGEST_FRONT_MATTER:
        return 0, Metadata()
    import yaml

    try:
        fields = yaml.load(source, yaml.BaseLoader)  # it makes only strings, so "1984" stays a title
    except (yaml.YAMLError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or not _KEYS.intersection(key.lower() for key in fields):
        return 0, Metadata()
    fields = {key.lower(): value for key, value in fields.items()}
    return end + 1, Metadata(_names(fields.get("title")), _names(fields.get("author") or fields.get("authors")))
