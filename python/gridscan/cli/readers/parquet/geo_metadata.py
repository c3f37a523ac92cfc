"""The GeoParquet metadata of a table that is stored in several files."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gridscan.cli._errors import CliError
from gridscan.cli._geometry_column import GEO_KEY, find_geometry_column, parse_crs


def validate_common_crs(paths: Sequence[str], schemas: Sequence[pa.Schema]) -> None:
    """Raise `CliError` if the geometry has another CRS in one file than in an earlier one."""
    columns = zip(paths, map(find_geometry_column, schemas), strict=True)
    stored = [(path, column.crs) for path, column in columns if column is not None]
    for path, crs in stored[1:]:
        first_path, first_crs = stored[0]
        if crs != first_crs and parse_crs(crs) != parse_crs(first_crs):
            raise CliError(f"{path} has another coordinate reference system than {first_path}")


def merge_geo_metadata(schemas: Sequence[pa.Schema]) -> list[pa.Schema]:
    """Give each schema the bounding box and the geometry types of all `schemas`."""
    try:
        descriptions = [json.loads(schema.metadata[GEO_KEY]) for schema in schemas]
        for name in descriptions[0]["columns"]:
            _merge_columns([description["columns"][name] for description in descriptions])
    except KeyError, TypeError, ValueError:
        return list(schemas)  # The key is absent or another program's.
    return [
        schema.with_metadata(schema.metadata | {GEO_KEY: json.dumps(description, sort_keys=True)})
        for schema, description in zip(schemas, descriptions, strict=True)
    ]


def _merge_columns(columns: list[dict[str, Any]]) -> None:
    boxes = [column.pop("bbox", []) for column in columns]
    types = [column.get("geometry_types", []) for column in columns]
    # An empty list of types means that they are unknown.
    merged: dict[str, Any] = {"geometry_types": sorted(set().union(*types)) if all(types) else []}
    if len(set(map(len, boxes))) == 1 and boxes[0]:
        lower, upper = np.hsplit(np.array(boxes), 2)
        if (lower <= upper).all():  # Otherwise a box crosses the antimeridian.
            merged["bbox"] = [*lower.min(axis=0).tolist(), *upper.max(axis=0).tolist()]
    for column in columns:
        column.update(merged)
