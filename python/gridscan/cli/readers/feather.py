"""Arrow IPC files (Feather) and streams."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from gridscan.cli._errors import translate_read_errors
from gridscan.cli._options import Options
from gridscan.cli.readers.typed import TypedTableReader

_FILE_SIGNATURE = b"ARROW1"
_VERSION_1_SIGNATURE = b"FEA1"


class FeatherReader(TypedTableReader):
    """Reads one stored record batch at a time."""

    def __init__(self, options: Options) -> None:
        with _open_batches(options.input) as (schema, _):
            super().__init__(
                options, pa.schema(map(_replace_view_dictionary, schema), schema.metadata)
            )

    def read_batches(self, names: list[str] | None, row_count: int) -> Iterator[pa.RecordBatch]:
        with _open_batches(self.options.input) as (_, batches):
            for batch in batches:
                batch.validate(full=True)  # IPC buffers are used as stored, without decoding.
                # `from_arrays` casts each column to its type in `self.schema`.
                batch = pa.RecordBatch.from_arrays(batch.columns, schema=self.schema)
                for start in range(0, len(batch), row_count):
                    yield batch.slice(start, row_count)


def _replace_view_dictionary(field: pa.Field) -> pa.Field:
    """Replace polars' dictionary of string views, which pyarrow cannot write, with strings."""
    data_type = field.type
    if pa.types.is_dictionary(data_type) and pa.types.is_string_view(data_type.value_type):
        return field.with_type(
            pa.dictionary(data_type.index_type, pa.large_string(), data_type.ordered)
        )
    return field


@contextmanager
def _open_batches(path: str) -> Iterator[tuple[pa.Schema, Any]]:
    """Yield the schema and an iterable of the record batches."""
    with translate_read_errors(path, pa.ArrowException), open(path, "rb") as file:
        signature = file.peek(len(_FILE_SIGNATURE))
        if signature.startswith(_FILE_SIGNATURE):
            reader = pa.ipc.open_file(file)
            # The output has the footer's metadata in its schema, as Parquet does.
            schema = reader.schema
            schema = schema.with_metadata((reader.metadata or {}) | (schema.metadata or {}))
            yield schema, map(reader.get_batch, range(reader.num_record_batches))
        elif signature.startswith(_VERSION_1_SIGNATURE):
            from pyarrow import feather

            table = feather.read_table(file)
            yield table.schema, table.to_batches()
        else:
            reader = pa.ipc.open_stream(file)
            yield reader.schema, reader
