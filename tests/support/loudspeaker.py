"""A stand-in for sounddevice, with a microphone and two loudspeakers, on a clock that only sound and sleep move."""

import sys
import types

DEVICES = [
    {"name": name, "default_samplerate": rate, "max_output_channels": channels, "hostapi": 0}
    for name, rate, channels in (("Speakers", 24000.0, 2), ("USB", 48000.0, 2), ("Microphone", 48000.0, 0))
]


class PortAudioError(Exception):
    pass


class Output:
    system, latency = "Core Audio", 0.0

    def __init__(self, rate, device, **options):
        self.rate, self.device, self.heard, self.calls = rate, device, [], []
        type(self).opened = self

    def write(self, samples):
        self.heard.append(samples)
        type(self).now += len(samples) / self.rate

    def __getattr__(self, name):
        return lambda: self.calls.append(name)


class AlsaOutput(Output):
    """As PortAudio has it: five periods that start empty, play once one is full, and are thrown away by a stop."""

    system = "ALSA"

    def __init__(self, rate, device, latency, **options):
        super().__init__(rate, device)
        self.latency, self.period, self.underruns = latency, latency / 4, 0
        self.start()

    def start(self):
        self.held, self.began = [], None

    def _left(self):
        return len(self.held) / self.rate - (0 if self.began is None else self.now - self.began)

    def write(self, samples):
        if self._left() < 0:
            self.underruns += 1
            self.stop()
        if self._left() + len(samples) / self.rate > self.latency + self.period:
            type(self).now += self._left() - self.latency
        self.held.extend(samples)
        if self.began is None and self._left() >= self.period:
            self.began = self.now

    def stop(self):
        self.heard.append(self.held[: len(self.held) - round(self._left() * self.rate)])
        self.start()

    close = stop


def plug_in(monkeypatch, kind=Output):
    """Gives the class of its streams, whose `opened` is the latest."""
    output = type("Output", (kind,), {"now": 0.0})

    def query_devices(device=None, kind=None):
        if kind is None:
            return DEVICES
        for number, each in enumerate(DEVICES):
            if device in (None, number, each["name"]):
                return each
        raise ValueError(f"No output device matching {device!r}")

    def sleep(seconds):
        output.now += seconds

    module = types.SimpleNamespace(OutputStream=output, PortAudioError=PortAudioError, query_devices=query_devices)
    module.query_hostapis = lambda number: {"name": output.system}
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    monkeypatch.setattr("qtts.audio.playback.time", types.SimpleNamespace(monotonic=lambda: output.now, sleep=sleep))
    return output
