"""Verse: a line break is heard as a short pause, inside the segment that holds the sentence."""

import regex

_HAS_PAUSE = regex.compile(r"[\p{Terminal_Punctuation}…—–][\p{Pe}\p{Pf}\"'_*]*$")


def with_line_pauses(stanza: str) -> str:
    """A comma ends each line that has no mark of its own, since that is the pause which every model knows."""
    *lines, last = [line.strip() for line in stanza.strip().split("\n")]
    return " ".join([*(line if _HAS_PAUSE.search(line) else f"{line}," for line in lines if line), last])
