"""Speaking a long text into a file, by way of a resume file."""

import hashlib
import logging
import secrets
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtts.audio.writing import audio_file
from qtts.books.job import changes
from qtts.books.spool import RESTART, Spool, open_spool
from qtts.books.subtitles import subtitle_file
from qtts.cli.cuts import warn_if_cut
from qtts.errors import OutputError
from qtts.model import resumed_stream
from qtts.speech import Segment
from qtts.text.plan import Item, Spoken

if TYPE_CHECKING:
    from qtts.model import Model

log = logging.getLogger("qtts")
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
_LOG_INTERVAL = 30  # seconds between updates when stderr is no terminal


def _measure(plan: Iterable[Item]) -> tuple[int, int, str]:
    """Segments, characters, and a digest that tells if another version of qtts splits the text differently."""
    segments, characters, found = 0, 0, hashlib.sha256()
    for item in plan:
        found.update(ascii(item).encode())
        if isinstance(item, Spoken):
            segments, characters = segments + 1, characters + len(item.text)
    return segments, characters, found.hexdigest()


def _begin(spool: Spool, job: dict[str, Any], split: str) -> int:
    """Check that this is the same book, and give its seed."""
    earlier = dict(spool.job) if spool.done else {}
    job = {"--seed": earlier.get("--seed", secrets.randbits(32)), **job}
    if earlier:
        is_split_alike = earlier.pop("split") == split
        if changed := changes(earlier, job) or ([] if is_split_alike else ["how qtts splits the text"]):
            raise OutputError(
                f"{spool.path} holds {spool.done} finished segments, but this has changed: {', '.join(changed)}. "
                f"Change it back to resume, or {RESTART}."
            )
    spool.begin(job | {"split": split})
    return job["--seed"]


def _generate(model: "Model", text: str, options: dict[str, Any], spool: Spool, characters: int, label: str) -> None:
    from tqdm import tqdm

    offset, interval = spool.samples / model.sample_rate, 0.1 if sys.stderr.isatty() else _LOG_INTERVAL
    bar = {"desc": label, "bar_format": _BAR, "mininterval": interval, "smoothing": 0}  # segments end in bursts
    with (
        resumed_stream(model, text, spool.done, **options) as stream,
        tqdm(total=characters, initial=spool.characters, **bar) as progress,
    ):
        for chunk in stream:
            spool.add_audio(chunk.samples)
            if chunk.segment:
                spool.add_segment(chunk.segment, offset)
                progress.update(len(chunk.segment.text))


def speak_book(
    model: "Model",
    text: str,
    options: dict[str, Any],
    plan: Iterable[Item],
    job: dict[str, Any],
    output: Path,
    subtitles: Path | None,
    *,
    restart: bool,
) -> None:
    segments, characters, split = _measure(plan)
    with open_spool(output, restart=restart) as spool:
        seed = _begin(spool, job, split)
        if spool.done:
            log.info("Resuming after segment %d of %d, with seed %d.", spool.done, segments, seed)
        _generate(model, text, options | {"seed": seed}, spool, characters, output.name)
        log.info("Writing %s.", output)
        with subtitle_file(subtitles) as add_cues, audio_file(output, model.sample_rate) as write:
            for part in spool.contents():
                if isinstance(part, Segment):
                    add_cues(part)
                    warn_if_cut(part)
                else:
                    write(part)
