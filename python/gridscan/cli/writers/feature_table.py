"""The input of the GIS writers: a table with geometry."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyproj import CRS

from gridscan.cli._errors import quote_text


class Features(NamedTuple):
    """Attributes, with one shapely geometry or None for each row."""

    attributes: pa.Table
    geometries: NDArray[np.object_]
    crs: CRS | None
    geometry_name: str = "geometry"
    id_name: str | None = None  # the attribute that holds the feature identifiers
    added_column_count: int = 0  # the last attributes, which stay after the geometry


def find_unused_name(name: str, used_names: list[str]) -> str:
    """Append underscores to `name` until it differs from `used_names`, whatever the case."""
    while name.lower() in map(str.lower, used_names):
        name += "_"
    return name


def validate_column_names(names: list[str]) -> None:
    """Raise `ValueError` for names whose columns GDAL would merge, as it ignores their case."""
    used_names = {""}
    for name in names:
        if name.lower() in used_names:
            raise ValueError(f"the column name {quote_text(name)} is empty or repeated")
        used_names.add(name.lower())
