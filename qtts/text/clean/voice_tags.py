"""`[voice:NAME]`, which gives the text after it to another voice."""

import unicodedata

import regex

from qtts.text.clean.typography import plain_characters
from qtts.text.lookahead import Lookahead

VOICE = "\x04"  # in cleaned text a change of voice is VOICE, the name, VOICE; the call's own voice has an empty name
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
