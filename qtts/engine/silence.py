"""Noticing that a model has fallen silent and will not stop."""

from collections import deque

import numpy as np

from qtts.speech import Samples

# The power of a frame. Between these two, a quiet voice differs from a room's noise only in that it rises and falls.
_LOUD, _INAUDIBLE = 10 ** (-55 / 10), 10 ** (-90 / 10)  # the latter is one step of 16-bit audio
_RISE = 10 ** (8 / 10)  # of a syllable, over the lowest of the recent frames
_RECENT_SECONDS = 1.0
_SPEECH_BAND = 150, 4000  # Hz. Rumble wavers as speech does, and hiss hides it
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
        self._window = np.hanning(frame_samples) / np.sqrt(np.mean(np.hanning(frame_samples) ** 2))
        self._band = slice(*(round(hertz * frame_samples / sample_rate) for hertz in _SPEECH_BAND))
        self._recent: deque[float] = deque(maxlen=round(_RECENT_SECONDS * sample_rate / frame_samples))
        self._seen = 0
        self.sounding = 0  # frames up to the last that was not silent
        self.tripped = False

    def _sounds(self, frame: Samples) -> bool:
        """Whether this next frame is loud, or ends a rise of two frames: one alone may be a tick."""
        spectrum = np.fft.rfft(frame * self._window, norm="forward")[self._band]
        self._recent.append(2 * float(np.sum(np.abs(spectrum) ** 2)))
        sustained = min(list(self._recent)[-2:])
        return float(np.square(frame).mean()) > _LOUD or sustained > max(_INAUDIBLE, _RISE * min(self._recent))

    def admit(self, samples: Samples, *, last: bool) -> Samples:
        """As much of what is held, and of these frames, as may be heard."""
        size = self._frame_samples
        released = self._seen - len(self._held) // size
        for frame in samples.reshape(-1, size):
            self._seen += 1
            if self._sounds(frame):
                self.sounding = self._seen
            elif self._seen - self.sounding >= self._longest:
                self.tripped = True
                break
        upto = self._seen if last and not self.tripped else min(self._seen, self.sounding + self._passed)
        waiting = np.concatenate([self._held, samples]) if len(self._held) else samples
        self._held = waiting[(upto - released) * size :].copy()
        return waiting[: (upto - released) * size]
