"""Plain text and markdown. A library finds the blocks, and the cleaner of streamed text takes the marks out of each."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from markdown_it import MarkdownIt

from qtts.books.document import Block, Kind, Link, Metadata, Parsed
from qtts.text.clean.marks import LINE, PARAGRAPH, RULE
from qtts.text.clean.markup import Cleaner
from qtts.text.clean.typography import composed, normalised, without_readings
from qtts.text.clean.whole import FENCED, settled
from qtts.text.tokens import words

_FRONT_MATTER = re.compile(r"---[ \t]*\n((?s:.){0,20000}?)\n(?:---|\.\.\.)[ \t]*\n")
_KEYS = words("title author authors date tags layout lang language description draft aliases slug")
_LONGEST_TITLE, _LONGEST_NOTE = 500, 20_000  # the bracket that closes a longer note is more likely a stray one

_AOZORA_LEGEND = re.compile(r"(?m)^-{20,}\n【テキスト中に現れる記号について】\n(?:.*\n){1,40}?-{20,}$")
_AOZORA_HEADING = re.compile(r"(?m)^(?=.{0,300}［＃[^［］\n]{0,200}([大中小])見出し］)(.*)$")
_AOZORA_REMARK = re.compile(r"※?［＃(?:[^［］\n]|［[^［］\n]{0,200}］){0,400}］")

_NOTE = "\x05"  # stands around the number of a note that was taken out here
_NOTE_PART = re.compile(
    rf"{FENCED}|^ {{0,3}}\[(?P<name>\^[^\s\[\]]{{1,80}})\]:"
    r"(?P<body>.*(?:\n(?!#|\[\^|---|```|~~~) *\S.*|\n(?:[ \t]*+\n)*+(?:    |\t).*)*+)"
    r"|(?<![\\`])\[(?P<opens>(?i:Footnote|Fu(?:ß|ss)note|Voetnoot) ?(?P<label>[\w*†-]{0,8}):)?|\]",
    re.MULTILINE,
)
_NOTE_MARK = re.compile(rf"(?<![\\`])\[(\^[^\s\[\]]{{1,80}}|[\w*†-]{{1,8}})\](?!\()|{_NOTE}(\d+){_NOTE}")
_INNER_LINK = re.compile(r"\[([^\[\]\n]{1,300})\]\(#([^\s()]{1,300})\)")
_HEADING_ID = re.compile(r"\{#([^{}\s]{1,200})\}")
_NOT_A_TITLE = re.compile(r"[>|] |.*[.,;:]$|\W*$")
_NUMBERED = re.compile(r"(?m)^[ \t>]*\d{1,2}(?=[.)][ \t])")
_FULL_LINE = re.compile(r".{40}[^\W\d_],?\n")
_BREAK = re.compile(rf"[{LINE}{PARAGRAPH}]|(?<![^\n{LINE}{PARAGRAPH}]) *({re.escape(RULE)})")


def _names(value: object) -> str:
    """An author may be a name, a record with a name, or a list of either."""
    listed = value if isinstance(value, list) else [value]
    names = [each.get("name") if isinstance(each, dict) else each for each in listed]
    return ", ".join(" ".join(each[:_LONGEST_TITLE].split()) for each in names if isinstance(each, str))


def _metadata(source: str) -> Metadata | None:
    """What the YAML between the rules that open a text says, if it is front matter."""
    import yaml

    try:
        fields = yaml.load(source, yaml.BaseLoader)  # it makes only strings, so "1984" stays a title
    except (yaml.YAMLError, RecursionError):
        return None
    fields = {key.lower(): value for key, value in fields.items()} if isinstance(fields, dict) else {}
    if not _KEYS.intersection(fields):
        return None
    author, language = fields.get("author") or fields.get("authors"), fields.get("lang") or fields.get("language")
    return Metadata(_names(fields.get("title")), _names(author), language=_names(language))


def _from_aozora(text: str) -> str:
    """Aozora Bunko's headings become markdown's. Its remarks for the typesetter go, with the key to them."""
    text = without_readings(_AOZORA_LEGEND.sub("", text))
    if "［＃" in text:
        text = _AOZORA_HEADING.sub(lambda found: f"{'#' * ('大中小'.index(found[1]) + 1)} {found[2]}", text)
    return _AOZORA_REMARK.sub("", text)


def _take_notes(text: str) -> tuple[str, list[tuple[str, str]]]:
    """The text with a number in the place of each note, and the label and the words of each."""
    spans: list[tuple[int, int, str, slice]] = []
    opened: list[re.Match[str]] = []
    for found in _NOTE_PART.finditer(text):
        if found["name"]:
            spans.append((*found.span(), found["name"], slice(*found.span("body"))))
        elif found[0][0] == "[":
            opened.append(found)
        elif found[0] == "]" and opened:
            start = opened.pop()
            if start["opens"] and found.end() - start.start() < _LONGEST_NOTE:
                spans.append((start.start(), found.end(), start["label"], slice(start.end(), found.start())))
    parts, notes, at = [], list[tuple[str, str]](), 0
    for first, end, label, body in sorted(spans):
        if first >= at:
            parts.append(f"{text[at:first]}{_NOTE}{len(notes)}{_NOTE}")
            notes.append((label, "\n".join(map(str.strip, text[body].split("\n")))))
            at = end
    return "".join(parts) + text[at:], notes


def _without_false_item(run: str) -> str:
    """A lone number after a full line that ends in mid-sentence was brought there by the wrapping."""
    numbers = list(_NUMBERED.finditer(run))
    if len(numbers) == 1 and _FULL_LINE.fullmatch(run, max(0, numbers[0].start() - 42), numbers[0].start()):
        return f"{run[: numbers[0].end()]}\\{run[numbers[0].end() :]}"
    return run


def _spans(text: str) -> Iterator[tuple[Kind, str, int]]:
    """The kind, the source and the level of each block."""
    # Indents are no code in a novel. Quotations, tables and definitions need no more than the cleaner does.
    parser = MarkdownIt("zero").enable(["fence", "heading", "lheading", "hr", "list"]).disable(["inline", "text_join"])
    tokens, lines, at = parser.parse(text), text.split("\n"), 0

    def between(first: int, end: int) -> Iterator[tuple[Kind, str, int]]:
        for is_filled, run in itertools.groupby(lines[first:end], lambda line: bool(line.strip())):
            if is_filled:
                yield "paragraph", "\n".join(run), 0

    for index, token in enumerate(tokens):
        if not token.map or token.type not in ("fence", "heading_open", "paragraph_open"):
            continue
        first, end = token.map
        yield from between(at, first)  # rules, empty items, and whatever is nested too deep for the parser
        at, source = end, "\n".join(lines[first:end])
        if token.type == "fence":
            yield "code", f"```\n{token.content}", 0
        elif token.type == "heading_open" and _is_heading(token.markup, lines[first:end]) and not token.level:
            yield "heading", f"# {tokens[index + 1].content}", int(token.tag[1])
        elif index and tokens[index - 1].type == "list_item_open" and len(tokens[index - 1].info) <= 2:
            around = [each.type for each in (tokens[index - 2], *tokens[index + 4 : index + 5])]
            is_alone = around == ["ordered_list_open", "ordered_list_close"]  # as "2. Kapitel" is
            yield "paragraph" if is_alone else "item", source, 0
        else:
            yield from between(first, end)
    yield from between(at, len(lines))


def _is_heading(markup: str, lines: list[str]) -> bool:
    """Plain text also draws a line under the end of a paragraph, and indented code has comments."""
    if markup[0] == "#":
        return not lines[0].startswith(("    ", "\t"))
    title, underline = lines[0].strip(), lines[-1].strip()
    if len(lines) > 2 or len(underline) < 3 or len(title) >= 120:
        return False
    return len(title) == len(underline) or not _NOT_A_TITLE.match(title)


class _Reader:
    def __init__(self, notes: list[tuple[str, str]]) -> None:
        self._cleaner, self._notes = Cleaner(by_block=True), notes
        self._numbers: dict[str, list[int]] = {}  # of the notes with each label: a book may count anew in each chapter
        for number, (label, _) in enumerate(notes):
            self._numbers.setdefault(label, []).append(number)
        self._passed: Counter[str] = Counter()
        self._cited: set[int] = set()

    def _clean(self, kind: Kind, source: str) -> list[Block]:
        if kind != "code":
            source = source.replace("\\\n", "  \n")
        if kind == "paragraph" and source.lstrip().startswith("|"):
            kind = "row"
        cleaned = "".join(self._cleaner.clean(iter([source + "\n"])))
        blocks = []
        for part in _BREAK.split(cleaned.replace(LINE, "\n") if kind == "code" else cleaned):
            if part == RULE:
                blocks.append(Block("rule", ""))
            elif part and part.strip():
                lines = [line for line in part.rstrip().split("\n") if line.strip()]
                blocks.append(Block(kind, "\n".join(lines) if kind == "paragraph" else "\n".join(lines).lstrip()))
        # Only a line's end stood between these, as in a quoted list, and not a blank line.
        if kind == "paragraph" and len(blocks) > 1 and PARAGRAPH not in cleaned.rstrip(PARAGRAPH):
            return [replace(each, kind="item") if LINE in cleaned and each.text else each for each in blocks]
        return blocks

    def blocks(self, kind: Kind, source: str, level: int) -> list[Block]:
        """Give the blocks of one span, and then the notes that stood in it."""
        links = [Link(target, label) for label, target in _INNER_LINK.findall(source)]
        here: list[int] = []

        def take(found: re.Match[str]) -> str:
            if found[2]:
                here.append(number := int(found[2]))
                self._passed[self._notes[number][0]] += 1
            elif numbers := self._numbers.get(found[1]):
                number = numbers[min(self._passed[found[1]], len(numbers) - 1)]
            else:
                return found[0]
            if number in self._cited:
                return found[0] if found[1] else ""
            if found[1] or not self._notes[number][0].startswith("^"):
                self._cited.add(number)
                links.append(Link(f"note {number}", self._notes[number][0].lstrip("^"), is_mark=True))
            return ""

        source = _NOTE_MARK.sub(take, source) if self._notes and (kind != "code" or _NOTE in source) else source
        names = _HEADING_ID.findall(source) if level else []
        blocks = self._clean(kind, _HEADING_ID.sub("", source) if level else source)
        if blocks:
            blocks[-1].links = tuple(links)
        for block in blocks if level else ():
            block.level, block.anchors = level, (*names, re.sub(r"[^\w-]", "", block.text.lower().replace(" ", "-")))
        for number in here:
            for at, block in enumerate(self._clean("note", self._notes[number][1])):
                blocks.append(replace(block, kind="note", group=number + 1, anchors=() if at else (f"note {number}",)))
        return blocks


def read_text(text: str) -> Parsed:
    text, blocks, metadata = "".join(normalised(iter([composed(text)]))), [], None
    if (opening := _FRONT_MATTER.match(text)) and (metadata := _metadata(opening[1])):
        blocks.append(Block("code", opening[1], role="front matter"))
        text = text[opening.end() :]
    text, notes = _take_notes(settled(_from_aozora(text)))
    reader = _Reader(notes)
    for span in _spans("\n\n".join(map(_without_false_item, text.split("\n\n")))):
        blocks += reader.blocks(*span)
    return Parsed(blocks, metadata or Metadata())
