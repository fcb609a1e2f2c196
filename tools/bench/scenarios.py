"""What the benchmarks ask an engine to speak."""

import dataclasses
from dataclasses import dataclass

_SENTENCE = (
    "When the morning ferry finally left the harbour, the fog had lifted just enough "
    "for everyone on deck to see the lighthouse on the far side of the bay."
)


@dataclass(frozen=True)
class Scenario:
    name: str
    text: str
    frames: int  # where each segment is cut; generated weights never end by themselves
    live: bool = True  # False is how a file is written
    peer_text: str = _SENTENCE  # the peer has no batches, so it is compared per second of audio


# Run once in each new process: its first chunk ends the start-up time, and it warms the engine.
START_UP = Scenario("start-up", _SENTENCE, 8)
_TIMED = [Scenario("one sentence", _SENTENCE, 100)]


def scenarios(frames: int | None = None) -> list[Scenario]:
    return [dataclasses.replace(each, frames=frames or each.frames) for each in _TIMED]
