"""Where a book goes on, found from the text of its finished segments.

Another version of qtts may have made those, with other clean-up, other sentence ends and other words for numbers.
"""

import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from qtts.books.alignment import characters_heard
from qtts.text.plan import Place, Spoken
from qtts.text.tokens import Token

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
# Punctuation counts as a word: it shows that a number was read to its end, in whatever words.
_WORD = regex.compile(rf"(?V1){_UNSPACED}\p{{M}}*|[[\p{{L}}\p{{M}}]--{_UNSPACED}]+|\p{{N}}+|[\p{{STerm}},;:…]")
_SPEAKABLE = regex.compile(r"[\p{L}\p{N}]")
_LAST_WORDS = 12


class _Phrase(NamedTuple):
    """One written word or number, in the form that the finished segments would hold it in."""

    first: int  # its first token, counted through the book
    tokens: list[Token]
    text: str
    is_loose: bool  # it is the spoken form of something that was written otherwise


def _plain(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold()


def _words(text: str) -> list[str]:
    return [_plain(word) for word in _WORD.findall(text)]


def _phrases(tokens: list[Token], heard: set[str]) -> Iterator[_Phrase]:
    starts = [at for at, token in enumerate(tokens) if token.written or not at]
    for first, end in itertools.pairwise([*starts, len(tokens)]):
        spoken, written = "".join(token.text for token in tokens[first:end]), tokens[first].written
        if spoken == written:
            yield _Phrase(first, tokens[first:end], spoken, False)
            continue
        words = [word for word in _words(written) if _SPEAKABLE.match(word)]
        was_unspelt = any(word.isdecimal() and word in heard for word in words) or (words and heard.issuperset(words))
        yield _Phrase(first, tokens[first:end], written if was_unspelt else spoken, not was_unspelt)


def _inside(phrase: _Phrase, count: int, last_heard: str) -> tuple[int, str]:
    """The tokens of a phrase to skip and the text to say in their place, if this many of its words were heard."""
    if not count:
        return 0, ""
    found = list(_WORD.finditer(phrase.text))
    rest = phrase.text[found[count - 1].end() :]
    if phrase.is_loose and _plain(found[count - 1][0]) != last_heard:
        # It was read another way. Unless that came to its end, say it all: two halves would make a wrong number.
        return len(phrase.tokens) if _plain(found[-1][0]) == last_heard else 0, ""
    if not (following := _SPEAKABLE.search(rest)):
        return len(phrase.tokens), ""
    if phrase.text != "".join(token.text for token in phrase.tokens):
        return len(phrase.tokens), rest[following.start() :]
    at = len(phrase.text) - len(rest) + following.start()
    ends = itertools.accumulate(len(token.text) for token in phrase.tokens)
    return next((skipped, phrase.text[at:end]) for skipped, end in enumerate(ends, 1) if end > at)


def _was_said(words: list[str], before: str | None, heard: list[str]) -> bool:
    """Whether the last words heard were this number, and not a page number or the like that took its place."""
    shares_a_word = not set(filter(_SPEAKABLE.match, words)).isdisjoint(heard[-_LAST_WORDS:])
    return shares_a_word or (before in heard[-len(words) - 2 : -1] and heard[-1] == words[-1])


def _aligned(plan: Sequence[Spoken], said: list[list[str]]) -> tuple[int, str]:
    """The first token that is still to be said, and what is left of the one before it."""
    heard = [word for line in said for word in line]
    tokens = [token for segment in plan for token in segment.tokens]
    phrases = [(phrase, _words(phrase.text)) for phrase in _phrases(tokens, set(heard))]
    flat = [word for _, words in phrases for word in words]
    openings = set(itertools.accumulate((len(segment.tokens) for segment in plan), initial=0))
    counts = itertools.accumulate((len(words) for _, words in phrases), initial=0)
    lines = [count for (phrase, _), count in zip(phrases, counts, strict=False) if phrase.first in openings]
    left = characters_heard(said, flat, [phrase.is_loose for phrase, words in phrases for _ in words], lines)
    sure, before = (0, ""), None
    for phrase, words in phrases:
        for count, word in enumerate(words):
            if 2 * left <= len(word):  # it counts as heard if most of it was
                skipped, lead = _inside(phrase, count, heard[-1] if heard else "")
                return (phrase.first + skipped, lead) if skipped else sure
            left -= len(word)
        if words and (not phrase.is_loose or _was_said(words, before, heard)):
            sure = phrase.first + len(phrase.tokens), ""
        before = next(filter(_SPEAKABLE.match, reversed(words)), before)
    return sure


def find_place(plan: Sequence[Spoken], finished: Sequence[str]) -> Place:
    """`finished` has the text of each finished segment of the same book."""
    is_split_alike = len(finished) <= len(plan) and all(
        segment.text == text for segment, text in zip(plan, finished, strict=False)
    )
    if is_split_alike:
        return Place(len(finished))
    skipped, lead = _aligned(plan, [_words(text) for text in finished])
    for number, segment in enumerate(plan):
        rest = "".join(token.text for token in segment.tokens[skipped:])
        if skipped <= len(segment.tokens) and _SPEAKABLE.search(lead + rest):
            return Place(number, skipped, lead)
        skipped = max(0, skipped - len(segment.tokens))
    return Place(len(plan))
