"""Speaking a long text into a file by way of a resume file, which is tied to all that decides how the book sounds."""

import hashlib
import json
import logging
import os
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qtts.audio.writing import audio_file
from qtts.books.first_digest import first_epub_text
from qtts.books.resuming import find_place
from qtts.books.spool import RESTART, Spool, open_spool, spool_path
from qtts.books.subtitles import subtitle_file
from qtts.errors import OutputError
from qtts.families import find_model
from qtts.model import Model, resumed_stream
from qtts.speech import Segment
from qtts.terminal import warn_if_cut
from qtts.text.pieces import plan_text
from qtts.text.plan import Place, Spoken
from qtts.voices import store

_SAMPLES, _SAMPLE_BYTES = 64, 1 << 16
_AUDIBLE_LOAD_OPTIONS = ("vocoder_context", "codec", "kv_cache")
_NOTES = ("epub", "split", "began")  # parts of a job that may change

log = logging.getLogger("qtts")
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
_LOG_INTERVAL = 30  # seconds between updates when stderr is no terminal
_SHORT_TEXT = 1000  # characters; about a minute of speech, which is not worth resuming


def is_book(text: str, output: Path) -> bool:
    """Whether this text is to be spoken by way of a resume file."""
    return len(text) > _SHORT_TEXT or os.path.exists(spool_path(output))  # noqa: PTH110  (Path's raises for long names)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _file_digest(path: Path) -> str:
    """Of a large file's size and evenly spread blocks: quick, and the same after a move or a new download."""
    size = path.stat().st_size
    found = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(start)
            found.update(file.read(_SAMPLE_BYTES))
    return found.hexdigest()


def _voice_digest(voice: str) -> str | None:
    """None for a name that the model knows."""
    if store.stored_name(voice) in store.names():
        return _file_digest(store.place_for(voice, replace=True))
    path = Path(voice).expanduser()
    return _file_digest(path) if path.is_file() else None


def _describe_job(text: str, model_file: Path, options: Mapping[str, Any], loaded: Mapping[str, Any]) -> dict[str, Any]:
    """Keyed by the name that an error gives to each part."""
    job: dict[str, Any] = {"the text": _digest(text), "the model": _file_digest(model_file)}
    audible = {name: loaded.get(name) for name in _AUDIBLE_LOAD_OPTIONS}
    for name, value in {**options, **audible}.items():
        if name == "replace":
            job["the replacement list"] = _digest(value)
        elif name == "codec" and value:
            job["the codec"] = _file_digest(Path(value).expanduser())
        elif name == "voice" and isinstance(value, list):
            job["the voices"] = [_voice_digest(each) or each for each in value]
        elif name == "voice" and (found := _voice_digest(value)):
            job["the voice"] = found
        elif value is not None and name != "latency":
            job["--" + name.replace("_", "-")] = value
    return job


def changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    names = [name for name in {**before, **now} if before.get(name) != now.get(name)]
    return [f"{name} (was {before.get(name, 'not given')})" if name.startswith("--") else name for name in names]


def _require_same_book(spool: Spool, job: dict[str, Any], epub: bytes | None) -> None:
    earlier = spool.job
    changed = [name for name in changes(earlier, job) if name not in _NOTES]
    if epub and "the text" in changed:  # another version of qtts may have taken another text from the same EPUB
        if "epub" in earlier:
            is_same = earlier["epub"] == job["epub"]
        else:
            is_same = earlier.get("the text") == _digest(first_epub_text(epub))
        changed = [name for name in changed if name != "the text" or not is_same]
    if changed:
        raise OutputError(
            f"{spool.path} holds {spool.done} finished segments, but this has changed: {', '.join(changed)}. "
            f"Change it back to resume, or {RESTART}."
        )


def _place(spool: Spool, plan: list[Spoken], split: str) -> Place:
    """While the split stays the same, count on from where the last run began."""
    match spool.job:
        case {"split": same, "began": [int(done), int(segments)]} if same == split:
            return Place(segments + spool.done - done)
    return find_place(plan, spool.texts)


def _begin(spool: Spool, job: dict[str, Any], plan: list[Spoken], epub: bytes | None) -> tuple[int, Place]:
    """Check that this is the same book, and give its seed and where it goes on."""
    job = {"--seed": spool.job.get("--seed", secrets.randbits(32)), **job}
    job |= {"epub": epub and hashlib.sha256(epub).hexdigest(), "split": _digest([each.text for each in plan])}
    if spool.done:
        _require_same_book(spool, job, epub)
    place = _place(spool, plan, job["split"])
    job["began"] = [spool.done, place.segments]
    spool.begin(job)
    if spool.done:
        spool.update(job)
        segments = spool.done + len(plan) - place.segments
        log.info("Resuming after segment %d of %d, with seed %d.", spool.done, segments, job["--seed"])
    return job["--seed"], place


def _generate(
    model: Model, text: str, options: dict[str, Any], spool: Spool, plan: list[Spoken], place: Place, label: str
) -> None:
    from tqdm import tqdm

    lengths = [len(segment.text) for segment in plan]
    offset, interval = spool.samples / model.sample_rate, 0.1 if sys.stderr.isatty() else _LOG_INTERVAL
    bar = {"desc": label, "bar_format": _BAR, "mininterval": interval, "smoothing": 0}  # segments end in bursts
    with (
        resumed_stream(model, text, spool.done, place, **options) as stream,
        tqdm(total=sum(lengths), initial=sum(lengths[: place.segments]), **bar) as progress,
    ):
        for chunk in stream:
            spool.add_audio(chunk.samples)
            if chunk.segment:
                spool.add_segment(chunk.segment, offset)
                progress.update(len(chunk.segment.text))


def speak_book(
    model: Model,
    text: str,
    output: Path,
    *,
    options: dict[str, Any],
    loaded_from: Path,
    load_options: dict[str, Any],
    subtitles: Path | None,
    restart: bool,
    epub: bytes | None,
) -> None:
    """Speak what the resume file still lacks, then write the audio and the subtitles from it.

    `epub` is the book that the text was taken from, if it was.
    """
    family, model_file = find_model(loaded_from)
    only_language = model.languages[0] if len(model.languages) == 1 else None
    plan = [item for item in plan_text(text, options, family.text, only_language) if isinstance(item, Spoken)]
    job = _describe_job(text, model_file, options, load_options | {"kv_cache": model.info.kv_cache})
    with open_spool(output, restart=restart) as spool:
        seed, place = _begin(spool, job, plan, epub)
        _generate(model, text, options | {"seed": seed}, spool, plan, place, output.name)
        log.info("Writing %s.", output)
        with subtitle_file(subtitles) as add_cues, audio_file(output, model.sample_rate) as write:
            for part in spool.contents():
                if isinstance(part, Segment):
                    add_cues(part)
                    warn_if_cut(part)
                else:
                    write(part)
