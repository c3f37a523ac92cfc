"""The conventions of pandas in Arrow schemas, handled without pandas, which is optional."""

import calendar
import json
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gridscan.cli._errors import CliError, quote_text

_PERIOD_TYPE_NAME = "pandas.period"
_WEEKDAYS = [day.name[:3] for day in calendar.Day]
# The numpy unit of each period frequency that has one. Before pandas 2.2, some were upper case.
_NUMPY_UNITS = {unit: unit for unit in ("M", "D", "h", "s", "ms", "us", "ns")} | {
    "min": "m", "H": "h", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns",
}  # fmt: skip


def get_index_names(schema: pa.Schema) -> set[str]:
    """Return the names of the columns that store the frame's index."""
    entries = (schema.pandas_metadata or {}).get("index_columns", [])
    return {entry for entry in entries if isinstance(entry, str)}


def update_pandas_metadata(
    metadata: dict[str, Any], schema: pa.Schema, added_names: Collection[str]
) -> None:
    """Update pandas' `metadata` for `schema`, whose columns `added_names` may replace others."""
    kept_names = set(schema.names).difference(added_names)
    metadata["index_columns"] = [
        entry
        for entry in metadata["index_columns"]
        if not isinstance(entry, str) or entry in kept_names
    ]
    # pandas casts all column names to the dtype of their level, which must now admit a string.
    levels = metadata.get("column_indexes", [])
    for level in levels:
        if level["pandas_type"] != "unicode":
            level.update(pandas_type="unicode", numpy_type="object", metadata={"encoding": "UTF-8"})
    metadata["columns"] = [
        entry
        for entry in metadata["columns"]
        if entry.get("field_name", entry["name"]) in kept_names
    ]
    for name in added_names:
        data_type = schema.field(name).type
        dtype = "float64" if data_type == pa.float64() else str(data_type)
        metadata["columns"].append(
            {
                "name": str((name, *[""] * (len(levels) - 1))) if len(levels) > 1 else name,
                "field_name": name,
                "pandas_type": dtype,
                "numpy_type": dtype,
                "metadata": None,
            }
        )


def get_period_frequency(field: pa.Field) -> str | None:
    """Return the frequency of a period column, or None for any other column."""
    # The type is an extension only where pandas has registered it.
    if getattr(field.type, "extension_name", None) == _PERIOD_TYPE_NAME:
        return str(field.type.freq)
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == _PERIOD_TYPE_NAME.encode():
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return None


def format_period_columns(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Replace the ordinals of each period column with text that `pandas.Period` parses."""
    for index, field in enumerate(batch.schema):
        if frequency := get_period_frequency(field):
            ordinals = batch.column(index).cast(pa.int64())
            text = _format_periods(ordinals.fill_null(0).to_numpy(), frequency)
            is_null = ordinals.is_null().to_numpy(zero_copy_only=False)
            batch = batch.set_column(index, field.name, pa.array(text, pa.string(), mask=is_null))
    return batch


def _format_periods(ordinals: NDArray[np.int64], frequency: str) -> Any:
    """Format `ordinals`, which count periods from 1970 in the base unit of `frequency`."""
    unit, _, anchor = re.sub(r"^\d+", "", frequency).partition("-")
    match unit:
        case "Y" | "A":
            return (1970 + ordinals).astype(str)
        case "Q":
            return (1970 + ordinals // 4).astype(str) + "Q" + (ordinals % 4 + 1).astype(str)
        case "W":
            # Week 0 ends on the anchor day, in the seven days from Sunday 1969-12-28.
            last_days = np.datetime64("1969-12-28") + np.timedelta64(1, "D") * (
                7 * ordinals + (_WEEKDAYS.index(anchor) + 1) % 7
            )
            return (last_days - np.timedelta64(6, "D")).astype(str) + "/" + last_days.astype(str)
        case "B":
            return np.busday_offset("1970-01-01", ordinals).astype(str)
        case _ if unit in _NUMPY_UNITS:
            times = ordinals.astype(f"datetime64[{_NUMPY_UNITS[unit]}]")
            return np.datetime_as_string(times, "m" if _NUMPY_UNITS[unit] == "h" else None)
    raise CliError(f"cannot format periods of frequency {quote_text(frequency)}: write a .parquet")
