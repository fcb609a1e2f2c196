"""What may stand beside a number: a unit, a currency, or a word such as million."""

import functools
from dataclasses import dataclass

import regex

from qtts.text.spelling import agreement
from qtts.text.spelling.language import Language
from qtts.text.spelling.numerals import Numeral
from qtts.text.spelling.rule import ENDS_WORD, SPACE, Context, joined, one_of


@dataclass(frozen=True)
class Units:
    language: Language
    units: dict[str, str]  # CLDR's name for each symbol
    currencies: dict[str, str]  # likewise an ISO code, or the sign itself if many currencies share it
    scales: dict[str, list[str]]  # singular and plural

    @property
    def unit_pattern(self) -> str:
        return f"{one_of(self.units)}{ENDS_WORD}"

    @property
    def currency_pattern(self) -> str:
        return rf"(?<!\p{{L}}(?=\p{{L}}{{3}})){one_of(self.currencies)}(?!(?<=\p{{L}})\p{{L}})"

    def scale_pattern(self, *, of_money: bool) -> str:
        """A letter such as m means a million only in a sum."""
        words = one_of(each for each in self.scales if of_money or len(each) > 1)
        return rf"{SPACE}?(?P<scale>{words}){ENDS_WORD}"

    def counted(self, count: Numeral, noun: str, context: Context) -> str:
        """A number and its noun, which agree."""
        language = self.language
        number = count.say(language, agreement.cardinal_form(language, noun, context))
        if agreement.is_dative(language, context):
            noun = language.data.get("dative_plurals", {}).get(noun, noun)
        return self.of(number, noun)

    def of(self, number: str, noun: str) -> str:
        """Some languages say "two millions of euros"."""
        language = self.language
        if not language.fits("takes_of", number):
            return joined(number, noun)
        has_vowel = regex.match("[aeiouéh]", noun) and "of_before_vowel" in language.words
        return joined(number, language.words["of_before_vowel" if has_vowel else "of"], noun)

    def measured(self, count: Numeral, unit: str, context: Context) -> str:
        return self.counted(count, self.language.unit_name(unit, count.is_singular(self.language)), context)

    def money(self, amount: Numeral, currency: str, context: Context, *, as_adjective: bool) -> str:
        language = self.language
        small = language.data["cents"].get(currency, language.data["cents"]["usual"])
        if len(amount.decimals) != 2 or amount.is_code or currency not in language.shared["with_cents"].split():
            singular = as_adjective or amount.is_singular(language)
            return self.counted(amount, language.currency_name(currency, singular), context)
        whole, cents = Numeral(amount.whole or "0"), Numeral(str(int(amount.decimals)))
        name = language.currency_name(currency, as_adjective or whole.is_singular(language))
        main = self.counted(whole, name, context)
        if not cents.value:
            return main
        rest = self.counted(cents, small[not cents.is_singular(language)], context)
        if not whole.value:
            return rest
        # "Four dollars five" could be taken for 4.50.
        is_clear = cents.value >= 10 and "short_money" in language.words
        template = language.words["short_money" if is_clear else "money"]
        return template.format(main, cents.say(language) if is_clear else rest)


@functools.cache
def units_for(language: Language) -> Units:
    from babel import Locale

    shared, own = language.shared, language.data
    listings = [*shared["units"].items(), *own.get("units", {}).items()]
    units = {symbol: unit for unit, symbols in listings for symbol in symbols}
    known = [*Locale("en").currency_symbols.items(), *language.locale.currency_symbols.items()]
    currencies = {symbol: code for code, symbol in known if regex.search(r"\p{Sc}", symbol)}
    currencies |= {code: code for code in shared["currency_codes"].split()} | shared["currency_signs"]
    lower_case = shared["lower_case_currencies"].split()
    currencies |= {symbol.lower(): code for symbol, code in currencies.items() if symbol.lower() in lower_case}
    scales = {written: forms[:2] for forms in own["scales"] for written in forms}
    return Units(language, units, currencies, scales)
