"""The base class of the PLY and PCD readers, and their conversion of text to float32."""

from collections.abc import Mapping, Sequence

import numpy as np

from gridscan.cli import _columns
from gridscan.cli._options import Options
from gridscan.cli.readers.base import AddedColumns, Array, ArrayReader

_SIGNIFICANT_DIGIT_COUNTS = range(6, 16)  # the decimal precisions of float32 and float64


class PointCloudReader(ArrayReader):
    """Named fields, of which x, y and z are the coordinates."""

    def __init__(self, options: Options, fields: Mapping[str, Array]) -> None:
        super().__init__(options, list(fields))
        self._fields = fields
        # Depth cameras store a pixel without a return as a point whose coordinates are all NaN.
        axes = [self.get_column(index) for index in self.infer_coordinate_columns([])]
        if axes and all(axis.dtype.kind == "f" and axis.ndim == 1 for axis in axes):
            is_invalid = np.logical_and.reduce([np.isnan(axis) for axis in axes])
            if is_invalid.any():
                self.excluded_rows = is_invalid
                self.notes.append(f"Points without a position, labelled -1: {is_invalid.sum():,}.")

    def infer_coordinate_columns(self, excluded: Sequence[int]) -> list[int]:
        return _columns.infer_coordinates(self.names, [None] * len(self.names), excluded)

    def get_column(self, index: int) -> Array:
        return self._fields[self.names[index]]

    def get_labelled_fields(self, added: AddedColumns) -> dict[str, Array]:
        """Return the fields that the output keeps, followed by the `added` columns."""
        from gridscan.cli.writers.npy import convert_field_name

        replaced_names = [self.names[index] for index in self.find_replaced_columns()]
        fields = {
            name: values for name, values in self._fields.items() if name not in replaced_names
        }
        for name, values in added.arrays.items():
            is_float = values.dtype.kind == "f"
            fields[convert_field_name(name, fields)] = (
                values if is_float else values.astype(np.int32)
            )
        return fields


def narrow_to_float32(values: Array) -> Array:
    """Convert numbers that were parsed as float64, unless their text has more digits than float32.

    Writers often declare float32 for text such as 4879000.12, which it would round to 4879000.
    """
    with np.errstate(all="ignore"):
        narrowed = values.astype(np.float32)
        is_rounded = np.isfinite(values) & (narrowed != values)
        parsed, rounded = values[is_rounded], narrowed[is_rounded]
        exponents = np.floor(np.log10(abs(parsed)))
        is_reproduced = np.zeros(len(parsed), bool)
        for digit_count in _SIGNIFICANT_DIGIT_COUNTS:
            scales = 10 ** (digit_count - 1 - exponents)
            # Printed with `digit_count` digits, a float32 is off by half of the last one at most.
            digits = np.rint(parsed * scales)
            has_digit_count = np.isclose(parsed * scales, digits, rtol=1e-14, atol=0)
            is_reproduced |= has_digit_count & (abs(rounded * scales - digits) <= 0.5001)
    return narrowed if is_reproduced.all() else values
