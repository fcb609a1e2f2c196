"""Cutting cleaned text into sentences, as soon as the text shows where one ends."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import regex

from qtts.text.lookahead import END, Lookahead
from qtts.text.markup import LINE, PARAGRAPH, PAUSE
from qtts.text.plan import Pause

_STOPS, _WIDE_STOPS = ".!?…‼⁇⁈⁉؟।॥۔", "。！？｡"
_CLAUSE_MARKS, _WIDE_CLAUSE_MARKS = ",;:—–،", "，、；："
_CLOSERS = "\"'”’»«“)」』）】》"
_WIDE_PAIRS = ("「」", "『』", "（）", "“”", "‘’", "《》", "【】")
_DENSE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u303f\uff00-\uff65]")
_FIRST_CLAUSE = 80  # characters after which a text's first clause is spoken without waiting for its sentence


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


# These lead into what follows, so they end no sentence.
_TITLES = _words("""
    mr mrs ms mx dr prof rev hon gen col lt sgt capt cpt gov sen rep pres messrs mt vs cf viz e.g i.e approx mme
    mlle mm pr hr fr frl bzw ca vgl z.b d.h ggf sra srta dra dott sig ing avv dhr mevr ул проф им
""")
# These end one only if a capital letter follows.
_SHORT_FORMS = _words("""
    etc inc ltd co corp jr sr st no nos nr vol fig figs ch chap pp p sec dept est ave rd blvd al ed eq min max tel
    jan feb mar apr jun jul aug sep sept oct nov dec mon tue wed thu fri oz lb lbs ft usw evtl inkl г гг др см
""")
_ALSO_WORDS = frozenset({"no", "min", "max", "mar", "est", "al", "ed"})
_INITIALS = regex.compile(r"(?:\p{L}{1,2}\.)+\p{L}")
_OPENERS = _words("""
    The A An It I He She We They You This That There Then But And In So If When What Der Die Das Er Sie Es
""")
_DOTTED_ORDINALS = ("german",)


class Ending(IntEnum):
    CUT = 0  # inside a sentence
    SENTENCE = 1
    LINE = 2
    PARAGRAPH = 3


@dataclass(frozen=True)
class Sentence:
    text: str
    ending: Ending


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
    clauses = [
        at
        for at in range(size // 3 + 1, size + 1)
        if text[at - 1] in _WIDE_CLAUSE_MARKS or (text[at - 1] in _CLAUSE_MARKS + _STOPS and text[at : at + 1] == " ")
        if text[at - 1] != "." or _last_word(text[: at - 1]).lower() not in _TITLES
    ]
    at = clauses[-1] if clauses else text.rfind(" ", 1, size + 1)
    at = at if at > 0 else size
    return text[:at].rstrip(), text[at:].lstrip()


def _last_word(text: str) -> str:
    return regex.sub(r"^\W+", "", text.rpartition(" ")[2])


class _Splitter:
    def __init__(self, cleaned: Iterator[str], limit: int, language: str, *, eager: bool) -> None:
        self._reader, self._limit, self._language, self._eager = Lookahead(cleaned), limit, language, eager
        self._text = ""

    def __iter__(self) -> Iterator[Sentence | Pause]:
        reader = self._reader
        while (character := reader.take()) != END:
            if character == PAUSE:
                yield self._give(Ending.LINE)
                yield Pause(float("".join(iter(reader.take, PAUSE))))
            elif character in (LINE, PARAGRAPH):
                yield self._give(Ending.LINE if character == LINE else Ending.PARAGRAPH)
            elif character in " \n":
                yield from self._space(character)
            else:
                yield from self._visible(character)
        yield self._give(Ending.LINE)

    def _give(self, ending: Ending) -> Sentence:
        text, self._text = self._text.strip(), ""
        self._eager &= not text
        return Sentence(text, ending)

    def _visible(self, character: str) -> Iterator[Sentence]:
        if character in ",." and self._text.endswith(" ") and self._reader.peek() in " \n":
            self._text = self._text[:-1]  # markup stood between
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
        elif self._eager and text[-1] in _CLAUSE_MARKS and weight(text) >= _FIRST_CLAUSE:
            yield self._give(Ending.CUT)
        elif not (character == "\n" and _UNSPACED.match(text[-1]) and _UNSPACED.match(self._reader.peek())):
            self._text = text + " "

    def _ends_sentence(self, text: str) -> bool:
        """It looks at the next word only if this one leaves a doubt."""
        unquoted = text.rstrip(_CLOSERS)
        if not unquoted or unquoted[-1] not in _STOPS:
            return False
        if text.count("«") > text.count("»") and self._reader.peek() == "»":
            return False
        body = unquoted.rstrip(_STOPS)
        stops, word = unquoted[len(body) :], _last_word(body)
        if stops != ".":
            trails_off = stops[-1] in ".…"
            return not ((trails_off or unquoted != text) and self._next_word()[:1].islower())
        if unquoted != text:
            return True
        if word.lower() in _TITLES and word not in ("ms", "mm", "ca"):
            return False
        if word.isdecimal() and len(word) <= 2:
            if word == body:  # it numbers an item
                return False
            return self._language not in _DOTTED_ORDINALS or self._next_word() in _OPENERS
        if (len(word) == 1 and word.isupper()) or (_INITIALS.fullmatch(word) and word.isupper()) or word == "St":
            return self._next_word() in _OPENERS and self._reader.peek(1) != "."
        if word.lower() in _SHORT_FORMS or _INITIALS.fullmatch(word) or (len(word) == 1 and word.isalpha()):
            following = self._next_word()
            return not (following[:1].isdigit() or (following[:1].islower() and word not in _ALSO_WORDS))
        return True

    def _next_word(self) -> str:
        offset, word = 0, ""
        while offset < 8 and (character := self._reader.peek(offset)) and character in " \n\"'“‘«(":
            offset += 1
        while len(word) < 6 and (character := self._reader.peek(offset + len(word))).isalnum():
            word += character
        return word


def split_sentences(cleaned: Iterator[str], limit: int, language: str, *, eager: bool) -> Iterator[Sentence | Pause]:
    """Sentences of at most `limit`; one with no text only marks an ending. `eager` cuts a long first one short."""
    return iter(_Splitter(cleaned, limit, language, eager=eager))
