"""Keeping a segment within its limit, which counts what is said and not what is written."""

import bisect
import itertools

import regex

from qtts.text.sentences import cut_to, weight
from qtts.text.tokens import Token

LONGEST_NUMBER = 32  # characters, with its separators and unit. A longer one is read digit by digit.
_DIGITS = regex.compile(r"(?<!\d)(?!(?<=\p{L}{3})\d{1,3}\b(?![.,]\d))\d+")  # but not the end of a name: utf8, sha256
_DIGIT_WEIGHT = 10  # 777 is "seven hundred seventy-seven thousand"
_OUTSIDE_NUMBER = regex.compile(r"(?r)(?<=\D)(?<!\d[.,])")


def spoken_weight(text: str) -> int:
    """The `weight` of a text once the model, or its phonemiser, has said the digits that are left in it."""
    return weight(text) + (_DIGIT_WEIGHT - 1) * sum(map(len, _DIGITS.findall(text)))


def _cut_word(token: Token, limit: int) -> list[Token]:
    """A word that is over the limit by itself. Half a number would be a wrong one, so a number stays whole."""
    word = token.text.lstrip()
    if len(word) <= LONGEST_NUMBER and weight(word) <= max(limit, len(word)) and _DIGITS.search(word):
        return [token]
    size = bisect.bisect_right(list(itertools.accumulate(map(spoken_weight, word[:limit]))), limit)
    if word[size : size + 1].isdecimal() and (found := _OUTSIDE_NUMBER.search(word, size // 2, size)):
        size = found.start()
    at = len(token.text) - len(word) + size
    start, rest = token.text[:at], token.text[at:]
    if token.text == token.written:
        return [Token(start, start), Token(rest, rest)]
    return [Token(start, token.written), Token(rest, "")]


def cut_tokens(tokens: list[Token], limit: int) -> tuple[list[Token], list[Token]]:
    """The best start that fits, and the rest. The cut falls inside a spelt number only if that is too long alone."""
    text, total, ends = "", 0, []  # as far as the first word that does not fit
    for token in tokens:
        word = token.text if text else token.text.lstrip()
        text, total = text + word, total + spoken_weight(word)
        if total > limit:
            break
        ends.append(len(text))
    else:
        return tokens, []
    count = len(ends)
    if not any(ends):
        start, *rest = _cut_word(tokens[count], limit)
        return [*tokens[:count], start], [*rest, *tokens[count + 1 :]]
    clause, _ = cut_to(text, weight(text[: ends[-1]]))
    best = bisect.bisect_right(ends, len(clause)) or count
    count = next((at for at in (best, *range(count, 0, -1)) if tokens[at].written), best)
    return tokens[:count], tokens[count:]
