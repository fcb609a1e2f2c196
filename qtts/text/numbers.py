"""Numbers as words, for models that read digits badly. The words for whole numbers are Unicode's (CLDR)."""

import functools
from dataclasses import dataclass
from typing import Any

import regex

from qtts.errors import OptionError
from qtts.languages import language_code


@dataclass(frozen=True)
class _Words:
    point: str
    percent: str
    minus: str
    to: str
    over: str
    one: str  # before a masculine noun
    money: str  # dollar, euro, pound and yen, each as singular/plural
    parts: str  # half, third and quarter, likewise


_LANGUAGES = {
    "english": _Words(
        "point", "percent", "minus", "to", "over", "one",
        "dollar/dollars,euro/euros,pound/pounds,yen/yen", "half/halves,third/thirds,quarter/quarters",
    ),
    "french": _Words(
        "virgule", "pour cent", "moins", "à", "sur", "un",
        "dollar/dollars,euro/euros,livre/livres,yen/yens", "demi/demis,tiers/tiers,quart/quarts",
    ),
    "german": _Words(
        "Komma", "Prozent", "minus", "bis", "durch", "ein",
        "Dollar/Dollar,Euro/Euro,Pfund/Pfund,Yen/Yen", "halb/Halbe,Drittel/Drittel,Viertel/Viertel",
    ),
    "italian": _Words(
        "virgola", "per cento", "meno", "a", "su", "un",
        "dollaro/dollari,euro/euro,sterlina/sterline,yen/yen", "mezzo/mezzi,terzo/terzi,quarto/quarti",
    ),
    "spanish": _Words(
        "coma", "por ciento", "menos", "a", "sobre", "un",
        "dólar/dólares,euro/euros,libra/libras,yen/yenes", "medio/medios,tercio/tercios,cuarto/cuartos",
    ),
    "portuguese": _Words(
        "vírgula", "por cento", "menos", "a", "sobre", "um",
        "dólar/dólares,euro/euros,libra/libras,iene/ienes", "meio/meios,terço/terços,quarto/quartos",
    ),
    "dutch": _Words(
        "komma", "procent", "min", "tot", "op", "een",
        "dollar/dollar,euro/euro,pond/pond,yen/yen", "half/halve,derde/derde,vierde/vierde",
    ),
}  # fmt: skip
_SYMBOLS = "$€£¥"
_VULGAR = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4"}
_MOST_DIGITS = 15


def has_number_words(language: str) -> bool:
    return language in _LANGUAGES


def require_number_words(language: str) -> None:
    if language not in _LANGUAGES:
        raise OptionError(f"spell_numbers knows {', '.join(_LANGUAGES)}, not {language}. Turn it off, or set language.")


class _Speller:
    def __init__(self, language: str) -> None:
        from unicode_rbnf import RbnfEngine

        self._engine: Any = RbnfEngine.for_language(language_code(language))
        self._words, self._english = _LANGUAGES[language], language == "english"
        self._point = r"\." if self._english else ","
        groups = "," if self._english else r"[.\xa0\u202f ]" if language == "french" else r"\."
        number = rf"(?:\d{{1,3}}(?:{groups}\d{{3}})+(?!\d)|\d+)(?:{self._point}\d+)?"
        scale = r"(?: (?:thousand|million|billion|trillion|millions?|milliards?|Millionen|milioni|millones|miljoen)\b)?"
        ordinal = {"english": "st|nd|rd|th", "french": "er|re|ème|e", "dutch": "ste|de|e"}.get(language, "[ºª]")
        steps = [
            (r"(?<=\d)\s?([½⅓⅔¼¾])|([½⅓⅔¼¾])", lambda m: f" {_VULGAR[m[1]]}" if m[1] else _VULGAR[m[2]]),
            (r"(?<![\w.,)])[-−](?=[$€£¥]?\d)", lambda m: f"{self._words.minus} "),
            (r"(?<=(?<![\d-])\d{1,4})[–-](?=[$€£¥]?\d{1,4}(?![\d-]))", lambda m: f" {self._words.to} "),
            (rf"(?P<sign>[$€£¥]) ?(?P<sum>{number})(?P<scale>{scale})", self._money),
            (rf"(?P<sum>{number})(?P<scale>{scale}) ?(?P<sign>[$€£¥])", self._money),
            (r"(?<=\d)\s?%", lambda m: f" {self._words.percent}"),
            (r"(?<![\d:])([01]?\d|2[0-4]):([0-5]\d)(?![\d:])", self._time),
            (r"(?<![\d/])(\d{1,3})/([1-9]\d{0,2})(?![\d/])", self._fraction),
            (rf"\b(\d{{1,6}})(?:{ordinal})\b", lambda m: self._ordinal(int(m[1]))),
            (r"\b(1[1-9]\d0|20\d0|[2-9]0)'?s\b" if self._english else r"(?!)", self._decade),
            (r"\d+(?:\.\d+){2,}(?<!\.\d{3})", lambda m: " ".join(map(self._whole, m[0].split(".")))),
            (number, self._bare),
        ]
        self._steps = [
            (regex.compile(pattern, regex.ASCII if "\\b" not in pattern else 0), step) for pattern, step in steps
        ]

    def __call__(self, text: str) -> str:
        for pattern, step in self._steps:
            text = pattern.sub(functools.partial(self._spaced, step), text)
        return regex.sub(" {2,}", " ", text)

    @staticmethod
    def _spaced(step: Any, found: regex.Match[str]) -> str:
        before, after = found.string[: found.start()][-1:], found.string[found.end() :][:1]
        return " " * before.isalpha() + step(found) + " " * after.isalpha()

    def _say(self, number: int, ruleset: str = "spellout-numbering") -> str:
        return str(self._engine.format_number(number, ruleset_names=[ruleset]).text).replace("\xad", "")

    def _whole(self, digits: str) -> str:
        if len(digits) > _MOST_DIGITS or (len(digits) > 1 and digits[0] == "0"):
            return " ".join(self._say(int(digit)) for digit in digits)
        return self._say(int(digits))

    def _parts(self, written: str) -> tuple[str, str]:
        whole, *decimals = regex.split(self._point, written)
        return regex.sub(r"\D", "", whole), "".join(decimals)

    def _number(self, written: str) -> str:
        whole, decimals = self._parts(written)
        return " ".join([self._whole(whole), *[self._words.point] * bool(decimals), *map(self._whole, decimals)])

    def _bare(self, found: regex.Match[str]) -> str:
        if len(found[0]) == 4 and found[0].isdecimal() and 1100 <= int(found[0]) < 2100:
            return self._say(int(found[0]), "spellout-numbering-year")
        return self._number(found[0])

    def _ordinal(self, number: int) -> str:
        has_gender = "spellout-ordinal" not in self._engine.rulesets
        return self._say(number, "spellout-ordinal-masculine" if has_gender else "spellout-ordinal")

    def _counted(self, count: int, forms: str) -> str:
        singular, plural = forms.split("/")
        return f"{self._words.one} {singular}" if count == 1 else f"{self._say(count)} {plural}"

    def _money(self, found: regex.Match[str]) -> str:
        forms = self._words.money.split(",")[_SYMBOLS.index(found["sign"])]
        whole, cents = self._parts(found["sum"])
        if found["scale"] or len(cents) not in (0, 2) or len(whole) > _MOST_DIGITS:
            return f"{self._number(found['sum'])}{found['scale']} {forms.split('/')[1]}"
        spoken = self._counted(int(whole), forms)
        return f"{spoken} {self._say(int(cents))}" if cents.strip("0") else spoken

    def _time(self, found: regex.Match[str]) -> str:
        hour, minute = self._say(int(found[1])), int(found[2])
        if not minute:
            return hour
        return f"{hour} {'oh ' * (self._english and minute < 10)}{self._say(minute)}"

    def _fraction(self, found: regex.Match[str]) -> str:
        above, below = int(found[1]), int(found[2])
        if above >= below or below < 2:
            return f"{self._say(above)} {self._say(below)}"
        if below <= 4:
            return self._counted(above, self._words.parts.split(",")[below - 2])
        if self._english and below <= 16:
            return self._counted(above, f"{self._ordinal(below)}/{self._ordinal(below)}s")
        return f"{self._say(above)} {self._words.over} {self._say(below)}"

    def _decade(self, found: regex.Match[str]) -> str:
        return regex.sub("y$", "ie", self._say(int(found[1]), "spellout-numbering-year")) + "s"


_speller = functools.cache(_Speller)


def spell_numbers(text: str, language: str) -> str:
    return _speller(language)(text) if regex.search(r"[0-9½⅓⅔¼¾]", text) else text
