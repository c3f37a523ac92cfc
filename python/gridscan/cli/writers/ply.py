"""Binary PLY output."""

from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np
import plyfile
import pyarrow as pa
from numpy.typing import NDArray

from gridscan._validation.containers import MAX_EXACT_INTEGER
from gridscan.cli._errors import CliError, quote_text
from gridscan.cli.writers.npy import convert_to_columns

VERTEX = "vertex"


def write_batches(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write each column of `batches` as a field of the points."""
    write_ply(file, convert_to_columns(pa.Table.from_batches(batches, schema)))


def write_ply(
    file: BinaryIO, fields: Mapping[str, NDArray[Any]], source: plyfile.PlyData | None = None
) -> None:
    """Write `fields` as the vertices, with the comments and the other elements of `source`."""
    source = source or plyfile.PlyData([plyfile.PlyElement(VERTEX, [], 0)])
    columns = [_narrow_integers(name, values) for name, values in fields.items()]
    list_properties = [
        prop for prop in source[VERTEX].properties if isinstance(prop, plyfile.PlyListProperty)
    ]
    vertices = plyfile.PlyElement.describe(
        np.asarray(np.rec.fromarrays(columns, names=list(fields))),
        VERTEX,
        len_types={prop.name: prop.len_dtype for prop in list_properties},
        val_types={prop.name: prop.val_dtype for prop in list_properties},
        comments=source[VERTEX].comments,
    )
    elements = [vertices if element.name == VERTEX else element for element in source]
    plyfile.PlyData(
        elements, byte_order="<", comments=source.comments, obj_info=source.obj_info
    ).write(file)


def _narrow_integers(name: str, values: NDArray[Any]) -> NDArray[Any]:
    """Convert 64-bit integers, which PLY lacks, to the first type that holds them exactly."""
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return values
    minimum, maximum = int(values.min(initial=0)), int(values.max(initial=0))
    if minimum >= -(2**31) and maximum < 2**31:
        return values.astype(np.int32)
    if max(-minimum, maximum) <= MAX_EXACT_INTEGER:
        return values.astype(np.float64)
    raise CliError(f"PLY would round the column {quote_text(name)}: write a .pcd or .parquet")
