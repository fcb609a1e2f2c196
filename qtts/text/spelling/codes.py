"""Digits that name something and count nothing: telephone, card and reference numbers."""

import functools

import regex

from qtts.text.spelling.language import Language
from qtts.text.spelling.rule import SPACE, Context, Match, Rule, joined
from qtts.text.spelling.units import units_for

_FEWEST_DIGITS = 7
_STARTS, _ENDS = r"(?<![\p{N}\p{Sc}]|\d[-.,:/])", r"(?!\d|[.,:]\d)"
_NO_RANGE = r"(?![12]\d{3}-[12]|\d+[05]0-\d+[05]0|(\d)\d{3}-\1)"  # of years, of round numbers, or of close ones
_GROUPS = r"(?:(?:[-./]| ?\(|\) ?|\)-| - | / | )?\d{1,12}+){0,8}"
_IN_NAME = r"(?:(?<=\p{Lu})(?<!\dX)\d++(?![.,]\d|[%°])|(?<=\p{L}|\p{Lu}-)(?<!\d[xX])\d++(?=\p{Lu}\b))"


def _digit_by_digit(language: Language, found: Match) -> str:
    groups = (language.digits(group) for group in regex.findall(r"\d+", found[0]))
    return joined(language.words["plus"] if "+" in found[0] else None, ", ".join(groups))


def _telephone(language: Language, found: Match) -> str | None:
    is_long = sum(map(str.isdecimal, found[0])) >= _FEWEST_DIGITS
    is_amount = regex.fullmatch(r"\+?\d+[.]\d+|\+\d{1,3}(?:[. ]\d{3})*[. ]000|\(\d+\) \d+[./]\d+", found[0])
    if not is_long or is_amount or found[0].count("(") != found[0].count(")"):
        return None
    return _digit_by_digit(language, found)


def _announced(language: Language, found: Match) -> str | None:
    """Say a number digit by digit if it follows a word such as "call" or "PIN"."""
    context = Context(found)
    is_announced = {context.before, context.second_before} & language.listed("before_codes")
    is_amount = regex.fullmatch(r"\d{1,3}(?:[. ]000)+|\d+\.\d\d?", found[0])
    is_count = is_amount or language.fits("plural_noun", context.after)
    return _digit_by_digit(language, found) if is_announced and not is_count else None


def rules(language: Language) -> list[Rule]:
    units = units_for(language)
    ends = rf"{_ENDS}(?!{SPACE}?(?:{units.unit_pattern}|{units.currency_pattern}))"
    telephone = functools.partial(_telephone, language)
    return [
        Rule(rf"{_STARTS}(?:\(?\+\d{{1,15}}+|\(\d{{2,5}}(?=\))|0\d{{1,5}}+){_GROUPS}{ends}", telephone),
        Rule(rf"{_STARTS}(?:\d[-. ])?\d{{3}}([-. ])\d{{3}}[-. ]\d{{4}}(?:-\d{{1,5}})?{ends}", telephone),
        Rule(rf"{_STARTS}(?!\d\d0-\d\d[05]0)\d{{3}}-\d{{4}}(?!-\d){ends}", telephone),  # but 500-1000 is a range
        Rule(rf"{_STARTS}{_NO_RANGE}\d{{4,5}}-\d{{4}}(?!-\d){ends}", telephone),
        Rule(rf"{_STARTS}[01]-\d00(?=-\p{{L}})", functools.partial(_digit_by_digit, language)),  # spelt in letters
        Rule(rf"{_STARTS}\d{{4}}(?: \d{{4}}){{3}}(?! \d){ends}", telephone),
        Rule(rf"{_STARTS}\d++(?:-\d++){{2,12}}{_ENDS}", functools.partial(_chain, language)),
        Rule(rf"{_STARTS}\d{{3,12}}+(?:[-. ]\d{{2,6}}+){{0,5}}{ends}", functools.partial(_announced, language)),
        Rule(_IN_NAME, functools.partial(_in_name, language)),
    ]


def _in_name(language: Language, found: Match) -> str:
    """Say the digits in a name, such as a part's number. The letters after them are no unit."""
    if regex.fullmatch(r"(?:19|20)\d\d", found[0]):
        return language.year(found[0])
    return language.whole(found[0]) if len(found[0]) < 4 else language.digits(found[0])


def _chain(language: Language, found: Match) -> str:
    """A formation such as 4-4-2, or a book's number."""
    groups = found[0].split("-")
    return ", ".join(map(language.whole, groups)) if max(map(len, groups)) <= 2 else _digit_by_digit(language, found)
