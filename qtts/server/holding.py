"""The limit on the audio of an answer that is held whole. A streamed answer takes no more memory for being long."""

import asyncio
import math
from collections.abc import Iterable
from typing import NamedTuple

import qtts
from qtts.engine.words import usual_seconds
from qtts.models.costs import FRAME_SECONDS
from qtts.server.messages import Refusal
from qtts.server.settings import Settings
from qtts.text.pieces import plan_text
from qtts.text.plan import Pause, TextRules

_LEAST_SECONDS = 1800
_SECONDS_PER_CHARACTER = 0.09  # of `max_text`, so that the longest ordinary text fits


class Asked(NamedTuple):
    """What decides how long a text lasts, as far as that is known without a model."""

    text: str
    speed: float | None
    max_frames: int | None


class Allowance:
    """Of one answer. The items of a batch share one."""

    def __init__(self, settings: Settings) -> None:
        self._limit = max(_LEAST_SECONDS, _SECONDS_PER_CHARACTER * settings.max_text)
        self._spent = 0.0

    def spend(self, seconds: float) -> None:
        self._spent += seconds
        if self._spent > self._limit:
            raise self._refusal()

    async def require_room(self, texts: Iterable[Asked]) -> None:
        """Refuse, before any speech is made, what would pass the limit at the usual pace."""
        await asyncio.to_thread(self._require_room, texts)

    def _require_room(self, texts: Iterable[Asked]) -> None:
        seconds = 0.0
        for text, speed, max_frames in texts:
            longest = max_frames * FRAME_SECONDS if max_frames else math.inf
            try:
                for item in plan_text([text], {}, TextRules(), None):
                    if isinstance(item, Pause):
                        seconds += item.seconds
                    else:
                        seconds += min(usual_seconds(item.text), longest) / (speed or 1)
                    if seconds > self._limit:
                        raise self._refusal()
            except qtts.TextError:
                continue  # speaking it will say what is wrong

    def _refusal(self) -> Refusal:
        message = (
            f"The audio would pass the limit of {self._limit / 60:.0f} minutes for an answer that is sent whole. "
            "Shorten the text or its pauses, send it in parts, or stream it."
        )
        return Refusal(message, param="input", code="audio_too_long")
