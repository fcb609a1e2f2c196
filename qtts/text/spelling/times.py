"""Times of day, and durations."""

from qtts.text.spelling.language import Language
from qtts.text.spelling.numerals import Numeral
from qtts.text.spelling.rule import ENDS_WORD, SPACE, Context, Match, Rule, joined, kept_stop, one_of
from qtts.text.spelling.units import units_for

_HOUR = r"(?<![\p{N}\p{Sc}]|\d[:.,])(?P<hour>[01]?\d|2[0-4])"
_MINUTE, _SECOND = r"(?P<minute>[0-5]\d)", r"(?P<second>[0-5]\d)(?:\.(?P<decimals>\d{1,9}))?"
_HALF_OF_DAY = rf"(?P<half>(?i:[ap]\.{SPACE}?m\b\.?|[ap]m\b))"
_ZONE = r"(?P<zone>Z\b|(?<=:\d\d:\d\d[\d.]{0,10})[-+][01]\d:[0-5]\d(?![\d:]))?"
_UNTIL = rf"(?P<until>{SPACE}?[-–]{SPACE}?(?=\d\d?(?:[:.h]\d\d|h\b|{SPACE}?[ap]\.?m)))?"
_SPANS = ("duration-day", "duration-hour", "duration-minute", "duration-second")


class _Times:
    def __init__(self, language: Language) -> None:
        self._language, self._words, self._units = language, language.words, units_for(language)
        self._spans = {symbol: unit for symbol, unit in self._units.units.items() if unit in _SPANS}
        self._spans["m"] = "duration-minute"  # beside another of these, it is no metre

    def rules(self) -> list[Rule]:
        language, words = self._language, self._words
        led = rf"(?<=\b{one_of(language.listed('before_dotted_times'))} )"
        clock = rf"(?P<clock>{one_of(language.listed('after_times'))}){ENDS_WORD}"
        marked = rf"{SPACE}?(?:{_HALF_OF_DAY}|{clock})"
        part = rf"(?P<count>\d{{1,4}}){SPACE}?(?P<span>{one_of(self._spans)})"
        rules = [
            Rule(rf"{_HOUR}:{_MINUTE}(?::{_SECOND})?(?!\d|[:.]\d|,\d{{3}}){_ZONE}(?:{marked})?{_UNTIL}", self._time),
            Rule(rf"{_HOUR}\.{_MINUTE}(?:{marked}{_UNTIL}|(?P<until>[-–])(?=\d\d?\.\d\d{marked}))", self._time),
            Rule(rf"{led}{_HOUR}\.{_MINUTE}(?!\d|[.,]\d){_UNTIL}", self._time),
            Rule(rf"(?<![\w.,]){part}(?: ?{part}){{1,3}}{ENDS_WORD}", self._duration),
            Rule(rf"(?<![\d:.,])(?P<hour>\d{{1,3}}):{_MINUTE}:{_SECOND}(?!\d|:\d)", self._time),
        ]
        if language.data.get("has_halves_of_day"):
            rules.append(Rule(rf"{_HOUR}{SPACE}?{_HALF_OF_DAY}{_UNTIL}", self._time))
            until = rf"[-–](?=\d\d?(?::\d\d)?{SPACE}?{_HALF_OF_DAY})"
            rules.append(
                Rule(rf"{_HOUR}{until}", lambda found: f"{language.cardinal(int(found['hour']))} {words['to']}")
            )
        if language.data.get("writes_h_in_times"):
            rules.append(Rule(rf"{_HOUR}{SPACE}?(?P<clock>[hH])(?:{SPACE}?{_MINUTE})?{ENDS_WORD}{_UNTIL}", self._time))
        return rules

    def _duration(self, found: Match) -> str | None:
        units, context = [self._spans[symbol] for symbol in found.captures("span")], Context(found)
        if units != sorted(set(units), key=_SPANS.index):
            return None
        parts = zip(found.captures("count"), units, strict=True)
        said = [self._units.measured(Numeral(str(int(count))), unit, context) for count, unit in parts]
        return self._language.listing(said) + kept_stop(found)

    def _time(self, found: Match) -> str | None:
        language, words, context, parts = self._language, self._words, Context(found), found.groupdict()
        hour, minute, half = int(found["hour"]), int(parts.get("minute") or 0), parts.get("half")
        if half and not language.data.get("has_halves_of_day") and "." not in half and half.islower():
            return joined(self._clock(hour, minute, is_clock=True, has_half=False), half)  # German's "am" is a word
        is_marked = any(parts.get(name) for name in ("half", "clock", "zone", "until"))
        is_clock = hour <= 24 and (is_marked or context.before in language.listed("before_times"))
        seconds = Numeral(str(int(parts.get("second") or 0)), parts.get("decimals") or "")
        if parts.get("second") and not is_clock:  # this is true of a time of day and of a duration
            counts = zip((Numeral(str(hour)), Numeral(str(minute)), seconds), _SPANS[1:], strict=True)
            spans = [self._units.measured(count, unit, context) for count, unit in counts if count.value]
            return language.listing(spans or [language.cardinal(0)])
        # 21:19 may be a score or a verse, so it gets no word that would make it a time.
        said = self._clock(hour, minute, is_clock or not minute or found["hour"][0] == "0", bool(half))
        if seconds.value:
            said = joined(said, words["and"], self._units.measured(seconds, "duration-second", context))
        half = half and f"{half[0].upper()}M"
        return joined(said, half, self._zone(parts.get("zone")), parts.get("until") and words["to"]) + kept_stop(found)

    def _clock(self, hour: int, minute: int, is_clock: bool, has_half: bool) -> str:
        language, words = self._language, self._words
        zero = words.get("oh") if minute < 10 else None
        minutes = joined(zero, language.cardinal(minute, words.get("minute_form", "")))
        if not is_clock:
            is_in_digits = minute < 10 and "oh" not in words
            return joined(language.cardinal(hour), language.digits(f"{minute:02}") if is_in_digits else minutes)
        hours = language.cardinal(hour, words.get("hour_form", ""))
        if has_half and not minute:
            return hours
        template = words["time" if minute else "whole_hour"]
        if 0 < minute < 10 and hour == 20:
            template = words.get("early_time", template)
        if not minute and not 1 <= hour <= 12:
            template = words.get("late_whole_hour", template)
        unit = language.unit_name("duration-hour", language.is_singular(hour))
        return template.format(hour=hours, minute=minutes, hours=unit)

    def _zone(self, written: str | None) -> str:
        if not written or not written.strip("Z+-0:"):
            return "UTC" if written else ""
        hours, minutes = (int(part) for part in written[1:].split(":"))
        sign = self._words["plus" if written[0] == "+" else "minus"]
        return joined(
            "UTC", sign, self._language.cardinal(hours), self._language.cardinal(minutes) if minutes else None
        )


def rules(language: Language) -> list[Rule]:
    return _Times(language).rules()
