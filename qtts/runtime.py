"""The inside of a loaded model, which `Model` wraps and the command, the server and the tools share."""

import contextlib
import secrets
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from qtts.audio.filters import require_tempo
from qtts.audio.loudness import require_limiter
from qtts.engine.request import CallListener, Request, Rules
from qtts.engine.scheduler import Scheduler
from qtts.engine.stream import Call, Stream
from qtts.errors import VoiceError
from qtts.families.base import StageClock, Synthesizer
from qtts.languages import AUTO, language_name, only_language
from qtts.models.costs import too_slow
from qtts.options import COMMON_OPTIONS, LoadOptions, check_options
from qtts.text.pieces import plan_as_it_arrives, voices_named
from qtts.text.plan import QUOTED, Item, Spoken, TextRules
from qtts.voices.cast import Cast
from qtts.voices.library import CloneOptions, VoiceLibrary

_RETRIES = 2


def _warning_at_second_segment(request: Request, items: Iterator[Item]) -> Iterator[Item]:
    spoken = 0
    for item in items:
        is_invented = isinstance(item, Spoken) and item.voice is None
        spoken += is_invented
        if is_invented and spoken == 2:
            request.warn(
                "With no voice to copy, this model invents a new speaker for each segment. For one steady voice, "
                'run `qtts voice add NAME --describe "..."`, then use it with a model that clones, such as '
                "qwen3-0.6b-base."
            )
        yield item


def _once_settled(settle: Callable[[], Iterator[Item]]) -> Iterator[Item]:
    yield from settle()


def _require_named_voices(cast: Cast, text: str, skip_code: bool) -> None:
    from qtts.text.clean.marks import possible_names

    with contextlib.suppress(VoiceError):
        cast.require(possible_names(text))
        return
    cast.require(voices_named(text, skip_code))  # only now is it worth cleaning the text, to see which tags count


class Runtime:
    """Turns a caller's text and options into calls. Its threads end when neither its model nor a stream holds it."""

    def __init__(
        self, synthesizer: Synthesizer, options: LoadOptions, text_rules: TextRules, file: Path | None
    ) -> None:
        self.file, self.options = file, options
        self.digests: tuple[str | None, str | None] = None, None  # of its file and its codec's, as they were loaded
        self.description, self.text_rules = synthesizer.description, text_rules
        self.scheduler = Scheduler(synthesizer, options)
        self.voices = VoiceLibrary(synthesizer, options.voice_cache)
        weakref.finalize(self, self.scheduler.close, wait=False)

    @property
    def synthesizer(self) -> Synthesizer[Any, Any]:
        return self.scheduler.synthesizer

    def checked_options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        model = self.description
        known = [*COMMON_OPTIONS.values(), *model.options, *model.refused_options]
        return check_options(given, known, f"This {model.info.family} model")

    def _rules(self, options: Mapping[str, Any], live: bool, batch: object) -> Rules:
        raw, speed, volume = options.get("raw", False), options.get("speed", 1.0), options.get("volume", 1.0)
        require_limiter(volume)
        if speed != 1:
            require_tempo()
        return Rules(
            settings=self.synthesizer.settings(options),
            seed=options.get("seed", secrets.randbits(32)),
            live=live,
            guarded=not (raw or self.description.always_ends),
            retries=options.get("retries", 0 if live or raw else _RETRIES),
            max_frames=options.get("max_frames"),
            speed=speed,
            volume=volume,
            smooth=options.get("latency") != "lowest",
            batch=batch,
        )

    def call(
        self,
        text: Any,
        given: Mapping[str, Any],
        *,
        live: bool,
        batch: object = None,
        defer: bool = False,
        planned: Iterable[Item] | None = None,  # in place of the text
    ) -> Call:
        """Check the options, plan the text and prepare the voice. Nothing runs until a stream is made of the call.

        With `defer`, the voice is prepared by the thread that reads the items, before it gets the first.
        """
        scheduler, model = self.scheduler, self.description
        scheduler.require_open()
        started, options = time.perf_counter(), self.checked_options(given)
        request = Request(self._rules(options, live, batch), model.sample_rate, StageClock(), started)
        if planned is None:
            listener = CallListener(request, scheduler.changed) if live else None
            planned = plan_as_it_arrives(text, options, self.text_rules, only_language(model.languages), listener)
        items, raw = iter(planned), options.get("raw", False)
        clone_options = CloneOptions(options.get("transcript"), options.get("voice_start"), raw)
        prepare_voice = self.voices.find(options.get("voice"), clone_options)
        request.cast = cast = Cast(self.voices, options.get("quote_voice"))
        if isinstance(text, str) and not raw:
            _require_named_voices(cast, text, options.get("skip_code", False))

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

        is_deferred = defer and model.takes_voices  # with presets only, there is nothing slow
        return Call(self, scheduler, request, _once_settled(settle) if is_deferred else settle())

    def planned_stream(self, items: Iterable[Item], indices: Iterator[int], **options: Any) -> Stream:
        """Speak these items of a plan for a file. Their segments have these places in the whole plan."""
        call = self.call(None, options, live=False, planned=items)
        call.indices = indices
        return Stream(call)

    def require_voices(self, names: Iterable[str]) -> None:
        """Raise one error for all the names in tags that are not voices. `QUOTED` is passed over."""
        self.voices.find_named(name for name in names if name != QUOTED)

    def speed_advice(self, options: Mapping[str, Any]) -> str | None:
        """What to tell a listener, if the work so far shows that even a batch is slower than speech."""
        with self.scheduler.changed:
            work = self.scheduler.policy.batch_work()
        if work is None:
            return None
        model, language = self.description, language_name(options.get("language") or AUTO)
        if language not in model.languages:  # auto, or a Piper voice's other name for its own
            language = only_language(model.languages) or "english"
        work = work.at_speed(options.get("speed", 1.0))
        return too_slow(work, model.info.family, model.info.weight_type, model.bytes_per_frame, language)

    def close(self) -> None:
        self.scheduler.close()
        self.voices.close()
