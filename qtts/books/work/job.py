"""All that decides how a book sounds: the job as a whole, and the key by which each segment is kept."""

import functools
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from qtts.books.work.planning import Planned
from qtts.files import hashes
from qtts.languages import AUTO
from qtts.model import Model, runtime_of
from qtts.text.plan import QUOTED, More, Turn
from qtts.voices import store
from qtts.voices.voice import Voice

Job = dict[str, Any]  # keyed by the name that an error gives to each part
KEEP = "keep"
_OWN_CODEC = "the model's codec"
_NOTES = {"the text", "epub", "split", KEEP, "--retries"}  # they say nothing of how a segment sounds
# A change to one of these shows in the keys of the segments that it affects.
_IN_KEYS = {"the voice", "the voices", "--voice", "--transcript", "--voice-start", "the quote voice"}
_IN_KEYS |= {"the replacement list", "--spell-numbers", "--skip-code", "--segment-chars"}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _voice_digest(voice: Any) -> str | None:
    """Hash a voice's contents, or give None for a name that the model knows."""
    if isinstance(voice, Voice | bytes):
        return hashlib.sha256(voice if isinstance(voice, bytes) else voice.to_bytes()).hexdigest()
    if isinstance(voice, str) and store.holds(voice):
        return hashes.fingerprint(store.place_for(voice, replace=True))
    path = os.path.expanduser(voice)  # noqa: PTH111  (Path's methods raise for odd names)
    return hashes.fingerprint(Path(path)) if os.path.isfile(path) else None  # noqa: PTH113


def _voice_identity(voice: Any) -> str:
    return _voice_digest(voice) or str(voice).lower()


def describe_job(model: Model, options: Mapping[str, Any]) -> Job:
    loaded, (weights, codec) = runtime_of(model).options, runtime_of(model).digests
    job: Job = {"the model": weights}
    if codec:
        job["the codec" if loaded.codec else _OWN_CODEC] = codec
    for name, value in {**options, "vocoder_context": loaded.vocoder_context, "kv_cache": model.info.kv_cache}.items():
        if name == "replace":
            job["the replacement list"] = digest(dict(value))
        elif name == "quote_voice":
            job["the quote voice"] = _voice_identity(value)
        elif name == "voice" and isinstance(value, list | tuple):
            job["the voices"] = [_voice_digest(each) or str(each) for each in value]
        elif name == "voice" and (found := _voice_digest(value)):
            job["the voice"] = found
        elif value is not None and name != "latency":
            job["--" + name.replace("_", "-")] = value
    return job


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    before = {_OWN_CODEC: now.get(_OWN_CODEC), "--language": AUTO, **before}  # not every work file names the codec
    now = {"--language": AUTO, **now}
    return [name for name in {**before, **now} if before.get(name) != now.get(name) and name not in _NOTES]


def changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Word, for an error, the differences that would make every kept segment sound unlike a new one."""
    names = [name for name in differences(before, now) if name not in _IN_KEYS]
    return [f"{name} (was {before.get(name, 'not given')})" if name.startswith("--") else name for name in names]


def keys(plan: Iterable[Planned], job: Job, model: Model) -> Iterator[str]:
    """A sentence that comes again has another key each time, so that each is spoken afresh and retaken alone."""
    named = str(job.get("--voice", runtime_of(model).description.default_preset)).lower()
    cast = job.get("the voices")

    @functools.cache
    def speaker(name: str | None) -> list[Any]:
        if name is None:
            return [cast or job.get("the voice") or named, job.get("--transcript"), job.get("--voice-start")]
        return [job.get("the quote voice") if name == QUOTED else _voice_identity(name), None, None]

    seen: Counter[str] = Counter()
    for segment in plan:
        content: list[Any] = [segment.spoken.text, speaker(segment.spoken.voice)]
        if isinstance(cast, list) and len(cast) > 1 and segment.spoken.voice is None:
            events = enumerate(item.event for item in segment.items if isinstance(item, More))
            content.append([(at, event.number % len(cast)) for at, event in events if isinstance(event, Turn)])
        key = digest(content)[:24]
        seen[key] += 1
        yield f"{key}.{seen[key]}"
