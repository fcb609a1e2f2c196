"""What a heading's words say about its place in a book."""

import re

_LONGEST = 200  # characters
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff]")
_NUMBER = r"""(?: \d+ | [ivxlc]+ | the\ \w+ | one | two | three | four | five | six | seven | eight | nine | ten
    | eleven | twelve | \w+teen | twenty | first | second | third | fourth | fifth | premi\w+ )\b"""
_PART = "part|book|volume|vol|partie|livre|tome|teil|buch|band|parte|libro|livro|tomo|deel|boek|часть|книга|том"
_CHAPTER = "chapter|chap|chapitre|kapitel|cap[ií]tulo|capitolo|hoofdstuk|rozdział|глава|canto|stave"
PART = re.compile(
    rf"""(?ix) \W* (?: (?:{_PART}) \.?\ {_NUMBER} | (?:the\ )? (?:first|second|third|\w+th|\w+ière|\w+ième|\w+te[rs])
    \ (?:{_PART})\b | 第.{{1,4}}[部卷巻] )"""
)
CHAPTER = re.compile(rf"(?i)\W*(?:(?:{_CHAPTER})\b\.? \w|第.{{1,6}}[章回])")
BARE_NUMBER = re.compile(rf"(?:(?i:{_CHAPTER})\.? \w+|[IVXLC]+|\d+)\W*$")
SECTION = re.compile(r"\d+\.\d")
CREDIT = re.compile(r"(?i)(?:written|translated|illustrated|edited) by\b|by$")
CONTENTS = re.compile(
    r"(?i)\W*(?:(?:table of |brief )?contents|(?:list of )?illustrations|inhalt\w*|sommaire|table des matières)\W*$"
)
NOTES = re.compile(r"(?i)\W*(?:foot|end)? ?notes?\W*$")


def plain(text: str) -> str:
    """On one line, and no longer than a player can show."""
    text = " ".join(_UNPRINTABLE.sub(" ", _INVISIBLE.sub("", text)).split())
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"


def joined(first: str, second: str) -> str:
    if not first or not second or second.startswith((f"{first}:", f"{first} ")) or first == second:
        return second or first
    between = " — " if ": " in first else ": " if first[-1].isalnum() else " "
    return plain(first + between + second)


def is_same(first: str, second: str) -> bool:
    return re.findall(r"\w+", first.casefold()) == re.findall(r"\w+", second.casefold())
