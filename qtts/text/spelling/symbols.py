"""Arithmetic signs and powers, and the signs that stand before a number."""

import functools
import unicodedata

from qtts.text.spelling.language import Language
from qtts.text.spelling.rule import SPACE, Match, Rule, joined, one_of

_NAMES = {"plus": "+", "minus": "−-", "times": "×✕✖·⋅*x", "divided": "÷/", "equals": "=", "less": "<", "greater": ">"}
_NAMES |= {"at_most": "≤", "at_least": "≥", "unequal": "≠", "about": "≈~", "plus_or_minus": "±", "ratio": ":"}
_NAMES |= {"section": "§", "number": "#№"}
_OPERAND_BEFORE = r"(?<=[\p{N})%]|(?<!\p{L})\p{L})"  # a number, a bracket or a variable
_OPERAND_AFTER = r"(?=[-−(]?[\p{N}\p{Sc}]|\.\d|\p{L}(?!\p{L}))"


def _sign(language: Language, found: Match) -> str:
    name = next(name for name, signs in _NAMES.items() if found["sign"] in signs)
    return " " * bool(found.start()) + f"{language.words[name]} "


def _power(language: Language, found: Match) -> str:
    words, exponent = language.words, unicodedata.normalize("NFKC", found["exponent"]).replace("−", "-")
    if exponent in ("2", "3"):
        return " " + words["squared" if exponent == "2" else "cubed"]
    digits = exponent.lstrip("-+")
    said = joined(words["minus"] * exponent.startswith("-"), language.whole(digits) if digits.isdecimal() else digits)
    return " " + words["power"].format(said).strip()


def rules(language: Language) -> list[Rule]:
    sign, power = functools.partial(_sign, language), functools.partial(_power, language)
    number_sign = rf"(?<!\p{{L}})(?i:{one_of(language.listed('number_signs'))})\.?{SPACE}?(?=\d)"
    return [
        Rule(r"(?:\^|\*\*)(?<=[\p{N}\p{L})](?:\^|\*\*))(?P<exponent>[-−]?\d{1,9}+(?![.,]\d)|(?=[\w(]))", power),
        Rule(rf"{_OPERAND_BEFORE}(?P<exponent>⁻?[⁰¹²³⁴-⁹]{{1,9}}+)", power),
        Rule(rf"{_OPERAND_BEFORE}{SPACE}?(?P<sign>[+−×✕✖÷=<>≤≥≠≈±]){SPACE}?{_OPERAND_AFTER}", sign),
        Rule(rf"(?<=[\d)]){SPACE}?(?P<sign>[*x·⋅]){SPACE}?(?=[\d(])(?<!\b0x)", sign),
        Rule(rf"(?<=[\d)]){SPACE}(?P<sign>[-/]){SPACE}(?=[\d(][\d +*/().,-]{{0,30}}=)", sign),
        Rule(r"(?<=\d)(?P<sign>:)(?=\d)", sign),
        Rule(rf"(?P<sign>[=×✕÷<>≤≥≈~±§№]){SPACE}?(?=[-−]?[\d\p{{Sc}}])", sign),
        Rule(r"(?<!\S)(?P<sign>#)(?=\d++(?!\p{L}))", sign),
        Rule(
            number_sign,
            lambda found: None if found[0].strip().isalpha() and found[0].isascii() else language.words["number"],
        ),
        Rule(r"(?<=\d)(?:/| / )(?=\d)", lambda found: language.words["slash"]),
        Rule(r"(?<=\d)[-–](?=\d)", lambda found: language.words["dash"]),
    ]
