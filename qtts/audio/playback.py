"""Playing audio on an output device, and knowing how much of it has been heard."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from qtts.audio import Samples
from qtts.audio.encoding import Resampler
from qtts.errors import OutputError, import_extra, one_line

Device = int | str | None  # a number, a part of a name, or the default
BLOCK_SECONDS = 0.02  # Ctrl-C and `is_cancelled` are noticed, and `on_heard` is told, between blocks
_INSTEAD = "Write a file instead: -o speech.wav for the command, or Speech.save"


class _Player:
    """Calling it writes, and blocks while the device's buffer is full. With no samples it only tells `on_heard`."""

    def __init__(
        self,
        output: Any,
        rate: int,
        device_rate: int,
        is_cancelled: Callable[[], bool],
        on_heard: Callable[[float], None],
    ) -> None:
        self._output, self._device_rate, self._resample = output, device_rate, Resampler(rate, device_rate)
        self._is_cancelled, self._on_heard = is_cancelled, on_heard
        self._written, self._silent_at = 0, 0.0

    def __call__(self, samples: Samples, *, last: bool = False) -> None:
        """`last` says that nothing follows for now, so nothing is held back."""
        resampled = np.ascontiguousarray(self._resample(samples, last=last), np.float32)
        size = int(BLOCK_SECONDS * self._device_rate)
        for start in range(0, len(resampled), size):
            if self._is_cancelled():
                return
            if not self._output.active:
                self._output.start()
            block = resampled[start : start + size]
            self._output.write(block)
            self._written += len(block)
            self._silent_at = time.monotonic() + self._output.latency
            self._tell()
        self._tell()

    def finish(self) -> None:
        self(np.zeros(0, np.float32), last=True)
        while self._tell() and not self._is_cancelled():
            time.sleep(BLOCK_SECONDS)
        if not self._is_cancelled():  # closing alone throws away what the device holds
            self._output.stop()

    def _tell(self) -> float:
        """Gives the seconds that are still on their way to the ear."""
        unheard = max(0.0, self._silent_at - time.monotonic())
        if not self._is_cancelled():
            self._on_heard(max(0.0, self._written / self._device_rate - unheard))
        return unheard


@contextlib.contextmanager
def speaker(
    sample_rate: int,
    device: Device = None,
    is_cancelled: Callable[[], bool] = lambda: False,
    on_heard: Callable[[float], None] = lambda seconds: None,
) -> Iterator[_Player]:
    """Leaving the block well waits for the sound to end."""
    try:
        sounddevice = import_extra("sounddevice", "play", "Playing audio")
    except OSError as error:
        raise OutputError(
            f"Cannot play audio: {one_line(error)}. Install it (on Debian: apt install libportaudio2). {_INSTEAD}."
        ) from error
    try:
        # A Raspberry Pi's ALSA devices refuse rates other than their own.
        device_rate = int(sounddevice.query_devices(device, kind="output")["default_samplerate"])
    except (ValueError, AttributeError, sounddevice.PortAudioError) as error:
        raise _unplayable(device, error) from error
    try:
        output = sounddevice.OutputStream(device_rate, device=device, channels=1, dtype="float32")
        with contextlib.closing(output):
            player = _Player(output, sample_rate, device_rate, is_cancelled, on_heard)
            yield player
            player.finish()
    except sounddevice.PortAudioError as error:
        raise _unplayable(device, error) from error


def _unplayable(device: Device, error: Exception) -> OutputError:
    if device is None:
        return OutputError(f"Cannot play audio: no output device works ({one_line(error)}). {_INSTEAD}.")
    return OutputError(
        f"Cannot play audio on the device {device!r}: {one_line(error)}. `python -m sounddevice` lists the devices."
    )
