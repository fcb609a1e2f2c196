"""Playing audio on an output device, and knowing how much of it has been heard.

PortAudio treats ALSA unlike the other systems. Its buffer starts empty, so a long one delays nothing. Stopping throws
away what it holds. And writing to a stream that has run dry prints "underrun occurred".
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from qtts.audio import Samples, blocks_of
from qtts.audio.encoding import Resampler
from qtts.errors import MissingExtraError, OutputError, import_extra, one_line

Device = int | str | None  # a number, a part of a name, or the default
BLOCK_SECONDS = 0.02  # Ctrl-C and `is_cancelled` are noticed, and `on_heard` is told, between blocks
_ALSA_LATENCY = 0.2  # seconds for which busy cores may keep us from writing; the default is 35 ms
_ALSA_PERIODS = 4  # in that time. The device starts once it has a period, and a write waits for one at most.
_TAIL_SECONDS = 0.15  # for sound to get from ALSA's buffer through a sound server
_INSTEAD = "Write a file instead: -o speech.wav for the command, or Speech.save"


class _Player:
    """Calling it writes, and blocks while the device's buffer is full. With no samples it only tells `on_heard`."""

    def __init__(
        self,
        output: Any,
        rate: int,
        device_rate: int,
        is_alsa: bool,
        is_cancelled: Callable[[], bool],
        on_heard: Callable[[float], None],
    ) -> None:
        self._output, self._device_rate, self._resample = output, device_rate, Resampler(rate, device_rate)
        self._is_alsa, self._is_cancelled, self._on_heard = is_alsa, is_cancelled, on_heard
        self._period = output.latency / _ALSA_PERIODS if is_alsa else 0.0
        self._speech = self._written = self._since_start = 0.0  # seconds; the silence at the end is no speech
        self._silent_at, self._is_at_break = 0.0, False

    def __call__(self, samples: Samples, *, last: bool = False) -> None:
        """`last` says that a wait may follow, so nothing is held back."""
        resampled = np.ascontiguousarray(self._resample(samples, last=last), np.float32)
        self._speech += len(resampled) / self._device_rate
        self._write(resampled)
        self._is_at_break = last or (self._is_at_break and not len(resampled))
        self._tell()

    def finish(self) -> None:
        self(np.zeros(0, np.float32), last=True)
        if self._is_alsa and self._written:  # silence pushes the speech out, however late the device started
            self._is_at_break = False
            self._write(np.zeros(round((self._output.latency + _TAIL_SECONDS) * self._device_rate), np.float32))
        else:
            self._wait_until(self._silent_at)
        if not self._is_cancelled():  # closing alone throws away what the device holds
            self._output.stop()
            self._on_heard(self._speech)

    def _write(self, samples: Samples) -> None:
        if len(samples) and self._has_run_dry():
            self._wait_until(self._silent_at + _TAIL_SECONDS)
            self._output.stop()
            self._since_start = 0.0
        for block in blocks_of(samples, int(BLOCK_SECONDS * self._device_rate)):
            if self._is_cancelled():
                return
            if not self._since_start:
                self._output.start()
            self._write_block(block)
            self._tell()

    def _write_block(self, block: Samples) -> None:
        before = time.monotonic()
        self._output.write(block)
        now, seconds = time.monotonic(), len(block) / self._device_rate
        if now - before > BLOCK_SECONDS / 2:  # it waited, so the buffer is full
            self._silent_at = now + self._output.latency
        elif self._since_start < self._period:  # none of it has played yet
            self._silent_at = now + self._since_start + seconds
        else:
            self._silent_at = max(self._silent_at, now) + seconds
        self._written += seconds
        self._since_start += seconds

    def _has_run_dry(self) -> bool:
        """A sound server reads a period ahead. That is allowed for only at a break, where a gap does no harm."""
        margin = self._period if self._is_at_break else 0.0
        return self._is_alsa and self._since_start >= self._period and time.monotonic() + margin > self._silent_at

    def _wait_until(self, moment: float) -> None:
        while time.monotonic() < moment and not self._is_cancelled():
            time.sleep(BLOCK_SECONDS)
            self._tell()

    def _tell(self) -> None:
        unheard = max(0.0, self._silent_at - time.monotonic())
        if not self._is_cancelled():
            self._on_heard(min(max(0.0, self._written - unheard), self._speech))


def _sounddevice() -> ModuleType:
    try:
        return import_extra("sounddevice", "play", "Playing audio")
    except MissingExtraError:
        raise
    except OSError as error:
        raise OutputError(
            f"Cannot play audio: {one_line(error)}. Install it (on Debian: apt install libportaudio2). {_INSTEAD}."
        ) from error
    except Exception as error:  # importing starts PortAudio, and the class of its error is lost with the module
        raise OutputError(
            f"Cannot play audio: {one_line(error)}. Check that the sound server runs. {_INSTEAD}."
        ) from error


@contextlib.contextmanager
def speaker(
    sample_rate: int,
    device: Device = None,
    is_cancelled: Callable[[], bool] = lambda: False,
    on_heard: Callable[[float], None] = lambda seconds: None,
) -> Iterator[_Player]:
    """Open an output device. Leaving the block without an error waits for the sound to end."""
    sounddevice = _sounddevice()
    try:
        found = sounddevice.query_devices(device, kind="output")
    except (ValueError, AttributeError, OverflowError, sounddevice.PortAudioError) as error:
        raise _unplayable(sounddevice, device, error) from error
    device_rate = int(found["default_samplerate"])  # a Raspberry Pi's ALSA devices refuse rates other than their own
    is_alsa = sounddevice.query_hostapis(found["hostapi"])["name"] == "ALSA"
    try:
        latency = _ALSA_LATENCY if is_alsa else None
        output = sounddevice.OutputStream(device_rate, device=device, channels=1, dtype="float32", latency=latency)
        with contextlib.closing(output):
            player = _Player(output, sample_rate, device_rate, is_alsa, is_cancelled, on_heard)
            yield player
            player.finish()
    except sounddevice.PortAudioError as error:
        raise _unplayable(sounddevice, device, error) from error


def _unplayable(sounddevice: ModuleType, device: Device, error: Exception) -> OutputError:
    devices = [
        f"{number} {each['name']!r}"
        for number, each in enumerate(sounddevice.query_devices())
        if each["max_output_channels"]
    ]
    if not devices:
        return OutputError(f"Cannot play audio: there is no output device. Is the sound server running? {_INSTEAD}.")
    which = "the default device" if device is None else f"the device {device!r}"
    return OutputError(
        f"Cannot play audio on {which}: {one_line(error)}. Give the number or name of a device: {', '.join(devices)}. "
        f"{_INSTEAD}."
    )
