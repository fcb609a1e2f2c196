"""Roman numerals. They are letters too, so each needs a word beside it that shows it to be a number."""

import functools
import itertools

from qtts.text.spelling import agreement
from qtts.text.spelling.language import Language
from qtts.text.spelling.rule import Context, Match, Rule, kept_stop, one_of

_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}
_NUMERAL = r"(?<![\p{L}\p{N}'’./-])(?=[IVXLC])(?P<numeral>C{0,3}(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3}))(?<=[IVXLC])"
_NEVER_WORDS = {2, 3, 7, 8, *range(12, 20), *range(21, 30)}  # unlike IV, VI, XI, XL or XXX


def roman_value(numeral: str) -> int:
    values = [_VALUES[letter] for letter in numeral]
    return sum(-value if value < following else value for value, following in itertools.pairwise([*values, 0]))


def _ruler(language: Language, number: int, context: Context) -> str:
    if number > language.data["ordinal_rulers"]:
        return language.cardinal(number)
    is_queen = context.before in language.shared["queens"].split()
    is_oblique = context.second_before in language.listed("dative_after")
    key = ("queen" if is_queen else "king") + "_dative" * is_oblique
    form = "oblique" if is_oblique else "feminine" if is_queen else "usual"
    return language.words.get(key, "{}").format(language.ordinal(number, form))


def _say(language: Language, found: Match) -> str | None:
    numeral, context = found["numeral"], Context(found)
    number, stop = roman_value(numeral), "." * bool(found["stop"])
    if found["ending"]:
        if numeral in ("L", "C") or (len(numeral) == 1 and found["ending"] == "es"):  # Le, Ce and Ies are words
            return None
        return language.ordinal(number, language.data["ordinal_endings"][found["ending"]]) + stop
    if numeral in ("L", "C"):
        return None
    goes_on = context.after.islower() or found.string.startswith(("'", "’"), found.end())
    may_be_pronoun = numeral == "I" and goes_on and not found["stop"]
    is_name = context.written_before[:1].isupper() and found.string[found.start() - 2].isalpha()
    if context.before in language.listed("numbered") and (is_name or not may_be_pronoun):
        is_sure = not may_be_pronoun or context.second_before in language.listed("before_numbered")
        is_sure |= context.after in language.listed("after_numbered")
        return language.cardinal(number) + stop if is_sure else None
    if is_name and context.before in f"{language.shared['kings']} {language.shared['queens']}".split():
        is_initial = len(numeral) == 1 and found["stop"] and context.after[:1].isupper()
        if is_initial or (may_be_pronoun and context.second_before not in language.listed("titles")):
            return None
        return _ruler(language, number, context) + (kept_stop(found) if "dotted_ordinal" in language.data else stop)
    is_dotted = "dotted_ordinal" in language.data
    if bool(found["stop"]) == is_dotted and context.after.lower() in language.listed("ranked_nouns") and numeral != "I":
        return language.ordinal(number, agreement.declined_form(language, context, context.after))
    is_heading = found.string.strip(" .:") == numeral and len(numeral) > 1 and numeral not in ("XL", "CV", "CC", "XXX")
    return language.cardinal(number) + stop if is_heading or (is_name and number in _NEVER_WORDS) else None


def rules(language: Language) -> list[Rule]:
    endings = one_of(language.listed("roman_endings"))
    pattern = rf"{_NUMERAL}(?P<ending>{endings})?(?![\p{{L}}\p{{N}}]|[-./]\p{{L}})(?P<stop>\.(?!\.))?"
    # In lower case there must be a word such as "scene" before it, and more than one letter.
    lower_case = (
        rf"(?<=\b(?i:{one_of(language.listed('numbered'))}) )(?=[ivx]{{2}})x{{0,3}}(?:ix|iv|v?i{{0,3}})\b(?<=[ivx])"
    )
    return [
        Rule(pattern, functools.partial(_say, language)),
        Rule(rf"(?=[ivx]){lower_case}", lambda found: language.cardinal(roman_value(found[0].upper()))),
    ]
