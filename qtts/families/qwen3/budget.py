"""The most frames that a text can need. A segment that goes on longer has lost its way."""

import unicodedata

# Speech takes about 4 frames a token; 6 is known to cut slow speakers, and digits and CJK take more.
_FRAMES_PER_TOKEN, _SPARE_FRAMES = 12, 75
# That much to spare dwarfs a word or two, so their characters are counted too. Speech takes about 1 frame a letter.
_SHORT_SPARE_FRAMES = 25
_FRAMES_BY_CATEGORY = {
    "Ll": 3,  # a small letter
    "Zs": 3,  # a space
    "Lu": 8,  # a capital, which may be said by its name
    "Lo": 10,  # a Chinese, Japanese or Korean character: a syllable, or several
}
_FRAMES_OF_A_WORD = 15  # for a digit or a sign, such as 7 or %
_STOPS, _FRAMES_OF_A_STOP = ".,;:!?'\"’。，、！？", 6


def _frames(character: str) -> int:
    if character in _STOPS:
        return _FRAMES_OF_A_STOP
    return _FRAMES_BY_CATEGORY.get(unicodedata.category(character), _FRAMES_OF_A_WORD)


def frame_budget(text: str, tokens: int) -> int:
    return min(_SPARE_FRAMES + _FRAMES_PER_TOKEN * tokens, _SHORT_SPARE_FRAMES + sum(map(_frames, text)))
