"""`--where`: an SQL expression that polars parses and evaluates."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from gridscan.cli import _columns
from gridscan.cli._errors import CliError, UsageError, quote_text


class RowFilter:
    """A condition on the columns `names` of a table."""

    def __init__(self, condition: str, names: Sequence[str]) -> None:
        self._flag = f"--where {quote_text(condition)}"
        # Without the parentheses, polars takes a stray last word for an alias.
        self._sql = f"({condition})"
        with self._translate_errors():
            self._expression = pl.sql_expr(self._sql)
        if ".subplan(" in str(self._expression):  # A subquery could read another file.
            raise UsageError(f"{self._flag} is invalid: subqueries are not supported")
        try:
            self._index_by_name = {
                name: _columns.resolve_column(names, name)
                for name in self._expression.meta.root_names()
            }
        except CliError as error:
            raise CliError(f"{self._flag}: {error} (enclose text in single quotes)") from None
        if not self._index_by_name:
            raise UsageError(f"{self._flag} names no column")

    def find_rejected_rows(
        self, read_column: Callable[[int], pa.Array | pa.ChunkedArray]
    ) -> NDArray[np.bool_]:
        """Return a mask of the rows for which the condition is false or null."""
        columns = {name: read_column(index) for name, index in self._index_by_name.items()}
        with self._translate_errors():
            frame = pl.DataFrame([_convert_column(*item) for item in columns.items()])
        types = ", ".join(f"{quote_text(name)} is {dtype}" for name, dtype in frame.schema.items())
        with self._translate_errors(f" ({types})"):
            is_selected = self._evaluate_condition(frame)
        if is_selected.dtype != pl.Boolean:
            raise UsageError(f"{self._flag} must be true or false, but is {is_selected.dtype}")
        return ~is_selected.fill_null(False).to_numpy()

    def _evaluate_condition(self, frame: pl.DataFrame) -> pl.Series:
        try:
            # Unlike `select`, this broadcasts an aggregate to every row.
            return frame.with_columns(self._expression.alias(""))[""]
        except pl.exceptions.PolarsError:
            if not any(dtype.is_temporal() for dtype in frame.dtypes):
                raise
        # Only a query knows the schema, and so parses a string that is compared with a time.
        values = frame.sql(f"select {self._sql} from self").to_series()
        return values if len(values) == len(frame) else values.new_from_index(0, len(frame))

    @contextmanager
    def _translate_errors(self, suffix: str = "") -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            cause = str(error).partition("\n")[0]
            raise UsageError(f"{self._flag} is invalid: {cause}{suffix}") from error


def _convert_column(name: str, column: pa.Array | pa.ChunkedArray) -> pl.Series:
    series = pl.Series(name, column)
    if series.dtype.is_float():
        return series.fill_nan(None)  # polars orders NaN above every number.
    if series.dtype.is_integer():  # Arithmetic in a narrow or unsigned type would wrap around.
        return series.cast(pl.Int128 if series.dtype == pl.UInt64 else pl.Int64)
    return series
