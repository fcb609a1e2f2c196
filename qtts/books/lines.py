"""A text as numbered lines, with those marked in which nothing can start a chapter, a note or a stanza."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_FENCE = re.compile(r"(?:[-*+>] +|\d+\. +)?(`{3,}+(?!.*`)|~{3,})")
_OPENER = re.compile(
    r"""(?ix) <( (?:seed:|chain_of_)?(?:think|thought)\w* | reasoning | reflection | scratchpad | \w+_monologue
    | tool_\w+ | function_calls? | script | style | pre ) (?:\s[^<>]*)?(?<!/)>
    | <!-- | \[think\] | ◁think▷ | <\|begin_of_thought\|> | ^\$\$"""
)
_CLOSERS = {"<!--": "-->", "[think]": "[/think]", "◁think▷": "◁/think▷", "$$": "$$"}
_CLOSERS["<|begin_of_thought|>"] = "<|end_of_thought|>"
_SENTENCE_END = re.compile(r"""[.!?…。！？]["'”’»«)\]」』*_]*$""")
_SHORTEST_RULE = 7  # plain text also draws lines with the marks of a code fence
LITERAL = "\0"  # stands for a line of code, of a comment or of a language model's reasoning


class Start(NamedTuple):
    """Of a chapter."""

    title: str
    skipped: str | None = None


def ends_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text[-8:]))


class Lines:
    def __init__(self, text: str) -> None:
        self.raw: list[str] = _LINE.findall(text)  # joined, they are the text
        self.bare = [line.replace("\ufeff", "").strip() for line in self.raw]
        self._never_closed: set[str] = set()
        at = 0
        while at < len(self.raw):
            end = self._end_of_block(at)
            self.bare[at:end] = [LITERAL] * (end - at)
            at = max(end, at + 1)

    def _end_of_block(self, at: int) -> int:
        line, count = self.bare[at], len(self.bare)
        if (fence := _FENCE.match(line)) and len(fence[1]) < _SHORTEST_RULE and fence[1] not in self._never_closed:
            for later in range(at + 1, count):
                if self.bare[later].startswith(fence[1]) and not self.bare[later].strip(fence[1][0]):
                    return later + 1
            self._never_closed.add(fence[1])
            return count if fence[1][0] == "`" else at
        if not (opener := _OPENER.search(line)) or line[: opener.start()].endswith(("`", "\\")):
            return at
        closer = f"</{opener[1].lower()}>" if opener[1] else _CLOSERS[opener[0].lower()]
        if closer in line[opener.end() :].lower():
            return at
        if closer not in self._never_closed:
            for later in range(at + 1, count):
                if closer in self.bare[later].lower():
                    return later + 1
            self._never_closed.add(closer)
        is_cut_off = opener.start() == 0 and closer not in ("-->", "$$", "</script>", "</style>", "</pre>")
        return count if is_cut_off else at

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, at: int) -> str:
        """Without the space around it. Beyond either end, lines are blank."""
        return self.bare[at] if 0 <= at < len(self.bare) else ""

    def filled(self, start: int = 0) -> Iterator[int]:
        return (at for at in range(start, len(self)) if self.bare[at])
