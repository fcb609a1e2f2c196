"""Cutting cleaned text into sentences, as soon as the text shows where one ends."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import regex

from qtts.text.clean.marks import LINE, PARAGRAPH, PAUSE, VOICE, read_voice_mark
from qtts.text.clean.typography import composed
from qtts.text.lookahead import END, Lookahead
from qtts.text.plan import Pause
from qtts.text.split.abbreviations import (
    AFTER_TIMES,
    GERMAN_BEFORE_ORDINALS,
    IN_NAMES,
    OPENERS,
    WEEKDAYS,
    Ends,
    last_word,
    stop_after,
)
from qtts.text.tokens import words
from qtts.text.unspaced import HAN_AND_KANA, WIDE

_STOPS, _WIDE_STOPS = ".!?…‼⁇⁈⁉؟।॥۔", "。！？｡"
_CLAUSE_MARKS, _WIDE_CLAUSE_MARKS = ",;:—–،", "，、；："
CLOSERS = "\"'”’»)」』）】》"
GERMAN_CLOSERS = "«“"  # elsewhere these open a quotation
_ALL_CLOSERS = CLOSERS + GERMAN_CLOSERS
_WIDE_PAIRS = dict(zip("「『（“‘《【", "」』）”’》】", strict=True))
_DENSE = regex.compile(rf"[{HAN_AND_KANA}\p{{Hangul}}]")
_WIDE = regex.compile(f"[{WIDE}]")
_PLAIN_WORDS = regex.compile(r"(?: ?[\p{Latin}\p{Greek}\p{Cyrillic}]+)+")  # no sentence or clause ends among these
_BETWEEN_WORDS = regex.compile(rf"(?r) |(?<={_WIDE.pattern})(?={_WIDE.pattern})")
_WORD = regex.compile(rf"(?P<character>[{HAN_AND_KANA}])|\w[^\s{HAN_AND_KANA}]*")
FEWEST_WORDS = 4  # in a part of a sentence: models misread a word or two alone
_FIRST_CLAUSE = 80  # characters after which a text's first clause is spoken without waiting for its sentence

_INTERJECTIONS = words("oh ah alas ach hélas ay ahimè")  # "Oh! how kind"
_ORDINAL = regex.compile(r"\d{1,3}|\d{1,2}\.-?\d{1,2}")  # or a day and its month
_HAS_ITEM = regex.compile(r"(?:^\W*|: )\w{1,2}\.\)? ")
_LONGEST_OPENER = 12


class Ending(IntEnum):
    IN_WORD = -2  # the start of a very long word
    OPEN = -1  # the start of a very long sentence, up to any word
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
    if not first or not second or (_WIDE.match(first[-1]) and _WIDE.match(second[0])):
        return first + second
    return f"{first} {second}"


def word_count(text: str) -> float:
    """A Chinese or Japanese character is half a word."""
    return sum(0.5 if found["character"] else 1 for found in _WORD.finditer(text))


def ends_clause(text: str, following: str) -> bool:
    """Whether this text ends with a mark that is not inside a date or a range: `Friday, May 3, 2030`, `5 – 7`."""
    text = text.rstrip(_ALL_CLOSERS)
    before, mark = text[:-1], text[-1:]
    if mark == ".":
        return stop_after(before, "") == Ends.ALWAYS and not before[-1:].isdigit()
    if not mark or mark not in _CLAUSE_MARKS + _STOPS:
        return bool(mark) and mark in _WIDE_CLAUSE_MARKS + _WIDE_STOPS
    is_range = before.rstrip()[-1:].isdigit() and following[:1].isdigit()
    return not is_range and last_word(before).lower() not in WEEKDAYS


class _Splitter:
    def __init__(self, cleaned: Iterator[str], limit: int, language: str, *, eager: bool) -> None:
        self._reader, self._limit, self._language, self._eager = Lookahead(cleaned), limit, language, eager
        self._text = ""
        self._next_item = ""  # the number or letter that would go on with a list
        self._stop_stands_apart = False
        self._awaited: set[str] = set()  # closing marks, of what this paragraph has opened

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
        if ending == Ending.PARAGRAPH:
            self._awaited.clear()
        return Sentence(text, ending)

    def _visible(self, character: str) -> Iterator[Sentence]:
        self._stop_stands_apart = character == "." and self._text.endswith(" ")
        if character in ",." and self._text.endswith(" ") and self._reader.peek() in " \n,;?!" + _ALL_CLOSERS:
            self._text = self._text[:-1]  # markup stood between, or this is a spaced ellipsis
        self._text += character
        if unicodedata.combining(character):
            self._text = self._text[:-2] + composed(self._text[-2:])
        self._awaited.discard(character)
        if character in _WIDE_PAIRS:
            self._awaited.add(_WIDE_PAIRS[character])
        if character in _WIDE_STOPS:
            self._take_closers()
            yield self._give(Ending.SENTENCE)
        elif character in _WIDE_CLAUSE_MARKS and self._ends_first_clause(self._text):
            yield self._give(Ending.CUT)
        elif 3 * len(self._text) > self._limit and weight(self._text) > self._limit:
            yield self._give_start()

    def _take_closers(self) -> None:
        """Only an open quotation is a reason to wait for the next character."""
        while self._awaited and len(self._text) <= self._limit:
            gap = int(self._reader.peek() in (" ", "\n"))
            if (mark := self._reader.peek(gap)) not in (*self._awaited, *_WIDE_STOPS):
                break
            self._text += self._reader.take_many(gap + 1)[-1]
            self._awaited.discard(mark)

    def _give_start(self) -> Sentence:
        """Give out the start of a long sentence. Its last words stay, to show what a full stop after them means."""
        most = len(self._text) * 3 // 4
        found = _BETWEEN_WORDS.search(self._text, 1, most) or _BETWEEN_WORDS.search(self._text, 1)
        at = found.start() if found else len(self._text) // 2
        start, self._text, self._eager = self._text[:at], self._text[at:].lstrip(), False
        return Sentence(start, Ending.OPEN if found else Ending.IN_WORD)

    def _space(self, character: str) -> Iterator[Sentence]:
        text = self._text.rstrip()
        if not text:
            if character == "\n":
                yield self._give(Ending.LINE)
        elif text == self._text and self._ends_sentence(text):
            yield self._give(Ending.LINE if character == "\n" else Ending.SENTENCE)
        elif text[-1] in _CLAUSE_MARKS and self._ends_first_clause(text):
            yield self._give(Ending.CUT)
        elif not (character == "\n" and _WIDE.match(text[-1]) and _WIDE.match(self._reader.peek())):
            self._text = text + " "

    def _ends_first_clause(self, text: str) -> bool:
        """Whether to speak this at once. Not if it would leave a stray end, such as `he said.`"""
        if not self._eager or weight(text) < _FIRST_CLAUSE or not ends_clause(text, self._next_word()):
            return False
        ahead = ""
        while word_count(ahead) < FEWEST_WORDS and len(ahead) < _FIRST_CLAUSE:
            character = self._reader.peek(len(ahead))
            if character in (END, LINE, PARAGRAPH, PAUSE, VOICE, *_WIDE_STOPS):
                return False
            is_stop = character in _STOPS and not self._reader.peek(len(ahead) + 1).isalnum()
            if is_stop and (character != "." or stop_after(ahead, self._language) < Ends.BEFORE_OPENER):
                return False
            ahead += character
        return True

    def _ends_sentence(self, text: str) -> bool:
        """Whether the text ends a sentence. The next word is awaited only if the last one leaves a doubt."""
        unquoted = text.removesuffix(" »").rstrip(_ALL_CLOSERS)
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
        """Peek at the next word: all of it if it has a capital, or else its first letter or digit."""
        offset, word = 0, ""
        while offset < 8 and (character := self._reader.peek(offset)) and character in " \n\"'“‘«„(¿¡—–―-−$€£&":
            offset += 1
        while len(word) < _LONGEST_OPENER and (character := self._reader.peek(offset + len(word))):
            if not (character.isalnum() or (word and unicodedata.combining(character))):
                break
            word += character
            if not word[0].isupper():
                break
        return composed(word)


def split_sentences(cleaned: Iterator[str], limit: int, language: str, *, eager: bool) -> Iterator[Found]:
    """Sentences, in parts if over `limit`; one with no text only marks an ending. `eager` cuts the first one short."""
    return iter(_Splitter(cleaned, limit, language, eager=eager))
