"""Playing audio on the default output device."""

import contextlib
from collections.abc import Iterator

import numpy as np

from qtts.audio.writing import Write
from qtts.errors import OutputError, import_extra, one_line
from qtts.speech import Samples

_INSTEAD = "Write a file with -o speech.wav instead"
_BLOCK_SECONDS = 0.1  # Ctrl-C is noticed between blocks


@contextlib.contextmanager
def speaker(sample_rate: int) -> Iterator[Write]:
    """`write` blocks while the device's buffer is full. Leaving the block well waits for the sound to end."""
    import soxr

    try:
        sounddevice = import_extra("sounddevice", "play", "Playing audio (without -o)")
    except OSError as error:
        raise OutputError(
            f"Cannot play audio: {one_line(error)}. Install it (on Debian: apt install libportaudio2). {_INSTEAD}."
        ) from error
    try:
        # A Raspberry Pi's ALSA devices refuse rates other than their own.
        device_rate = int(sounddevice.query_devices(kind="output")["default_samplerate"])
        resampler = soxr.ResampleStream(sample_rate, device_rate, 1)
        with contextlib.closing(sounddevice.OutputStream(device_rate, channels=1, dtype="float32")) as device:

            def write(samples: Samples, *, last: bool = False) -> None:
                resampled, block = resampler.resample_chunk(samples, last), int(_BLOCK_SECONDS * device_rate)
                if not device.active:
                    device.start()
                for start in range(0, len(resampled), block):
                    device.write(resampled[start : start + block])

            yield write
            write(np.zeros(0, np.float32), last=True)
            device.stop()
    except sounddevice.PortAudioError as error:
        raise OutputError(f"Cannot play audio: no output device works ({one_line(error)}). {_INSTEAD}.") from error
