"""Playing audio on the default output device."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from qtts.audio import Samples, Write
from qtts.audio.encoding import Resampler
from qtts.errors import OutputError, import_extra, one_line

_INSTEAD = "Write a file instead: -o speech.wav for the command, or Speech.save"
_BLOCK_SECONDS = 0.1  # Ctrl-C and `is_cancelled` are noticed between blocks


@contextlib.contextmanager
def speaker(sample_rate: int, is_cancelled: Callable[[], bool] = lambda: False) -> Iterator[Write]:
    """`write` blocks while the device's buffer is full. Leaving the block well waits for the sound to end."""
    try:
        sounddevice = import_extra("sounddevice", "play", "Playing audio")
    except OSError as error:
        raise OutputError(
            f"Cannot play audio: {one_line(error)}. Install it (on Debian: apt install libportaudio2). {_INSTEAD}."
        ) from error
    try:
        # A Raspberry Pi's ALSA devices refuse rates other than their own.
        device_rate = int(sounddevice.query_devices(kind="output")["default_samplerate"])
        resample = Resampler(sample_rate, device_rate)
        block = int(_BLOCK_SECONDS * device_rate)
        with contextlib.closing(sounddevice.OutputStream(device_rate, channels=1, dtype="float32")) as device:

            def write(samples: Samples, *, last: bool = False) -> None:
                resampled = np.ascontiguousarray(resample(samples, last=last), np.float32)
                if not device.active:
                    device.start()
                for start in range(0, len(resampled), block):
                    if is_cancelled():
                        return
                    device.write(resampled[start : start + block])

            yield write
            write(np.zeros(0, np.float32), last=True)
            device.stop()
    except sounddevice.PortAudioError as error:
        raise OutputError(f"Cannot play audio: no output device works ({one_line(error)}). {_INSTEAD}.") from error
