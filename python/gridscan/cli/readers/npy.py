"""Numpy's `.npy` files."""

from collections.abc import Sequence
from tokenize import TokenError

import numpy as np

from gridscan.cli import _columns
from gridscan.cli._errors import CliError, translate_read_errors
from gridscan.cli._options import Options
from gridscan.cli.readers.base import Array, ArrayReader, generate_column_names


class NpyReader(ArrayReader):
    """A matrix with one row per point, a vector of 1-D points, or a structured array."""

    is_rewrite_lossless = False  # The labels change the array's dtype.

    def __init__(self, options: Options) -> None:
        with (
            translate_read_errors(
                options.input, ValueError, EOFError, SyntaxError, TokenError, TypeError
            ),
            open(options.input, "rb") as file,
        ):
            array = np.lib.format.read_array(file, allow_pickle=False)
        self._is_structured = bool(array.dtype.names)
        if array.dtype.names and array.ndim == 1:
            super().__init__(options, array.dtype.names)
            self._columns = [array[name] for name in self.names]
        elif array.dtype.kind in "biuf" and array.ndim in (1, 2) and 0 not in array.shape[1:]:
            self._columns = list(np.atleast_2d(array.T))
            super().__init__(options, generate_column_names(range(len(self._columns))))
        else:
            raise CliError(
                f"{options.input} holds {array.dtype} with shape {array.shape}, "
                "but must hold real numbers, one row per point"
            )

    def infer_coordinate_columns(self, excluded: Sequence[int]) -> list[int]:
        if not self._is_structured:
            return [index for index in range(len(self.names)) if index not in excluded]
        samples = [
            column[:100].ravel().tolist() if column.dtype.kind in "iuf" else None
            for column in self._columns
        ]
        return _columns.infer_coordinates(self.names, samples, excluded)

    def get_column(self, index: int) -> Array:
        return self._columns[index]
