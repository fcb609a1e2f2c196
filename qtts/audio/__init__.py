"""Reading, changing, writing and playing audio."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]  # mono, with full scale at 1
Write = Callable[[Samples], None]  # takes the next samples for a file, a pipe or a device
