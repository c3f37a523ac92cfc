"""A table with geometry, as the writers take it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import NDArray
from pyproj import CRS

_TYPE_NAMES = (
    "Point", "LineString", "LineString", "Polygon", "MultiPoint", "MultiLineString",
    "MultiPolygon", "GeometryCollection",
)  # fmt: skip


class Features(NamedTuple):
    """Attributes, with one shapely geometry or None for each row."""

    attributes: pa.Table
    geometries: NDArray[np.object_]
    crs: CRS | None
    geometry_name: str = "geometry"
    layer: str | None = None  # None for the stem of the output path
    id_name: str | None = None  # the attribute that holds the feature identifiers
    has_label_column: bool = False  # whether the last attribute is the label, which stays last

    def list_geometry_types(self) -> list[str]:
        """List the distinct types, such as "Point Z"."""
        codes = 2 * shapely.get_type_id(self.geometries) + shapely.has_z(self.geometries)
        return [_TYPE_NAMES[it // 2] + " Z" * (it % 2) for it in np.unique(codes[codes >= 0])]

    def encode_wkb(self) -> pa.Array:
        """Encode the geometries as ISO WKB."""
        return pa.array(shapely.to_wkb(self.geometries, flavor="iso"), pa.binary())


def find_unused_name(name: str, used_names: list[str]) -> str:
    """Append underscores to `name` until it differs from `used_names`, whatever the case."""
    while name.lower() in map(str.lower, used_names):
        name += "_"
    return name
