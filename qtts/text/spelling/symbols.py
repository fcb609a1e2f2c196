"""Arithmetic signs and powers, and the signs that stand before a number."""

import functools
import unicodedata

from qtts.text.spelling.language import Language
from qtts.text.spelling.rule import SPACE, Context, Match, Rule, joined, one_of, pause_between

_NAMES = {
    **{"plus": "+", "minus": "−-", "times": "×✕✖·⋅*xX", "divided": "÷/", "plus_or_minus": "±"},
    **{"equals": "=", "unequal": "≠", "about": "≈~", "less": "<", "greater": ">", "at_most": "≤", "at_least": "≥"},
    **{"root": "√", "cube_root": "∛", "section": "§", "number": "#№"},
}
_VARIABLE = r"(?<!\p{L})\p{L}(?!\p{L})"
_OPERAND_BEFORE = rf"(?<=[\p{{N}})%]|{_VARIABLE})"
_OPERAND_AFTER = rf"(?=[-−(√∛]{{0,3}}(?:[\p{{N}}\p{{Sc}}]|\.\d|{_VARIABLE}))"


def _sign(language: Language, found: Match) -> str:
    name = next(name for name, signs in _NAMES.items() if found["sign"] in signs)
    is_apart = not found.start() or found.string[found.start() - 1] in " ("
    return " " * (not is_apart) + f"{language.words[name]} "


def _colon(language: Language, found: Match) -> str:
    """A colon may part minutes from seconds, or a chapter from a verse, so "to" needs a word such as "ratio"."""
    first, last, context = found["first"], found["last"], Context(found, (found.start("first"), found.end("last")))
    beside = {context.second_before, context.before, context.after.lower(), context.second_after.lower()}
    is_ratio = beside & language.listed("beside_ratios") or context.before in language.listed("before_ratios")
    may_be_seconds = len(last) > 1 and last[:2].isdecimal() and int(last[:2]) < 60 and not last[2:3].isdecimal()
    is_scale = first == "1" and last.endswith("00")
    return language.words["ratio"] if is_scale or (is_ratio and not may_be_seconds) else pause_between(first, last)


def _greek_letter(found: Match) -> str:
    return unicodedata.name(found[0]).split()[-1].lower().replace("lamda", "lambda")


def _power(language: Language, found: Match) -> str:
    words, exponent = language.words, unicodedata.normalize("NFKC", found["exponent"]).replace("−", "-")
    if exponent in ("2", "3"):
        return " " + words["squared" if exponent == "2" else "cubed"]
    digits = exponent.lstrip("-+")
    said = joined(words["minus"] * exponent.startswith("-"), language.whole(digits) if digits.isdecimal() else digits)
    return " " + words["power"].format(said)


def rules(language: Language) -> list[Rule]:
    sign, power = functools.partial(_sign, language), functools.partial(_power, language)
    number_sign = rf"(?<!\p{{L}})(?i:{one_of(language.listed('number_signs'))})\.?{SPACE}?(?=\d)"
    return [
        Rule(r"(?:\^|\*\*)(?<=[\p{N}\p{L})](?:\^|\*\*))(?P<exponent>[-−]?\d{1,9}+(?![.,]\d)|(?=[\w(]))", power),
        Rule(rf"{_OPERAND_BEFORE}(?P<exponent>⁻?[⁰¹²³⁴-⁹]{{1,9}}+)", power),
        Rule(rf"{_OPERAND_BEFORE}{SPACE}?(?P<sign>[+−×✕✖÷=<>≤≥≠≈±]){SPACE}?{_OPERAND_AFTER}", sign),
        Rule(rf"(?<=[\d)]){SPACE}?(?P<sign>[*xX·⋅]){SPACE}?(?=[\d(])(?<!\b0[xX])", sign),
        Rule(rf"(?<=[\d)]){SPACE}(?P<sign>[-/]){SPACE}(?=[\d(][\d +*/().,-]{{0,30}}=)", sign),
        Rule(rf"(?:(?<=[)\p{{Greek}}]|(?<!\p{{L}})[xyz])|(?<=\d)(?=/[(√]))(?P<sign>/){_OPERAND_AFTER}", sign),
        Rule(rf"(?P<sign>[√∛]|−(?![\d\p{{Sc}}.])){_OPERAND_AFTER}", sign),
        Rule(r"(?<!\p{Greek}\s?)[α-ρσ-ω](?<!\p{L}.)(?!\p{L}|\s\p{Greek})", _greek_letter),
        Rule(
            r":(?<=(?P<first>\d{1,15}):)(?=(?P<last>\d++(?:[., ]\d{3}|[.,]\d++)?))",
            functools.partial(_colon, language),
        ),
        Rule(r"(?:~| ~ )(?<=\d[\p{L}%°]{0,3}(?:~| ~ ))(?=[-−]?[\d\p{Sc}])", lambda found: f" {language.words['to']} "),
        Rule(rf"\+/-{SPACE}?(?=\d)", lambda found: f"{language.words['plus_or_minus']} "),
        Rule(rf"(?P<sign>[=×✕÷<>≤≥≈±§№]|(?<!\w)~){SPACE}?(?=[-−]?[\d\p{{Sc}}])", sign),
        Rule(r"(?<!\S)(?P<sign>#)(?=\d++(?!\p{L}))", sign),
        Rule(
            number_sign,
            lambda found: None if found[0].strip().isalpha() and found[0].isascii() else language.words["number"],
        ),
        Rule(r"(?<=\d)(?:/| / )(?=\d)", lambda found: language.words["slash"]),
        Rule(r"(?<=\d)[-–](?=\d)", lambda found: language.words["dash"]),
    ]
