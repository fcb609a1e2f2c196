"""`--dry-run`: the segments, and the refusals of a real run, with no download and no weights."""

from collections.abc import Iterable, Iterator
from typing import Any

from qtts.books.selection import Selection
from qtts.books.work.planning import plan_book
from qtts.errors import TextError
from qtts.languages import text_language
from qtts.models.preview import Preview
from qtts.text.pieces import NOTHING_TO_SPEAK, plan_text
from qtts.text.plan import QUOTED, Spoken


def print_segments(text: Selection | Iterator[str], model: Preview, options: dict[str, Any], declared: str) -> None:
    model.check(options)
    language = text_language(declared, model.languages)
    segments: Iterable[Spoken]
    if isinstance(text, Selection):
        if not options.get("raw"):
            model.require_voices(text.voices())
        text.announce()
        planned = plan_book(text, options, model.family.text, language, last=max(text.read))
        segments = (each.spoken for each in planned if each.chapter in text.read)
    else:
        segments = (item for item in plan_text(text, options, model.family.text, language) if isinstance(item, Spoken))
    seen: set[str | None] = set()
    for segment in segments:
        if segment.voice and segment.voice != QUOTED and segment.voice not in seen:
            model.require_voices([segment.voice])
        seen.add(segment.voice)
        voice = {None: "", QUOTED: "[quoted] "}.get(segment.voice, f"[voice:{segment.voice}] ")
        print(voice + " ".join(segment.text.splitlines()), flush=True)
    if not seen and isinstance(text, Selection):
        raise TextError(NOTHING_TO_SPEAK)
