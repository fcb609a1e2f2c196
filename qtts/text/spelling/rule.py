"""What every kind of span has: a pattern, a way to say it, and the words around it."""

from collections.abc import Callable, Iterable

import regex

Match = regex.Match[str]
SPACE = r"[ \xa0\u202f\u2009]"
ENDS_WORD = r"(?![\p{L}\p{N}]|['’.]\p{L})"  # the French l' is no litre, nor the A of A.D. an ampere
_REACH = 60  # characters of context
_WORDS_BEFORE = regex.compile(r"(?r)(?:(?P<second>[\p{L}]+)['’.,]? ?)?(?<!\p{L})(?P<first>\p{L}+)['’.]? ?$")
_WORDS_AFTER = regex.compile(r" (?P<first>\p{L}+['’]?)(?: (?P<second>\p{L}+))?")


class Rule:
    """`say` gives None if the match turns out not to be of its kind."""

    def __init__(self, pattern: str, say: Callable[[Match], str | None]) -> None:
        self.pattern, self.say = regex.compile(pattern), say


class Context:
    """The two words on each side of a span, or "" where something else lies between."""

    def __init__(self, found: Match, span: tuple[int, int] | None = None) -> None:
        start, end = span or found.span()
        before = _WORDS_BEFORE.search(found.string[max(0, start - _REACH) : start])
        after = _WORDS_AFTER.match(found.string[end : end + _REACH])
        self.written_before: str = before["first"] if before else ""
        self.before = self.written_before.lower()
        self.second_before: str = ((before and before["second"]) or "").lower()
        self.after: str = after["first"] if after else ""
        self.second_after: str = (after and after["second"]) or ""


def one_of(choices: Iterable[str]) -> str:
    """A pattern for any of these texts, the longest first."""
    ordered = sorted(set(choices), key=lambda choice: (-len(choice), choice))
    return f"(?:{'|'.join(regex.escape(choice, literal_spaces=True) for choice in ordered) or '(?!)'})"


def joined(*parts: str | None) -> str:
    return " ".join(filter(None, parts)).replace("' ", "'")


def pause_between(first: str, last: str) -> str:
    """Give a comma if two numbers with no word between them could be heard as one."""
    return "," if (len(first) > 1 and first.endswith("0")) or max(len(first), len(last)) > 2 else ""


def kept_stop(found: Match) -> str:
    """A short form's full stop, if it also ends the sentence."""
    return "." if found[0].endswith(".") and not found.string[found.end() : found.end() + 4].strip(" \"'”’»)") else ""
