"""Parquet output."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from gridscan.cli._errors import CliError, quote_text


def write_parquet(
    file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch], **writer_options: Any
) -> None:
    """Write `batches` as one Parquet file. `writer_options` are those of `pq.ParquetWriter`."""
    for name, count in Counter(schema.names).items():
        if count > 1:
            raise CliError(
                f"Parquet needs distinct column names, but {quote_text(name)} is repeated"
            )
    with pq.ParquetWriter(file, schema, **writer_options) as writer:
        for batch in batches:
            writer.write_batch(batch)
