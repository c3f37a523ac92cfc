"""The Point Cloud Library's PCD files."""

import struct
import warnings
from typing import BinaryIO

import numpy as np
import pydantic
from pypcd4.pypcd4 import Encoding, MetaData, PointCloud

from gridscan.cli import _formats
from gridscan.cli._errors import CliError, translate_read_errors
from gridscan.cli._formats import Format
from gridscan.cli._options import Options
from gridscan.cli.readers.base import AddedColumns, Array
from gridscan.cli.readers.point_cloud import PointCloudReader, narrow_to_float32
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
        # The output is always binary.
        self.is_rewrite_lossless = cloud.metadata.data is not Encoding.ASCII

    def write_labelled(self, file: BinaryIO, path: str, added: AddedColumns) -> None:
        if _formats.get_output_format(path) is not Format.PCD:
            return super().write_labelled(file, path, added)
        write_pcd(file, self.get_labelled_fields(added), self._metadata)


def _read_cloud(path: str) -> PointCloud:
    try:
        with open(path, "rb") as file:
            metadata = _read_header(file)
            if metadata.data is Encoding.ASCII:
                cloud = PointCloud(metadata, _read_text_points(file, metadata))
            else:
                cloud = PointCloud.from_path(path)
    except pydantic.ValidationError as error:
        problems = (f"{str(item['loc'][0]).upper()}: {item['msg']}" for item in error.errors())
        raise CliError(
            f"cannot read {path}, since pypcd4 does not support its header "
            f"({'; '.join(problems)}): save it again with PCL"
        ) from error
    if len(cloud.pc_data) != cloud.points:
        raise ValueError(f"it declares {cloud.points:,} points, but has {len(cloud.pc_data):,}")
    return cloud


def _read_header(file: BinaryIO) -> MetaData:
    lines = []
    for line in file:
        # pypcd4 requires version 0.7, but text data is the same in every version.
        if not line.startswith(b"VERSION"):
            lines.append(line.decode(errors="replace").strip())
        if line.lstrip().startswith(b"DATA"):
            return MetaData.parse_header(lines)
    raise ValueError("its header has no DATA line")


def _read_text_points(file: BinaryIO, metadata: MetaData) -> Array:
    """pypcd4 would round to float32, and accept only one space between values."""
    declared = metadata.build_dtype()
    names = declared.names or ()
    dtype = [
        (name, np.float64 if declared[name] == np.float32 else declared[name]) for name in names
    ]
    with warnings.catch_warnings(action="ignore"):  # numpy warns of a file without rows.
        points = np.loadtxt(file, dtype, ndmin=1)
    columns = [
        narrow_to_float32(points[name]) if declared[name] == np.float32 else points[name]
        for name in names
    ]
    return np.asarray(np.rec.fromarrays(columns, names=names))


def _split_fields(cloud: PointCloud) -> dict[str, Array]:
    metadata = cloud.metadata
    is_compressed = metadata.data not in (Encoding.ASCII, Encoding.BINARY)
    columns = (cloud.pc_data[name] for name in cloud.fields)
    fields = {}
    for name, count in zip(metadata.fields, metadata.count, strict=True):
        element_columns = [next(columns) for _ in range(count)]
        if count == 1:
            fields[name] = element_columns[0]
        elif is_compressed:
            # PCL stores a field point by point, but pypcd4 splits it element by element.
            fields[name] = np.concatenate(element_columns).reshape(-1, count)
        else:
            fields[name] = np.column_stack(element_columns)
    return {name: values for name, values in fields.items() if not name.startswith(_PADDING_PREFIX)}
