"""Output of a table with geometry, in any format."""

import json
from pathlib import PurePath
from typing import Any

import pyarrow as pa
import shapely

from gridscan.cli import _formats
from gridscan.cli._atomic_files import AtomicFiles
from gridscan.cli._formats import Format
from gridscan.cli.writers import write_table
from gridscan.cli.writers.feature_table import Features, find_unused_name


def write_features(files: AtomicFiles, path: str, features: Features) -> None:
    """Write a GIS layer, GeoParquet or its Feather equivalent, or else a table with WKT."""
    output_format = _formats.get_output_format(path)
    table = features.attributes.replace_schema_metadata(None)
    name = find_unused_name(features.geometry_name, table.column_names)
    if output_format in _formats.GIS_FORMATS:
        from gridscan.cli.writers.gis import write_layer

        layer = features.layer or PurePath(path).stem
        return write_layer(files, path, features._replace(geometry_name=name, layer=layer))
    index = table.num_columns - 1 if features.has_label_column else table.num_columns
    if output_format in (Format.PARQUET, Format.FEATHER):
        table = table.add_column(index, name, features.encode_wkb())
        table = table.replace_schema_metadata({"geo": json.dumps(_describe(features, name))})
    else:
        text = shapely.to_wkt(features.geometries, rounding_precision=-1)
        table = table.add_column(index, name, pa.array(text, pa.string()))
    empty_batch = pa.RecordBatch.from_pylist([], table.schema)
    with files.open(path) as file:
        write_table(file, path, iter(table.to_batches() or [empty_batch]))


def _describe(features: Features, geometry_name: str) -> dict[str, Any]:
    """Return the GeoParquet metadata."""
    column = {
        "encoding": "WKB",
        "geometry_types": features.list_geometry_types(),
        "crs": None if features.crs is None else features.crs.to_json_dict(),
    }
    return {"version": "1.1.0", "primary_column": geometry_name, "columns": {geometry_name: column}}
