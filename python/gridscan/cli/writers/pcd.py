"""Binary PCD output."""

from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pypcd4.pypcd4 import Encoding, MetaData, PointCloud

from gridscan.cli.writers.npy import convert_to_columns

_TYPE_CODES: dict[str, Literal["F", "U", "I"]] = {"f": "F", "u": "U", "i": "I"}


def write_batches(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write each column of `batches` as a field of the points."""
    write_pcd(file, convert_to_columns(pa.Table.from_batches(batches, schema)))


def write_pcd(
    file: BinaryIO, fields: Mapping[str, NDArray[Any]], source: MetaData | None = None
) -> None:
    """Write `fields`, with the image dimensions and the viewpoint of `source`."""
    arrays = list(fields.values())
    point_count = len(arrays[0])
    metadata = MetaData(
        fields=tuple(fields),
        size=tuple(array.itemsize for array in arrays),
        type=tuple(_TYPE_CODES[array.dtype.kind] for array in arrays),
        count=tuple(array.shape[1] if array.ndim > 1 else 1 for array in arrays),
        points=point_count,
        width=point_count,
    )
    if source is not None:
        metadata = metadata.derive(
            width=source.width, height=source.height, viewpoint=source.viewpoint
        )
    columns = [column for array in arrays for column in np.atleast_2d(array.T)]
    records = np.rec.fromarrays(columns, dtype=metadata.build_dtype())
    # The text encoding of pypcd4 rounds to ten decimals.
    PointCloud(metadata, records).save(file, Encoding.BINARY)
