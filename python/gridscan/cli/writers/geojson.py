"""GeoJSON output, as RFC 7946 defines it. GDAL's writer would round numbers and retype values."""

import json
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from pyproj import CRS

from gridscan._geo.points import WGS84, transform_to_lat_lon
from gridscan._geo.shapes import Geometries
from gridscan._types import Floats
from gridscan.cli import _pandas
from gridscan.cli._api_errors import translate_api_errors
from gridscan.cli._errors import quote_text
from gridscan.cli.writers.feature_table import Features, validate_column_names
from gridscan.cli.writers.strings import convert_to_strings

type JsonObject = dict[str, Any]

_BATCH_ROW_COUNT = 2**14
_encode_json = json.JSONEncoder(ensure_ascii=False).encode


def write_feature_table(file: BinaryIO, path: str, features: Features) -> None:
    """Write `features`, with the attributes as properties."""
    validate_column_names(features.attributes.column_names)
    geometries = convert_geometries(features.geometries, features.crs)
    members = {"type": "FeatureCollection", "name": PurePath(path).stem}
    write_collection(file, members, _iter_features(features._replace(geometries=geometries)))


def write_collection(file: BinaryIO, members: JsonObject, features: Iterable[JsonObject]) -> None:
    """Write the `members` of a FeatureCollection, and then `features`, one on each line."""
    header = _encode_json({name: value for name, value in members.items() if name != "features"})
    file.write(f'{header.removesuffix("}")}, "features": ['.encode())
    for index, feature in enumerate(features):
        file.write(f"{',' if index else ''}\n{_encode_json(feature)}".encode())
    file.write(b"\n]}\n")


def convert_geometries(geometries: Geometries, crs: CRS | None) -> Geometries:
    """Convert to WGS 84, with counterclockwise exterior rings."""
    if crs is None:
        raise ValueError(
            "GeoJSON is in WGS 84, and the points have no coordinate reference system: "
            "pass --crs, or write a .gpkg"
        )
    if shapely.has_m(geometries).any():
        raise ValueError("GeoJSON has no M values: write a .gpkg")
    if not crs.equals(WGS84, ignore_axis_order=True):
        geometries = _transform_to_wgs84(geometries, crs)
    return np.asarray(shapely.orient_polygons(geometries))


def _transform_to_wgs84(geometries: Geometries, crs: CRS) -> Geometries:
    def transform_coordinates(xyz: Floats) -> Floats:
        with translate_api_errors():
            lat_lon = transform_to_lat_lon("X", xyz[:, :2], crs)
        return np.column_stack([lat_lon[:, ::-1], xyz[:, 2:]])

    transformed: Geometries = shapely.transform(geometries, transform_coordinates, include_z=True)
    west, _, east, _ = shapely.bounds(transformed).T
    for row in np.flatnonzero((east - west > 180) & (shapely.get_dimensions(geometries) == 2)):
        interior = shapely.transform(geometries[row].point_on_surface(), transform_coordinates)
        if not transformed[row].intersects(interior):  # It crosses the antimeridian.
            transformed[row] = _split_at_antimeridian(transformed[row])
    return transformed


def _split_at_antimeridian(polygon: shapely.Geometry) -> shapely.Geometry:
    parts = []
    for west in 0, -360:
        unwrapped = shapely.transform(
            polygon,
            lambda x, *others, west=west: (x % 360 + west, *others),
            include_z=None,
            interleaved=False,
        )
        parts.append(shapely.make_valid(unwrapped) & shapely.box(-180, -90, 180, 90))
    return shapely.union_all(parts)


def _iter_features(features: Features) -> Iterator[JsonObject]:
    geometries = iter(shapely.to_geojson(features.geometries))
    names = features.attributes.column_names
    for batch in features.attributes.to_batches(_BATCH_ROW_COUNT):
        arrays = _pandas.format_period_columns(batch).columns
        columns = map(_convert_column, names, arrays, strict=True)
        for values in zip(*columns, strict=True):
            properties = dict(zip(names, values, strict=True))
            identifier = {"id": properties.pop(features.id_name)} if features.id_name else {}
            geometry = json.loads(next(geometries) or "null")
            yield {"type": "Feature", **identifier, "properties": properties, "geometry": geometry}


def _convert_column(name: str, column: pa.Array) -> list[Any]:
    """Convert to JSON values, with null for NaN, and text for a type that JSON lacks."""
    data_type, types = column.type, pa.types

    def convert_non_finite(text: str) -> None:
        if text != "NaN":
            raise ValueError(
                f"JSON has no {text}, unlike the column {quote_text(name)}: write a .gpkg"
            )

    if types.is_dictionary(data_type):
        return _convert_column(name, column.dictionary_decode())
    if types.is_integer(data_type) or types.is_boolean(data_type):
        return list(column.to_pylist())
    if types.is_floating(data_type):
        if pc.is_inf(numbers := column.cast(pa.float64())).true_count:
            convert_non_finite("Infinity")
        if types.is_float32(data_type):  # the shortest decimal that identifies the value
            numbers = column.cast(pa.string()).cast(pa.float64())
        return list(pc.if_else(pc.is_nan(numbers), None, numbers).to_pylist())
    if types.is_timestamp(data_type):
        times = column.cast(pa.timestamp(data_type.unit, "UTC" if data_type.tz else None))
        return list(pc.replace_substring(convert_to_strings(times), " ", "T").to_pylist())
    strings = convert_to_strings(column).to_pylist()
    if types.is_nested(data_type) or isinstance(data_type, pa.JsonType):
        return [text and json.loads(text, parse_constant=convert_non_finite) for text in strings]
    return list(strings)
