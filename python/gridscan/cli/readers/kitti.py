"""KITTI's Velodyne scans: four little-endian float32 values for each point, with no header."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gridscan.cli._errors import CliError, translate_read_errors
from gridscan.cli._options import Options
from gridscan.cli.readers.base import Array, ArrayReader

_FIELD_NAMES = ("x", "y", "z", "intensity")
_POINT_DTYPE = np.dtype(("<f4", len(_FIELD_NAMES)))
_MAX_INTENSITY = 255


class KittiReader(ArrayReader):
    """The intensity is validated, because only its range distinguishes other point layouts."""

    def __init__(self, options: Options) -> None:
        super().__init__(options, _FIELD_NAMES)
        with translate_read_errors(options.input):
            content = Path(options.input).read_bytes()
        prefix = f"{options.input} is not a KITTI scan of float32 x, y, z and intensity"
        if not content or len(content) % _POINT_DTYPE.itemsize:
            raise CliError(f"{prefix}: it has {len(content):,} bytes, and a point has 16")
        self._points = np.frombuffer(content, _POINT_DTYPE)
        intensity = self._points[:, -1]
        if (is_invalid := (intensity < 0) | (intensity > _MAX_INTENSITY)).any():
            row = int(is_invalid.argmax())
            raise CliError(
                f"{prefix}: row {row + 1} has the intensity {intensity[row]:g}, "
                f"outside 0 to {_MAX_INTENSITY}"
            )

    def infer_coordinate_columns(self, excluded: Sequence[int]) -> list[int]:
        return [0, 1, 2]

    def get_column(self, index: int) -> Array:
        return self._points[:, index]
