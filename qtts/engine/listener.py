"""What a live call's listener has left to hear, for the thread that reads its text."""

import threading
import time
from dataclasses import dataclass

from qtts.engine.request import Request

_LOW_SECONDS = 1.5  # about what it takes to get another sentence under way


@dataclass(frozen=True)
class CallListener:
    request: Request
    lock: threading.Condition  # the scheduler's

    def has_left(self) -> bool:
        return self.request.stopped

    def is_running_dry(self) -> bool:
        """Whether the text so far has given all that it can, and little of that is left."""
        request = self.request
        with self.lock:
            if not all(take.done or take.starved for take in request.takes()):
                return False
            now = time.perf_counter()
            # What is held waits for the end of its sentence, and so for more text.
            return (request.play_until - now if request.is_held else request.lead_seconds(now)) < _LOW_SECONDS

    def silent_seconds(self) -> float:
        with self.lock:
            return 0.0 if self.request.queue else max(0.0, time.perf_counter() - self.request.play_until)
