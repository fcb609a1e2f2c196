"""From text to the segments and pauses that a model is given."""

from collections.abc import Iterator, Mapping
from typing import Any

import regex

from qtts.errors import OptionError
from qtts.languages import AUTO, language_name
from qtts.text.lookahead import END, Lookahead
from qtts.text.markup import LINE, PARAGRAPH, PAUSE, Cleaner
from qtts.text.numbers import has_number_words, require_number_words, spell_numbers
from qtts.text.plan import Item, More, Pause, Spoken, TextRules, Turn
from qtts.text.sentences import Ending, Sentence, cut_to, join, split_sentences, weight

PARAGRAPH_SECONDS = 0.5
_GAPS = {Ending.CUT: 0.0, Ending.SENTENCE: 0.15, Ending.LINE: 0.15, Ending.PARAGRAPH: PARAGRAPH_SECONDS}
_SHORT_SHARE = 10  # a sentence under this part of the limit joins the next: models misread a word or two alone
_SPEAKABLE = regex.compile(r"[\p{L}\p{N}]")
_LONGEST_WORD = 200
_SENTENCE_END = regex.compile(r"[.!?…][\"'”’»)]*$")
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


class _Rewriter:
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
        self._rewriter = _Rewriter(options, rules, language)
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
        text = text if _SPEAKABLE.search(text) else ""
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
        if _SPEAKABLE.search(text):
            if self._gap:
                yield Pause(self._gap)
            self._started, self._gap = True, _GAPS[ending]
            yield Spoken(text)
        elif self._gap is not None and ending == Ending.PARAGRAPH:
            self._gap = _GAPS[ending]


class WordPlanner:
    """For a model that takes text word by word: a segment is a paragraph, and starts with its first word.

    In a dialogue a paragraph is one speaker's turn instead, and a segment goes on over several.
    """

    def __init__(self, options: Mapping[str, Any], rules: TextRules, language: str | None) -> None:
        self._rewriter = _Rewriter(options, rules, language)
        self._is_dialogue = isinstance(voice := options.get("voice"), list | tuple) and len(voice) > 1
        self._held: list[str] = []  # words that may be the start of a replacement
        self._length: int | None = None  # of the open segment
        self._turn, self._turn_has_words = 0, False
        self._gap: float | None = None  # owed before the next segment

    def plan(self, pieces: Iterator[str]) -> Iterator[Item]:
        reader, word = Lookahead(self._rewriter.cleaner.clean(pieces)), ""
        while (character := reader.take()) != END:
            if character not in (" ", "\n", LINE, PARAGRAPH, PAUSE) and len(word := word + character) < _LONGEST_WORD:
                continue
            self._held += [word] if word else []
            if character not in " \n" or (word and not self._rewriter.may_continue(word)):
                yield from self._release()
            word = ""
            if character == PAUSE:
                yield from self._close()
                self._gap = None
                yield Pause(float("".join(iter(reader.take, PAUSE))))
            elif character == PARAGRAPH:
                yield from self._end_paragraph()
        yield from self._release()
        yield from self._close()

    def _release(self) -> Iterator[Item]:
        text, self._held = self._rewriter(" ".join(self._held)), []
        for word in text.split():
            if self._length is None:
                if not _SPEAKABLE.search(word):
                    continue
                yield from [Pause(self._gap)] if self._gap else []
                yield Spoken("", is_open=True)
                self._length, self._gap = 0, 0.0
            if not self._length or not self._turn_has_words:
                yield More(Turn(self._turn))
            yield More(word)
            self._length, self._turn_has_words = self._length + len(word) + 1, True
            if self._length > self._rewriter.limit * (0.8 if _SENTENCE_END.search(word) else 1):
                yield from self._close()

    def _end_paragraph(self) -> Iterator[Item]:
        if self._is_dialogue:
            self._turn, self._turn_has_words = self._turn + self._turn_has_words, False
        else:
            yield from self._close()
            self._gap = None if self._gap is None else PARAGRAPH_SECONDS

    def _close(self) -> Iterator[Item]:
        if self._length is not None:
            self._length = None
            yield More(None)
