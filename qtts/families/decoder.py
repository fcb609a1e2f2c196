"""The decoder that every streaming vocoder shares."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.families.base import Decoder, not_finite
from qtts.graphs.session import Run, Session, State
from qtts.speech import Samples


class StatefulDecoder(Decoder):
    """A streaming graph. `feed` makes its inputs from frames, and `state` starts it after some earlier audio."""

    def __init__(
        self, session: Session, path: Path, feed: Callable[[NDArray[Any]], State], state: State | None = None
    ) -> None:
        self.run, self._path, self._feed = Run(session, state), path, feed

    def decode(self, frames: NDArray[Any]) -> Samples:
        samples = self.run(**self._feed(frames))
        if not np.isfinite(samples).all():  # its weights are mapped, not read, so damage first shows here
            raise not_finite(self._path)
        return samples

    def abort(self) -> None:
        self.run.abort()
