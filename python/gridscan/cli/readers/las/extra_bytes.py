"""The user-defined attributes that follow the standard fields of each point."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from laspy.vlrs.known import ExtraBytesStruct
from numpy.typing import NDArray

from gridscan.cli.readers.base import Array
from gridscan.cli.readers.las.container import LasFile, VariableLengthRecord

MAX_NAME_SIZE = 32  # bytes

_DESCRIPTIONS_BY_COMMAND = {  # at most 32 bytes for each added column
    "cluster": [b"DBSCAN cluster, -1 is noise"],
    "hdbscan": [b"HDBSCAN cluster, -1 is noise"],
    "duplicates": [b"kept point's index, -1 if kept"],
    "nearest": [b"reference row, -1 if none", b"distance to the reference row"],
}
_RECORD_KEY = (b"LASF_Spec", 4)
_UNTYPED, _INT32, _FLOAT64 = 0, 6, 10
# An untyped attribute stores its size in the option bits, where laspy takes 8 for "is scaled".
_MAX_UNTYPED_SIZE = 7


class Attribute(NamedTuple):
    """An extra bytes descriptor, and the bytes of a point record that it describes."""

    descriptor: ExtraBytesStruct
    span: slice

    @property
    def name(self) -> str:
        """The column name."""
        return str(self.descriptor.name.decode(errors="replace"))

    def read_values(self, points: NDArray[np.uint8]) -> Array:
        """Return the values, with the descriptor's scale and offset applied."""
        descriptor, values = self.descriptor, self._read_stored_values(points)
        if descriptor.data_type == _UNTYPED or not (descriptor.scale or descriptor.offset):
            return values
        return np.asarray(values * np.array(descriptor.scale or 1.0) + (descriptor.offset or 0.0))

    def find_no_data(self, points: NDArray[np.uint8]) -> Array | None:
        """Return the mask of the values that equal the descriptor's `no_data`, if it has one."""
        if self.descriptor.data_type == _UNTYPED or self.descriptor.no_data is None:
            return None
        return np.asarray(self._read_stored_values(points) == self.descriptor.no_data)

    def _read_stored_values(self, points: NDArray[np.uint8]) -> Array:
        values: Array = points[:, self.span].view(self.descriptor.dtype().base)
        return values[:, 0] if values.shape[1] == 1 else values


def parse_attributes(las: LasFile, standard_size: int) -> list[Attribute]:
    """Describe every byte of a point after the first `standard_size`."""
    point_size = las.points.shape[1]
    if point_size == standard_size:
        return []  # Some writers remove the attributes and leave their descriptors.
    records = [record for record in las.vlrs + las.evlrs if record.key == _RECORD_KEY]
    payload = b"".join(record.payload for record in records)
    attributes = []
    offset = standard_size
    for start in range(0, len(payload), ExtraBytesStruct.size()):
        descriptor = ExtraBytesStruct.from_buffer_copy(payload, start)
        size = descriptor.dtype().itemsize
        attributes.append(Attribute(descriptor, slice(offset, offset + size)))
        offset += size
    if offset > point_size:
        raise ValueError(f"its points have {point_size} bytes, but their fields need {offset}")
    # Undocumented bytes need descriptors too, or the label's offset could not be derived.
    for index, start in enumerate(range(offset, point_size, _MAX_UNTYPED_SIZE)):
        size = min(point_size - start, _MAX_UNTYPED_SIZE)
        name = f"ExtraBytes{index + 1 if index else ''}".encode()
        descriptor = ExtraBytesStruct(name, (_UNTYPED, size))
        attributes.append(Attribute(descriptor, slice(start, start + size)))
    return attributes


def get_stored_dtype(values: Array) -> np.dtype[Any]:
    """Return the type in which a point record holds an added column."""
    return np.dtype("<f8" if values.dtype.kind == "f" else "<i4")


def create_record(
    attributes: Sequence[Attribute], added_columns: Mapping[str, Array], command: str
) -> VariableLengthRecord:
    """Describe `attributes` and `added_columns` in one VLR, since readers use only the first."""
    descriptors = [attribute.descriptor for attribute in attributes]
    descriptions = _DESCRIPTIONS_BY_COMMAND[command]
    for (name, values), description in zip(added_columns.items(), descriptions, strict=True):
        data_type = _FLOAT64 if values.dtype.kind == "f" else _INT32
        descriptor = ExtraBytesStruct(name.encode(), data_type, description)
        descriptor.options = 0  # no minimum or maximum
        descriptors.append(descriptor)
    return VariableLengthRecord.create_vlr(
        _RECORD_KEY, b"Extra Bytes Record", b"".join(map(bytes, descriptors))
    )
