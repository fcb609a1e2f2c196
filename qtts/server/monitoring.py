"""What the server tells its operator: Prometheus metrics, and logs of requests if asked."""

import json
import logging
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import prometheus_client as prometheus
from safetensors.numpy import save

import qtts
from qtts.files import atomic

log = logging.getLogger("qtts")
_BUCKETS = (0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2.5, 5, 10)


class Metrics:
    def __init__(self, busy: Callable[[], int]) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        prometheus.Gauge("qtts_utterances_active", "Utterances under way", registry=registry).set_function(busy)
        labels = ["protocol", "model", "outcome"]
        self._utterances = prometheus.Counter("qtts_utterances", "Utterances that ended", labels, registry=registry)
        self._audio = prometheus.Counter("qtts_audio_seconds", "Audio handed over", ["model"], registry=registry)
        self._first_audio, self._rtf = (
            prometheus.Histogram(name, meaning, ["model"], buckets=_BUCKETS, registry=registry)
            for name, meaning in (
                ("qtts_first_audio_seconds", "Time to the first audio"),
                ("qtts_real_time_factor", "Seconds of work for each second of audio"),
            )
        )
        self.segments = prometheus.Counter(
            "qtts_segments", "Segments that were spoken", ["model", "finish_reason"], registry=registry
        )
        self.refusals = prometheus.Counter("qtts_refusals", "HTTP errors", ["status"], registry=registry)

    def count(self, protocol: str, model: str, outcome: str, seconds: float, timings: qtts.Timings | None) -> None:
        self._utterances.labels(protocol, model, outcome).inc()
        self._audio.labels(model).inc(seconds)
        if timings and timings.rtf:
            self._first_audio.labels(model).observe(timings.first_audio)
            self._rtf.labels(model).observe(timings.rtf)

    def page(self) -> bytes:
        return prometheus.generate_latest(self._registry)


def write_request_log(folder: Path, facts: Mapping[str, Any], segments: Sequence[qtts.Segment]) -> None:
    """It is given what was spoken, never the request itself, so it cannot hold a key."""
    stem = f"tts-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(4)}"
    spoken = [
        {name: getattr(each, name) for name in ("text", "written", "start", "end", "finish")} for each in segments
    ]
    record = {"format_version": 1, **facts, "segments": spoken}
    codes = [each.codes for each in segments if each.codes is not None]
    try:
        if codes:
            tokens = {"audio": np.concatenate(codes).T[None], "segment_frames": np.array([len(each) for each in codes])}
            data = save({name: np.ascontiguousarray(array, np.int64) for name, array in tokens.items()})
            atomic.write_bytes(folder / f"{stem}.safetensors", data, private=True)
        text = json.dumps(record, indent=2, default=lambda value: f"<{type(value).__name__}>")
        atomic.write_bytes(folder / f"{stem}.json", text.encode(), private=True)
    except qtts.OutputError as error:
        log.warning("%s", error)
