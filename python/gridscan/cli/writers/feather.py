"""Arrow IPC (Feather) output."""

from collections.abc import Iterable
from typing import BinaryIO

import pyarrow as pa


def write_feather(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write `batches` as one IPC file, with Feather's default compression."""
    options = pa.ipc.IpcWriteOptions(compression="lz4", unify_dictionaries=True)
    with pa.ipc.new_file(file, schema, options=options) as writer:
        if any(map(_contains_dictionary, schema.types)):
            # A file has one dictionary for each field, so all batches are unified first.
            writer.write_table(pa.Table.from_batches(batches, schema))
        else:
            for batch in batches:
                writer.write_batch(batch)


def _contains_dictionary(data_type: pa.DataType) -> bool:
    children = (data_type.field(index).type for index in range(data_type.num_fields))
    return pa.types.is_dictionary(data_type) or any(map(_contains_dictionary, children))
