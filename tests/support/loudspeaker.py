"""A stand-in for sounddevice, with two devices, on a clock that only sound and sleep move."""

import sys
import types

RATES = {None: 24000, "USB": 48000, 1: 48000}


class PortAudioError(Exception):
    pass


class Output:
    active, latency = False, 0.0

    def __init__(self, rate, device, **options):
        self.rate, self.device, self.heard, self.calls = rate, device, [], []
        type(self).opened = self

    def write(self, samples):
        self.heard.append(samples)
        type(self).now += len(samples) / self.rate

    def __getattr__(self, name):
        return lambda: self.calls.append(name)


def plug_in(monkeypatch):
    """Gives the class of its streams, whose `opened` is the latest."""
    output = type("Output", (Output,), {"now": 0.0})

    def query_devices(device, kind):
        if device not in RATES:
            raise ValueError(f"No output device matching {device!r}")
        return {"default_samplerate": float(RATES[device])}

    def sleep(seconds):
        output.now += seconds

    module = types.SimpleNamespace(OutputStream=output, PortAudioError=PortAudioError, query_devices=query_devices)
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    monkeypatch.setattr("qtts.audio.playback.time", types.SimpleNamespace(monotonic=lambda: output.now, sleep=sleep))
    return output
