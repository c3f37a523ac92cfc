"""Columns of durations, such as that of `--summary`, as numbers of seconds."""

import pyarrow as pa
import pyarrow.compute as pc

from gridscan.cli.readers.numbers import MISSING_VALUES, is_string_type

# The units of Arrow's durations, which text output appends. Others, such as "m", are ambiguous.
_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_DURATION = rf"^(?P<ticks>-?[0-9]+(?:\.[0-9]+)?) ?(?P<unit>{'|'.join(_TICKS_PER_SECOND)})$"


def convert_to_seconds(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray | None:
    """Convert durations, or text such as `920s`, to float64. None if `column` has other values."""
    if pa.types.is_duration(column.type):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, _TICKS_PER_SECOND[column.type.unit])
    if not is_string_type(column.type):
        return None
    cells = pc.utf8_trim_whitespace(column)
    cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING_VALUES)), None, cells)
    parts = pc.extract_regex(cells, _DURATION)
    if parts.null_count > cells.null_count:
        return None
    unit_indices = pc.index_in(pc.struct_field(parts, "unit"), pa.array(_TICKS_PER_SECOND))
    divisors = pc.take(pa.array(_TICKS_PER_SECOND.values()), unit_indices)
    return pc.divide(pc.struct_field(parts, "ticks").cast(pa.float64()), divisors)
