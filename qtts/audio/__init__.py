"""Reading, changing, writing and playing audio."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]  # mono, with full scale at 1
Write = Callable[[Samples], None]  # takes the next samples for a file, a pipe or a device


def blocks_of(samples: Samples, size: int) -> Iterator[Samples]:
    return (samples[start : start + size] for start in range(0, len(samples), size))


def timestamp(milliseconds: int) -> str:
    """A place in a recording, as HH:MM:SS.mmm."""
    seconds, rest = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{rest:03}"
