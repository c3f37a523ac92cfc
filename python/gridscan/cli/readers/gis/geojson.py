"""A GeoJSON file. GDAL provides the table, and the JSON document the values that GDAL alters."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import shapely

from gridscan.cli import _formats
from gridscan.cli._errors import CliError, UsageError
from gridscan.cli._formats import Format
from gridscan.cli._geometry_column import decode_geometries
from gridscan.cli._options import Options
from gridscan.cli.readers.base import AddedColumns
from gridscan.cli.readers.gis.reader import GisReader, Layer, read_layer
from gridscan.cli.writers import geojson
from gridscan.cli.writers.feature_table import find_unused_name
from gridscan.cli.writers.geojson import JsonObject

_VALUE_START = re.compile(r"[^\s\x1e]")  # 0x1E precedes each value of a JSON text sequence.


class GeoJsonReader(GisReader):
    """GeoJSON output is the input's document, with the label as one more property."""

    def load_layer(self, options: Options) -> Layer:
        self._collection = _load_collection(options.input)
        features = self._collection["features"]
        # Otherwise GDAL parses and reformats the text that resembles a date.
        layer = read_layer(options.input, DATE_AS_STRING="YES")
        if len(layer.ids) != len(features):
            raise ValueError(f"only {len(layer.ids):,} of its {len(features):,} features are valid")
        properties = [feature.get("properties") or {} for feature in features]
        table = layer.attributes
        for index, name in enumerate(table.column_names):
            values = [row.get(name) for row in properties]
            if not _has_values(table.column(index), values):
                table = table.set_column(index, name, _convert_values(values))
        if "id" in table.column_names and not any("id" in row for row in properties):
            table = table.drop_columns("id")  # GDAL's copy of the identifiers that are text
        ids = [feature.get("id") for feature in features]
        if any(feature_id is not None for feature_id in ids) and ids != [
            row.get("id") for row in properties
        ]:
            column = _convert_values(ids)
            table = table.add_column(0, find_unused_name("id", table.column_names), column)
            if column.type == pa.int64() and len(column.drop_null().unique()) == len(column):
                self.id_name = table.column_names[0]
        return layer._replace(attributes=table)

    def iter_batches(self, typed: bool) -> Iterator[pa.RecordBatch]:
        for row, feature in enumerate(self._collection["features"]):
            self._validate_dimensions(row, feature)
        return super().iter_batches(typed)

    def copies_geometry(self, path: str) -> bool:
        return self.geometry is not None and _formats.get_output_format(path) is Format.GEOJSON

    def write_labelled(self, file: BinaryIO, path: str, added: AddedColumns) -> None:
        if not self.copies_geometry(path) or self.geometry is None:
            return super().write_labelled(file, path, added)
        batches = self.scan_columns([self.geometry.column_index])
        stored = np.concatenate([decode_geometries(cells) for (cells,) in batches])
        converted = geojson.convert_geometries(stored, self.geometry.resolve_crs(self.options))
        is_changed = ~shapely.equals_identical(stored, converted) & shapely.is_geometry(stored)
        replaced_names = [self.names[index] for index in self.find_replaced_columns()]
        collection, features = self._collection, self._collection["features"]
        for row in np.flatnonzero(is_changed).tolist():
            self._validate_dimensions(row, features[row])
            features[row]["geometry"] = json.loads(shapely.to_geojson(converted[row]))
            features[row].pop("bbox", None)
            collection.pop("bbox", None)
        collection.pop("crs", None)
        # JSON has null in place of NaN.
        columns = (np.ma.masked_invalid(values).tolist() for values in added.arrays.values())
        for feature, *values in zip(features, *columns, strict=True):
            properties = feature["properties"] = feature.get("properties") or {}
            for name in replaced_names:
                properties.pop(name, None)
            properties.update(zip(added.arrays, values, strict=True))
        geojson.write_collection(file, collection, features)

    def _validate_dimensions(self, row: int, feature: JsonObject) -> None:
        """Reject a position with values after x, y and z, which GDAL omits."""
        position = (feature.get("geometry") or {}).get("coordinates") or []
        while position and isinstance(position[0], list):
            position = position[0]
        if len(position) > 3:
            raise CliError(
                f"row {row + 1} has {len(position)} coordinates, and only GeoJSON in WGS 84 keeps "
                "more than 3: write a .geojson, or pass --labels-only"
            )


def _load_collection(path: str) -> JsonObject:
    """Load a FeatureCollection, or a sequence of features as one."""
    text = Path(path).read_text("utf-8-sig")
    decoder, values, end = json.JSONDecoder(strict=False), [], 0
    while match := _VALUE_START.search(text, end):
        value, end = decoder.raw_decode(text, match.start())
        values.append(value)
    match values:
        case []:
            raise ValueError("it is empty")
        case [{"type": "FeatureCollection", "features": list()} as collection]:
            pass
        case _:
            collection = {"type": "FeatureCollection", "features": values}
    if not all(map(_is_feature, collection["features"])):
        raise UsageError(
            f"cannot read {path}, JSON that is not GeoJSON: save the table as CSV or Parquet"
        )
    return dict(collection)


def _is_feature(value: object) -> bool:
    return (
        isinstance(value, dict)
        and value.get("type") == "Feature"
        and all(isinstance(value.get(key) or {}, dict) for key in ("properties", "geometry"))
    )


def _has_values(column: pa.ChunkedArray, values: list[Any]) -> bool:
    """Whether `column` equals `values`. GDAL converts mixed types to one, even with loss."""
    return all(
        stored == value and isinstance(stored, bool) == isinstance(value, bool)
        for stored, value in zip(column.to_pylist(), values, strict=True)
        if value == value  # not NaN
    )


def _convert_values(values: list[Any]) -> pa.Array:
    """Convert to int64 if possible, else to text, with JSON for a value that is not a string."""
    types = {type(value) for value in values if value is not None}
    if types == {int} and all(abs(value or 0) < 2**63 for value in values):
        return pa.array(values, pa.int64())
    strings = [
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for value in values
    ]
    return pa.array(strings, pa.string()).cast(pa.string() if str in types else pa.json_())
