"""Array type aliases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Matrix = NDArray[np.floating[Any]]  # float32 or float64
type Indices = NDArray[np.intp]
type Labels = NDArray[np.int64]
type Mask = NDArray[np.bool_]
type GroupCodes = NDArray[np.uint32]
type Columns = dict[str, NDArray[Any]]
