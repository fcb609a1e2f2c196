"""Finding quoted speech in cleaned text as it arrives, for `quote_voice`.

Only the outermost quotation counts. One that runs over several paragraphs opens again in each, so every quotation can
end with its paragraph, and a missing mark does no harm beyond that.
"""

import enum
from collections.abc import Iterator

import regex

from qtts.text.clean.marks import LINE, PARAGRAPH, VOICE, read_voice_mark, voice_mark
from qtts.text.lookahead import END, Lookahead
from qtts.text.plan import QUOTED
from qtts.text.tokens import words
from qtts.text.unspaced import UNSPACED

_DOUBLE, _SINGLE = '"“”＂', "'‘’"
# Each mark that may open a quotation, and those that may then close it.
_CLOSERS = {
    **dict.fromkeys('"“”„＂', _DOUBLE),
    **dict.fromkeys("'‘‚", _SINGLE),
    **{"«": "»", "»": "«»", "‹": "›", "›": "‹", "「": "」", "『": "』", "｢": "｣"},
}
_ONLY_OPEN = "„«‹「『｢"
_BEFORE_OPENER = " \n(—–―-:,：，" + LINE + PARAGRAPH
_TRAILING = ",.;:!?…)，。、；：！？"  # these stay with the quotation that they follow
_NO_MARKS = regex.compile(r"[\w ,.]+")
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_ELISIONS = words("""
    tis twas twere twill twould twixt tween em n cause cos til till bout round ere neath s t e im er ave ad ow ello
""")
_LONGEST_ELISION = max(map(len, _ELISIONS))
_LONGEST_LOOK = 600  # characters, for the mark that settles a doubt
_LONGEST_PHRASE = 40  # a longer quotation is speech, which ends with punctuation


class _Ahead(enum.Enum):
    """What the rest of the paragraph shows."""

    CLOSER = enum.auto()
    POSSIBLE_CLOSER = enum.auto()  # it follows a letter or a digit, as an apostrophe or an inch mark does
    OPENER = enum.auto()
    NOTHING = enum.auto()


def _is_blank(character: str) -> bool:
    return character in (END, " ", "\n", LINE, PARAGRAPH)


def _looks_open(before: str, after: str) -> bool:
    if before in " \n(" + LINE + PARAGRAPH:
        return not _is_blank(after) and after not in ",;:!?)"
    return before in _BEFORE_OPENER and after.isalnum()


def _may_be_elision(reader: Lookahead, offset: int) -> bool:
    """Whether a mark before the word at this offset may stand for what was left out, as in 'tis and '90s."""
    word = ""
    while len(word) <= _LONGEST_ELISION and (character := reader.peek(offset + len(word))).isalnum():
        word += character
    return word[:1].isdigit() or word.lower() in _ELISIONS


def _look_ahead(reader: Lookahead, marks: str) -> _Ahead:
    before, is_possible = " ", False
    for offset in range(_LONGEST_LOOK):
        if (character := reader.peek(offset)) in (END, LINE, PARAGRAPH):
            break
        if character in marks:
            after = reader.peek(offset + 1)
            is_opener = character != "’" and _looks_open(before, after)
            if is_opener and not (marks == _SINGLE and _may_be_elision(reader, offset + 1)):
                return _Ahead.POSSIBLE_CLOSER if is_possible else _Ahead.OPENER
            if not (_is_blank(before) or after.isalnum()):
                if not (before.isalnum() if marks == _SINGLE else before.isnumeric()):
                    return _Ahead.CLOSER
                is_possible = True
        before = character
    return _Ahead.POSSIBLE_CLOSER if is_possible else _Ahead.NOTHING


class Quotations:
    """Marks the quotations of one whole text, since a quotation goes on after a flush."""

    def __init__(self) -> None:
        self._opener = ""  # of the quotation that is open
        self._depth = self._length = 0  # of others inside it with the same marks, and of its text so far
        self._recent = PARAGRAPH  # the last two characters
        self._is_tagged = False  # a tag has named a voice, which also speaks what it quotes

    def mark(self, cleaned: Iterator[str]) -> Iterator[str]:
        """The same text, with a change of voice at each end of a quotation."""
        reader = Lookahead(cleaned)
        while (character := reader.take()) != END:
            text = character
            if character == VOICE:
                name = read_voice_mark(reader)
                self._is_tagged, character = name is not None, " "
                text = voice_mark(name) if name else self._change()
            elif not self._opener:
                if character in _CLOSERS and self._opens(reader, character):
                    self._opener, self._depth, self._length = character, 0, 0
                    text = self._change() + character
            elif character in (LINE, PARAGRAPH) or self._closes(reader, character):
                while character not in (LINE, PARAGRAPH) and len(text) < 5 and _is_trailing(reader.peek()):
                    text += reader.take()
                self._opener = ""
                text += self._change()
            self._recent, self._length = self._recent[-1] + character, self._length + 1
            yield text
            if plain := reader.take_run(_NO_MARKS):
                self._recent, self._length = (self._recent + plain)[-2:], self._length + len(plain)
                yield plain

    def _change(self) -> str:
        return "" if self._is_tagged else voice_mark(QUOTED if self._opener else "")

    def _opens(self, reader: Lookahead, mark: str) -> bool:
        if mark in _ONLY_OPEN:
            return True
        before, after = self._recent[-1], reader.peek()
        if _CLOSERS[mark] == _SINGLE:
            return _looks_open(before, after) and self._opens_single(reader, mark)
        if mark == "“":  # after a word it may close a German quotation, whose start was in another paragraph
            return before in _BEFORE_OPENER or after.isalnum()
        if mark in '"＂' and (before in (LINE, PARAGRAPH) or (_UNSPACED.match(after) and not before.isdigit())):
            return True
        return _looks_open(before, after)

    def _opens_single(self, reader: Lookahead, mark: str) -> bool:
        if _may_be_elision(reader, 0):
            return _look_ahead(reader, _SINGLE) == _Ahead.CLOSER
        if mark == "'" and reader.peek().islower() and self._recent[0].isalnum():  # "the 'ouse"
            return _look_ahead(reader, _SINGLE) in (_Ahead.CLOSER, _Ahead.POSSIBLE_CLOSER)
        return True

    def _closes(self, reader: Lookahead, mark: str) -> bool:
        opener, before = self._opener, self._recent[-1]
        closers = _CLOSERS[opener]
        if mark == opener and mark in "«「『" and before != "\n":  # old books repeat the mark on every line
            self._depth += 1
        if mark not in closers:
            return False
        if closers == _SINGLE:
            return self._closes_single(reader)
        if closers != _DOUBLE:
            self._depth -= 1
            return self._depth < 0
        if before.isnumeric() and reader.peek() != END:  # inches, if the quotation is closed later
            return _look_ahead(reader, _DOUBLE) != _Ahead.CLOSER
        if mark == "”" != opener or not (_is_blank(before) or mark == opener == "“"):
            return True
        return not _looks_open(before, reader.peek())

    def _closes_single(self, reader: Lookahead) -> bool:
        before, after = self._recent[-1], reader.peek()
        if _UNSPACED.match(after):
            return True
        if after.isalnum() or _looks_open(before, after):
            return False
        if not before.isalnum():
            return True
        ahead = _look_ahead(reader, _SINGLE)  # "the boys' hats", "goin' home"
        may_be_apostrophe = (before in "so" or self._recent in ("in", "an")) and _is_blank(after)
        if ahead == _Ahead.NOTHING:
            return not (may_be_apostrophe and self._length > _LONGEST_PHRASE)
        return ahead == _Ahead.OPENER or (ahead == _Ahead.POSSIBLE_CLOSER and self._length <= _LONGEST_PHRASE)


def _is_trailing(character: str) -> bool:
    return character != END and character in _TRAILING
