"""Schema metadata that lists the columns, and so must list the added columns too."""

import json
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from gridscan.cli import _pandas
from gridscan.cli._errors import CliError

SPARK_KEY = b"org.apache.spark.sql.parquet.row.metadata"

_SPARK_TYPES = {pa.int32(): "integer", pa.int64(): "long", pa.float64(): "double"}


def update_column_metadata(schema: pa.Schema, added_names: Collection[str]) -> dict[bytes, bytes]:
    """Return the metadata of `schema`, whose columns `added_names` may replace others."""
    metadata = dict(schema.metadata or {})
    for key in metadata.keys() & _UPDATERS.keys():
        try:
            description = json.loads(metadata[key])
            _UPDATERS[key](description, schema, added_names)
        except (KeyError, TypeError, ValueError) as error:
            raise CliError(f"the input's {key.decode()} metadata is malformed: {error}") from error
        metadata[key] = json.dumps(description).encode()
    return metadata


def _update_spark_metadata(
    description: dict[str, Any], schema: pa.Schema, added_names: Collection[str]
) -> None:
    """Add the new columns of `schema` to `description`: Spark reads only those it lists."""
    fields = {
        field["name"]: field for field in description["fields"] if field["name"] not in added_names
    }
    description["fields"] = [fields[name] for name in schema.names if name in fields]
    # The added columns, and the partition columns of a directory.
    for field in schema:
        if field.name not in fields:
            spark_type = _SPARK_TYPES.get(field.type, "string")
            description["fields"].append(
                {"name": field.name, "type": spark_type, "nullable": True, "metadata": {}}
            )


_UPDATERS = {
    b"pandas": _pandas.update_pandas_metadata,
    SPARK_KEY: _update_spark_metadata,
}
COLUMN_METADATA_KEYS = _UPDATERS.keys()
