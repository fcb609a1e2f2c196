"""Which of a number's points and commas group its thousands, and which starts its decimals."""

from dataclasses import dataclass
from decimal import Decimal

import regex

from qtts.text.spelling.language import MOST_DIGITS, Language
from qtts.text.spelling.rule import joined

_SPACES = regex.compile(r"[ \xa0\u202f\u2009'’]")
# In threes, or as in India: 12,34,567.
_GROUPED = regex.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[.,])(?:\d{3}(?P=mark))*\d{3}|[1-9]\d?(?P<mark>,)(?:\d\d,)+\d{3})"
    r"(?:(?!(?P=mark))[.,](?P<decimals>\d+))?"
)


def numeral_pattern(language: Language) -> str:
    # Where a space does not usually group digits, only zeros show that it does.
    spaced = r" \d{3}" if language.data["groups_with_spaces"] else r" 000"
    grouped = rf"[1-9]\d{{0,2}}(?:[\xa0\u202f\u2009'’]\d{{3}}|{spaced}){{1,8}}(?!\d|[/:]\d)(?:[.,]\d++)?"
    return rf"(?:{grouped}|\d++(?:[.,]\d++){{0,24}}+|(?<![\p{{L}}\p{{N}}.)\]])\.\d++)"


@dataclass(frozen=True)
class Numeral:
    whole: str
    decimals: str = ""
    mark: str = ""  # before the decimals

    @property
    def value(self) -> Decimal:
        return Decimal(f"{self.whole or 0}.{self.decimals}")

    @property
    def is_code(self) -> bool:
        return len(self.whole) > MOST_DIGITS or (len(self.whole) > 1 and self.whole[0] == "0")

    @property
    def without_zero_cents(self) -> "Numeral":
        return Numeral(self.whole) if self.decimals == "00" and self.whole else self

    def is_singular(self, language: Language) -> bool:
        return not self.is_code and len(self.decimals) < MOST_DIGITS and language.is_singular(self.value)

    def say(self, language: Language, form: str = "", *, is_amount: bool = True) -> str:
        """Another language's decimal mark is read by its name, unless this is known to be an amount."""
        if not self.decimals:
            return language.whole(self.whole, form)
        mark = language.locale.number_symbols["latn"]["decimal"] if is_amount else self.mark
        # "Three point one four", but "trois virgule quatorze".
        as_number = len(self.decimals) <= language.data["decimals_as_number"]
        decimals = language.whole(self.decimals) if as_number else language.digits(self.decimals)
        whole = self.whole or language.data["missing_zero"]
        return joined(whole and language.whole(whole), language.words["point" if mark == "." else "comma"], decimals)


def parse_numeral(written: str, language: Language) -> Numeral | None:
    """Take a number apart, or give None for what is no single number, such as 1.2.3."""
    bare = _SPACES.sub("", written)
    marks = regex.findall(r"[.,]", bare)
    is_decimal = marks == [language.locale.number_symbols["latn"]["decimal"]] or bare != written
    if not is_decimal and (found := _GROUPED.fullmatch(bare)):
        return Numeral(regex.sub(r"\D", "", found["whole"]), found["decimals"] or "", marks[-1])
    if len(marks) > 1:
        return None
    whole, *decimals = regex.split(r"[.,]", bare)
    return Numeral(whole, *decimals, *marks)


def say_pieces(written: str, language: Language) -> str:
    """A version, an address or a list with no spaces: each number by itself."""
    between = {".": f" {language.words['dot']} ", ",": ", "}
    return "".join(between.get(piece) or language.whole(piece) for piece in regex.findall(r"[.,]|\d+", written))
