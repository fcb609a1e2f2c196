"""How a heading numbers or names its chapter, in the languages that qtts speaks."""

import re
from typing import Literal, NamedTuple

_CHAPTER = "chapter|chap\\.|chapitre|kapitel|cap[ií]tulo|capitolo|hoofdstuk|глава|canto|stave|letter"
_PART = """part|book|volume|vol\\.|act|partie|livre|tome|acte|teil|buch|band|akt|parte|libro|livro|tomo|acto|atto|deel
    |boek|часть|книга|том"""
# The starts of number words: cardinals and ordinals of every gender. Their value is not needed.
_NUMBER_WORD = r"""(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|fif|eigh)t(?:een|y)
    |(?:four|six|seven|nine)t(?:een|y)|twenty|forty|hundred|first|second|third|fifth|eighth|ninth|twelfth|last
    |(?:twen|thir|for|fif)tieth)(?:th)?
    |une?|deux|trois|quatre|cinq|sept|huit|neuf|dix|onze|douze|treize|quatorze|quinze|seize|vingt|trente|quarante
    |premi(?:er|ère)|seconde|\w{3,9}ième
    |eins|zwei|drei|vier|fünf|sechs|sieben|acht|neun|elf|zwölf|\w{0,6}zehn|\w{0,9}(?:zwanzig|dreißig)
    |(?:ers|zwei|drit|vier|fünf|sechs|sieb|sieben|ach|neun|\w{0,6}zehn|elf|zwölf|\w{3,16}igs)te[rs]?
    |uno|dos|tres|cuatro|cinco|seis|siete|ocho|nueve|diez|once|doce|trece|catorce|quince|(?:dieci|veint)\w{0,7}
    |(?:prim|primer|primeir|segund|second|tercer|terceir|terz|[cq]uart|quint|se[sx]t|s[eé][pt]?tim|o[cit]tav|non|noven
    |d[eé]cim|\w{3,12}[eé]sim)[oa]
    |due|tre|quattro|cinque|sei|sette|otto|nove|\w{2,7}dici|venti|um|dois|três|quatro|sete|oito|dez|doze|treze|vinte
    |een|één|twee|drie|vijf|zes|zeven|negen|tien|twaalf|\w{3,5}tien|\w{0,8}twintig|eerste|derde|achtste
    |(?:twee|vier|vijf|zes|zeven|negen|\w{0,5}tien|elf|twaalf)de
    |(?:перв|втор|четв[её]рт|пят|шест|седьм|восьм|девят|десят|\w{2,8}дцат)(?:ая|ый|ой)|трет(?:ья|ий)|двадцать|тридцать"""
_ROMAN = r"(?=[IVXLC])C{0,3}(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})"
_WORDS = rf"(?:{_NUMBER_WORD})\b(?:(?:-|\ (?:and|et|y|e)\ |-et-|\ (?=\w+\W*$|\w+[.:]))(?:{_NUMBER_WORD})\b){{0,3}}"
_WORD = rf"(?:(?P<chapter>{_CHAPTER})|{_PART})"
_EASTERN = r"[\d〇零一二三四五六七八九十百千两兩]{1,8}"
_LABELS = [
    rf"{_WORD}\s+(?:the\s+)?(?P<number>\d{{1,4}}|{_ROMAN}|{_WORDS})\b(?![.,]\d)",
    rf"(?P<number>\d{{1,3}}\.|{_WORDS})\s+{_WORD}\b",
    rf"[第제]\s*(?P<number>{_EASTERN})\s*(?:(?P<chapter>[章回話话장화])|[部卷巻篇編부권])(?=\W|$)",
    rf"(?P<number>{_EASTERN})(?P<chapter>[章장])(?=\W|$)",
]
_NUMERAL = re.compile(
    rf"(?:[-—–] ?)?(?P<number>\d{{1,3}}|{_ROMAN}|[一二三四五六七八九十]{{1,3}})(?:\.?$| ?[-—–]$|[.:、](?!\d))"
)
_NAMED = re.compile(
    r"""(?ix) (?: prologue|epilogue|preface|foreword|afterword|introduction|conclusion|interlude|postscript
    | acknowledge?ments|appendix(?:\ [A-Z\d]{1,3})?|prolog|epilog|vorwort|nachwort|einleitung|anhang|épilogue|préface
    | avant-propos|postface|pr[oó]logo|ep[ií]logo|pref[aá]cio|introducción|introdução|prefazione|introduzione|proloog
    | epiloog|voorwoord|nawoord|inleiding|пролог|эпилог|предисловие|послесловие|введение|序章?|序言|前言|楔子|引子
    | 尾声|尾聲|后记|後記|終章|终章|プロローグ|エピローグ|まえがき|あとがき|프롤로그|에필로그 )
    (?=\s*(?:$|[.:：—–]|-[- ])|\u3000)"""
)
_PATTERNS = [re.compile(each, re.IGNORECASE | re.VERBOSE) for each in _LABELS]
_LONGEST = 160


class Label(NamedTuple):
    kind: Literal["chapter", "part", "numeral", "name"]
    number: str  # in digits, if it was in digits or Roman numerals
    title: str  # what follows the number
    is_set_off: bool  # whether a mark stands between the two


def _in_digits(number: str) -> str:
    if re.fullmatch(_ROMAN, number := number.upper().rstrip(".")):
        from qtts.text.spelling.roman import roman_value

        return str(roman_value(number))
    if found := re.fullmatch("(?=.)(?:([二三四五六七八九])?(十))?([一二三四五六七八九])?", number):
        tens, ones = ("一二三四五六七八九".find(found[at] or "?") + 1 for at in (1, 3))
        return str((max(tens, 1) * 10 if found[2] else 0) + ones)
    return str(int(number)) if number.isdecimal() else number


def label_of(line: str) -> Label | None:
    """Only the line's start is judged, so "Chapter 3 shows" has one too."""
    if len(line := line.strip("*_ ")) > _LONGEST:
        return None
    kind: Literal["chapter", "part", "numeral", "name"]
    if found := next(filter(None, (each.match(line) for each in _PATTERNS)), None):
        kind = "chapter" if found["chapter"] else "part"
    elif found := _NUMERAL.match(line):
        kind = "numeral"
    elif found := _NAMED.match(line):
        kind = "name"
    else:
        return None
    rest = line[found.end() :].lstrip("*_ \t")
    title = rest.lstrip(".:：、—–-*_ \t\u3000\xa0")
    number = found[0].lower() if kind == "name" else _in_digits(found["number"])
    return Label(kind, number, title, kind == "numeral" or title != rest)
