"""Checking a transcript. A model that is given the wrong words for a recording skips words, or adds them."""

import unicodedata

from qtts.errors import VoiceError

_LONGEST = 4000
# People say about 14 letters a second. These limits are far from that, so that slow and quick speakers pass.
_SLOWEST, _QUICKEST = 3, 36
_SPARE_SECONDS = 3.0  # a word or two may be drawn out
_SYLLABARIES = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "YI", "ETHIOPIC", "CHEROKEE", "CANADIAN")


def checked_transcript(transcript: object) -> str | None:
    if transcript is None:
        return None
    if not isinstance(transcript, str) or not transcript.strip() or len(transcript) > _LONGEST:
        raise VoiceError(
            f"A transcript is the words of the recording, in 1 to {_LONGEST} characters. Correct it, or leave it out."
        )
    if transcript.encode(errors="replace").decode() != transcript:
        raise VoiceError("The transcript holds half of a surrogate pair. Check how it was decoded.")
    return transcript.strip()


def _letters(character: str) -> tuple[int, int]:
    """The fewest and the most spoken letters that it may stand for."""
    category = unicodedata.category(character)
    if category[0] == "L" and unicodedata.name(character, "").startswith(_SYLLABARIES):
        return 2, 4
    if category[0] == "L":
        return 1, 3 if character.isupper() else 1  # a capital may be said by its name
    if category[0] == "N":
        return 1, 8
    if category[0] == "S" or character in "%&@#":
        return 0, 8
    return 0, int(category[0] == "M")  # a mark may be a vowel


def require_fit(transcript: str, name: str, sounding: float, lasting: float) -> None:
    """Refuse words that nobody says in this time: the seconds of the speech without its pauses, and with them."""
    fewest, most = map(sum, zip(*map(_letters, unicodedata.normalize("NFKC", transcript)), strict=True))
    if sounding > _SPARE_SECONDS + most / _SLOWEST:
        fault = "short"
    elif fewest > _QUICKEST * lasting:
        fault = "long"
    else:
        return
    raise VoiceError(
        f"The transcript is too {fault} for {name}, whose speech lasts {lasting:.1f} s. "
        "Give exactly the words that are said in it, or leave the transcript out."
    )
