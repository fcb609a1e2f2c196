"""Cutting a sentence into whole phrases within a limit, which counts what is said and not what is written."""

import bisect
import itertools
import math
from enum import IntEnum

import regex

from qtts.text.split.abbreviations import WEEKDAYS
from qtts.text.split.sentences import FEWEST_WORDS, ends_clause, weight, word_count
from qtts.text.tokens import Token, words

LONGEST_NUMBER = 32  # characters, with its separators and unit. A longer one is read digit by digit.
_DIGITS = regex.compile(r"(?<!\d)(?!(?<=\p{L}{3})\d{1,3}\b(?![.,]\d))\d+")  # but not the end of a name: utf8, sha256
_DIGIT_WEIGHT = 10  # 777 is "seven hundred seventy-seven thousand"
_OUTSIDE_NUMBER = regex.compile(r"(?r)(?<=\D)(?<!\d[.,])")
_NUMBER = regex.compile(r"[(\"“]?(?:[-−+±~.]?\d|\p{Lu}{0,2}\p{Sc}|[\p{No}\p{Sm}%])")
_OPENS = regex.compile(r"[\p{Ps}“‘«\"¿¡—]")
_PARTICLE_THEN_WORD = regex.compile(r"[はがをにへでともてらば][\p{Han}\p{Katakana}]")  # a Japanese phrase ends with one
_ONE_JAPANESE_WORD = regex.compile(r".[\p{Hiragana}ー]|[\p{Katakana}ー]\p{Katakana}")

# Each list has lines for English, French, German, Italian, Spanish, Portuguese, Dutch, Russian, Chinese.
_CONJUNCTIONS = words("""
    and but or nor because although though while whereas when where which who whom whose that if unless until since
    after before whether how why what
    et mais ou donc parce puisque lorsque quand qui que dont où si
    und aber oder sondern denn weil dass wenn obwohl während sowie
    e ma o perché mentre quando che
    y pero porque aunque mientras cuando donde
    mas embora enquanto onde
    en maar omdat terwijl dat toen
    и но или а что чтобы когда если
    但 而 并 或
""")
_PREPOSITIONS = words("""
    in on at to for from with without by about against among between during into through under across as than despite
    including following near
    à dans pour avec sans sur sous chez depuis pendant après avant vers par entre contre
    mit ohne für auf aus bei nach seit über unter durch gegen zwischen um im am zum zur
    con per tra fra senza dopo nel nella sul sulla
    para por sin sobre desde hasta hacia durante
    com sem em até após pelo pela
    met voor naar op uit bij door zonder tijdens tussen
    в на с к по для из от при без
""")
_LEAD_ON = words("""
    the a an of my your his its our their very not is are was were has have had be been will would
    le la les un une de du des au aux ce cette ses
    der die das den dem ein eine einen einem einer von zu
    il lo gli uno una di del della
    el los las su sus al
    os uma da dos
    het een van te
""")


class _Cost(IntEnum):
    """How bad a place is for a cut."""

    CLAUSE = 1
    COMMA = 2
    ASIDE = 6  # at a bracket or a quotation mark
    CONJUNCTION = 9
    PREPOSITION = 12
    WORD = 18
    NEAR_NUMBER = 21  # it is read with the words around it, as in `2 million km`
    IN_PHRASE = 24
    BESIDE_NUMBER = 50
    BETWEEN_NUMBERS = 200
    IN_NUMBER = 100_000


_EMPTY_PART_COST = 6  # it falls with the square of the room that is left, which makes parts even
_MISSING_WORD_COST = 60


def spoken_weight(text: str) -> int:
    """The `weight` of a text once the model, or its phonemiser, has said the digits that are left in it."""
    return weight(text) + (_DIGIT_WEIGHT - 1) * sum(map(len, _DIGITS.findall(text)))


def _cut_word(token: Token, limit: int) -> list[Token]:
    """A word that is over the limit by itself. Half a number would be a wrong one, so a number stays whole."""
    word = token.text.lstrip()
    if len(word) <= LONGEST_NUMBER and weight(word) <= max(limit, len(word)) and _DIGITS.search(word):
        return [token]
    totals = list(itertools.accumulate(map(spoken_weight, word)))
    size = max(1, bisect.bisect_right(totals, math.ceil(totals[-1] / math.ceil(totals[-1] / limit))))
    if word[size : size + 1].isdecimal() and (found := _OUTSIDE_NUMBER.search(word, size // 2, size)):
        size = found.start()
    at = len(token.text) - len(word) + size
    start, rest = token.text[:at], token.text[at:]
    if token.text == token.written:
        return [Token(start, start), Token(rest, rest)]
    return [Token(start, token.written), Token(rest, "")]


def _fitting(token: Token, limit: int) -> list[Token]:
    parts = [token]
    while spoken_weight(parts[-1].text.lstrip()) > limit and len(halves := _cut_word(parts[-1], limit)) > 1:
        parts[-1:] = halves
    return parts


def _cost_of_cut(before: list[Token], after: Token) -> _Cost:
    """`before` is the last few tokens."""
    if not after.written:
        return _Cost.IN_NUMBER
    text = "".join(token.text for token in before)
    left, right = before[-1].text.strip(), after.text.strip()
    if not word_count(right) and not _NUMBER.match(right) and not _OPENS.match(right):
        return _Cost.BESIDE_NUMBER  # a mark belongs to the words before it
    if ends_clause(text, after.written.strip()):
        return _Cost.COMMA if left[-1:] in ",،，、" else _Cost.CLAUSE
    *earlier, last = [bool(_NUMBER.match(token.written.strip())) or not token.written for token in before]
    if _NUMBER.match(after.written.strip()):
        return _Cost.BETWEEN_NUMBERS if last else _Cost.BESIDE_NUMBER
    if last and before[-1].text == before[-1].written and right not in _CONJUNCTIONS:
        return _Cost.BESIDE_NUMBER
    if left.endswith(".") or left.rstrip(",").lower() in WEEKDAYS:  # a title, an initial or a date
        return _Cost.BESIDE_NUMBER
    cost = _cost_between_words(left, right)
    return _Cost.NEAR_NUMBER if cost == _Cost.WORD and any(earlier[-1:]) else cost


def _cost_between_words(left: str, right: str) -> _Cost:
    if left == "-" or left.endswith((")", "”", '"', "»", "--")):
        return _Cost.ASIDE
    leads_on = any(left.lower() in each for each in (_LEAD_ON, _PREPOSITIONS, _CONJUNCTIONS))
    if leads_on or _OPENS.match(left[-1:]) or left.endswith(("'s", "’s")):
        return _Cost.IN_PHRASE
    if _OPENS.match(right):
        return _Cost.ASIDE
    if right in _CONJUNCTIONS:
        return _Cost.CONJUNCTION
    if right in _PREPOSITIONS or _PARTICLE_THEN_WORD.match(left[-1:] + right):
        return _Cost.PREPOSITION
    is_name = left[:1].isupper() and right[:1].isupper()
    return _Cost.IN_PHRASE if is_name or _ONE_JAPANESE_WORD.match(left[-1:] + right) else _Cost.WORD


def cut_tokens(tokens: list[Token], limit: int, *, goes_on: bool) -> list[list[Token]]:
    """The parts that cost least in all, of which there is at least one. If the sentence goes on, so does the last."""
    if spoken_weight("".join(token.text for token in tokens).lstrip()) <= limit:
        return [tokens]
    tokens = [part for token in tokens for part in _fitting(token, limit)]
    weights = [0, *itertools.accumulate(spoken_weight(token.text) for token in tokens)]
    counts = [0, *itertools.accumulate(word_count(token.text) for token in tokens)]
    # For each token: the least cost of all that follows if a part starts there, and where that part ends.
    best = {len(tokens): (0.0, 0)}
    for start in reversed(range(len(tokens))):
        spoken = next((token.text for token in tokens[start:] if token.text), "")
        full = weights[start] + len(spoken) - len(spoken.lstrip()) + limit
        choices = []
        for end in range(start + 1, max(start + 2, bisect.bisect_right(weights, full))):
            room, missing = max(0, full - weights[end]) / limit, max(0, FEWEST_WORDS - counts[end] + counts[start])
            cost = _EMPTY_PART_COST * room**2 + _MISSING_WORD_COST * missing
            choices.append((0 if goes_on and end == len(tokens) else cost + best[end][0], end))
        cost, end = min(choices)
        best[start] = (cost + (_cost_of_cut(tokens[max(0, start - 3) : start], tokens[start]) if start else 0), end)
    parts, start = [], 0
    while start < len(tokens):
        parts.append(tokens[start : best[start][1]])
        start = best[start][1]
    return parts
