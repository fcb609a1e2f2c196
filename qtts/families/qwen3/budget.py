"""The most frames that a text can need. A segment that goes on longer has lost its way."""

# Even a word or two can take seconds. Speech takes about 4 frames a token; 6 is known to cut slow speakers.
_SPARE_FRAMES, _FRAMES_PER_TOKEN = 80, 12
# One token may be the whole alphabet, so characters count too. A capital may be said by its name.
_FRAMES_PER_CHARACTER, _FRAMES_PER_CAPITAL = 3, 8
_INSTRUCTED = 2  # an instruction may ask for slow speech, pauses or laughter


def frame_budget(text: str, tokens: int, *, instructed: bool = False) -> int:
    by_characters = sum(_FRAMES_PER_CAPITAL if each.isupper() else _FRAMES_PER_CHARACTER for each in text)
    frames = _SPARE_FRAMES + max(_FRAMES_PER_TOKEN * tokens, by_characters)
    return frames * _INSTRUCTED if instructed else frames
