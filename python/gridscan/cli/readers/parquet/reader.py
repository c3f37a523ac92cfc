"""One or more Parquet files as a table."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from gridscan.cli import _formats
from gridscan.cli._errors import CliError, quote_text, translate_read_errors
from gridscan.cli._formats import Format
from gridscan.cli._options import Options
from gridscan.cli.readers.base import AddedColumns
from gridscan.cli.readers.parquet import directory, geo_metadata, types
from gridscan.cli.readers.typed import TypedTableReader
from gridscan.cli.writers.metadata import COLUMN_METADATA_KEYS
from gridscan.cli.writers.parquet import write_parquet


class ParquetReader(TypedTableReader):
    """The files are concatenated by column name, and `name=value` directories become columns."""

    def __init__(self, options: Options) -> None:
        types.register_geometry_type()
        self._paths = [options.input]
        self._partition_columns: dict[str, pa.Array] = {}
        if os.path.isdir(options.input):
            directory.validate_output_paths(options.input, options.output_paths)
            with translate_read_errors(options.input):
                self._paths = directory.list_data_files(options.input)
            self._partition_columns = directory.parse_partition_columns(options.input, self._paths)
        self._int96_unit = "ns"
        self._footers, self._file_schemas = self._read_footers()
        if self._has_int96_beyond_nanosecond_range():
            self._int96_unit = "us"
            self._footers, self._file_schemas = self._read_footers()
        if len(self._paths) > 1:
            geo_metadata.validate_common_crs(self._paths, self._file_schemas)
            self._file_schemas = geo_metadata.merge_geo_metadata(self._file_schemas)
        super().__init__(options, self._merge_schemas(options.input))

    def get_key_names(self) -> set[str]:
        return super().get_key_names() | self._partition_columns.keys()

    def read_batches(self, names: list[str] | None, row_count: int) -> Iterator[pa.RecordBatch]:
        schema = self.schema if names is None else pa.schema(map(self.schema.field, names))
        for file_index, path in enumerate(self._paths):
            with _open_parquet(path, self._int96_unit, self._footers[file_index]) as file:
                # The footer's total row count may be wrong, so only the row groups are trusted.
                if not file.num_row_groups:
                    continue
                for batch in file.iter_batches(row_count, columns=names):
                    yield self._conform_batch(batch, schema, file_index)

    def write_labelled(self, file: BinaryIO, path: str, added: AddedColumns) -> None:
        output_format = _formats.get_output_format(path)
        if output_format in (Format.PARQUET, Format.FEATHER):
            self._validate_metadata()
        if output_format is not Format.PARQUET:
            return super().write_labelled(file, path, added)
        writer_options = types.choose_writer_options(self._footers[0])
        replaced_names = [self.names[index] for index in self.find_replaced_columns()]
        for footer, schema in zip(self._footers, self._file_schemas, strict=True):
            types.validate_logical_types(footer, schema, replaced_names, writer_options)
        batches = self.iter_labelled_batches(added, typed=True)
        first_batch = next(batches)
        write_parquet(file, first_batch.schema, chain([first_batch], batches), **writer_options)

    def _read_footers(self) -> tuple[list[pq.FileMetaData], list[pa.Schema]]:
        footers, schemas = [], []
        for path in self._paths:
            with _open_parquet(path, self._int96_unit) as file:
                # The footer may have keys that were added after the Arrow schema was stored.
                metadata = (file.metadata.metadata or {}) | (file.schema_arrow.metadata or {})
                metadata.pop(b"ARROW:schema", None)
                footers.append(file.metadata)
                schemas.append(file.schema_arrow.with_metadata(metadata))
        return footers, schemas

    def _has_int96_beyond_nanosecond_range(self) -> bool:
        inexact_units: dict[str, str] = {}
        for path, footer in zip(self._paths, self._footers, strict=True):
            if columns := [leaf.path for leaf in footer.schema if leaf.physical_type == "INT96"]:
                with _open_parquet(path, "ns") as ns_file, _open_parquet(path, "ms") as ms_file:
                    for index in range(footer.num_row_groups):
                        inexact_units |= types.find_inexact_int96_units(
                            ns_file.read_row_group(index, columns),
                            ms_file.read_row_group(index, columns),
                        )
        if len(inexact_units) > 1:
            raise CliError(
                f"the INT96 column {quote_text(inexact_units['ns'])} has dates outside the years "
                f"1677 to 2262, and {quote_text(inexact_units['us'])} has nanoseconds: "
                "no Arrow time unit holds both"
            )
        return "ns" in inexact_units

    def _merge_schemas(self, input_path: str) -> pa.Schema:
        schema, *other_schemas = self._file_schemas
        if not all(map(schema.equals, other_schemas)):
            try:
                schema = pa.unify_schemas(self._file_schemas, promote_options="permissive")
            except pa.ArrowException as error:
                raise CliError(f"the files in {input_path} are incompatible: {error}") from error
            common_names = set.intersection(*(set(other.names) for other in self._file_schemas))
            schema = pa.schema(
                field if field.name in common_names else field.with_nullable(True)
                for field in schema
            )
        for name, values in self._partition_columns.items():
            if name not in schema.names:
                schema = schema.append(pa.field(name, values.type))
        metadata: dict[bytes, bytes] = {}
        for file_schema in self._file_schemas:
            metadata = (file_schema.metadata or {}) | metadata
        return schema.with_metadata(metadata)

    def _validate_metadata(self) -> None:
        """Raise `CliError` if one output file cannot hold the metadata of all input files."""
        merged_metadata = self.schema.metadata
        for path, schema in zip(self._paths, self._file_schemas, strict=True):
            for key, value in (schema.metadata or {}).items():
                if key not in COLUMN_METADATA_KEYS and value != merged_metadata[key]:
                    raise CliError(
                        f"the metadata {quote_text(key.decode(errors='replace'))} of {path} "
                        "differs from that of an earlier file, and the output can keep only one: "
                        "write a .csv"
                    )

    def _conform_batch(
        self, batch: pa.RecordBatch, schema: pa.Schema, file_index: int
    ) -> pa.RecordBatch:
        """Give `batch` the fields of `schema`, adding partition values and nulls as needed."""
        if batch.schema.equals(schema):
            return batch.replace_schema_metadata(schema.metadata)
        stored_columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        columns = []
        for field in schema:
            if field.name in stored_columns:
                column = stored_columns[field.name]
            elif field.name in self._partition_columns:
                column = pa.repeat(self._partition_columns[field.name][file_index], len(batch))
            else:
                column = pa.nulls(len(batch), field.type)
            columns.append(column.cast(field.type))
        return pa.RecordBatch.from_arrays(columns, schema=schema)


@contextmanager
def _open_parquet(
    path: str, int96_unit: str, footer: pq.FileMetaData | None = None
) -> Iterator[pq.ParquetFile]:
    # Python opens the file, since pyarrow would interpret some paths as URIs.
    with translate_read_errors(path, pa.ArrowException), open(path, "rb") as file:
        yield pq.ParquetFile(file, metadata=footer, coerce_int96_timestamp_unit=int96_unit)
