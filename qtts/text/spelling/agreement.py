"""The gender and case of a number, as far as the words beside it show them."""

from qtts.text.spelling.language import Language
from qtts.text.spelling.rule import Context


def is_feminine(language: Language, noun: str) -> bool:
    word = noun.lower()
    return language.fits("feminine", word) and not language.fits("masculine", word)


def counted_noun(language: Language, context: Context) -> str:
    """The word after a number, unless the number only labels something, as in "room 1"."""
    if context.before in language.listed("labels") or context.after.lower() in language.listed("not_nouns"):
        return ""
    if context.after.lower() in language.months:
        return ""
    return next((word for word in (context.after, context.second_after) if language.fits("noun", word)), "")


def is_dative(language: Language, context: Context) -> bool:
    return context.before in language.listed("dative_after")


def cardinal_form(language: Language, noun: str, context: Context) -> str:
    if not noun:
        return ""
    head = noun if noun in language.data.get("feminine_names", ()) else noun.split()[0]
    gender = "feminine" if is_feminine(language, head) else "masculine"
    return f"{gender}_dative" if is_dative(language, context) else gender


def declined_form(language: Language, context: Context, noun: str) -> str:
    """Choose the form of an ordinal that is written with no ending, like German's "3."."""
    if context.before in language.listed("oblique_after"):
        return "oblique"
    if context.before in language.listed("articles"):
        # "der dritte Mann", but "in der dritten Reihe" and "am Ende der dritten Reihe"
        is_oblique = context.before in language.listed("feminine_obliques") and is_feminine(language, noun)
        return "oblique" if is_oblique else "usual"
    if is_dative(language, context):
        return "oblique"
    if is_feminine(language, noun):
        return "feminine"
    return "neuter" if language.fits("neuter", noun.lower()) else "strong"
