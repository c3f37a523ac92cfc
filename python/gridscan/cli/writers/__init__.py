"""Table output. A writer takes record batches, and does not depend on their reader."""

import pkgutil
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import pyarrow as pa

from gridscan.cli import _formats
from gridscan.cli._dialect import Dialect
from gridscan.cli.writers.text import write_text


def write_table(
    file: BinaryIO, path: str, batches: Iterator[pa.RecordBatch], dialect: Dialect | None = None
) -> None:
    """Write one or more `batches` in the format of `path`. `dialect` is that of a text input."""
    first_batch = next(batches)
    batches = chain([first_batch], batches)
    if writer_name := _formats.get_output_format(path).value.writer:
        pkgutil.resolve_name(f"{__name__}.{writer_name}")(file, first_batch.schema, batches)
    else:
        write_text(file, path, first_batch.schema.names, batches, dialect)
