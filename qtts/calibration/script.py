"""What a model says to be calibrated: fixed sentences, spread over its languages, its voices and its modes."""

import functools
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qtts.audio.reading import Recording
from qtts.families.base import Description, Synthesizer
from qtts.families.measuring import Line, samples_of, speak
from qtts.files.voice_file import Contents

Speakers = tuple[str | Contents, ...]
LINES, HELD_OUT_LINES = 48, 16
_REFERENCES = 3
_HELD_OUT_SHARE = 4  # one in this many of each list's sentences


@functools.cache
def _lists() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_name("sentences.toml").read_text("utf-8"))


def _sentence(kind: str, number: int, held_out: bool) -> str:
    sentences = _lists()[kind]
    spare = len(sentences) // _HELD_OUT_SHARE
    part = sentences[-spare:] if held_out else sentences[:-spare]
    return part[number % len(part)]


def _lines(model: Description, cast: Sequence[Speakers], count: int, held_out: bool) -> list[Line]:
    named = [language for language in model.languages if language in _lists()]
    languages = named or ["english"]  # a community model does not say what it speaks
    lines = []
    for number in range(count):
        lap, place = divmod(number, len(languages))
        language, speakers = languages[place], cast[number % len(cast)]
        turns = [_sentence(language, lap + turn, held_out) for turn in range(max(1, len(speakers)))]
        if len(turns) > 1:  # short, so that the second speaker is reached
            turns[0] = " ".join(turns[0].split()[:3])
        options = {"language": language} if named and lap % 3 != 1 else {}  # otherwise the model finds it itself
        if model.takes("instruct") and number % 4:
            options["instruct"] = _sentence("instructions", number // 4 + number % 4, held_out)
        lines.append(Line("\n\n".join(turns), speakers, options, take=1 + number))
    return lines


def _clones(synthesizer: Synthesizer[Any, Any], cast: Sequence[Speakers], frames: int) -> list[Speakers]:
    """Voices cloned from the model's own speech, with their words too if it takes those."""
    model, cloning = synthesizer.description, synthesizer.cloning
    if cloning is None or model.why_no_cloning:
        return []
    lines, clones = _lines(model, cast, _REFERENCES, held_out=False), list[Speakers]()
    for line, clip in zip(lines, speak(synthesizer, lines, frames, traced=False), strict=True):
        recording = Recording(samples_of(synthesizer, [clip]), model.sample_rate, "the model's own speech")
        for transcript in (None, line.text) if model.takes("transcript") else (None,):
            clones.append((Contents(cloning.encode(recording, transcript), transcript=transcript),))
    return clones


def write_script(synthesizer: Synthesizer[Any, Any], reference_frames: int) -> tuple[list[Line], list[Line]]:
    """The lines to calibrate on, and others to be held out."""
    model = synthesizer.description
    presets = list(model.presets)
    cast: list[Speakers] = [(name,) for name in presets] or [()]
    others = _clones(synthesizer, cast, reference_frames)
    if model.most_speakers > 1:
        others += list(zip(presets[0::2], presets[1::2], strict=False))
    cast = others + cast  # those first, so that the few lines held out include them however many presets there are
    return _lines(model, cast, max(LINES, len(cast)), False), _lines(model, cast, HELD_OUT_LINES, True)
