"""What the benchmarks ask an engine to speak, and the flags that choose it."""

import argparse
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qtts.audio.writing import audio_file
from qtts.files import atomic
from qtts.machine import cache_folder
from qtts.options import CONVERT_OPTIONS
from qtts.terminal import UsageError, add_load_flags

_SENTENCE = (
    "When the morning ferry finally left the harbour, the fog had lifted just enough "
    "for everyone on deck to see the lighthouse on the far side of the bay."
)
_STORY = """\
The ferry leaves the island twice a day in summer, if the weather allows. Most of the people on board know each other
and take the same seats. The teacher sits by the window and marks a tall pile of papers. The postman sleeps beside his
bags until the engine changes its note. Visitors stand at the rail until the cold drives them inside. There they buy tea
from a machine that never gives the right change. For a long time the crossing was the only link to the mainland. Then a
cable was laid along the sea bed, and it brought electricity. Some expected the young to stay once they could work from
home. The tide governs almost everything that happens in the village. At low water the harbour is little more than a
field of mud. Boats lean on their keels and wait for the sea to come back. In autumn the geese arrive from the north,
thousands at a time. They feed on grass during the day and move to the sandbanks at dusk. Farmers complain about the
damage, although they are paid for it. By April the marsh is quiet again and the lambs are put out. Then somebody climbs
the hill to look at the old weather station.
"""


@dataclass(frozen=True)
class Scenario:
    name: str
    text: str
    frames: int  # where each segment is cut; generated weights never end by themselves
    live: bool = True  # False is how a file is written
    listener: bool = False  # takes audio no faster than it would play
    whole: bool = False  # one segment, even where that takes raw text
    peer_text: str = _SENTENCE  # the peer has no batches, so it is compared per second of audio
    peer_frames: int = 100


# Run once in each new process: its first chunk ends the start-up time, and it warms the engine.
START_UP = Scenario("start-up", _SENTENCE, 8, whole=True, peer_frames=8)
SCENARIOS = {
    "sentence": Scenario("one sentence", _SENTENCE, 100, whole=True),
    "text": Scenario("17 sentences", _STORY, 50, live=False),
    "batch": Scenario("16 sentences at once", _STORY[: _STORY.index("Then somebody")], 16, live=False),
    "listener": Scenario("a listener, 8 sentences", _STORY[: _STORY.index("Some expected")], 55, listener=True),
    "stream": Scenario("17 sentences, streamed", _STORY, 50),
    "book": Scenario("170 sentences, streamed", _STORY * 10, 50),
}


def scenarios(names: Sequence[str] | None, frames: int | None = None) -> list[Scenario]:
    chosen = [SCENARIOS[name] for name in names or ("sentence", "text", "listener")]
    return [dataclasses.replace(each, frames=frames, peer_frames=frames) if frames else each for each in chosen]


def add_bench_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", help="a name or a path (default: the catalogue's first)")
    quant_help = CONVERT_OPTIONS["quant"].help
    parser.add_argument("--quant", help=f"{quant_help}; generated weights stand in if that is not installed")
    parser.add_argument(
        "--scenario", action="append", choices=SCENARIOS, help="may be repeated (default: sentence, text and listener)"
    )
    parser.add_argument(
        "--frames", type=int, metavar="N", help="frames in a segment (default: 100 alone, 50 to 55 in a text)"
    )
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="timed runs (default: 3)")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--codebooks", type=int, metavar="N", help="Kyutai 1.6B: how many to generate")
    parser.add_argument("--cfg-alpha", type=float, metavar="X", help="Kyutai: the strength of guidance")
    parser.add_argument("--latency", choices=("smooth", "lowest"), help="as for speak (default: smooth)")
    parser.add_argument(
        "--clone", action="store_true", help="speak in a clone of 10 s of made-up sound, with its words"
    )
    add_load_flags(parser)


def speech_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the speech options that change how much work there is, or when it is handed over."""
    names = "codebooks", "cfg_alpha", "latency"
    options = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    if arguments.clone:
        options |= {"voice": str(_recording()), "transcript": _SENTENCE}
    return options


def _recording() -> Path:
    """A wavering tone. Only its length matters."""
    time = np.arange(10 * 24000) / 24000
    samples = 0.3 * np.sin(2 * np.pi * 150 * time) * (0.6 + 0.4 * np.sin(19 * time))
    path = cache_folder() / "generated" / "reference.wav"
    atomic.make_folder(path.parent)
    with audio_file(path, 24000) as write:
        write(samples.astype(np.float32))
    return path


def check_counts(arguments: argparse.Namespace) -> None:
    for name in ("frames", "runs"):
        if (count := getattr(arguments, name)) is not None and count < 1:
            raise UsageError(f"--{name} must be 1 or more, not {count}.")
