"""From text to the segments and pauses that a model is given."""

from collections.abc import Iterator, Mapping
from typing import Any

import regex

from qtts.errors import OptionError
from qtts.languages import AUTO, language_name
from qtts.text.markup import Cleaner
from qtts.text.numbers import has_number_words, require_number_words, spell_numbers
from qtts.text.plan import Item, Pause, Spoken, TextRules
from qtts.text.sentences import Ending, Sentence, cut_to, join, split_sentences, weight

PARAGRAPH_SECONDS = 0.5
_GAPS = {Ending.CUT: 0.0, Ending.SENTENCE: 0.15, Ending.LINE: 0.15, Ending.PARAGRAPH: PARAGRAPH_SECONDS}
_SHORT_SHARE = 10  # a sentence under this part of the limit joins the next: models misread a word or two alone
SPEAKABLE = regex.compile(r"[\p{L}\p{N}]")
_SPACED = r"[[\w\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]"


class _Replacer:
    def __init__(self, replacements: Any) -> None:
        pairs: list[Any] = list(replacements.items()) if isinstance(replacements, Mapping) else [(None, None)]
        if not all(isinstance(old, str) and old.strip() and isinstance(new, str) for old, new in pairs):
            raise OptionError("replace must map words to what is said for them, such as {'nginx': 'engine x'}.")
        self._exact = {" ".join(old.split()): " ".join(new.split()) for old, new in pairs}
        # A word given in lower case also matches at the start of a sentence; `US` does not match `us`.
        self._words = {old[0].upper() + old[1:]: new for old, new in self._exact.items() if old.islower()} | self._exact
        self.leading_words = tuple(word for old in self._words for word in old.split()[:-1])
        whole = rf"(?V1)(?:(?<!{_SPACED})|(?!{_SPACED}))\L<words>(?:(?!{_SPACED})|(?<!{_SPACED}))"
        self._pattern = regex.compile(whole, words=list(self._words)) if pairs else None

    def __call__(self, text: str) -> str:
        return " ".join(self._pattern.sub(lambda found: self._words[found[0]], text).split()) if self._pattern else text


class Rewriter:
    """A call's text options, and the changes that they ask for."""

    def __init__(self, options: Mapping[str, Any], rules: TextRules, language: str | None) -> None:
        asked = language_name(options.get("language", AUTO))
        self.language = asked if asked != AUTO else language or "english"
        self.limit = options.get("segment_chars", rules.segment_chars)
        self.cleaner = Cleaner()
        self._replace = _Replacer(options.get("replace", {}))
        if options.get("spell_numbers"):
            require_number_words(self.language)
        self._spells = options.get("spell_numbers", rules.spell_numbers) and has_number_words(self.language)

    def __call__(self, text: str) -> str:
        text = self._replace(text)
        return spell_numbers(text, self.language) if self._spells else text

    def may_continue(self, word: str) -> bool:
        """Whether what becomes of this word may depend on the next."""
        return word.endswith(self._replace.leading_words) or (self._spells and word[-1].isdigit())


class Planner:
    def __init__(self, options: Mapping[str, Any], rules: TextRules, language: str | None) -> None:
        self._rewriter = Rewriter(options, rules, language)
        self._limit = self._rewriter.limit
        self._waiting = ""  # short sentences
        self._started = False
        self._gap: float | None = None  # owed before the next segment; None at the start and after a given pause

    def plan(self, pieces: Iterator[str]) -> Iterator[Item]:
        """All of these pieces. Call it again for those after a flush."""
        cleaned = self._rewriter.cleaner.clean(pieces)
        for found in split_sentences(cleaned, self._limit, self._rewriter.language, eager=not self._started):
            if isinstance(found, Pause):
                self._gap = None
                yield found
            else:
                yield from self._add(found)

    def _add(self, sentence: Sentence) -> Iterator[Item]:
        text = self._rewriter(sentence.text)
        text = text if SPEAKABLE.search(text) else ""
        if weight(join(self._waiting, text)) > self._limit:
            yield from self._speak(Ending.SENTENCE)
        while weight(text) > self._limit:
            self._waiting, text = cut_to(text, self._limit)
            yield from self._speak(Ending.CUT)
        self._waiting = join(self._waiting, text)
        is_short = self._started and weight(self._waiting) < self._limit // _SHORT_SHARE
        if sentence.ending != Ending.SENTENCE or not is_short:
            yield from self._speak(sentence.ending)

    def _speak(self, ending: Ending) -> Iterator[Item]:
        text, self._waiting = self._waiting, ""
        if SPEAKABLE.search(text):
            if self._gap:
                yield Pause(self._gap)
            self._started, self._gap = True, _GAPS[ending]
            yield Spoken(text)
        elif self._gap is not None and ending == Ending.PARAGRAPH:
            self._gap = _GAPS[ending]
