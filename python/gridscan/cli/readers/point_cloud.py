"""What the PLY and PCD readers share."""

from collections.abc import Mapping, Sequence

import numpy as np

from gridscan.cli import _columns
from gridscan.cli._options import Options
from gridscan.cli.readers.base import Array, ArrayReader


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

    def get_labelled_fields(self, labels: Array) -> dict[str, Array]:
        """Return the fields that the output keeps, followed by the label."""
        from gridscan.cli.writers.npy import convert_field_name

        replaced = [self.names[index] for index in self.find_replaced_columns()]
        kept = {name: values for name, values in self._fields.items() if name not in replaced}
        return kept | {convert_field_name(self.options.label_column, kept): labels.astype(np.int32)}
