"""Cutting cleaned text into sentences, as soon as the text shows where one ends."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import regex

from qtts.text.abbreviations import (
    AFTER_TIMES,
    GERMAN_BEFORE_ORDINALS,
    IN_NAMES,
    OPENERS,
    WEEKDAYS,
    Ends,
    last_word,
    stop_after,
)
from qtts.text.lookahead import END, Lookahead
from qtts.text.markup import LINE, PARAGRAPH, PAUSE
from qtts.text.plan import Pause
from qtts.text.voice_tags import VOICE, read_voice_mark
from qtts.text.wordlist import words

_STOPS, _WIDE_STOPS = ".!?…‼⁇⁈⁉؟।॥۔", "。！？｡"
_CLAUSE_MARKS, _WIDE_CLAUSE_MARKS = ",;:—–،", "，、；："
_CLOSERS = "\"'”’»«“)」』）】》"
_WIDE_PAIRS = ("「」", "『』", "（）", "“”", "‘’", "《》", "【】")
_DENSE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u303f\uff00-\uff65]")
_PLAIN_WORDS = regex.compile(r"(?: ?[\p{Latin}\p{Greek}\p{Cyrillic}]+)+")  # no sentence or clause ends among these
_FIRST_CLAUSE = 80  # characters after which a text's first clause is spoken without waiting for its sentence

_INTERJECTIONS = words("oh ah alas ach hélas ay ahimè")  # "Oh! how kind"
_ORDINAL = regex.compile(r"\d{1,3}|\d{1,2}\.-?\d{1,2}")  # or a day and its month
_NUMBER = regex.compile(r"[(\"“]?(?:[-−+±~.]?\d|\p{Lu}{0,2}\p{Sc}|[\p{No}\p{Sm}])")
_HAS_ITEM = regex.compile(r"(?:^\W*|: )\w{1,2}\.\)? ")
_LONGEST_OPENER = 12


class Ending(IntEnum):
    CUT = 0  # inside a sentence
    SENTENCE = 1
    LINE = 2
    PARAGRAPH = 3


@dataclass(frozen=True)
class Sentence:
    text: str
    ending: Ending


@dataclass(frozen=True)
class VoiceChange:
    voice: str | None  # as in `Spoken`


Found = Sentence | Pause | VoiceChange


def weight(text: str) -> int:
    """Length in Latin characters. A syllable written as one character takes as long to say as three."""
    return len(text) if text.isascii() else len(text) + 2 * len(_DENSE.findall(text))


def join(first: str, second: str) -> str:
    if not first or not second or (_UNSPACED.match(first[-1]) and _UNSPACED.match(second[0])):
        return first + second
    return f"{first} {second}"


def cut_to(text: str, limit: int) -> tuple[str, str]:
    """The best start of at most this weight, and the rest: at a clause, or else at a word, or else anywhere."""
    size = min(len(text), limit)
    while size > 1 and weight(text[:size]) > limit:
        size -= 1
    at = _last_clause(text, size) or _last_space(text, size) or size
    return text[:at].rstrip(), text[at:].lstrip()


def _last_clause(text: str, size: int) -> int:
    for at in range(size, size // 3, -1):
        mark = text[at - 1]
        if mark in _WIDE_CLAUSE_MARKS:
            return at
        if mark in _CLAUSE_MARKS + _STOPS and text[at : at + 1] == " ":
            before = text[max(0, at - 40) : at - 1]
            if mark == ".":
                if stop_after(before, "") == Ends.ALWAYS and not before[-1:].isdigit():
                    return at
            elif not _may_be_date(before) or not (before[-1].isalpha() or text[at + 1 : at + 2].isdigit()):
                return at
    return 0


def _leads_on(word: str) -> bool:
    return word.endswith(".") or word.rstrip(".,").lower() in WEEKDAYS


def _may_be_date(text: str) -> bool:
    """Whether a mark after this text may be inside a date or a range: `Friday, May 3, 2030`, `5 – 7`."""
    return text.rstrip()[-1:].isdigit() or last_word(text.rstrip(".")).lower() in WEEKDAYS


def _last_space(text: str, size: int) -> int:
    """A number is read with the words around it, as in `$ 4` and `2 million km`, so the best space is clear of one."""
    parts = text[: size + 4].split(" ")
    is_number = [bool(_NUMBER.match(part)) for part in parts]
    best, at = (0, 0), -1
    for index, part in enumerate(parts[:-1]):
        at += len(part) + 1
        if 0 < at <= size:
            left, right = is_number[index], is_number[index + 1]
            is_clear = at > size // 3 and not (index and is_number[index - 1]) and not _leads_on(part)
            best = max(best, (0 if left and right else 1 if left or right else 3 if is_clear else 2, at))
    return best[1]


class _Splitter:
    def __init__(self, cleaned: Iterator[str], limit: int, language: str, *, eager: bool) -> None:
        self._reader, self._limit, self._language, self._eager = Lookahead(cleaned), limit, language, eager
        self._text = ""
        self._next_item = ""  # the number or letter that would go on with a list
        self._stop_stands_apart = False

    def __iter__(self) -> Iterator[Found]:
        reader = self._reader
        while (character := reader.take()) != END:
            if character == PAUSE:
                yield self._give(Ending.LINE)
                yield Pause(float("".join(iter(reader.take, PAUSE))))
            elif character == VOICE:
                yield self._give(Ending.LINE)
                yield VoiceChange(read_voice_mark(reader))
            elif character in (LINE, PARAGRAPH):
                yield self._give(Ending.LINE if character == LINE else Ending.PARAGRAPH)
            elif character in " \n":
                yield from self._space(character)
            else:
                yield from self._visible(character)
                if self._text and _PLAIN_WORDS.match(character):
                    self._text += reader.take_run(_PLAIN_WORDS, max(0, self._limit - weight(self._text)))
        yield self._give(Ending.LINE)

    def _give(self, ending: Ending) -> Sentence:
        text, self._text = self._text.strip(), ""
        self._eager &= not text
        return Sentence(text, ending)

    def _visible(self, character: str) -> Iterator[Sentence]:
        self._stop_stands_apart = character == "." and self._text.endswith(" ")
        if character in ",." and self._text.endswith(" ") and self._reader.peek() in " \n,;?!" + _CLOSERS:
            self._text = self._text[:-1]  # markup stood between, or this is a spaced ellipsis
        self._text += character
        if character in _WIDE_STOPS:
            # Only an open quotation is a reason to wait for the next character.
            while self._in_quotation() and (after := self._reader.peek()) and after in _CLOSERS + _WIDE_STOPS:
                self._text += self._reader.take()
                if len(self._text) > self._limit:
                    break
            yield self._give(Ending.SENTENCE)
        elif character in _WIDE_CLAUSE_MARKS and self._eager and weight(self._text) >= _FIRST_CLAUSE:
            yield self._give(Ending.CUT)
        elif 3 * len(self._text) > self._limit and weight(self._text) > self._limit:
            start, self._text = cut_to(self._text, self._limit)
            self._eager = False
            yield Sentence(start, Ending.CUT)

    def _in_quotation(self) -> bool:
        return any(self._text.count(pair[0]) > self._text.count(pair[1]) for pair in _WIDE_PAIRS)

    def _space(self, character: str) -> Iterator[Sentence]:
        text = self._text.rstrip()
        if not text:
            if character == "\n":
                yield self._give(Ending.LINE)
        elif text == self._text and self._ends_sentence(text):
            yield self._give(Ending.LINE if character == "\n" else Ending.SENTENCE)
        elif self._eager and text[-1] in _CLAUSE_MARKS and weight(text) >= _FIRST_CLAUSE and self._ends_clause(text):
            yield self._give(Ending.CUT)
        elif not (character == "\n" and _UNSPACED.match(text[-1]) and _UNSPACED.match(self._reader.peek())):
            self._text = text + " "

    def _ends_clause(self, text: str) -> bool:
        before = text[:-1]
        return not _may_be_date(before) or not (before[-1].isalpha() or self._next_word()[:1].isdigit())

    def _ends_sentence(self, text: str) -> bool:
        """It looks at the next word only if this one leaves a doubt."""
        unquoted = text.removesuffix(" »").rstrip(_CLOSERS)
        if not unquoted or unquoted[-1] not in _STOPS:
            return False
        if text.count("«") > text.count("»") and self._reader.peek() == "»":
            return False
        if self._stop_stands_apart and self._reader.peek() == ".":
            return False
        body = unquoted.rstrip(_STOPS)
        stops, is_quoted = unquoted[len(body) :], unquoted != text
        if stops == "." and self._numbers_item(body):
            return False
        if stops == "." and not is_quoted:
            return self._ends_at_full_stop(body)
        if stops in ("...", "…") and not is_quoted and self._next_word() == "I":
            return False
        if is_quoted and self._reader.peek() == "(":  # the quotation's source
            return False
        if stops == "!" and len(last_word(body)) == 1 and body[-1].isascii():  # it may be a factorial
            return self._reader.peek() not in ("=", "×", "/") and not self._next_word()[:1].islower()
        may_go_on = (
            is_quoted
            or stops[-1] in ".…"
            or text[0] in "—–―"  # speech, which `dit-il` or `—preguntó` may follow
            or text.count("(") > text.count(")")
            or last_word(body.rstrip()).lower() in _INTERJECTIONS
        )
        return not (may_go_on and self._next_word()[:1].islower())

    def _numbers_item(self, body: str) -> bool:
        """Whether this ends with the number or letter of an item of a list, which may run on in one line."""
        word = last_word(body)
        is_number = word.isdecimal() and len(word) <= 2
        if not is_number and not (len(word) == 1 and "a" <= word <= "h"):
            return False
        before = body.removesuffix(word).rstrip()
        is_first = not any(map(str.isalnum, before)) or (word in "1a" and before.endswith(":"))
        if not is_first and not (word == self._next_item and _HAS_ITEM.search(before)):
            return False
        self._next_item = str(int(word) + 1) if is_number else chr(ord(word) + 1)
        return True

    def _ends_at_full_stop(self, body: str) -> bool:
        word = last_word(body)
        if _ORDINAL.fullmatch(word.rpartition("/")[2]):
            return self._ends_at_number(body.removesuffix(word))
        ends = stop_after(body, self._language)
        if ends in (Ends.ALWAYS, Ends.NEVER):
            return ends == Ends.ALWAYS
        if self._reader.peek() in ("€", "$", "£") and not self._reader.peek(1).isdigit():  # as in "5 Mio. €"
            return False
        following = self._next_word()
        if not following or following[0].isdigit():
            return not following
        if ends == Ends.BEFORE_OPENER:
            is_name = len(word) == 1 and following in IN_NAMES
            is_initial = len(following) == 1 and self._reader.peek(1) == "."
            return following in OPENERS and not is_name and not is_initial
        if ends == Ends.BEFORE_CAPITAL:
            is_acronym = len(following) > 1 and following.isupper()
            return not (following[0].islower() or following in AFTER_TIMES or is_acronym)
        return True

    def _ends_at_number(self, before: str) -> bool:
        """German writes an ordinal with a full stop."""
        # A text may be German though nobody said so, when the model is left to find that out.
        looks_german = last_word(before.rstrip()).lower() in GERMAN_BEFORE_ORDINALS and not before.endswith("I am ")
        if self._language != "german" and not (self._language == "english" and looks_german):
            return True
        following = self._next_word()
        return not following or following in OPENERS

    def _next_word(self) -> str:
        """All of it only if it has a capital. An amount of money gives its digits."""
        offset, word = 0, ""
        while offset < 8 and (character := self._reader.peek(offset)) and character in " \n\"'“‘«„(¿¡—–―-−$€£&":
            offset += 1
        while len(word) < _LONGEST_OPENER and (character := self._reader.peek(offset + len(word))).isalnum():
            word += character
            if not word[0].isupper():
                break
        return word


def split_sentences(cleaned: Iterator[str], limit: int, language: str, *, eager: bool) -> Iterator[Found]:
    """Sentences of at most `limit`; one with no text only marks an ending. `eager` cuts a long first one short."""
    return iter(_Splitter(cleaned, limit, language, eager=eager))
