"""Noticing text in a script that a model cannot speak. Which language uses which script is Unicode's data (CLDR)."""

import contextlib
import functools
import logging
from collections import Counter
from collections.abc import Callable, Sequence

import regex

from qtts.languages import language_code
from qtts.text.plan import Item, More, Spoken
from qtts.text.unspaced import HAN_AND_KANA, SOUTHEAST_ASIAN

log = logging.getLogger("qtts")
_LATIN = regex.compile(r"\p{Latin}+")
# Two letters at least: one alone, such as π, is a symbol. Scripts without spaces count a word for every few letters.
_OTHER_WORD = regex.compile(
    rf"(?V1)[\p{{L}}&&[{HAN_AND_KANA}]]{{1,2}}"
    rf"|(?=\p{{L}})[{SOUTHEAST_ASIAN}]{{2,5}}"
    rf"|(?=\p{{L}})[[\p{{L}}\p{{M}}]--[\p{{Latin}}\p{{Common}}{HAN_AND_KANA}]]{{2,}}"
)
_MIXTURES = {"Jpan": ("Hani", "Hira", "Kana"), "Kore": ("Hang", "Hani"), "Hans": ("Hani",), "Hant": ("Hani",)}
# Words in one segment that are more than a stray term: if they outnumber the rest, and whatever the rest.
_PHRASE, _PASSAGE = 3, 8


def has_other_script(text: str) -> bool | None:
    """Whether any word is not in Latin letters. None for text without words."""
    if _OTHER_WORD.search(text):
        return True
    return False if _LATIN.search(text) else None


@functools.cache
def _english_names(kind: str) -> dict[str, str]:
    from babel import Locale

    return dict(getattr(Locale("en"), kind))


def _code(language: str) -> str:
    named = (code for code, name in _english_names("languages").items() if name.lower() == language)
    return regex.split("[-_]", next(named, language_code(language)))[0]


@functools.cache
def _scripts_of(language: str) -> tuple[str, ...] | None:
    """The ISO 15924 codes of a language's scripts, or None if the language is not known."""
    from babel.core import get_global

    code = _code(language)
    likely = get_global("likely_subtags").get(code)
    if likely is None or code == "und":
        return None
    script = likely.split("_")[1]
    return _MIXTURES.get(script, (script,))


@functools.cache
def _script_patterns() -> dict[str, "regex.Pattern[str]"]:
    patterns = {}
    for code in _english_names("scripts"):
        with contextlib.suppress(regex.error):  # a style of writing, such as Fraktur, has no letters of its own
            patterns[code] = regex.compile(rf"\p{{Script={code}}}")
    return patterns


@functools.lru_cache(4096)
def _script_of(letter: str) -> str | None:
    return next((code for code, pattern in _script_patterns().items() if pattern.match(letter)), None)


class ScriptWatch:
    """Reads the segments of one call, and warns once. Every model makes something of Latin letters."""

    def __init__(self, languages: Sequence[str], warn: Callable[[str], None] = log.warning) -> None:
        self._languages, self._tell, self._is_done = languages, warn, not languages
        self._has_spoken = False  # any word so far was one that the model can read
        self._readable = 0  # words of this segment
        self._foreign: Counter[str] = Counter()  # likewise, by script
        self._names = 0  # of those, the ones with a capital first letter

    def follow(self, item: Item) -> None:
        """Take the next item of the call's plan."""
        if isinstance(item, Spoken) and not item.is_open:
            self.read(item.text)
        elif isinstance(item, More) and isinstance(item.event, str):
            self.add(item.event)
        elif isinstance(item, More) and item.event is None:
            self.end_segment()

    def read(self, segment: str) -> None:
        self.add(segment)
        self.end_segment()

    def add(self, words: str) -> None:
        if self._is_done:
            return
        self._readable += len(_LATIN.findall(words))
        for word in _OTHER_WORD.findall(words):
            script = _script_of(word[0])
            if script is None or self._can_read(script):
                self._readable += 1
            else:
                self._foreign[script] += 1
                self._names += word.istitle()
        self._has_spoken |= self._readable > 0
        foreign = self._foreign.total()
        plain = foreign - self._names
        if plain >= _PASSAGE or (plain > 1 and foreign >= _PHRASE and foreign > self._readable):
            self._warn()

    def end_segment(self) -> None:
        if self._foreign and not (self._has_spoken or self._is_done):
            self._warn()
        self._readable, self._foreign, self._names = 0, Counter(), 0

    def _can_read(self, script: str) -> bool:
        return any(scripts is None or script in scripts for scripts in map(_scripts_of, self._languages))

    def _warn(self) -> None:
        self._is_done = True
        ((script, _),) = self._foreign.most_common(1)
        languages = ", ".join(_english_names("languages").get(_code(each), each) for each in self._languages)
        self._tell(
            f"The text has words in the {_english_names('scripts')[script]} script, which this model may skip or "
            f"garble: it speaks {languages}. Use a model for the text's language (see `qtts models`, or Piper's "
            "voices), or write those words in Latin letters."
        )
