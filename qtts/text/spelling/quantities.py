"""Amounts: a number or a range, with any sign, currency, scale and unit. Fractions too."""

import unicodedata

import regex

from qtts.text.spelling import agreement
from qtts.text.spelling.language import Language
from qtts.text.spelling.numerals import Numeral, numeral_pattern, parse_numeral, say_pieces
from qtts.text.spelling.rule import ENDS_WORD, SPACE, Context, Match, Rule, joined, kept_stop, one_of, pause_between
from qtts.text.spelling.units import units_for

_SIGN = r"(?:(?<![\p{L}\p{N}.,)%°/–-]|\d )(?P<sign>[-−–+]))?"  # after a number it is a dash
_INNER_STOP = r"(?:(?<=\p{L}{2})\.(?= \p{Ll}))?"  # as in "5 lbs. of beef"
_VULGAR = r"[¼-¾⅐-⅞]"
_YEARS = range(1100, 2100)
_NAMED_PARTS = {*range(2, 11), 12, 16, 32, 64, 100, 1000}  # denominators. Others may be a date or a score
_LONGEST_COUNT = 9  # digits. More, with nothing to group them, are a reference of some kind


def _terms(vulgar: str) -> list[str]:
    return unicodedata.normalize("NFKD", vulgar).split("⁄")


def _is_subtraction(found: Match) -> bool:
    return found.string[found.end() : found.end() + 2].lstrip().startswith("=")


class _Quantities:
    def __init__(self, language: Language) -> None:
        self._language, self._words, self._units = language, language.words, units_for(language)

    def rules(self) -> list[Rule]:
        language, units, number = self._language, self._units, numeral_pattern(self._language)
        currency, money_scale = units.currency_pattern, units.scale_pattern(of_money=True)
        per = rf"(?:{SPACE}?/{SPACE}?(?:(?P<per_unit>{units.unit_pattern})|(?P<per_word>\p{{L}}{{2,20}}+)))?"
        unit = rf"(?:(?P<gap>{SPACE}|-)?(?P<unit>{units.unit_pattern}){_INNER_STOP})?"
        dash = rf"(?P<dash>[-–~]|{SPACE}[–~]{SPACE})"
        numbers = rf"(?P<first>{number})(?:{dash}(?P<last>{number})(?![-–/:]\d))?"
        fraction = rf"(?:(?P<whole>\d{{1,6}})(?:{SPACE}|-|(?={_VULGAR})))?"
        fraction += rf"(?:(?P<vulgar>{_VULGAR})|(?<![\d/])(?P<above>\d{{1,9}})[/⁄](?P<below>\d{{1,9}}+)(?![/.,]\d))"
        endings = one_of(language.data["ordinal_endings"])
        return [
            Rule(rf"(?<![\d.,]){_SIGN}{fraction}(?:{endings}s?{ENDS_WORD})?{unit}{per}", self._fraction),
            Rule(rf"(?<![\d.,])(\d)['′’]{SPACE}?(\d\d?)(?:[\"″”]|'')", self._height),
            Rule(rf"(?<![\w.,])(\d{{1,3}}(?:[.,]\d++)?)[eE]([-+−]?\d{{1,3}}){ENDS_WORD}", self._scientific),
            Rule(
                rf"{_SIGN}(?P<currency>{currency}){SPACE}?(?P<sign>[-−])?(?P<first>{number})(?:,[-–](?!\d))?"
                rf"(?:{dash}(?:{currency})?(?P<last>{number}))?(?:{money_scale})?"
                rf"(?:{SPACE}(?P<code>{one_of(language.shared['currency_codes'].split())})\b)?{per}",
                self._money,
            ),
            Rule(
                rf"(?<!\d){_SIGN}{numbers}(?:,[-–])?"
                rf"(?:{SPACE}?(?P<scale>{one_of(units.scales)})(?: d[e'’]|{SPACE}di)?)?"
                rf"{SPACE}?(?P<currency>{currency})(?!{SPACE}?\d){per}",
                self._money,
            ),
            Rule(rf"{_SIGN}{numbers}(?:{units.scale_pattern(of_money=False)})?{unit}{per}", self._amount),
            Rule(rf"/(?<=\d{SPACE}?\p{{L}}{{1,4}}/\p{{L}}{{1,4}}/)(?P<per_unit>{units.unit_pattern})", self._per),
            Rule(
                rf"{SPACE}?/(?<=\d \p{{L}}{{1,12}}\.? ?/){SPACE}?(?P<per_unit>k?m²)",
                lambda found: f" {self._per(found)}",
            ),
            Rule(
                rf"k?m²(?<=\b{self._words['per']} k?m²)", lambda found: language.unit_name(units.units[found[0]], True)
            ),
            Rule(_VULGAR, lambda found: self._parts(*map(int, _terms(found[0])))),
        ]

    def _sign(self, found: Match) -> str:
        return self._words["plus" if found["sign"] == "+" else "minus"] if found["sign"] else ""

    def _per(self, found: Match) -> str:
        if found["per_unit"]:
            return joined(self._words["per"], self._language.unit_name(self._units.units[found["per_unit"]], True))
        if found["per_word"] and not any(found.groupdict().get(name) for name in ("unit", "currency")):
            return joined(self._words["slash"], found["per_word"])
        return found["per_word"] and joined(self._words["per"], found["per_word"].removeprefix(self._words["per"]))

    def _is_range(self, found: Match, context: Context) -> bool:
        """A dash means "to" only if the numbers rise, or if they are years before our era."""
        first, last = (parse_numeral(found[name], self._language) for name in ("first", "last"))
        if first is None or last is None or first.is_code or _is_subtraction(found):
            return False
        if "~" in found["dash"] or context.after in self._language.listed("early_eras"):
            return True
        if len(found["last"]) == 2 and len(found["dash"]) == 1 and self._is_year(found["first"], found, context):
            return last.value > first.value % 100
        return not last.is_code and last.value > first.value

    def _link(self, found: Match, context: Context) -> str:
        """A score has no word between its numbers, and that is no wrong reading of any other pair."""
        if self._is_range(found, context):
            return f" {self._words['to']}"
        if _is_subtraction(found):
            return f" {self._words['minus']}"
        return "," if len(found["dash"]) > 1 else pause_between(found["first"], found["last"])

    def _range_start(self, found: Match, noun: str, context: Context) -> str:
        """What is said before the last number."""
        if not found["last"]:
            return ""
        language = self._language
        first, last = (parse_numeral(found[name], language) for name in ("first", "last"))
        if first is None or last is None:
            return joined(say_pieces(found["first"], language), self._words["dash"])
        is_year = not noun and self._is_year(found["first"], found, context)
        if is_year:
            return language.year(found["first"]) + self._link(found, context)
        return first.without_zero_cents.say(language, is_amount=bool(noun)) + self._link(found, context)

    def _sum(self, found: Match, name: str) -> Numeral | None:
        """After $, a comma groups thousands in any language, as it does in Mexico."""
        is_dollars = found["currency"] == "$" and found.start("currency") < found.start(name) and not found["scale"]
        if is_dollars and regex.fullmatch(r"[1-9]\d{0,2},\d{3}", found[name]):
            return Numeral(found[name].replace(",", ""))
        return parse_numeral(found[name], self._language)

    def _scaled(self, count: Numeral, scale: str, context: Context) -> str:
        forms = self._units.scales[scale]
        noun = scale if scale in forms else forms[not count.is_singular(self._language)]
        return joined(count.say(self._language, agreement.cardinal_form(self._language, noun, context)), noun)

    def _money(self, found: Match) -> str | None:
        language, units, context = self._language, self._units, Context(found)
        first, amount = self._sum(found, "first"), self._sum(found, "last" if found["last"] else "first")
        if first is None or amount is None:
            return None
        currency = found.groupdict().get("code") or units.currencies[found["currency"]]
        as_adjective = context.before in language.listed("singular_after") and bool(context.after)
        is_range = bool(found["last"]) and self._is_range(found, context)
        if found["scale"]:
            said = units.of(
                self._scaled(amount, found["scale"], context), language.currency_name(currency, as_adjective)
            )
        elif is_range:
            said = units.counted(amount.without_zero_cents, language.currency_name(currency, as_adjective), context)
        else:
            said = units.money(amount, currency, context, as_adjective=as_adjective)
        start = joined(first.without_zero_cents.say(language), self._words["to"]) if is_range else ""
        if found["last"] and not is_range:
            has_currency = found.start("currency") < found.start("first")
            start = units.money(first, currency, context, as_adjective=False) if has_currency else first.say(language)
            start += self._link(found, context)
        return joined(self._sign(found), start, said, self._per(found)) + kept_stop(found)

    def _unit_of(self, found: Match, context: Context) -> str | None:
        """CLDR's name for it, unless this only looks like a unit: the 4m who voted, seat 12A, an initial."""
        symbol, written = found["unit"], found.groupdict().get("last") or found.groupdict().get("first") or "."
        if symbol and len(symbol) == 1 and symbol.isalpha():
            is_initial = symbol.isupper() and regex.match(r"\. \p{Lu}", found.string[found.end() : found.end() + 3])
            is_suffix = not found["gap"] and written.isdecimal() and symbol in self._language.listed("unsure_units")
            is_label = context.before in self._language.listed("labels") or found["gap"] == "-"
            if is_initial or is_suffix or is_label or (symbol == "A" and context.after and written.isdecimal()):
                return None
        return self._units.units.get(symbol)

    def _amount(self, found: Match) -> str:
        language, units, context = self._language, self._units, Context(found)
        written, unit = found["last"] or found["first"], self._unit_of(found, context)
        count = parse_numeral(written, language)
        is_adjective = found["gap"] == "-" or (context.before in language.listed("singular_after") and context.after)
        singular = bool(is_adjective or (count and not found["scale"] and count.is_singular(language)))
        noun = language.unit_name(unit, singular) if unit else ""
        if count is None:
            said = joined(say_pieces(written, language), found["scale"], noun)
        elif found["scale"]:
            said = self._scaled(count, found["scale"], context)
            said = units.of(said, noun) if noun else said
        elif noun:
            said = units.counted(count, noun, context)
        else:
            said = self._bare(count, written, found, context)
        start = self._range_start(found, noun or found["scale"], context)
        letters = None if unit else found["unit"]  # which only looked like a unit
        return joined(self._sign(found), start, said, letters, self._per(found)) + kept_stop(found)

    def _is_year(self, written: str, found: Match, context: Context) -> bool:
        if len(written) != 4 or not written.isdecimal() or int(written) not in _YEARS or found["sign"]:
            return False
        language = self._language
        is_dated = context.before in language.listed("before_years") or context.before in language.months
        return is_dated or not language.fits("plural_noun", context.after)

    def _bare(self, count: Numeral, written: str, found: Match, context: Context) -> str:
        language = self._language
        if self._is_year(written, found, context):
            return language.year(written)
        if written.isdecimal() and len(written) > _LONGEST_COUNT and not written.endswith("000"):
            return language.digits(written)
        is_padded = count.is_code and len(written) <= 3 and written.isdecimal()
        if is_padded and context.before in language.listed("numbered"):  # as in "Chapter 01"
            return language.cardinal(int(written))
        follows_colon = regex.fullmatch(r"\d:", found.string[max(0, found.start() - 2) : found.start()])
        is_score = follows_colon or (found["last"] and not self._is_range(found, context))
        noun = "" if found["unit"] or is_score else agreement.counted_noun(language, context)
        is_amount = bool(found["per_unit"]) or context.after.lower() in language.listed("measures")
        said = count.say(language, agreement.cardinal_form(language, noun, context), is_amount=is_amount)
        # Or 20 and 1 would run together as 21.
        following = regex.match(r" (\d+)", found.string[found.end() : found.end() + 20])
        runs_on = following and found[0].endswith("0") and len(following[1]) < len(count.whole)
        return said + "," * bool(runs_on)

    def _fraction(self, found: Match) -> str | None:
        language, context = self._language, Context(found)
        above, below = found["above"], found["below"]
        if found["vulgar"]:
            above, below = _terms(found["vulgar"])
        is_typeset = "/" not in found[0]
        is_proper = 0 < int(above) < int(below) and "0" not in (above[0], below[0])
        if found["whole"] and not is_proper:
            return None
        unit = self._unit_of(found, context)
        if fixed := language.data.get("fixed", {}).get(found[0]):
            return str(fixed)
        is_date = not (is_typeset or unit or found["whole"]) and context.before in language.listed("before_dates")
        if is_date or (len(above) == 4 and int(above) in _YEARS) or "0" in (above[:-1][:1], below[0]):
            say = [language.year(each) if len(each) == 4 else language.whole(each) for each in (above, below)]
            said = joined(say[0], self._words["slash"], say[1])
        elif is_proper and (is_typeset or int(below) in _NAMED_PARTS):
            said = self._parts(int(above), int(below))
        else:
            said = joined(language.whole(above), self._words["over"], language.whole(below))
        noun = language.unit_name(unit, is_proper and not found["whole"]) if unit else found["unit"]
        if found["whole"] and (above, below) == ("1", "2"):
            said = self._words["and_a_half"].format(language.whole(found["whole"], self._words.get("half_form", "")))
        elif found["whole"]:
            said = joined(language.whole(found["whole"]), self._words["and"], said)
        elif unit and is_proper:
            said = joined(said, self._words.get("of_a"))
        return joined(self._sign(found), said, noun, self._per(found))

    def _parts(self, above: int, below: int) -> str:
        language, parts = self._language, self._language.data["parts"]
        ordinal = language.ordinal(below)
        name = parts.get(str(below)) or [regex.sub(old, new, ordinal) for old, new in parts["from_ordinal"]]
        return joined(language.cardinal(above, "masculine"), name[above != 1])

    def _height(self, found: Match) -> str:
        context, parts = Context(found), zip(found.groups(), ("length-foot", "length-inch"), strict=True)
        return joined(*(self._units.measured(Numeral(count), unit, context) for count, unit in parts))

    def _scientific(self, found: Match) -> str | None:
        language, words, exponent = self._language, self._words, found[2].replace("−", "-")
        count = Numeral(*regex.split(r"[.,]", found[1]))
        sign = words["minus"] if exponent[0] == "-" else ""
        power = words["power"].format(joined(sign, language.cardinal(abs(int(exponent)))))
        return joined(count.say(language), words["times"], language.cardinal(10), power)


def rules(language: Language) -> list[Rule]:
    return _Quantities(language).rules()
