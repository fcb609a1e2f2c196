"""The inside of a loaded model, which `Model` wraps and the command, the server and the tools share."""

import weakref
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from qtts.engine.calls import Call, make_call
from qtts.engine.scheduler import Scheduler
from qtts.engine.stream import Stream
from qtts.families.base import Synthesizer
from qtts.languages import AUTO, language_name, only_language
from qtts.models.costs import too_slow
from qtts.options import LoadOptions
from qtts.text.plan import QUOTED, Item, TextRules
from qtts.voices.library import VoiceLibrary


class Runtime:
    """It is not public. Its threads end when neither its model nor a stream holds it."""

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

    def call(self, text: Any, given: Mapping[str, Any], **how: Any) -> Call:
        """`how` holds the keywords of `make_call`."""
        return make_call(self.scheduler, self.voices, self.text_rules, text, given, **how)

    def planned_stream(
        self, items: Iterable[Item], indices: Iterator[int] | None = None, *, live: bool = False, **options: Any
    ) -> Stream:
        """What `Model.stream` gives for these items of a plan, whose segments have these places in it."""
        return Stream(self, self.scheduler, *self.call(None, options, live=live, planned=iter(items)), indices)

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
