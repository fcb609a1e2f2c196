"""Removing markdown, HTML and emoji from text as it arrives. The words stay.

Markdown libraries need the end of a block before they give its start, which speech cannot wait for. Speech also needs
no tree: a mark can go without its partner being found.
"""

import html
from collections.abc import Iterator

import regex

from qtts.errors import TextError
from qtts.text.lookahead import END, Lookahead

# In the cleaned text a newline is a wrap. These take the place of the rest of the layout.
LINE, PARAGRAPH, PAUSE = "\x01", "\x02", "\x03"  # a pause is PAUSE, its seconds, PAUSE
LONGEST_PAUSE = 600.0
_RULE_SECONDS, _BREAK_SECONDS = 0.8, 0.5

_INDENT = regex.compile(r"[ \t\xa0\u3000]")
_QUOTE = regex.compile(r">")
_FENCE = regex.compile(r"(?:```|~~~)[`~]* ?[\w+#.-]*(?: [^`\n]*[={][^`\n]*)? *\n")
_TABLE_RULE = regex.compile(r"[ :-]*\|[ |:-]*\n")
_RULE = regex.compile(r"[-*_=.…。·•—–~#][-*_=.…。·•—–~# \t]*\n")
_DEFINITION = regex.compile(r"\[[^\]^\n]{1,80}\]: *<?(?:https?://|www\.|[./#])[^\n]*\n")
_HEADING = regex.compile(r"#{1,6}[ \t]")
_BULLET = regex.compile(r"[-*+•‣◦▪][ \t]")
_CHECKBOX = regex.compile(r"\[[ xX]\] ")
_NUMBERED = regex.compile(r"(\d{1,2}[.)])[ \t]")
_CLOSING_HASHES = regex.compile(r"#+ *\n")

_SECONDS = r"(?P<amount>\d+\.?\d*|\.\d+) ?(?P<unit>ms|s)?"
_PAUSE = regex.compile(rf"(?i)\[pause(?:(?: ?[:=] ?| ){_SECONDS})? ?\]")
_BREAK = regex.compile(rf"""(?i)<break(?:\s+time\s*=\s*["']?{_SECONDS}["']?|\s+strength=[^<>]*)?\s*/?>""")
_FOOTNOTE = regex.compile(r"\[\^[\w-]{1,20}\]")
_TARGET = regex.compile(r"""\((?:<[^<>\n]*>|(?:[^\s()]|\([^\s()]*\))*)(?: +"[^"\n]*"| +'[^'\n]*')?\)""")
_LABEL = regex.compile(r"\[[\w-]{0,40}\]")
_BLOCK_TAGS = "p|div|li|ul|ol|h[1-6]|tr|table|blockquote|pre|hr|section|details|summary"
_INLINE_TAGS = "a|b|i|u|s|em|strong|span|code|sub|sup|small|mark|kbd|del|ins|img|font|center|speak|break|td|th|br"
_TAG = regex.compile(rf"(?i)</?(?:(?P<block>{_BLOCK_TAGS})|(?P<inline>{_INLINE_TAGS}))(?:\s+[\w:-]+=[^<>]*|\s*/?)>")
_COMMENT = regex.compile(r"<!--(?:[^-]|-[^-]|--+[^->])*--+>")
_SCHEME = regex.compile(r"<?https?://")
_ENTITY = regex.compile(r"&(?:[A-Za-z]{2,8}|#\d{2,6}|#x[0-9A-Fa-f]{2,5});")
_COLOUR = regex.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_ESCAPE = regex.compile(r"\\([\\`*_{}\[\]()#+.!<>|~$-])")
_PICTURE = regex.compile(
    r"[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}\u2500-\u27bf\U000e0020-\U000e007f]"
)
_INVISIBLE = regex.compile(
    r"[\x00-\x08\x0e-\x1a\x1c-\x1f\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u2060\ufeff\ufe0e\ufe0f\u20e3]"
)
_LINE_ENDS = regex.compile(r"\r\n?|[\x0b\x0c\x85\u2028]")
_LONGEST_TARGET = 2000


def _normalised(pieces: Iterator[str]) -> Iterator[str]:
    after_return = False
    for piece in filter(None, pieces):
        text = piece.removeprefix("\n") if after_return else piece
        after_return = piece.endswith("\r")
        yield _INVISIBLE.sub("", _LINE_ENDS.sub("\n", text)).replace("\u2029", "\n\n")
    yield "\n"


def _pause(seconds: float) -> str:
    return f"{PAUSE}{seconds}{PAUSE}"


def _asked_pause(found: regex.Match[str]) -> str:
    seconds = float(found["amount"] or _BREAK_SECONDS) / (1000 if (found["unit"] or "").lower() == "ms" else 1)
    if seconds > LONGEST_PAUSE:
        raise TextError(f"{found[0][:60]} is over the limit of {LONGEST_PAUSE:.0f} seconds. Shorten that pause.")
    return _pause(seconds)


class Cleaner:
    """It remembers where it is in a line, so that a flush in the middle of one does not start another."""

    def __init__(self) -> None:
        self._line: str | None = None  # "text", "heading", "row" or "code"; None at the start of one
        self._in_fence = self._in_link = False
        self._last = " "  # the character before this one, in the source

    def clean(self, pieces: Iterator[str]) -> Iterator[str]:
        reader = Lookahead(_normalised(pieces))
        while reader.peek() != END:
            yield self._start_line(reader) if self._line is None else self._next(reader)

    def _start_line(self, reader: Lookahead) -> str:
        self._last = " "
        if reader.skip(_INDENT) or reader.skip(_COLOUR) or reader.skip(_QUOTE) or reader.skip(_TABLE_RULE):
            return ""
        if reader.skip(_FENCE):
            self._in_fence = not self._in_fence
            return PARAGRAPH
        if reader.skip(_RULE):
            return _pause(_RULE_SECONDS)
        if reader.skip(_DEFINITION, _LONGEST_TARGET):
            return ""
        if reader.peek() == "\n":
            reader.take()
            return PARAGRAPH
        self._line = "code" if self._in_fence else "text"
        if reader.skip(_HEADING):
            self._line = "heading"
            return PARAGRAPH
        if reader.skip(_BULLET):
            reader.skip(_CHECKBOX)
            return LINE
        if numbered := reader.skip(_NUMBERED):
            return f"{LINE}{numbered[1]} "
        if reader.peek() == "|":
            reader.take()
            self._line = "row"
            return LINE
        return ""

    def _end_line(self) -> str:
        line, self._line = self._line, None
        return "\n" if line == "text" else PARAGRAPH if line == "heading" else LINE

    def _next(self, reader: Lookahead) -> str:
        before, self._last = self._last, reader.peek()
        if (marked := self._construct(reader, before)) is not None:
            return marked
        character = reader.take()
        if character == "\n":
            return self._end_line()
        if character in "*_~":
            return self._emphasis(reader, character, before)
        if character in "[]":
            return self._bracket(reader, character, before)
        if character == "`" or (character == "!" and (before.isspace() or before in "[(") and reader.peek() == "["):
            return ""
        if character == "|" and self._line == "row":
            while reader.peek() == " ":
                reader.take()
            return "" if reader.peek() == "\n" else ", "
        if not character.isascii() and _PICTURE.match(character):
            return " " if before.isalnum() and reader.peek().isalnum() else ""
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
        if first not in "[<&\\h#":
            return None
        if found := reader.skip(_PAUSE) or reader.skip(_BREAK):
            return _asked_pause(found)
        if reader.skip(_FOOTNOTE) or reader.skip(_COMMENT, _LONGEST_TARGET):
            return ""
        if found := reader.skip(_TAG, _LONGEST_TARGET):
            return LINE if found["block"] else " " if found["inline"].lower() in ("br", "td", "th") else ""
        if not before.isalnum() and reader.skip(_SCHEME):
            return self._address(reader, bracketed=first == "<")
        if found := reader.skip(_ENTITY):
            return _INVISIBLE.sub("", regex.sub(r"\s", " ", html.unescape(found[0])))
        if found := reader.skip(_ESCAPE):
            return found[1]
        if self._line == "heading" and before == " " and reader.skip(_CLOSING_HASHES):
            return self._end_line()
        return None

    @staticmethod
    def _address(reader: Lookahead, *, bracketed: bool) -> str:
        """A bare web address is spoken as its host, and keeps the punctuation that follows it."""
        address = ""
        while len(address) < _LONGEST_TARGET and "!" <= reader.peek() <= "~" and reader.peek() not in '<>"]`':
            address += reader.take()
        if bracketed and reader.peek() == ">":
            reader.take()
        bare = address.rstrip(".,;:!?)'*_")
        host = regex.split(r"[/?#]", bare)[0].removeprefix("www.")
        return host + regex.sub(r"[*_]", "", address[len(bare) :])

    @staticmethod
    def _emphasis(reader: Lookahead, mark: str, before: str) -> str:
        run = 1
        while run < 100 and reader.peek() == mark:
            run += len(reader.take())
        if mark == "~" and run == 1:
            return mark
        if run > 1 and mark != "_":
            return ""
        after = reader.peek()
        if mark == "_":
            return mark if before.isalnum() and after.isalnum() else ""
        return mark if before == after == " " or (before.isdigit() and after.isdigit()) else ""

    def _bracket(self, reader: Lookahead, bracket: str, before: str) -> str:
        """Brackets are never spoken, so an open one need not wait to learn whether it starts a link."""
        if bracket == "[":
            self._in_link = not before.isalnum() and before != "]"
            return "" if self._in_link else " "
        was_link, self._in_link = self._in_link, False
        if found := reader.skip(_PAUSE):  # which would pass for a label
            return _asked_pause(found)
        if not reader.skip(_TARGET, _LONGEST_TARGET) and was_link:
            reader.skip(_LABEL)
        return ""
