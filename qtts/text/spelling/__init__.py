"""Numbers, dates, sums and units as a person would say them, for models that read digits badly.

Each rule finds one kind of span in the original text and says it. No rule sees another's output, so a span is
classified once. Where spans overlap, the one that starts first wins, and then the one whose rule is listed first.
"""

import functools
from collections.abc import Iterator, Sequence

import regex

from qtts.errors import OptionError
from qtts.text.spelling import codes, dates, ordinals, quantities, roman, symbols, times
from qtts.text.spelling.language import LANGUAGES, Language, language_for
from qtts.text.spelling.rule import Rule
from qtts.text.tokens import Edit

CONTEXT_WORDS = 2  # before a span, that its reading may depend on
_WORDS_AHEAD = 3  # likewise, after its last number
_NUMBER = regex.compile(r"\p{N}")
_MAY_START = regex.compile(r"[\p{N}\p{Sc}+=×÷±≈≠≤≥§#^~<>№√∛−]|\b[IVXLC]+(?:\b|[eèr])|\b[A-Z]{3}$")
_CLOSED = regex.compile(r"(?:[!?;]|\p{L}{6}[.:])[\"'”’»)]*$")  # no abbreviation is that long


def has_number_words(language: str) -> bool:
    return language in LANGUAGES


def require_number_words(language: str) -> None:
    if language not in LANGUAGES:
        raise OptionError(f"spell_numbers knows {', '.join(LANGUAGES)}, not {language}. Turn it off, or set language.")


@functools.cache
def _rules(language: Language, has_numbers: bool) -> list[Rule]:
    rules = [*dates.weekday_rules(language), *roman.rules(language), *symbols.rules(language)]
    for kind in (dates, times, codes, ordinals, quantities) if has_numbers else ():
        rules += kind.rules(language)
    return rules


def readings(text: str, language: str, start: int = 0) -> Iterator[Edit]:
    """Find what is said for each span, in order and with no overlap. Text before `start` is only context.

    A reading has a space at each end that would otherwise touch a letter or a digit.
    """
    rules = _rules(language_for(language), bool(_NUMBER.search(text, start)))
    upcoming = {rule: found for rule in rules if (found := rule.pattern.search(text, start))}
    while upcoming:
        rule, found = min(upcoming.items(), key=lambda item: item[1].start())
        spoken = rule.say(found)
        if spoken is None:
            behind, cursor = [rule], found.start() + 1
        else:
            before, after = text[max(0, found.start() - 1) : found.start()], text[found.end() : found.end() + 1]
            opening = " " * (before.isalnum() and not spoken.startswith(","))
            yield Edit(found.start(), found.end(), opening + spoken + " " * after.isalnum())
            behind, cursor = [each for each, other in upcoming.items() if other.start() < found.end()], found.end()
        for each in behind:
            if following := each.pattern.search(text, cursor):
                upcoming[each] = following
            else:
                del upcoming[each]


def spell_numbers(text: str, language: str) -> str:
    parts, cursor = list[str](), 0
    for reading in readings(text, language):
        parts += text[cursor : reading.start], reading.spoken
        cursor = reading.end
    return regex.sub(" {2,}", " ", "".join([*parts, text[cursor:]]))


def may_continue(words: Sequence[str], language: str) -> bool:
    """Whether the reading of these words may still depend on words that have not arrived."""
    if not words or _CLOSED.search(words[-1]):
        return False
    data = language_for(language)
    leads = words[-1].lower().rstrip(".,") in data.leading_words
    return leads or any(_MAY_START.search(word) for word in words[-_WORDS_AHEAD:] if word != "I" or word is words[-1])
