"""Replacements and spelt numbers, for text that arrives a word or a clause at a time."""

import bisect
import itertools
from collections.abc import Iterator

import regex

from qtts.text.clean.typography import composed
from qtts.text.spelling import CONTEXT_WORDS, may_continue, readings, spell_numbers
from qtts.text.spelling.replacing import Replacer, set_apart
from qtts.text.split.sentences import join
from qtts.text.tokens import Edit, Token, tokenize, word_starts
from qtts.text.writing_systems import has_other_script

_NUMBER = regex.compile(r"\p{N}")
# In a long run of numbers, a reading is taken as settled once this many words follow it.
_WORDS_AHEAD = 8
_MOST_HELD = 64  # words, even if they are all one number
_CONTEXT_CHARACTERS = 200
_PRONOUN = regex.compile(r"\W*(?:IT(?:['’](?:S|D|LL))?|US)\W*")


def _last_words(text: str) -> str:
    return " ".join(text[-_CONTEXT_CHARACTERS:].split(" ")[-CONTEXT_WORDS - 1 :])


def _read(language: str, before: str, text: str, start: int, end: int, after: str = "") -> list[Edit]:
    """The readings that start in text[start:end], if these words stood around it."""
    shift = start - len(before)
    found = (
        Edit(each.start + shift, each.end + shift, each.spoken)
        for each in readings(before + text[start:end] + after, language, len(before))
    )
    return list(itertools.takewhile(lambda edit: edit.start < end, found))


def _with_numbers(language: str, text: str, start: int, replaced: list[Edit]) -> Iterator[Edit]:
    """The replacements, and the readings between them. What a replacement leaves of a reading is read again."""
    found = list(readings(text, language, start))
    starts, ends = [each.start for each in found], [each.end for each in found]
    for replacement in [*replaced, None]:
        end = replacement.start if replacement else len(text)
        for reading in found[bisect.bisect_right(ends, start) : bisect.bisect_left(starts, end)]:
            left = max(start, reading.start), min(end, reading.end)
            if left == reading[:2]:
                yield reading
                continue
            before = _last_words(text[max(0, left[0] - _CONTEXT_CHARACTERS) : left[0]]) if left[0] > start else ""
            # The replacement may be the noun that shows a number's gender.
            after = " " * (not text[end - 1].isspace()) + replacement.spoken if replacement and left[1] == end else ""
            again = _read(language, before, text, *left, after)
            yield from _read(language, before, text, *left) if again and again[-1].end > left[1] else again
        if replacement:
            start, spoken = replacement.end, replacement.spoken
            yield replacement._replace(spoken=spell_numbers(spoken, language) if _NUMBER.search(spoken) else spoken)


def _with_pronouns(tokens: list[Token]) -> Iterator[Token]:
    """Among capitals, IT and US are words, unless an article shows otherwise. espeak would say their letters."""
    for before, token in itertools.pairwise([Token("", ""), *tokens]):
        is_pronoun = token.text == token.written and _PRONOUN.fullmatch(token.text)
        is_name = before.text.strip() in ("THE", "A", "AN")
        # Its first capital stays, since espeak ends no sentence before a small letter.
        said = regex.sub(r"(?<=[A-Z].*)[A-Z]", lambda found: found[0].lower(), token.text)
        yield token._replace(text=said) if is_pronoun and not is_name else token


class Rewriter:
    """`language` is that of the numbers, or None to leave them as they are.

    If it `is_assumed`, sentences in other scripts keep their digits.
    """

    def __init__(
        self, replacer: Replacer, language: str | None, *, is_assumed: bool = False, spells_capitals: bool = False
    ) -> None:
        self._replacer, self._language = replacer, language
        self._is_assumed, self._spells_capitals = is_assumed, spells_capitals
        self._is_foreign = False  # a sentence of digits alone goes with the one before
        self._context = ""  # the last words given out of this sentence
        self._held = ""
        self._last = ""  # the latest character, which decides if a space comes next

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def add(self, text: str, *, ends_sentence: bool) -> list[Token]:
        """The words so far whose reading no later word can change."""
        text = composed(text)  # here, where a word is whole: earlier, each last letter would wait for its accent
        self._held += join(self._last, text)[len(self._last) :]
        self._last = text[-1:] or self._last
        count = len(self._held) if ends_sentence else self._settled()
        tokens = self._release(count) if count else []
        if ends_sentence:
            self._context = ""
        return tokens

    def _settled(self) -> int:
        """Count the held characters whose reading no later word can change."""
        held, starts = self._held, word_starts(self._held)
        count = len(held)
        far_enough = starts[-_WORDS_AHEAD] if len(starts) >= 2 * _WORDS_AHEAD else 0
        if self._language and may_continue(held.split(), self._language):
            count = far_enough
        entry = self._replacer.unfinished(held, separator=join(self._last, self._last)[1:-1]) if count else None
        if entry is not None:  # the words before it may be part of a number that runs into it
            count = min(far_enough, starts[bisect.bisect_right(starts, entry) - 1])
        return count

    def _release(self, count: int) -> list[Token]:
        """Give out up to this many held characters, but never part of a reading or a replacement."""
        held = self._held
        text = (self._context + held).lstrip()
        shift = len(text) - len(held)
        replaced = self._replacer.find(text, max(0, shift))
        if self._is_assumed and (is_foreign := has_other_script(text)) is not None:
            self._is_foreign = is_foreign
        language = None if self._is_foreign else self._language
        found = _with_numbers(language, text, max(0, shift), replaced) if language else replaced
        edits = [set_apart(held, Edit(start - shift, end - shift, spoken)) for start, end, spoken in found]
        starts = word_starts(held)
        for edit in reversed(edits):
            if edit.start < count < edit.end:
                count = starts[bisect.bisect_right(starts, edit.start) - 1]
        if not count and len(starts) > _MOST_HELD:
            count = len(held)
        self._context, self._held = _last_words(self._context + held[:count]), held[count:]
        tokens = tokenize(held[:count], [edit for edit in edits if edit.end <= count])
        return list(_with_pronouns(tokens)) if self._spells_capitals and text.isupper() and " " in text else tokens
