"""For a model that takes text word by word: a segment is a paragraph, and starts with its first word."""

from collections.abc import Iterator, Mapping
from typing import Any

import regex

from qtts.text.markup import LINE, PARAGRAPH, PAUSE
from qtts.text.plan import Item, More, Pause, Spoken, TextRules, Turn
from qtts.text.planner import PARAGRAPH_SECONDS, SPEAKABLE, Rewriter
from qtts.text.reader import END, Reader

_LONGEST_WORD = 200
_SENTENCE_END = regex.compile(r"[.!?…][\"'”’»)]*$")


class WordPlanner:
    """In a dialogue a paragraph is a turn instead, and a segment goes on over several."""

    def __init__(self, options: Mapping[str, Any], rules: TextRules, language: str | None) -> None:
        self._rewriter = Rewriter(options, rules, language)
        self._is_dialogue = isinstance(voice := options.get("voice"), list | tuple) and len(voice) > 1
        self._held: list[str] = []  # words that may be the start of a replacement
        self._length: int | None = None  # of the open segment
        self._turn, self._turn_has_words = 0, False
        self._gap: float | None = None  # owed before the next segment

    def plan(self, pieces: Iterator[str]) -> Iterator[Item]:
        reader, word = Reader(self._rewriter.cleaner.clean(pieces)), ""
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
                if not SPEAKABLE.search(word):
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
