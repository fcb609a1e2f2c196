"""Cutting blocks into chapters."""

from qtts.books.document import Chapter, Document, Parsed


def document_of(parsed: Parsed) -> Document:
    """No text is dropped."""
    top = min((block.level for block in parsed.blocks if block.kind == "heading"), default=0)
    chapters: list[Chapter] = []
    for block in parsed.blocks:
        skipped = None if block.role in ("", "part", "chapter") else block.role
        is_start = block.kind == "heading" and block.level == top
        if is_start or not chapters or chapters[-1].skipped != skipped:
            chapters.append(Chapter(" ".join(block.text.split()) if is_start else "", [], skipped))
        chapters[-1].blocks.append(block)
    return Document(chapters or [Chapter("", [])], parsed.metadata)
