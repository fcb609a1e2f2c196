"""What speech-dispatcher asks to have said: SSML, a character or a key, read into passages of literal text."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from html.parser import HTMLParser

import regex

from qtts.languages import declared_language
from qtts.text.clean.marks import LINE, LONGEST_PAUSE, PARAGRAPH
from qtts.text.clean.typography import composed, plain_characters

# For Orca the server names punctuation itself, in the listener's language, and asks for none.
_SOME, _MOST = "#%&*+/<=>@\\^_|~", '"()-:;[]`{}'
_PUNCTUATION = {"some": _SOME, "most": _SOME + _MOST, "all": _SOME + _MOST + "!$',.?"}
_NAMES = {"/": "slash", "\\": "backslash", "_": "underscore", "-": "dash", "@": "at", "\t": "tab", "\n": "new line"}
_KEYS = {"prior": "page up", "next": "page down"}
_ONLY_SHAPES = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Emoji_Modifier}]")  # joiners, styles, skin tones
_ENDS = {"p": PARAGRAPH, "s": LINE}
_UNSPOKEN = ("desc", "metadata")
_SPELT = ("characters", "digits", "spell-out", "tts:char")
_BREAKS = {"none": 0.0, "x-weak": 0.1, "weak": 0.25, "strong": 0.8, "x-strong": 1.2}
_PROSODY = {
    "rate": {"x-slow": 0.5, "slow": 0.75, "fast": 1.4, "x-fast": 2.0},
    "pitch": {"x-low": 0.75, "low": 0.87, "high": 1.15, "x-high": 1.33},
    "volume": {"silent": 0.0, "x-soft": 0.25, "soft": 0.5, "loud": 1.4, "x-loud": 2.0},
}
_AMOUNT = re.compile(r"([+-]?)(\d{1,6}(?:\.\d*)?|\.\d+)\s*(%|st|db|ms|s|)")


@dataclass(frozen=True)
class Style:
    voice: str = ""
    language: str = ""
    rate: float = 1.0  # these three are factors
    pitch: float = 1.0
    volume: float = 1.0

    @classmethod
    def of(cls, settings: Mapping[str, str]) -> "Style":
        """The server's numbers run from -100 to 100. Programs seldom change the language when they name a voice."""
        rate, pitch = (int(settings.get(name, 0)) / 100 for name in ("rate", "pitch"))
        voice = settings.get("synthesis_voice", "")
        language = "" if voice else declared_language(settings.get("language", ""))
        return cls(voice, language, 3**rate, 1.5**pitch, (int(settings.get("volume", 100)) + 100) / 200)


@dataclass
class Passage:
    """Text in one style, and then a silence."""

    style: Style
    text: str = ""
    marks: list[tuple[int, str]] = field(default_factory=list)  # each name, after the number of `letters` before it
    letter_count: int = 0
    pause: float = 0.0


def letters(text: str) -> str:
    """Keep what clean-up leaves alone, by which a spoken word is found in its text."""
    return "".join(filter(str.isalnum, text.casefold()))


def _characters(text: str) -> list[str]:
    """Split as a reader would: an accent stays with its letter, and the parts of an emoji stay together."""
    return regex.findall(r"\X", text)


def _name(sign: str) -> str:
    return _NAMES.get(sign) or unicodedata.name(sign, f"character {ord(sign)}").lower()


def _character(character: str, settings: Mapping[str, str]) -> str:
    if not character[0].isalnum():
        return " ".join(map(_name, character[0] + _ONLY_SHAPES.sub("", character[1:])))
    is_told = character.isupper() and settings.get("cap_let_recogn", "none") != "none"
    name = character.title()  # a small "a" would be read as the article
    return f"capital {name}" if is_told else name


def _named_sign(sign: str) -> str:
    """A sign that shapes the sentence stays after its name."""
    kept = sign if sign in "!,.?" else ""
    return f" {_name(sign)}{kept} "


def _key(key: str, settings: Mapping[str, str]) -> str:
    """Put a key into words, such as `shift_a`, `num-lock` or `kp-+`."""
    parts = re.split(r"(?<=\w)[-_](?=.)", key.replace("kp-", "keypad-"))
    return " ".join(
        _character(part, settings) if len(_characters(part)) == 1 else _KEYS.get(part, part) for part in parts
    )


def _factor(attribute: str, value: str) -> float:
    """Read a prosody attribute. A value that cannot be honoured, such as a pitch in hertz, changes nothing."""
    if not (found := _AMOUNT.fullmatch(value.strip().lower())):
        return _PROSODY[attribute].get(value, 1.0)
    sign, amount, unit = found[1], float(found[1] + found[2]), found[3]
    if unit in ("st", "db"):
        return float(2 ** (min(amount, 48) / (12 if unit == "st" else 6)))
    if unit == "%" or (attribute == "volume" and not unit):
        base = 1 if sign else 0  # with a sign it is a change
        return max(0.0, base + amount / 100)
    return amount if attribute == "rate" and not (sign or unit) else 1.0


def _break_seconds(attributes: Mapping[str, str]) -> float:
    if found := _AMOUNT.fullmatch(attributes.get("time", "").strip().lower()):
        return min(float(found[2]) / (1 if found[3] == "s" else 1000), LONGEST_PAUSE)
    return _BREAKS.get(attributes.get("strength", ""), 0.5)


@dataclass(frozen=True)
class _Element:
    tag: str
    style: Style
    reading: str  # "words", "characters", "key" or "none"


class _Reader(HTMLParser):
    """An XML parser would not do: after a pause the server sends the rest of a document, cut at any depth."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        super().__init__()
        self._settings = settings
        reading = "characters" if settings.get("spelling_mode") == "on" else "words"
        self._open = [_Element("", Style.of(settings), reading)]
        self.passages = [Passage(self._open[0].style)]

    def _passage(self) -> Passage:
        if self.passages[-1].pause or self.passages[-1].style != self._open[-1].style:
            self.passages.append(Passage(self._open[-1].style))
        return self.passages[-1]

    def add(self, text: str, reading: str) -> None:
        if reading == "none":
            return
        text = composed(text)  # as the written words will be, by which marks are placed
        if reading == "key":
            text = f" {_key(text, self._settings)} "
        elif reading == "characters":
            spelt = _characters(text.strip() or text[:1])
            text = "".join(f" {_character(each, self._settings)}," for each in spelt) + " "
        else:
            named = _PUNCTUATION.get(self._settings.get("punctuation_mode", ""), "")
            text = plain_characters(text).translate({ord(sign): _named_sign(sign) for sign in named})
        passage = self._passage()
        passage.text += re.sub(r"\n\s*\n", PARAGRAPH, re.sub(r"[\x00-\x08]", " ", text))
        passage.letter_count += len(letters(text))

    def handle_data(self, data: str) -> None:
        self.add(data, self._open[-1].reading)

    def unknown_decl(self, data: str) -> None:
        if data.startswith("CDATA["):
            self.handle_data(data.removeprefix("CDATA["))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        style, reading = self._open[-1].style, self._open[-1].reading
        style = replace(style, language=declared_language(given.get("xml:lang", "")) or style.language)
        if tag == "mark":
            passage = self._passage()
            passage.marks.append((passage.letter_count, given.get("name", "")))
        elif tag == "break":
            self._passage().pause = _break_seconds(given)
            self.passages[-1].text += " "
        elif tag == "voice":
            style = replace(style, voice=given.get("name", style.voice))
        elif tag == "prosody":
            rate, pitch, volume = (getattr(style, name) * _factor(name, given.get(name, "")) for name in _PROSODY)
            style = replace(style, rate=rate, pitch=pitch, volume=volume)
        elif tag == "say-as":
            kind = given.get("interpret-as")
            if kind in _SPELT:
                reading = "characters"
            elif kind == "tts:key":
                reading = "key"
        elif tag in _UNSPOKEN or (tag == "sub" and "alias" in given):
            self.handle_data(given.get("alias", ""))
            reading = "none"
        self.passages[-1].text += _ENDS.get(tag, "")
        self._open.append(_Element(tag, style, reading))

    def handle_endtag(self, tag: str) -> None:
        self.passages[-1].text += _ENDS.get(tag, "")
        if any(element.tag == tag for element in self._open):
            while self._open.pop().tag != tag:
                pass


def read_message(command: str, text: str, settings: Mapping[str, str]) -> list[Passage]:
    """`command` is SPEAK, CHAR, KEY or SOUND_ICON, whose name is said."""
    reader = _Reader(settings)
    if command != "SPEAK":
        reader.add(text, "key")
        return reader.passages
    reader.feed(text)
    reader.close()
    sign = "".join(passage.text for passage in reader.passages).strip(f" \r\n{LINE}{PARAGRAPH}")
    # Alone, it is what the listener asked about: a letter, or a button such as >>.
    if regex.fullmatch(r"\X", sign) or (regex.fullmatch(r"\X{2,3}", sign) and not letters(sign)):
        names = " ".join(_character(each, settings) for each in _characters(sign))
        for passage in reader.passages:
            passage.text = passage.text.replace(sign, names)
    return reader.passages
