"""The Point Cloud Library's PCD files."""

import struct
import warnings
from typing import BinaryIO

import numpy as np
import pydantic
from pypcd4.pypcd4 import Encoding, PointCloud

from gridscan.cli import _formats
from gridscan.cli._errors import translate_read_errors
from gridscan.cli._formats import Format
from gridscan.cli._options import Options
from gridscan.cli.readers.base import Array, LabelledRows
from gridscan.cli.readers.point_cloud import PointCloudReader
from gridscan.cli.writers.pcd import write_pcd

_PADDING_PREFIX = "#"  # of the names that pypcd4 generates for the fields named "_"
_FORMAT_ERRORS = (ValueError, LookupError, RuntimeError, TypeError, OverflowError, struct.error)


class PcdReader(PointCloudReader):
    """A field with a COUNT above 1 is a vector column."""

    def __init__(self, options: Options) -> None:
        with translate_read_errors(options.input, *_FORMAT_ERRORS):
            cloud = _read_cloud(options.input)
            super().__init__(options, _split_fields(cloud))
        self._metadata = cloud.metadata
        # Text may have more digits than its declared type.
        self.is_rewrite_lossless = cloud.metadata.data is not Encoding.ASCII

    def write_labelled(self, file: BinaryIO, path: str, result: LabelledRows) -> None:
        if _formats.get_output_format(path) is not Format.PCD:
            return super().write_labelled(file, path, result)
        write_pcd(file, self.get_labelled_fields(result.labels), self._metadata)


def _read_cloud(path: str) -> PointCloud:
    try:
        with warnings.catch_warnings(action="ignore"):  # numpy warns of a file without rows.
            cloud = PointCloud.from_path(path)
    except pydantic.ValidationError as error:
        entries = dict.fromkeys(str(it["loc"][0]).upper() for it in error.errors())
        raise ValueError(f"its header has no valid {', '.join(entries)}") from error
    cloud.pc_data = np.atleast_1d(cloud.pc_data)
    if len(cloud.pc_data) != cloud.points:
        raise ValueError(f"it declares {cloud.points:,} points, but has {len(cloud.pc_data):,}")
    return cloud


def _split_fields(cloud: PointCloud) -> dict[str, Array]:
    metadata = cloud.metadata
    is_compressed = metadata.data not in (Encoding.ASCII, Encoding.BINARY)
    columns = (cloud.pc_data[name] for name in cloud.fields)
    fields = {}
    for name, count in zip(metadata.fields, metadata.count, strict=True):
        parts = [next(columns) for _ in range(count)]
        if count == 1:
            fields[name] = parts[0]
        elif is_compressed:
            # PCL stores a field point by point, but pypcd4 splits it element by element.
            fields[name] = np.concatenate(parts).reshape(-1, count)
        else:
            fields[name] = np.column_stack(parts)
    return {name: it for name, it in fields.items() if not name.startswith(_PADDING_PREFIX)}
