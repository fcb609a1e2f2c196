"""Numbers with an ending: ordinals, decades, and words such as "einmal"."""

import functools

import regex

from qtts.text.spelling import agreement
from qtts.text.spelling.language import Language
from qtts.text.spelling.numerals import numeral_pattern, parse_numeral
from qtts.text.spelling.rule import ENDS_WORD, Context, Match, Rule, kept_stop, one_of


def _ordinal(language: Language, found: Match) -> str | None:
    context = Context(found)
    count, form = parse_numeral(found["first"], language), language.data["ordinal_endings"][found["ending"]]
    if count is None or count.decimals or count.is_code:
        return None
    noun = agreement.counted_noun(language, context)
    if found["ending"] == "°" and not (noun or context.after.lower() in language.months):
        return None  # degrees
    if form == "either":
        form = "feminine" if agreement.is_feminine(language, noun) else "usual"
    return language.ordinal(int(count.whole), "before_noun" if form == "usual" and noun else form)


def _dotted_ordinal(language: Language, found: Match) -> str | None:
    """Only the words around it tell German's "3." from a 3 that ends a sentence."""
    context = Context(found)
    leading = language.listed("articles") | language.listed("before_ordinals")
    is_led = context.before in leading or (
        context.before in language.listed("oblique_after") and context.before != language.words["to"]
    )
    is_ranked = context.after.lower() in language.listed("ranked_nouns") or context.after.islower()
    if not (is_led or is_ranked or found["more"]):
        return None
    noun = agreement.counted_noun(language, context)
    return language.ordinal(int(found["number"]), agreement.declined_form(language, context, noun)) + kept_stop(found)


def _decade(language: Language, found: Match) -> str | None:
    number = language.year(found["number"]) if len(found["number"]) == 4 else language.cardinal(int(found["number"]))
    for old, new in language.data["decade_endings"]:
        if (said := regex.subn(old, new, number))[1]:
            return said[0] + (found.groupdict().get("rest") or "")
    return None


def _compound(language: Language, found: Match) -> str:
    return language.cardinal(int(found["number"]), "masculine") + found["rest"]


def rules(language: Language) -> list[Rule]:
    number, endings = numeral_pattern(language), one_of(language.data["ordinal_endings"])
    patterns = {
        _ordinal: rf"(?<!\d)(?P<first>{number})(?P<ending>{endings}){ENDS_WORD}(?!(?<=[°º]) [CF]\b)",
        _dotted_ordinal: language.data.get("dotted_ordinal"),
        _decade: language.data.get("decade"),
        _compound: language.data.get("compound"),
    }
    return [Rule(pattern, functools.partial(say, language)) for say, pattern in patterns.items() if pattern]
