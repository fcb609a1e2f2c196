"""The marks that cleaned text has for its layout, and for its cues: `[pause]`, `<break>` and `[voice:NAME]`."""

import unicodedata

import regex

from qtts.errors import TextError
from qtts.text.clean.typography import plain_characters
from qtts.text.lookahead import Lookahead

# In the cleaned text a newline is a wrap. These take the place of the rest of the layout.
LINE, PARAGRAPH, PAUSE = "\x01", "\x02", "\x03"  # a pause is PAUSE, its seconds, PAUSE
VOICE = "\x04"  # a change of voice is VOICE, the name, VOICE; the call's own voice has an empty name
LONGEST_PAUSE = 600.0
_BREAK_SECONDS = 0.5
RULE = f"{PAUSE}0.8{PAUSE}"  # what a line of only marks becomes
MARK = regex.compile(rf"([{LINE}{PARAGRAPH}]|{PAUSE}\d+(?:\.\d+)?(?:e-\d+)?{PAUSE}|{VOICE}[^\x00-\x04]*{VOICE})")

_SECONDS = r"(?P<amount>\d+\.?\d*|\.\d+) ?(?P<unit>ms|s)?"
_PAUSE = regex.compile(rf"(?i)\[pause(?:(?: ?[:=] ?| ){_SECONDS})? ?\]")
_BREAK = regex.compile(rf"""(?i)<break(?:\s+time\s*=\s*["']?{_SECONDS}["']?|\s+strength=[^<>]*)?\s*/?>""")
_CUE = regex.compile(r"(?i)\[\s{0,8}(?:pause|/?voice)|<break")
_EXACT_CUE = regex.compile(r"\[(?:pause[:\]]|voice:\S|/voice\])|<break")
_TAG = regex.compile(r"(?i)\[\s{0,8}(?:voice\s{0,8}[:=：](?P<name>[^\[\]]{0,200})|/voice\s{0,8})\]")


def voice_name(written: str) -> str:
    """The one spelling of a name, which is also that of the store of voices."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", written).casefold())
    return " ".join(folded.split()).strip("\"'“”‘’ ")


def _named(tag: regex.Match[str]) -> str:
    name = voice_name(tag["name"] or "")
    return "" if name == "default" else name


def voice_mark(name: str) -> str:
    return f"{VOICE}{name}{VOICE}"


def read_voice_tag(reader: Lookahead) -> str | None:
    """What stands for the tag that starts here, if one does."""
    if not (tag := reader.skip(_TAG)):
        return None
    if reader.peek() in (":", "："):  # as after a name in a play
        reader.take()
    return voice_mark(_named(tag))


def read_voice_mark(reader: Lookahead) -> str | None:
    """The name in the mark whose first character was just passed. None is the call's own voice."""
    return "".join(iter(reader.take, VOICE)) or None


def possible_names(text: str) -> set[str]:
    """Quick, but it also finds tags that are never acted on, such as one in a comment."""
    return set(map(_named, _TAG.finditer(plain_characters(text)))) - {""}


def pause_mark(seconds: float) -> str:
    return f"{PAUSE}{seconds}{PAUSE}"


def read_pause(reader: Lookahead) -> str | None:
    """The mark for the pause that is asked for here, if one is."""
    if not (found := reader.skip(_PAUSE) or reader.skip(_BREAK)):
        return None
    seconds = float(found["amount"] or _BREAK_SECONDS) / (1000 if (found["unit"] or "").lower() == "ms" else 1)
    if seconds > LONGEST_PAUSE:
        raise TextError(f"{found[0][:60]} is over the limit of {LONGEST_PAUSE:.0f} seconds. Shorten that pause.")
    return pause_mark(seconds)


def read_cue(reader: Lookahead) -> str | None:
    """The mark for the pause or the voice that is asked for here, if one is."""
    return read_pause(reader) or (read_voice_tag(reader) if reader.peek() == "[" else None)


def with_cues(text: str, exact: bool) -> str:
    """Literal text with marks for its pause and voice tags, or if `exact` for those written as in the manual."""
    text = text.replace(PAUSE, "").replace(VOICE, "")
    reader, parts, at = Lookahead(iter([text])), [], 0
    reader.peek()
    for found in (_EXACT_CUE if exact else _CUE).finditer(text):
        if found.start() >= at:
            parts += [reader.take_many(found.start() - at), read_cue(reader) or ""]
            at = len(text) - reader.waiting
    return "".join(parts) + text[at:]


def without_marks(text: str) -> str:
    return MARK.sub(" ", text)
