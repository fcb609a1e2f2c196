"""What the benchmarks ask an engine to speak, and the flags that choose it."""

import argparse
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qtts.terminal import QUANT_HELP, UsageError, add_load_flags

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
    "listener": Scenario("a listener, 8 sentences", _STORY[: _STORY.index("Some expected")], 55, listener=True),
    "stream": Scenario("17 sentences, streamed", _STORY, 50),
    "book": Scenario("170 sentences, streamed", _STORY * 10, 50),
}


def scenarios(names: Sequence[str] | None, frames: int | None = None) -> list[Scenario]:
    chosen = [SCENARIOS[name] for name in names or ("sentence", "text", "listener")]
    return [dataclasses.replace(each, frames=frames, peer_frames=frames) if frames else each for each in chosen]


def add_bench_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", help="a name or a path (default: the catalogue's first)")
    parser.add_argument("--quant", help=f"{QUANT_HELP}; generated weights stand in if that is not installed")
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
    add_load_flags(parser)


def speech_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that change how much work a frame is."""
    return {name: value for name in ("codebooks", "cfg_alpha") if (value := getattr(arguments, name)) is not None}


def check_counts(arguments: argparse.Namespace) -> None:
    for name in ("frames", "runs"):
        if (count := getattr(arguments, name)) is not None and count < 1:
            raise UsageError(f"--{name} must be 1 or more, not {count}.")
