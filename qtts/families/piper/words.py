"""Word times, from the duration that the graph gives each phoneme.

espeak joins words and expands them, so its spaces are not the text's. Each word is also phonemised alone, and the
phonemes of the whole are matched with those.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from qtts.families.alignment import owners
from qtts.families.base import Aligner
from qtts.families.piper.phonemisers import Phonemiser, Sentence
from qtts.text.tokens import WORD

_STRESS = frozenset("ˈˌ")  # comes before its syllable's vowel
_CLOSING = ".,;:!?…\"'”’»)"  # left off a lone word, since espeak may carry a last dot into the next text


def _is_pause(phoneme: str) -> bool:
    return unicodedata.category(phoneme[0]).startswith("P")


def _sounds(phoneme: str) -> bool:
    return not (phoneme in _STRESS or _is_pause(phoneme))


class PhonemeAligner(Aligner):
    def __init__(self, text: str, sentences: Sequence[Sentence], phonemiser: Phonemiser) -> None:
        super().__init__(WORD.findall(text))
        self._marks: list[tuple[str, int]] = []  # like `words`, but by the ids of all the sentences
        if not all(sentence.starts for sentence in sentences):
            return
        phonemes: list[tuple[str, int]] = []  # each with its first id
        offset = 0
        for sentence in sentences:  # the end of each is a pause, and parts two words
            phonemes += zip([*sentence.phonemes, "."], (offset + at for at in sentence.starts), strict=True)
            offset += len(sentence.ids)
            phonemes.append((" ", offset))
        alone = [[*filter(_sounds, phonemiser.word(word.rstrip(_CLOSING)))] for word in self.said]
        found = owners([each for each, _ in phonemes if _sounds(each)], [each and [*each, " "] for each in alone])
        if found:
            self._mark(phonemes, found)

    def _mark(self, phonemes: Sequence[tuple[str, int]], found: Sequence[int]) -> None:
        heard = begun = 0  # sounds, and words
        for phoneme, at in phonemes:
            if _is_pause(phoneme):
                if self._marks and self._marks[-1][0]:
                    self._marks.append(("", at))
            elif phoneme != " " and (owner := found[heard]) >= begun:
                self._marks += [(word, at) for word in self.said[begun : owner + 1]]
                begun = owner + 1
            elif phoneme != " " and not self._marks[-1][0]:  # that pause was inside a word
                self._marks.pop()
            heard += _sounds(phoneme)

    def time(self, durations: NDArray[np.float64]) -> None:
        """Take the samples that each id of all the sentences lasts."""
        starts = np.concatenate([[0], np.cumsum(durations)])
        if self._marks:
            self.words = [(word, round(starts[at])) for word, at in self._marks]
