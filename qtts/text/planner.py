"""From text to the segments and pauses that a model is given."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import regex

from qtts.languages import AUTO, language_name
from qtts.text.clean.marks import LINE, PARAGRAPH, PAUSE, VOICE, read_voice_mark
from qtts.text.clean.markup import Cleaner
from qtts.text.lookahead import END, Lookahead
from qtts.text.plan import QUOTED, Item, More, Pause, Spoken, TextRules, Turn
from qtts.text.spelling import has_number_words, require_number_words
from qtts.text.spelling.replacing import Replacer
from qtts.text.spelling.rewriting import Rewriter
from qtts.text.split.cutting import LONGEST_NUMBER, cut_tokens, spoken_weight
from qtts.text.split.quotations import Quotations
from qtts.text.split.sentences import Ending, Sentence, VoiceChange, split_sentences, weight
from qtts.text.tokens import Token, spoken_form

PARAGRAPH_SECONDS = 0.5
_VOICE_SECONDS = 0.2  # at least, between two voices
_GAPS = {Ending.SENTENCE: 0.15, Ending.LINE: 0.15, Ending.PARAGRAPH: PARAGRAPH_SECONDS}
_SHORT_SHARE = 10  # a sentence under this part of the limit joins the next: models misread a word or two alone
_SPEAKABLE = regex.compile(r"[\p{L}\p{N}]")
_LONGEST_WORD = 200
_LETTERS = regex.compile(r"\w+")
_ENDS = LINE, PARAGRAPH, PAUSE, VOICE  # of a sentence
_RECENT_WORDS = 8  # enough to tell if a full stop ends a sentence
_SENTENCE_END = regex.compile(r"[.!?…][\"'”’»)]*$")


class _BasePlanner:
    """What both planners make of a call's text options."""

    def __init__(self, options: Mapping[str, Any], rules: TextRules, language: str | None) -> None:
        asked = language_name(options.get("language", AUTO))
        self._language = asked if asked != AUTO else language or "english"
        self._limit = options.get("segment_chars", rules.segment_chars)
        self._cleaner = Cleaner(skip_code=options.get("skip_code", False))
        replacer = Replacer(options.get("replace", {}))
        if options.get("spell_numbers"):
            require_number_words(self._language)
        spells = options.get("spell_numbers", rules.spell_numbers) and has_number_words(self._language)
        self._rewriter = Rewriter(
            replacer,
            self._language if spells else None,
            is_assumed=bool(spells) and asked == AUTO and language is None,
            spells_capitals=rules.spells_capitals and self._language == "english",
        )
        self._gap: float | None = None  # owed before the next segment; None at the start and after a given pause
        self._quotations = Quotations() if options.get("quote_voice") is not None else None
        self._voice: str | None = None
        self._last_voice: str | None = None  # of the segment before
        self.silence_heard: Callable[[], float] = lambda: 0.0  # the seconds of the next gap that have passed already

    @property
    def language(self) -> str:
        return self._language

    def clean(self, pieces: Iterator[str]) -> Iterator[str]:
        """What `plan` takes, for the pieces up to a flush."""
        cleaned = self._cleaner.clean(pieces)
        return self._quotations.mark(cleaned) if self._quotations else cleaned

    def _pause_before_segment(self) -> Iterator[Pause]:
        if self._gap is not None and self._voice != self._last_voice:
            self._gap = max(self._gap, _VOICE_SECONDS)
        self._last_voice = self._voice
        if self._gap and (gap := self._gap - self.silence_heard()) > 0:
            yield Pause(gap)


class Planner(_BasePlanner):
    def __init__(self, options: Mapping[str, Any], rules: TextRules, language: str | None) -> None:
        super().__init__(options, rules, language)
        self._waiting: list[Token] = []  # short sentences, or part of a long one
        self._started = self._in_sentence = False

    def plan(self, cleaned: Iterator[str]) -> Iterator[Item]:
        """Plan all of this text. Call it again for what comes after a flush."""
        limit = 2 * max(self._limit, LONGEST_NUMBER)
        for found in split_sentences(cleaned, limit, self._language, eager=not self._started):
            if isinstance(found, Pause):
                self._gap = None
                yield found
            elif isinstance(found, VoiceChange):
                self._voice = found.voice
            else:
                yield from self._add(found)

    def _add(self, sentence: Sentence) -> Iterator[Item]:
        goes_on = sentence.ending in (Ending.OPEN, Ending.CUT)  # joining part of a word to the rest would add a space
        tokens = self._rewriter.add(sentence.text, ends_sentence=not goes_on)
        if not self._in_sentence:
            tokens = tokens if self._rewriter.is_holding or _SPEAKABLE.search(spoken_form(tokens)) else []
            if spoken_weight(spoken_form(self._waiting + tokens)) > self._limit:
                yield from self._speak(Ending.SENTENCE)
        *parts, rest = cut_tokens(self._waiting + tokens, self._limit, goes_on=goes_on)
        # The splitter saw only the written text. Its first clause ends badly if in a number, or soon after our cut.
        self._in_sentence = goes_on and (sentence.ending == Ending.OPEN or self._rewriter.is_holding or bool(parts))
        for part in parts:
            self._waiting = part
            yield from self._speak(Ending.CUT)
        self._waiting = rest
        is_short = self._started and weight(spoken_form(self._waiting)) < self._limit // _SHORT_SHARE
        if not self._in_sentence and (sentence.ending != Ending.SENTENCE or not is_short):
            yield from self._speak(sentence.ending)

    def _speak(self, ending: Ending) -> Iterator[Item]:
        segment, self._waiting = Spoken.of(self._waiting, self._voice), []
        if _SPEAKABLE.search(segment.text):
            yield from self._pause_before_segment()
            self._started, self._gap = True, _GAPS.get(ending, 0.0)
            yield segment
        elif self._gap is not None and ending == Ending.PARAGRAPH:
            self._gap = _GAPS[ending]


def _between_spaces(tokens: list[Token]) -> list[Token]:
    """Chinese and Japanese characters joined again, since a model's word is whatever lies between spaces."""
    words: list[Token] = []
    for token in tokens:
        if words and not token.text[:1].isspace():
            words[-1] = Token(words[-1].text + token.text, words[-1].written + token.written)
        else:
            words.append(token)
    return words


class WordPlanner(_BasePlanner):
    """Plans for a model that takes text word by word: a segment is a paragraph, and starts with its first word.

    In a dialogue a paragraph is one speaker's turn instead, and a segment goes on over several.
    """

    def __init__(self, options: Mapping[str, Any], rules: TextRules, language: str | None) -> None:
        super().__init__(options, rules, language)
        self._is_dialogue = isinstance(voice := options.get("voice"), list | tuple) and len(voice) > 1
        self._recent: deque[str] = deque(maxlen=_RECENT_WORDS)  # of this sentence
        self._undecided: list[str] = []  # signs after a full stop: the next word shows if the sentence has ended
        self._unsaid = ""  # written words that were replaced by nothing, while no segment was open
        self._length: int | None = None  # of the open segment
        self._turn, self._turn_has_words = 0, False

    def plan(self, cleaned: Iterator[str]) -> Iterator[Item]:
        reader, word = Lookahead(cleaned), ""
        while (character := reader.take()) != END:
            if character not in (" ", "\n", *_ENDS) and len(word := word + character) < _LONGEST_WORD:
                word += reader.take_run(_LETTERS, _LONGEST_WORD - len(word) - 1)
                continue
            yield from self._add(word, is_last=character in _ENDS)
            word = ""
            if character == PAUSE:
                yield from self._close()
                self._gap = None
                yield Pause(float("".join(iter(reader.take, PAUSE))))
            elif character == VOICE:
                yield from self._close()
                self._voice, self._unsaid = read_voice_mark(reader), ""
            elif character == PARAGRAPH:
                yield from self._end_paragraph()
        yield from self._add(word, is_last=True)
        yield from self._close()

    def _last_sentence(self, words: list[str]) -> str:
        """Readings depend on where sentences end, so this asks the other planner's splitter."""
        text = " ".join([*self._recent, *words])
        found = split_sentences(iter([text]), weight(text), self._language, eager=False)
        return ["", *(each.text for each in found if isinstance(each, Sentence) and each.text)][-1]

    def _add(self, word: str, *, is_last: bool = False) -> Iterator[Item]:
        self._undecided += [word] if word else []
        may_have_ended = bool(self._recent) and not self._recent[-1][-1].isalnum()
        if may_have_ended and not (is_last or _SPEAKABLE.search(word) or len(self._undecided) > _RECENT_WORDS):
            return
        words, self._undecided = self._undecided, []
        last_sentence = self._last_sentence(words) if may_have_ended and words else None
        for at, each in enumerate(words):
            if last_sentence == " ".join(words[at:]):
                yield from self._end_sentence()
            self._recent.append(each)
            yield from self._give(self._rewriter.add(each, ends_sentence=False))
        if is_last:
            yield from self._end_sentence()

    def _end_sentence(self) -> Iterator[Item]:
        self._recent.clear()
        yield from self._give(self._rewriter.add("", ends_sentence=True))

    def _give(self, tokens: list[Token]) -> Iterator[Item]:
        for token in _between_spaces(tokens):
            word, written = token.text.strip(), self._unsaid + token.written
            if self._length is None:
                if not _SPEAKABLE.search(word):
                    self._unsaid = written if _SPEAKABLE.search(written) else ""
                    continue
                yield from self._pause_before_segment()
                yield Spoken("", is_open=True, voice=self._voice)
                self._length, self._gap, self._unsaid = 0, 0.0, ""
            if not word:
                yield More(word, written)
                continue
            is_own = self._voice is None  # any other voice has one speaker
            if not self._length or (is_own and not self._turn_has_words):
                yield More(Turn(self._turn if is_own else 0))
            yield More(word, written)
            self._length += spoken_weight(word) + 1
            self._turn_has_words |= self._voice in (None, QUOTED)  # a named voice takes nobody's turn
            if self._length > self._limit * (0.8 if _SENTENCE_END.search(word) else 1):
                yield from self._close()

    def _end_paragraph(self) -> Iterator[Item]:
        if self._is_dialogue:
            self._turn, self._turn_has_words = self._turn + self._turn_has_words, False
        if not self._is_dialogue or self._voice is not None:
            yield from self._close()
            self._gap = None if self._gap is None else PARAGRAPH_SECONDS

    def _close(self) -> Iterator[Item]:
        if self._length is not None:
            self._length = None
            yield More(None)
