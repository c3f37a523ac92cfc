"""Construction of the record batches that the writers take."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from gridscan.cli._arrow_buffers import wrap_numbers
from gridscan.cli._errors import CliError
from gridscan.cli.writers.metadata import update_column_metadata


def create_batch(names: Sequence[str], columns: Sequence[NDArray[Any]]) -> pa.RecordBatch:
    """Convert numpy columns to a record batch."""
    return pa.RecordBatch.from_arrays(list(map(_convert_column, columns)), list(names))


def _convert_column(column: NDArray[Any]) -> pa.Array:
    """Convert to native byte order, with one level of lists for each axis after the first."""
    if isinstance(column, pa.Array):  # The summary holds zoned times as an Arrow array.
        return column
    array = pa.array(column.astype(column.dtype.newbyteorder("=")).ravel())
    for size in reversed(column.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array


def append_columns(
    batches: Iterable[pa.RecordBatch],
    kept_columns: Sequence[int],
    added_columns: Mapping[str, NDArray[Any]],
    expected_row_count: int,
) -> Iterator[pa.RecordBatch]:
    """Yield `kept_columns` of each batch, followed by its slice of each of `added_columns`."""
    row_count = 0
    metadata = None
    for batch in batches:
        rows = slice(row_count, row_count + len(batch))
        row_count += len(batch)
        if row_count > expected_row_count:
            break
        labelled = batch.select(kept_columns)
        for name, values in added_columns.items():
            labelled = labelled.append_column(name, wrap_numbers(values[rows]))
        if metadata is None:
            metadata = update_column_metadata(labelled.schema, added_columns.keys())
        yield labelled.replace_schema_metadata(metadata or None)
    if row_count != expected_row_count:
        raise CliError("the input's row count changed while it was being clustered")
