"""Language names and their ISO codes."""

import re
from collections.abc import Collection, Sequence

from qtts.errors import OptionError

AUTO, UNKNOWN = "auto", "und"
_UNDECLARED = (UNKNOWN, "mul", "mis", "zxx", "un", "xx")  # tags that name no one language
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


def declared_language(tag: str) -> str:
    """The name for a document's BCP 47 tag, or nothing if that names no language."""
    code = re.split(r"[-_,;\s]", tag.strip().lower())[0]
    is_named = code in _CODES or re.fullmatch(r"[a-z]{2,3}", code)
    return language_name(code) if is_named and code not in _UNDECLARED else ""


def speaks(spoken: Collection[str], language: str) -> bool:
    """A model that does not state its language is given the benefit of the doubt."""
    names = {language_name(language), declared_language(language)}
    return not set(spoken) - {UNKNOWN} or not names.isdisjoint([AUTO, *spoken])


def only_language(spoken: Sequence[str]) -> str | None:
    return spoken[0] if len(spoken) == 1 else None


def text_language(declared: str, spoken: Sequence[str]) -> str | None:
    """The language by whose rules a text is split and spelt, unless an option names one."""
    if not declared:
        return only_language(spoken)
    if not speaks(spoken, declared):
        raise OptionError(
            f"The document declares its language as {declared}, and this model speaks only {', '.join(spoken)}. "
            "Choose another with -m (see `qtts models`), or read it anyway with --language auto."
        )
    return declared


def choose_language(given: str | None, spoken: Collection[str]) -> str:
    name = language_name(AUTO if given is None else given)
    if name != AUTO and name not in spoken:
        raise OptionError(f"This model does not speak {given!r}. Use one of: {', '.join([AUTO, *spoken])}.")
    return name
