"""From a caller's text and options to a request that the scheduler can run."""

import contextlib
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from qtts.audio.loudness import require_limiter
from qtts.audio.tempo import require_tempo
from qtts.engine.listener import CallListener
from qtts.engine.request import Request, Rules
from qtts.engine.scheduler import Scheduler
from qtts.errors import VoiceError
from qtts.families.base import Description, StageClock
from qtts.languages import only_language
from qtts.options import COMMON_OPTIONS, check_options
from qtts.text.pieces import plan_as_it_arrives, voices_named
from qtts.text.plan import QUOTED, Item, Spoken, TextRules
from qtts.voices.cast import Cast
from qtts.voices.library import CloneOptions, VoiceLibrary

_RETRIES = 2
Call = tuple[Request, Iterator[Item]]


def _warning_at_second_segment(request: Request, items: Iterator[Item]) -> Iterator[Item]:
    spoken = 0
    for item in items:
        if isinstance(item, Spoken) and item.voice is None and (spoken := spoken + 1) == 2:
            request.warn(
                "With no voice to copy, this model invents a new speaker for each segment. For one steady voice, "
                'run `qtts voice add NAME --describe "..."`, then use it with a model that clones, such as '
                "qwen3-0.6b-base."
            )
        yield item


def _once_settled(settle: Callable[[], Iterator[Item]]) -> Iterator[Item]:
    yield from settle()


def _require_named_voices(cast: Cast, text: str, skip_code: bool) -> None:
    from qtts.text.clean.voice_tags import possible_names

    with contextlib.suppress(VoiceError):
        cast.require(possible_names(text))
        return
    cast.require(voices_named(text, skip_code))  # only now is it worth cleaning the text, to see which tags count


def checked_options(model: Description, given: Mapping[str, Any]) -> dict[str, Any]:
    known = [*COMMON_OPTIONS.values(), *model.options, *model.refused_options]
    return check_options(given, known, f"This {model.info.family} model")


def make_call(
    scheduler: Scheduler,
    voices: VoiceLibrary,
    text_rules: TextRules,
    text: Any,
    given: Mapping[str, Any],
    *,
    live: bool,
    batch: object = None,
    defer: bool = False,
    planned: Iterator[Item] | None = None,  # in place of the text
) -> Call:
    """With `defer`, the voice is prepared by the thread that reads the items, before it gets the first."""
    scheduler.require_open()
    started, model = time.perf_counter(), scheduler.description
    options = checked_options(model, given)
    raw, speed, volume = options.get("raw", False), options.get("speed", 1.0), options.get("volume", 1.0)
    require_limiter(volume)
    if speed != 1:
        require_tempo()
    rules = Rules(
        settings=scheduler.synthesizer.settings(options),
        seed=options.get("seed", secrets.randbits(32)),
        live=live,
        guarded=not (raw or model.always_ends),
        retries=options.get("retries", 0 if live or raw else _RETRIES),
        max_frames=options.get("max_frames"),
        speed=speed,
        volume=volume,
        smooth=options.get("latency") != "lowest",
        batch=batch,
    )
    request = Request(rules, model.sample_rate, StageClock(), started)
    listener = CallListener(request, scheduler.changed) if live else None
    language = only_language(model.languages)
    items = planned or plan_as_it_arrives(text, options, text_rules, language, listener)
    clone_options = CloneOptions(options.get("transcript"), options.get("voice_start"), raw)
    prepare_voice = voices.find(options.get("voice"), clone_options)
    cast = Cast(voices, options.get("quote_voice"))
    if isinstance(text, str) and not raw:
        _require_named_voices(cast, text, options.get("skip_code", False))
    request.cast = cast

    def settle() -> Iterator[Item]:
        clock = StageClock()
        with scheduler.changed:
            request.note_work("preparing", 1)
        voice = prepare_voice(clock, lambda: not request.stopped)
        if "quote_voice" in options:
            cast.prepared(QUOTED, clock, lambda: not request.stopped)
        with scheduler.changed:
            request.voice, request.has_voice = voice, True
            request.note_work("preparing", -1)
            request.clock.add(clock)
        return _warning_at_second_segment(request, items) if voice is None else items

    if defer and model.takes_voices:  # with presets only, there is nothing slow
        return request, _once_settled(settle)
    return request, settle()
