"""What may name a stored voice, and the spelling under which it is kept."""

import hashlib
import re
import unicodedata

_LONGEST = 50  # characters; at four bytes each they fit every file system
_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d")  # on Windows, in any folder and with any suffix
_JOINERS = "-_ \u200c\u200d"  # Persian and the Indic scripts spell with the last two
# `voice` takes paths too, so a name must not pass for one. A square bracket would end a [voice:NAME] tag.
_AMBIGUOUS = re.compile(r"[/\\\[\]]|^[a-z]:\S|\S\.[a-z][a-z0-9]*$")
_TYPED_ALIKE = str.maketrans("‘’“”–—", "''\"\"--")  # phones and word processors swap these unasked
_DIGEST_LENGTH = 6
RULE = (
    f"Use up to {_LONGEST} characters, begin with a letter or digit, and end with no space. Leave out / \\ [ ], "
    "an ending like a file's (.wav), and names that Windows reserves, such as con."
)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())


def _is_plain(text: str) -> bool:
    return all(unicodedata.category(each)[0] in "LMN" or each in _JOINERS for each in text)


def stored_name(name: object) -> str | None:
    """The one spelling that is kept of a name, which is safe as a file's name, or None if it cannot be one."""
    if not isinstance(name, str):
        return None
    key = _folded(name)
    if not 0 < len(key) <= _LONGEST or not key[0].isalnum() or key.endswith(" ") or _DEVICES.fullmatch(key):
        return None
    return key if _is_plain(key) else _without_punctuation(name)


def _without_punctuation(name: str) -> str | None:
    """Its words and a digest of the whole, so that "Take 1.5" does not replace "Take 15"."""
    from qtts.text.clean.marks import voice_name
    from qtts.text.clean.typography import plain_characters

    if not all(_is_plain(each) or unicodedata.category(each)[0] in "PS" for each in _folded(name)):
        return None
    key = voice_name(plain_characters(name)).translate(_TYPED_ALIKE)  # as it is read in a tag
    if _is_plain(key):
        return stored_name(key)
    if _AMBIGUOUS.search(key):
        return None
    words = "".join(each if _is_plain(each) else " " for each in key.replace("'", "")).split()
    digest = hashlib.sha256(key.encode()).hexdigest()[:_DIGEST_LENGTH]
    return _folded(f"{' '.join(words)[: _LONGEST - _DIGEST_LENGTH - 1].rstrip()}-{digest}")
