"""Language names and their ISO codes."""

import re
from collections.abc import Collection

from qtts.errors import OptionError

AUTO = "auto"
_CODES = {
    "chinese": ("zh", "zho", "chi", "cmn"),
    "dutch": ("nl", "nld", "dut"),
    "english": ("en", "eng"),
    "french": ("fr", "fra", "fre"),
    "german": ("de", "deu", "ger"),
    "italian": ("it", "ita"),
    "japanese": ("ja", "jpn"),
    "korean": ("ko", "kor"),
    "portuguese": ("pt", "por"),
    "russian": ("ru", "rus"),
    "spanish": ("es", "spa"),
}
_NAMES = {code: name for name, codes in _CODES.items() for code in codes}


def language_name(given: str) -> str:
    """`English`, `en` and `en-US` are all `english`. Anything unknown comes back in lower case."""
    lower = given.strip().lower()
    return _NAMES.get(re.split(r"[-_]", lower)[0], lower)


def language_code(name: str) -> str:
    return _CODES.get(name, (name,))[0]


def choose_language(given: str | None, spoken: Collection[str]) -> str:
    name = language_name(AUTO if given is None else given)
    if name != AUTO and name not in spoken:
        raise OptionError(f"This model does not speak {given!r}. Use one of: {', '.join([AUTO, *spoken])}.")
    return name
