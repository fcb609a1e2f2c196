"""What work costs on this machine, learnt from the work itself."""

import math
from dataclasses import dataclass, field

import numpy as np

_NOISE = 0.15  # of one measurement, as a share of it
_DRIFT = np.diag([0.03**2, 0.003**2, 0.003**2])  # of a line's terms, from one measurement to the next
_LEAST_MARGIN = 1.1


class CostLine:
    """Seconds for `n` items at once: `first * (1 + (n - 1) * share)`, times `slowdown ** lent` if a part `lent` of the
    cores that could help is busy with other work. A Kalman filter keeps the three terms up to date.

    The machine's load moves `first` quickly and the others hardly at all, so what was learnt at one size still holds
    after a long time at another.
    """

    def __init__(self, usual_share: float) -> None:
        self.first, self._share, self.slowdown = 0.0, usual_share, 1.3
        self.jitter = 0.05  # the mean error of a prediction, as a share of it
        self.measurements, self._last_error = 0, 0.0
        self._covariance = np.diag([_NOISE**2, _NOISE**2, 0.3**2])  # of log(first), share and log(slowdown)

    def __call__(self, n: float) -> float:
        return self.first + (n - 1) * self.each

    @property
    def each(self) -> float:
        """What one more item adds."""
        return self.first * self._share

    @property
    def is_known(self) -> bool:
        """The first measurement pays for reading the weights in, so it serves only until there is a second."""
        return self.measurements >= 2

    def assume(self, n: float, seconds: float, lent: float = 0.0) -> None:
        self.first = max(seconds, 1e-9) / (1 + (n - 1) * self._share) / self.slowdown**lent

    def learn(self, n: float, seconds: float, lent: float = 0.0) -> None:
        self.measurements += 1
        if self.measurements <= 2:
            self.assume(n, seconds, lent)
            return
        # One stall, such as a laptop's sleep, says little about the next step.
        error = math.log(min(max(seconds / self(n) / self.slowdown**lent, 0.5), 2.0))
        self.jitter += 0.1 * (abs(error) - self.jitter)
        covariance = self._covariance + _DRIFT
        if error * self._last_error > (2 * _NOISE) ** 2:  # two large errors the same way: the load has changed
            covariance[0, 0] += error * self._last_error
        self._last_error = error
        slopes = np.array([1.0, (n - 1) / (1 + (n - 1) * self._share), lent])  # of the prediction's log, by each term
        spread = covariance @ slopes
        gain = spread / (slopes @ spread + _NOISE**2)
        self.first *= math.exp(gain[0] * error)
        self._share = min(max(self._share + float(gain[1]) * error, 0.0), 1.0)
        self.slowdown = max(self.slowdown * math.exp(gain[2] * error), 1.0)
        self._covariance = covariance - np.outer(gain, spread)


@dataclass
class Costs:
    step: CostLine = field(default_factory=lambda: CostLine(0.2))  # by the number of segments in it
    vocoder: CostLine = field(default_factory=lambda: CostLine(0.6))  # by the number of frames in a chunk
    prefill: float = 0.0  # seconds that reading one segment's prompt adds to the steps
    silent_steps: int = 0  # before a segment's first frame

    @property
    def margin(self) -> float:
        """What to multiply a forecast by, to be fairly sure of it."""
        return _LEAST_MARGIN + max(self.step.jitter, self.vocoder.jitter)

    def learn_prefill(self, seconds: float) -> None:
        self.prefill = (self.prefill + seconds) / 2 if self.prefill else seconds


@dataclass(frozen=True)
class BatchWork:
    """Seconds of each kind of work for a second of speech, in a listener's widest batch."""

    reading: float  # weights, which a step does once for all its segments
    multiplying: float
    decoding: float
    takes_turns: bool

    def at_speed(self, speed: float) -> "BatchWork":
        return BatchWork(self.reading * speed, self.multiplying * speed, self.decoding * speed, self.takes_turns)

    @property
    def rtf(self) -> float:
        generating = self.reading + self.multiplying
        return generating + self.decoding if self.takes_turns else max(generating, self.decoding)


@dataclass
class SpeakingPace:
    """How long one voice takes over a text, as a multiple of the usual time."""

    mean: float = 1.0
    variance: float = 0.15**2
    segments: int = 0

    @property
    def slowest(self) -> float:
        """Few segments are slower than this."""
        return self.mean + 2 * math.sqrt(self.variance)

    def learn(self, ratio: float) -> None:
        self.segments += 1
        error = min(max(ratio, self.mean / 3), self.mean * 3) - self.mean
        self.mean += error * max(0.15, 1 / (self.segments + 1))
        self.variance += (error**2 - self.variance) * max(0.1, 1 / (self.segments + 3))
