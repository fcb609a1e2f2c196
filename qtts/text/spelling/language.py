"""One language's words. Numbers, units, currencies, months and plurals are Unicode's (CLDR); the rest is in data/."""

import functools
import tomllib
from pathlib import Path
from typing import Any

import regex

from qtts.languages import language_code

LANGUAGES = ("english", "french", "german", "italian", "spanish", "portuguese", "dutch")
MOST_DIGITS = 15  # longer numbers are read digit by digit


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).with_name("data") / f"{name}.toml").read_text("utf-8"))


class Language:
    """data/english.toml explains the keys."""

    def __init__(self, name: str) -> None:
        self.code, self.data, self.shared = language_code(name), _read(name), _read("shared")
        self.words: dict[str, str] = self.data["words"]
        self._lists = {key: frozenset(listed.split()) for key, listed in self.data["lists"].items()}
        self._patterns = {key: regex.compile(each) for key, each in self.data.get("patterns", {}).items()}

    def listed(self, name: str) -> frozenset[str]:
        return self._lists.get(name, frozenset())

    def fits(self, pattern: str, word: str) -> bool:
        return pattern in self._patterns and bool(self._patterns[pattern].fullmatch(word))

    @functools.cached_property
    def locale(self) -> Any:
        from babel import Locale

        return Locale.parse(self.code)

    @functools.cached_property
    def _engine(self) -> Any:
        from unicode_rbnf import RbnfEngine

        return RbnfEngine.for_language(self.code)

    def _say(self, number: int, ruleset: str) -> str:
        said = str(self._engine.format_number(number, ruleset_names=[f"spellout-{ruleset}"]).text)
        return self._corrected(said)

    def _corrected(self, text: str) -> str:
        for wrong, right in self.data.get("corrections", {}).items():
            text = regex.sub(wrong, right, text)
        return " ".join(text.split())

    def cardinal(self, number: int, form: str = "") -> str:
        """`form` is a gender or a case, as `agreement` names them."""
        return self._say(number, self.data.get("cardinals", {}).get(form, "numbering"))

    def ordinal(self, number: int, form: str = "") -> str:
        forms = self.data["ordinals"]
        return self._say(number, forms.get(form, forms["usual"]))

    def digits(self, written: str) -> str:
        return " ".join(self.cardinal(int(digit)) for digit in written if digit.isdecimal())

    def whole(self, written: str, form: str = "") -> str:
        is_code = len(written) > MOST_DIGITS or (len(written) > 1 and written[0] == "0")
        return self.digits(written) if is_code else self.cardinal(int(written), form)

    def year(self, written: str) -> str:
        return self._say(int(written), "numbering-year") if written[0] != "0" else self.digits(written)

    def is_singular(self, number: Any) -> bool:
        return bool(self.locale.plural_form(number) == "one")

    def unit_name(self, unit: str, singular: bool) -> str:
        from babel.units import format_unit

        unit, _, each = unit.partition("/")
        if each:
            return f"{self.unit_name(unit, singular)} {self.words['per']} {self.unit_name(each, True)}"
        name = format_unit(1 if singular else 2, unit, "long", locale=self.locale)
        return self._corrected(regex.sub(r"\d", "", name))

    def currency_name(self, currency: str, singular: bool) -> str:
        """`currency` is an ISO code, or a sign such as $ that does not say whose it is."""
        from babel.numbers import get_currency_name

        if own := self.data["currencies"].get(currency):
            return str(own[not singular])
        return get_currency_name(currency, 1 if singular else 2, self.locale)

    def listing(self, parts: list[str]) -> str:
        from babel.lists import format_list

        return format_list(parts, locale=self.locale)

    def _calendar_names(self, kind: str) -> dict[str, int]:
        names = getattr(self.locale, kind)["format"]
        found = {
            name.rstrip(".").lower(): key for width in ("abbreviated", "wide") for key, name in names[width].items()
        }
        return found | self.data.get(kind, {})

    @functools.cached_property
    def months(self) -> dict[str, int]:
        """Each month's number is found by its name or a short form, in lower case."""
        return self._calendar_names("months")

    @functools.cached_property
    def weekdays(self) -> dict[str, int]:
        return self._calendar_names("days")

    def month_name(self, number: int) -> str:
        return str(self.locale.months["format"]["wide"][number])

    def weekday_name(self, number: int) -> str:
        return str(self.locale.days["format"]["wide"][number])

    @functools.cached_property
    def leading_words(self) -> frozenset[str]:
        """These words may begin a span, though they hold no digit."""
        return frozenset({*self.months, *self.weekdays, *self.listed("number_signs")})


language_for = functools.cache(Language)
