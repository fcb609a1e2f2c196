"""Removing markdown, HTML and emoji from text as it arrives. The words stay.

Markdown libraries need the end of a block before they give its start, which speech cannot wait for. Speech also needs
no tree: a mark can go without its partner being found.
"""

import html
import itertools
from collections.abc import Callable, Iterator

import regex

from qtts.text.clean.citations import skip_citation
from qtts.text.clean.latex import read_formula
from qtts.text.clean.marks import LINE, MARK, PARAGRAPH, PAUSE, RULE, VOICE, read_cue, read_pause, read_voice_tag
from qtts.text.clean.tags import BLOCK, Tags
from qtts.text.clean.typography import (
    CONTROL,
    HYPHENS,
    PICTURES,
    SOFT_HYPHEN,
    is_picture,
    mend_word,
    normalised,
    picture_as_text,
    plain_characters,
    without_readings,
)
from qtts.text.lookahead import END, LONGEST_WAIT, Lookahead
from qtts.text.plan import Verbatim

_INDENT = regex.compile(r"[ \t\xa0\u3000\x00]")
_LINE_END = regex.compile(r"[ \t]*\n")
_QUOTE = regex.compile(r">")
_GREATER_THAN = regex.compile(r">(?:=| ?(?:[-−+.\p{Sc}]\d|\d{3}|\d{1,2}(?:[^\d.)]|[.)]\S)))")  # but not `> 1. Item`
_FENCE = regex.compile(r"(?:```|~~~)[`~]* ?[\w+#.-]*(?: [^`\n]*[={][^`\n]*)? *\n")
_CODE_OPENER = regex.compile(r"(?P<fence>`{3,}+)[^`\n]*\n|(?P<fence>~{3,6}+)(?:[ \w{][^~\n]*)?\n")
_REST_OF_LINE = regex.compile(r"[^\n]+")
_TABLE_RULE = regex.compile(r"[ :-]*\|[ |:-]*\n")
_RULE = regex.compile(r"[-*_=.…。·•—–~#][-*_=.…。·•—–~# \t]*\n")
_DEFINITION = regex.compile(
    r"""\[(?P<label>[^\]^\n]{1,80})\]: *<?(?:(?P<web>https?://|www\.|mailto:)|\.{0,2}/|#)\S*"""
    r"""(?: +(?:"[^"\n]*"|'[^'\n]*'|\([^()\n]*\)))? *\n"""
)
_HEADING = regex.compile(r"#{1,6}[ \t]")
_BULLET = regex.compile(r"[-*+•‣◦▪⁃][ \t]")
_CHECKBOX = regex.compile(r"\[[ xX]\] ")
_NUMBERED = regex.compile(r"(?P<mark>(?P<number>\d{1,2})[.)])[ \t]")
_CLOSING_HASHES = regex.compile(r"#+ *\n")

_TARGET = regex.compile(r"""\((?:<[^<>\n]*>|(?:[^\s()]|\([^\s()]*\))*)(?: +"[^"\n]*"| +'[^'\n]*')?\)""")
_NOTHING = regex.compile(r"(?!)")
_LABEL = regex.compile(r"\[[\w-]{0,40}\]")
_LABEL_AHEAD = regex.compile(r"(?P<label>[\w -]{1,40})\](?P<after>[\s\S])")
_SCHEME = regex.compile(r"<?https?://")
_ENTITY = regex.compile(r"&(?:[A-Za-z][A-Za-z\d]{1,30}|#\d{2,6}|#[xX][0-9A-Fa-f]{2,5});")
_COLOUR = regex.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_ESCAPE = regex.compile(r"\\([\\`*_{}\[\]()#+.!<>|~$&%-])")
_CDATA_END = regex.compile(r"\]\]>")
_STARTS_CONSTRUCT = frozenset("[]<&\\h#$:【◁\ue200")
# Characters that stand for themselves, whatever is still to come, and so can be passed many at a time.
_ORDINARY = regex.compile(
    rf"(?:[^\s\x00-\x1f\[\]<&\\h#$:【◁\ue200*_~`!|\u200d\u2010\xadʼ{PICTURES}-]++| |h(?=[^t]|t[^t])|[-:!](?=[^\s\[cC])"
    r"|[:!](?= ))+"
)

_CONTEXT = 80  # characters of a line that are remembered
_OPERAND = regex.compile(r"(?r)(?:[\d)]|\b[A-Za-z])$")
_NUMBER_END = regex.compile(r"(?r)\d(?:[.,]|(?P<space> +))?$")


class Cleaner:
    """Cleans one whole text, since a code fence or a block of reasoning goes on after a flush.

    With `by_block`, each call is given one block of a document. Its lines keep their indents, and a fence ends with it.
    """

    def __init__(self, *, by_block: bool = False, skip_code: bool = False) -> None:
        self._by_block, self._skip_code = by_block, skip_code
        self._skipped_fence = ""  # what opened the code block that is being left out
        self._line: str | None = None  # "text", "heading", "row" or "code"; None at the start of one
        self._said = self._said_above = ""  # the end of what was given out for this line, and for the one before
        self._owes_space = False  # a space in a row waits, since none goes before the comma that ends a cell
        self._after_removal = self._inside_number = False
        self._in_fence = self._in_code = self._in_link = self._in_quote = self._below_quote = False
        self._open_stars: set[int] = set()  # the lengths of the runs that began an emphasis
        self._open_brackets = 0
        self._item = 0  # the number of the last item of a list
        self._labels: set[str] = set()  # what has stood in brackets, and so may be defined as a link
        self._tags = Tags()

    def clean(self, pieces: Iterator[str]) -> Iterator[str]:
        pieces = itertools.chain([next(pieces, "")], pieces)  # even no text ends a line
        for is_literal, run in itertools.groupby(pieces, lambda piece: isinstance(piece, Verbatim)):
            if is_literal:
                for piece in run:
                    yield from self._literal(piece)
                continue
            if self._by_block:
                self._in_fence, self._tags = False, Tags()
            reader = Lookahead(normalised(run))
            self._tags.resume(reader)
            yield from self._read(reader, self._next)

    def _literal(self, text: str) -> Iterator[str]:
        is_rule = _RULE.fullmatch(text.strip(f" \n{LINE}{PARAGRAPH}") + "\n")
        parts = MARK.split(RULE if is_rule else text)
        for at, part in enumerate(parts):
            if at % 2:
                yield part
            elif part:
                self._line, self._said = "text", ""
                reader = Lookahead(normalised(iter([without_readings(part)])))
                said = "".join(self._read(reader, self._next_literal))
                ends_line = parts[at + 1 : at + 2] in ([LINE], [PARAGRAPH])
                yield said if ends_line else said.removesuffix("\n")
        self._line = None

    def _next_literal(self, reader: Lookahead) -> str:
        before = reader.last
        if reader.skip(_COLOUR):
            return ""
        if not before.isalnum() and (scheme := reader.skip(_SCHEME)):
            return self._address(reader, bracketed=scheme[0][0] == "<")
        if reader.peek() in "[【" and reader.peek(1) != "^" and skip_citation(reader, self._said, _NOTHING):
            return self._for_citation(reader)
        character = reader.take()
        if character in "*_~":  # print has these signs too, and nobody says them
            return self._emphasis(reader, character, before)
        if character in "[]`":
            self._after_removal = True
            return " " if character == "[" and (before.isalnum() or before == "]") else ""
        if character != "\n":
            return self._typography(reader, character, before)
        self._open_stars.clear()
        while reader.skip(_INDENT):
            pass
        return character

    def _read(self, reader: Lookahead, read_next: Callable[[Lookahead], str]) -> Iterator[str]:
        while reader.peek() != END:
            if self._line is None:
                text = self._start_line(reader)
            else:
                text = ("" if self._after_removal else reader.take_run(_ORDINARY)) or read_next(reader)
            if self._after_removal and not self._inside_number and text[:1].isdigit():
                text = self._separator(reader, text) + text
            if text:  # `**21**.**5**` is one number, with its parts set in bold
                self._inside_number = self._after_removal and text in ".,"
            self._after_removal = not text or (self._after_removal and text == " ")
            if text[-1:] in (LINE, PARAGRAPH, PAUSE, VOICE):
                self._said = self._said_above = ""
            elif text == "\n":
                self._said, self._said_above = "", self._said
            else:
                self._said = (self._said + text)[-_CONTEXT:]
            words = text.rstrip(" ") if self._line == "row" else text
            if words and self._owes_space:
                yield " "
            self._owes_space = words != text or (self._owes_space and not words)
            yield words

    def _separator(self, reader: Lookahead, number: str) -> str:
        """What keeps two numbers apart when the mark between them has gone."""
        if not (before := _NUMBER_END.search(self._said)):
            return ""
        if before[0][-1] not in ".," and all(
            (number[at] if at < len(number) else reader.peek(at - len(number))).isdigit() for at in (1, 2)
        ):
            return ", "  # with only a space, `40 500` would be one number
        return "" if before["space"] else " "

    def _start_skipping(self, reader: Lookahead) -> bool:
        if self._skip_code and (opener := reader.skip(_CODE_OPENER)):
            self._skipped_fence, self._line = opener["fence"], None
        return bool(self._skipped_fence)

    def _skip_code_line(self, reader: Lookahead) -> str:
        """The block ends with a line of its own fence, or with that fence hard against its last line."""
        line = ""
        while reader.peek() not in ("\n", END):
            line = (line + reader.take_run(_REST_OF_LINE))[-LONGEST_WAIT:]
        reader.take()
        line, fence = line.rstrip(), self._skipped_fence
        code = line.rstrip(fence[0])
        if line.endswith(fence) and (not code.strip(" \t>") or (fence[0] == "`" and not code[-1].isspace())):
            self._skipped_fence = ""
        return ""

    def _start_line(self, reader: Lookahead) -> str:
        if self._skipped_fence:
            return self._skip_code_line(reader)
        if indent := reader.skip(_INDENT):
            return " " * len(indent[0].strip(CONTROL).expandtabs(4)) if self._by_block else ""
        if reader.skip(_COLOUR) or reader.skip(_TABLE_RULE):
            return ""
        if (self._in_quote or self._below_quote or not reader.match(_GREATER_THAN)) and reader.skip(_QUOTE):
            self._in_quote = True
            return ""
        if reader.peek() == "[" and (voice := read_voice_tag(reader)):  # the line's own markup may follow
            reader.skip(_LINE_END)
            return voice
        above = self._said_above.strip()
        if (
            reader.peek() in "<[◁"
            and not self._in_fence
            and self._tags.skip_unspoken(reader, above + " ", starts_paragraph=not above)
        ):
            return ""
        self._in_quote, self._below_quote = False, self._in_quote
        if self._start_skipping(reader):
            return PARAGRAPH
        if reader.skip(_FENCE):
            self._in_fence = not self._in_fence
            return PARAGRAPH
        if reader.skip(_RULE):
            return RULE
        if self._skip_definition(reader):
            return ""
        if reader.peek() == "\n":
            reader.take()
            return PARAGRAPH
        self._line, reader.last = "code" if self._in_fence else "text", " "
        if reader.skip(_HEADING):
            self._line = "heading"
            return PARAGRAPH
        if reader.skip(_BULLET):
            reader.skip(_CHECKBOX)
            return LINE
        if (numbered := reader.match(_NUMBERED)) and self._is_item(numbered):
            reader.skip(_NUMBERED)
            self._item = int(numbered["number"])
            return f"{LINE}{numbered['mark']} "
        if reader.peek() == "|":
            reader.take()
            self._line = "row"
            return LINE
        return ""

    def _skip_definition(self, reader: Lookahead) -> bool:
        """A line of a play or a chat also starts with `[name]:`, so a link's must hold nothing but its target."""
        if self._in_fence or not (found := reader.match(_DEFINITION, LONGEST_WAIT)):
            return False
        is_link = found["web"] or found["label"].isdigit() or found["label"].lower() in self._labels
        return bool(is_link and reader.take_many(len(found[0])))

    def _is_item(self, numbered: regex.Match[str]) -> bool:
        """A wrapped sentence may also bring `3.` to the start of a line."""
        is_next = int(numbered["number"]) in (1, self._item + 1)
        return is_next or numbered["mark"][-1] == ")" or not self._said_above.rstrip()[-1:].isalpha()

    def _end_line(self) -> str:
        line, self._line = self._line, None
        self._in_code = False
        self._open_stars.clear()
        return "\n" if line == "text" else PARAGRAPH if line == "heading" else LINE

    def _next(self, reader: Lookahead) -> str:
        before = reader.last
        # After a bullet or a colon, a fence that was missed would make its closer hide the prose that follows.
        may_open = self._skip_code and not (self._in_code or before == "`" or self._said.rstrip()[-1:].isalpha())
        if may_open and reader.match(_FENCE) and self._start_skipping(reader):
            return PARAGRAPH
        if (marked := self._construct(reader, before)) is not None:
            return marked
        character = reader.take()
        if character.isascii() and character.isalnum():
            return character
        if character == "\n":
            return self._end_line()
        if character in "*_~":
            return self._emphasis(reader, character, before)
        if character in "[]":
            return self._bracket(reader, character, before)
        if character == "`":
            self._in_code ^= before != "`"
            return ""
        if character == "!" and (before.isspace() or before in "[(") and reader.peek() == "[":
            return ""
        if character == "|" and self._line == "row":
            while reader.peek() == " ":
                reader.take()
            self._owes_space = False
            return "" if reader.peek() == "\n" or not self._said.strip() else ", "
        if character == " " and self._after_removal and self._said[-1:].isalpha() and reader.peek() == ",":
            return ""
        return self._typography(reader, character, before)

    def _typography(self, reader: Lookahead, character: str, before: str) -> str:
        """What stands for the character just passed, which is no markup."""
        if character in HYPHENS:
            return mend_word(reader, character, self._said if self._line == "text" else "")
        if character in (CONTROL, "\x1b"):
            return ""
        if character == "ʼ":  # Unicode calls this apostrophe a letter, so espeak would spell its word
            return "’"
        if is_picture(character):
            self._after_removal = True
            return picture_as_text(reader, character, self._said)
        if character == "\u200d" and not regex.match(r"[\p{L}\p{M}]", before):  # it also shapes Indic letters
            return ""
        return " " if character.isspace() else character

    def _construct(self, reader: Lookahead, before: str) -> str | None:
        """What stands for the piece of markup that starts here, if one does."""
        first = reader.peek()
        if first == "\x1b":  # a terminal's colours
            if not reader.skip(_COLOUR):
                reader.take()
            return ""
        if first not in _STARTS_CONSTRUCT:
            return None
        if cue := read_cue(reader):
            return cue
        if not (self._in_fence or self._in_code) and (marked := self._outside_code(reader, first)) is not None:
            return marked
        if not before.isalnum() and reader.skip(_SCHEME):
            return self._address(reader, bracketed=first == "<")
        if first == "<" and (tag := Tags.read(reader, self._said, is_quoted=self._in_code)) is not None:
            self._after_removal = True
            return LINE if tag == BLOCK else tag
        if found := reader.skip(_ENTITY):
            text = plain_characters(regex.sub(r"\s", " ", html.unescape(found[0])))
            return text.replace(CONTROL, "").replace(SOFT_HYPHEN, "")
        if found := reader.skip(_ESCAPE):
            return found[1]
        if self._line == "heading" and before == " " and reader.skip(_CLOSING_HASHES):
            return self._end_line()
        return "" if reader.skip(_CDATA_END) else None

    def _outside_code(self, reader: Lookahead, first: str) -> str | None:
        if first in "$\\":
            formula = read_formula(reader)
            self._after_removal |= formula is not None
            return f"{formula} " if formula and reader.peek().isdigit() else formula
        if first in "<[◁" and self._tags.skip_unspoken(reader, self._said or self._said_above + " "):
            self._after_removal = True
            return " "
        return self._for_citation(reader) if skip_citation(reader, self._said, _TARGET) else None

    def _for_citation(self, reader: Lookahead) -> str:
        return " " if self._said[-1:].isascii() and reader.peek().isalpha() else ""

    @staticmethod
    def _address(reader: Lookahead, *, bracketed: bool) -> str:
        """A bare web address is spoken as its host, and keeps the punctuation that follows it."""
        address = ""
        while len(address) < LONGEST_WAIT and "!" <= reader.peek() <= "~" and reader.peek() not in '<>"]`':
            address += reader.take()
        if bracketed and reader.peek() == ">":
            reader.take()
        bare = address.rstrip(".,;:!?)'*_")
        host = regex.split(r"[/?#]", bare)[0].removeprefix("www.")
        return host + regex.sub(r"[*_]", "", address[len(bare) :])

    def _emphasis(self, reader: Lookahead, mark: str, before: str) -> str:
        run = mark
        while len(run) < 100 and reader.peek() == mark:
            run += reader.take()
        if mark == "~":
            return run if run == "~" else ""
        if mark == "_":
            return mark if before.isalnum() and reader.peek().isalnum() else ""
        if len(run) <= 2 and self._is_operator(reader, len(run), before):
            return run
        lengths = {1, 2} if len(run) > 2 else {len(run)}
        if lengths <= self._open_stars:
            self._open_stars -= lengths
        elif not before.isalnum() and not reader.peek().isspace():
            self._open_stars |= lengths
        return ""

    def _is_operator(self, reader: Lookahead, stars: int, before: str) -> bool:
        """Whether the stars just passed multiply, or raise to a power."""
        after, follows_operand = reader.peek(), bool(_OPERAND.search(self._said))
        if before.isdigit() and after.isdigit():
            return True
        if before == after == " ":
            return stars == 1 or (stars not in self._open_stars and bool(_OPERAND.search(self._said.rstrip())))
        if stars in self._open_stars or not before.isascii() or not (before.isalnum() or before == ")"):
            return False
        if after.isdigit():
            return stars == 1 or follows_operand
        if after in ("-", "−", "."):
            return follows_operand and reader.peek(1).isdigit()
        return follows_operand and (after == "(" or (after.isascii() and after.isalpha()))

    def _bracket(self, reader: Lookahead, bracket: str, before: str) -> str:
        """Brackets are never spoken, so an open one need not wait to learn whether it starts a link."""
        if bracket == "[":
            self._in_link = not before.isalnum() and before != "]"
            if (label := reader.match(_LABEL_AHEAD)) and label["after"] != ":":
                self._labels.add(label["label"].lower())
            self._open_brackets += 1
            self._after_removal = True
            return "" if self._in_link else " "
        was_link, self._in_link = self._in_link, False
        if reader.peek() == "[" and (pause := read_pause(reader)):  # which would pass for a label
            return pause
        if not self._open_brackets:
            return ""
        self._open_brackets -= 1
        if not (self._in_code or self._in_fence or reader.skip(_TARGET, LONGEST_WAIT)) and was_link:
            is_index = before.isdigit() and reader.peek() == "[" and reader.peek(1).isdigit()
            if not is_index and (label := reader.skip(_LABEL)):
                self._labels.add(label[0][1:-1].lower())
        return ""
