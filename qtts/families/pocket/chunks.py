"""Text as the official package gives it to the model: tidied, and in chunks of about 50 tokens."""

import itertools
import re

from qtts.families.pocket.config import TextHabits
from qtts.text.tokenizer import Tokenizer

_MOST_TOKENS = 50
_FEW_WORDS = 4


def _with_full_stop(text: str) -> str:
    body = text.rstrip("\"'”’)]» ")
    if not body or body.endswith(tuple(".!?…")):
        return text
    bare = body.rstrip(",;:-–— ")
    return f"{text}." if bare == body else f"{bare}.{text[len(body) :].strip()}"


class Chunker:
    def __init__(self, tokenizer: Tokenizer, habits: TextHabits) -> None:
        self._tokenizer, self._habits = tokenizer, habits
        # The first token of each is the mark for the start of a word.
        self._stops, self._commas = (set(tokenizer.encode(marks)[1:]) for marks in (".!...?", ",;:"))

    def chunks(self, text: str) -> list[tuple[list[int], bool]]:
        """Each chunk's tokens, and whether it has only a few words. There are none if tidying leaves nothing."""
        parts = []
        for size, sentence in self._cut(self._tidy(text)[0].strip(), self._stops):
            clauses = self._cut(sentence.strip(), self._commas, keep_decimals=False) if size > _MOST_TOKENS else []
            parts += clauses if len(clauses) > 1 else [(size, sentence)]
        packed: list[str] = []
        room = 0
        for size, part in parts:
            if packed and size <= room:
                packed[-1], room = f"{packed[-1]} {part}", room - size
            elif part:
                packed.append(part)
                room = _MOST_TOKENS - size
        return [(self._tokenizer.encode(chunk), is_short) for chunk, is_short in map(self._tidy, packed) if chunk]

    def _tidy(self, text: str) -> tuple[str, bool]:
        habits, text = self._habits, text.strip()
        if habits.replacements:
            replaced = "".join(habits.replacements.get(character, character) for character in text)
            text = re.sub(r"(?<=[.!?…]) ?[,;:]", "", " ".join(replaced.split()))
        if not text:
            return "", True
        text = re.sub(r"[\r\n]", " ", text).replace("  ", " ")
        text = text.replace(";", ",") if habits.removes_semicolons else text
        is_short = len(text.split()) <= _FEW_WORDS
        text = text[0].upper() + text[1:] if habits.capitalises else text
        text = _with_full_stop(text) if habits.adds_full_stop else text
        if habits.pads_short_texts and len(text.split()) <= _FEW_WORDS:
            text = " " * 8 + text
        return text, is_short

    def _cut(self, text: str, marks: set[int], *, keep_decimals: bool = True) -> list[tuple[int, str]]:
        """The token count and the text of each piece, cut after every run of marks."""
        ids, decode = self._tokenizer.encode(text), self._tokenizer.decode

        def is_decimal(before: str, after: str) -> bool:
            return before[-2:-1].isdigit() and before.endswith(".") and after[:1].isdigit()

        cuts = [at for at in range(1, len(ids)) if ids[at - 1] in marks and ids[at] not in marks]
        if keep_decimals:
            pieces = (decode(ids[start:stop]) for start, stop in itertools.pairwise([0, *cuts, len(ids)]))
            cuts = [at for at, sides in zip(cuts, itertools.pairwise(pieces), strict=True) if not is_decimal(*sides)]
        return [(stop - start, decode(ids[start:stop])) for start, stop in itertools.pairwise([0, *cuts, len(ids)])]
