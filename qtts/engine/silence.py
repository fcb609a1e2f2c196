"""Noticing that a model has fallen silent and will not stop."""

import numpy as np

from qtts.speech import Samples

_QUIET = 10 ** (-55 / 20)  # root mean square of a frame
_LONGEST_SECONDS = 4.0
# This much of any silence passes at once, so that a listener does not wait through an ordinary pause twice.
_PASSED_SECONDS = 0.5


class SilenceGuard:
    """Holds a long silence back until speech goes on. It counts frames, so chunk sizes do not change what it does."""

    def __init__(self, frame_samples: int, sample_rate: int) -> None:
        self._frame_samples = frame_samples
        self._longest = round(_LONGEST_SECONDS * sample_rate / frame_samples)
        self._passed = round(_PASSED_SECONDS * sample_rate / frame_samples)
        self._held = np.zeros(0, np.float32)
        self._seen = 0
        self.sounding = 0  # frames up to the last that was not quiet
        self.tripped = False

    def admit(self, samples: Samples, *, last: bool) -> Samples:
        """As much of what is held, and of these frames, as may be heard."""
        size = self._frame_samples
        released = self._seen - len(self._held) // size
        for power in np.square(samples.reshape(-1, size)).mean(axis=1):
            self._seen += 1
            if power > _QUIET**2:
                self.sounding = self._seen
            elif self._seen - self.sounding >= self._longest:
                self.tripped = True
                break
        upto = self._seen if last and not self.tripped else min(self._seen, self.sounding + self._passed)
        waiting = np.concatenate([self._held, samples]) if len(self._held) else samples
        self._held = waiting[(upto - released) * size :].copy()
        return waiting[: (upto - released) * size]
