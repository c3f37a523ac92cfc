"""Table output. A writer takes record batches, and does not depend on their reader."""

from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

import pyarrow as pa

from gridscan.cli import _formats
from gridscan.cli._dialect import Dialect
from gridscan.cli._formats import Format
from gridscan.cli.writers.feather import write_feather
from gridscan.cli.writers.npy import convert_to_columns, write_npy
from gridscan.cli.writers.text import write_text


def write_table(
    file: BinaryIO, path: str, batches: Iterator[pa.RecordBatch], dialect: Dialect | None = None
) -> None:
    """Write one or more `batches` in the format of `path`. `dialect` is that of a text input."""
    first_batch = next(batches)
    batches = chain([first_batch], batches)
    match _formats.get_output_format(path):
        case Format.PARQUET:
            from gridscan.cli.writers.parquet import write_parquet

            write_parquet(file, first_batch.schema, batches)
        case Format.FEATHER:
            write_feather(file, first_batch.schema, batches)
        case Format.NPY:
            write_npy(file, batches)
        case Format.WORKBOOK:
            from gridscan.cli.writers.workbook import iter_rows, write_workbook

            write_workbook(file, first_batch.schema.names, iter_rows(batches))
        case Format.PLY:
            from gridscan.cli.writers.ply import write_ply

            write_ply(file, convert_to_columns(batches))
        case Format.PCD:
            from gridscan.cli.writers.pcd import write_pcd

            write_pcd(file, convert_to_columns(batches))
        case _:
            write_text(file, path, first_batch.schema.names, batches, dialect)
