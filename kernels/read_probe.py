"""How fast a core can read memory. It shares no code with the products, whose limit it is."""

import numba
import numpy as np
from numpy.typing import NDArray

PIECE = 64  # int32 values read from one run before turning to the next


@numba.njit(nogil=True)
def read(runs: NDArray[np.int32]) -> int:
    """Go through runs [run, piece, PIECE] side by side, since that keeps more reads in flight."""
    sums = np.zeros(PIECE, np.int32)
    for piece in range(runs.shape[1]):
        for run in range(runs.shape[0]):
            for index in range(PIECE):
                sums[index] ^= runs[run, piece, index]
    return int(sums.sum())
