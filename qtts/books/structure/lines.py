"""Blocks as lines, since a heading, a list of contents or a marker may start or end within a paragraph."""

from dataclasses import dataclass, replace

from qtts.books.document import DIVISIONS, Block
from qtts.books.structure.vocabulary import without_cues


@dataclass(slots=True)
class Line:
    source: str
    text: str  # without cues, and without the space around it
    block: Block
    opens: bool  # whether it is its block's first
    skipped: str
    level: int  # if it is in a heading
    is_cut: bool = False  # whether a new block must start here
    title: str = ""  # of the chapter that it was found to start


def lines_of(blocks: list[Block]) -> list[Line]:
    """A heading or a note counts as one line."""
    lines = []
    for block in blocks:
        skipped, level = "" if block.role in DIVISIONS else block.role, block.level * (block.kind == "heading")
        for at, source in enumerate([block.text] if block.kind in ("heading", "note") else block.text.split("\n")):
            lines.append(Line(source, without_cues(source), block, not at, skipped, level))
    return lines


def end_of_block(lines: list[Line], at: int, most: int) -> int:
    """Find the line after the last of this line's block, looking no further than `most` lines."""
    limit = min(len(lines), at + most)
    return next((later for later in range(at + 1, limit) if lines[later].opens), limit)


def blocks_of(lines: list[Line]) -> tuple[list[Block], dict[int, str]]:
    """The blocks, cut where their lines were marked, and the titles that were found, by the index of their block."""
    runs: list[list[Line]] = []
    for at, line in enumerate(lines):
        if line.opens or line.is_cut or (line.skipped, line.level) != (lines[at - 1].skipped, lines[at - 1].level):
            runs.append([])
        runs[-1].append(line)
    blocks = []
    for run in runs:
        first = run[0]
        block = replace(first.block, text="\n".join(line.source for line in run))
        block.role = first.skipped or (block.role if first.opens else "")
        block.anchors = block.anchors if first.opens else ()
        if first.level:
            block.kind, block.level = "heading", first.level
        blocks.append(block)
    return blocks, {at: run[0].title for at, run in enumerate(runs) if run[0].title}


def places_of(blocks: list[Block]) -> dict[str, int]:
    """The index of the block to which each anchor leads."""
    return {anchor: at for at in reversed(range(len(blocks))) for anchor in blocks[at].anchors}
