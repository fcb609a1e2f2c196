"""Dates, and the short forms of months and weekdays beside them."""

import calendar
import functools

from qtts.text.spelling import agreement
from qtts.text.spelling.language import Language
from qtts.text.spelling.rule import ENDS_WORD, SPACE, Context, Match, Rule, joined, kept_stop, one_of

_STARTS, _ENDS = r"(?<![\p{N}]|\d[-/.,:])", r"(?!\d|[-/.,:]\d)"
_DAY, _YEAR = r"(?P<day>\d\d?)", r"(?P<year>[12]\d{3})"
_LEAP_YEAR = 2000


def _month_pattern(language: Language) -> str:
    """A short form takes its full stop with it."""
    wide = {language.month_name(number).lower() for number in range(1, 13)}
    return rf"(?<!\p{{L}})(?P<month>(?i:{one_of(wide)}{ENDS_WORD}|{one_of(language.months)}{ENDS_WORD}\.?))"


def _exists(day: int, month: int) -> bool:
    return 1 <= month <= 12 and 1 <= day <= calendar.monthrange(_LEAP_YEAR, month)[1]


class _Dates:
    def __init__(self, language: Language) -> None:
        self._language, self._words = language, language.words

    def rules(self) -> list[Rule]:
        data, month = self._language.data, _month_pattern(self._language)
        ending = rf"(?P<ending>{one_of(data['day_endings'])})?"
        of = rf"(?:{SPACE}{one_of(self._language.listed('inside_dates'))})?"
        year = rf"(?:,?{of}[ -]{_YEAR}{_ENDS}|(?<=\d-\p{{L}}{{3}})-(?P<year>\d\d){_ENDS})?"
        rules = [
            Rule(rf"{_STARTS}{_YEAR}([-/.])(?P<month>\d\d?)\2{_DAY}(?:(?P<time>T)(?=\d)|{_ENDS})", self._year_first),
            Rule(rf"{_STARTS}(\d\d?)([-/.])(\d\d?)\2(?P<year>[12]\d{{3}}|\d\d){_ENDS}", self._year_last),
            Rule(
                rf"{_STARTS}{_DAY}{ending}(?:(?P<link>[-–/])(?P<last>\d\d?){ending})?{of}(?:{SPACE}|-){month}{year}",
                self._named,
            ),
            Rule(rf"{month}(?={of}{SPACE}{_YEAR}{_ENDS})", self._month_alone),
        ]
        if "month_first" in self._words:
            last = rf"(?:[-–](?P<last>\d\d?){ending})?"
            rules.append(Rule(rf"{month}[ -]{_DAY}{ending}{last}{year}(?![\p{{L}}\d%°]|[/.,:]\d)", self._named))
        if "dotted_ordinal" in data:
            rules.append(Rule(rf"{_STARTS}{_DAY}\.(?P<month>\d\d?)\.(?!\d)", self._without_year))
        return rules

    def _day(self, day: int, month: str, context: Context) -> str:
        language = self._language
        if day > language.data["ordinal_days"]:
            return language.cardinal(day)
        return language.ordinal(day, agreement.declined_form(language, context, month))

    def _say(self, found: Match, days: list[int], month: int, *, month_first: bool) -> str | None:
        if not all(_exists(day, month) for day in days):
            return None
        language, context, name = self._language, Context(found), self._language.month_name(month)
        link = self._words["and" if found.groupdict().get("link") == "/" else "to"]
        day = f" {link} ".join(self._day(each, name, context) for each in days)
        if month_first and "month_first" in self._words:
            said = self._words["month_first"].format(day=day, month=name)
        else:
            article = None if context.before == self._words.get("the") else self._words.get("the")
            said = joined(article, self._words["day_first"].format(day=day, month=name))
        year = found.groupdict().get("year")
        return self._words["with_year"].format(date=said, year=language.year(year)) if year else said

    def _year_first(self, found: Match) -> str | None:
        said = self._say(found, [int(found["day"])], int(found["month"]), month_first=True)
        return said and said + "," * bool(found["time"])

    def _year_last(self, found: Match) -> str | None:
        language, (first, mark, second, year) = self._language, found.groups()
        if len(year) == 2 and mark != "/" and not (len(first) == len(second) == 2 and mark == "."):
            return None  # a version, or a code
        day_first = _exists(int(first), int(second))
        month_first = _exists(int(second), int(first)) and ("month_first" in self._words or not day_first)
        if day_first and month_first and first.lstrip("0") != second.lstrip("0"):
            # Britain and America would take it differently, so the listener gets it as it is written.
            numbers = language.cardinal(int(first)), language.cardinal(int(second)), language.year(year)
            return f" {self._words[{'/': 'slash', '.': 'dot', '-': 'dash'}[mark]]} ".join(numbers)
        day, month = (second, first) if month_first else (first, second)
        return self._say(found, [int(day)], int(month), month_first=month_first)

    def _without_year(self, found: Match) -> str | None:
        """At the end of a sentence, "3.10." may also be a number."""
        context = Context(found)
        if not (context.after.islower() or context.before in self._language.listed("before_dates")):
            return None
        said = self._say(found, [int(found["day"])], int(found["month"]), month_first=False)
        return said and said + kept_stop(found)

    def _month_of(self, found: Match) -> int | None:
        """Give the month's number, or None for a word that is only spelt like a month, as in "5 may go"."""
        written = found["month"].rstrip(".")
        is_unsure = written.lower() in self._language.listed("unsure_months") and not found["year"]
        if is_unsure and (written.islower() or self._language.month_name(1).islower()) and written == found["month"]:
            return None
        return self._language.months.get(written.lower())

    def _named(self, found: Match) -> str | None:
        month, month_first = self._month_of(found), found.start("month") == found.start()
        is_count = month_first and not (found["year"] or found["ending"])  # as in "in March 5 people left"
        if month is None or (is_count and Context(found).before in self._language.listed("before_months")):
            return None
        days = [int(day) for day in (found["day"], found["last"]) if day]
        said = self._say(found, days, month, month_first=month_first)
        return said and said + kept_stop(found)

    def _month_alone(self, found: Match) -> str | None:
        month = self._month_of(found)
        name = self._language.month_name(month) if month else None
        return None if name is None or name.lower() == found["month"].lower() else name


def rules(language: Language) -> list[Rule]:
    return _Dates(language).rules()


def _weekday(language: Language, found: Match) -> str | None:
    """ "Sat" and "Sun" are words too, so a short form needs a date, a time or another day beside it."""
    days = [language.weekday_name(language.weekdays[name.lower()]) for name in found.captures("weekday")]
    is_led = Context(found).before in language.listed("before_weekdays") and found[0][0].isupper()
    is_word = found[0][0].islower() and days[0][0].isupper()
    if is_word or not (len(days) > 1 or found["dated"] or is_led):
        return None
    return f" {language.words['to']} ".join(days) + kept_stop(found)


def weekday_rules(language: Language) -> list[Rule]:
    wide = {language.weekday_name(number).lower() for number in range(7)}
    day = rf"(?<![\p{{L}}-])(?P<weekday>(?i:{one_of(set(language.weekdays) - wide)})){ENDS_WORD}\.?"
    month, of = f"(?i:{one_of(language.months)})", one_of(language.listed("inside_dates"))
    date = rf"{month}\.? \d|\d\d?\S{{0,3}} (?:{of} )?{month}\b|\d{{1,4}}[-/.]\d\d?[-/.]|\d\d?:\d\d|\d\d? ?[ap]m\b"
    pattern = rf"{day}(?: ?[-–] ?{day.replace('}-]', '}]', 1)})?(?=(?P<dated>,? (?:{date}))?)"
    return [Rule(pattern, functools.partial(_weekday, language))]
