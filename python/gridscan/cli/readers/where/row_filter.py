"""`--where`: an SQL condition that polars evaluates.

A text column has no type of its own, so each reference to one is read as text, numbers or times,
according to what the condition does with it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from gridscan.cli import _columns
from gridscan.cli._errors import CliError, UsageError, quote_text
from gridscan.cli.readers.datetimes import matches_format, parse_datetimes, parse_times_of_day
from gridscan.cli.readers.durations import convert_to_seconds
from gridscan.cli.readers.where.syntax import (
    ColumnReference,
    ConditionError,
    Span,
    find_column_references,
    replace_spans,
)

type ColumnReader = Callable[[int], pa.Array | pa.ChunkedArray]
type NumberReader = Callable[[int, pa.ChunkedArray], pa.ChunkedArray | None]

_TIME_OF_DAY = r"([01]?\d|2[0-3]):\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?"
_ISO_TIME = re.compile(rf"\d{{4}}-\d\d?-\d\d?([T ]\d.*)?|{_TIME_OF_DAY}")
# The start of a date or a time of day in any format, including those that need `--time-format`.
_TIME_PREFIX = (
    r"^(\d{1,4}[-/]\d\d?[-/]\d{1,4}|\d\d?\.\d\d?\.\d{2,4}|\d{4}\.\d\d?\.\d\d?|\d\d?:\d\d"
    r"|\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4})(\D|$)"
)
_NONZERO_OFFSET = r":\d\d.*[+-][0:]*[1-9][\d:]*$"


class RowFilter:
    """A condition on the columns `names` of a table."""

    def __init__(self, condition: str, names: Sequence[str], time_format: str | None) -> None:
        self._flag = f"--where {quote_text(condition)}"
        self._names, self._time_format = names, time_format
        with self._translate_errors():
            # Without the parentheses, polars takes a stray last word for an alias.
            expression = pl.sql_expr(f"({condition})")
            if ".subplan(" in str(expression):  # A subquery could read another file.
                raise ConditionError("subqueries are not supported")
            self._references = find_column_references(condition, expression.meta.root_names())
        self._condition = condition
        try:
            self._index_by_name = {
                reference.name: _columns.resolve_column(names, reference.name)
                for reference in self._references
            }
        except CliError as error:
            raise CliError(f"{self._flag}: {error} (enclose text in single quotes)") from None
        if not self._references:
            raise UsageError(f"{self._flag} names no column")

    def find_rejected_rows(
        self, read_column: ColumnReader, parse_numbers: NumberReader
    ) -> NDArray[np.bool_]:
        """Return a mask of the rows for which the condition is false or null."""
        operands: dict[Span, pl.Series] = {}
        with self._translate_errors():
            columns = {
                index: _Column(
                    self._names[index],
                    read_column(index),
                    partial(parse_numbers, index),
                    self._time_format,
                )
                for index in set(self._index_by_name.values())
            }
            for reference in self._references:
                operands |= columns[self._index_by_name[reference.name]].get_operands(reference)
        types = dict.fromkeys(
            f"{quote_text(reference.name)} is {operands[reference.span].dtype}"
            for reference in self._references
        )
        with self._translate_errors(f" ({', '.join(types)})"):
            is_selected = _evaluate_condition(self._condition, operands)
        if is_selected.dtype != pl.Boolean:
            raise UsageError(f"{self._flag} must be true or false, but is {is_selected.dtype}")
        return ~is_selected.fill_null(False).to_numpy()

    @contextmanager
    def _translate_errors(self, suffix: str = "") -> Iterator[None]:
        try:
            yield
        except (ConditionError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            cause = str(error).partition("\n")[0]
            raise UsageError(f"{self._flag} is invalid: {cause}{suffix}") from error


class _Column:
    """A column of the input, in each type that a condition may need."""

    def __init__(
        self,
        name: str,
        stored: pa.Array | pa.ChunkedArray,
        parse_numbers: Callable[[pa.ChunkedArray], pa.ChunkedArray | None],
        time_format: str | None,
    ) -> None:
        self._name, self._stored, self._values = name, stored, _convert_to_series(stored)
        self._parse_numbers, self._time_format = parse_numbers, time_format

    def get_operands(self, reference: ColumnReference) -> dict[Span, pl.Series]:
        """Return the values of `reference`, and of the strings that it makes times, by span."""
        values = self._values
        if values.dtype == pl.String and not reference.requires_text:
            values = self._convert_text(reference)
        if reference.is_compared_with_number:
            if values.dtype == pl.Duration:
                values = _convert_to_series(convert_to_seconds(self._stored))
            elif values.dtype.is_temporal() or values.dtype == pl.String:
                raise ConditionError(
                    f"{quote_text(self._name)} is {values.dtype}, but is compared with a number: "
                    "enclose text and times in single quotes"
                )
        strings = reference.compared_strings if values.dtype.is_temporal() else {}
        times = {span: self._parse_literal(text, values) for span, text in strings.items()}
        return {reference.span: values, **times}

    def _convert_text(self, reference: ColumnReference) -> pl.Series:
        strings = reference.compared_strings.values()
        if not strings:
            if reference.accepts_times and self._resembles_times:
                return self._times
            return self._values if self._numbers is None else self._numbers
        if all(map(_ISO_TIME.fullmatch, strings)):
            return self._times
        if reference.is_ordered and self._resembles_times:
            remedy = "times: write them as '2024-02-01', '2024-02-01 15:04' or '15:04'"
        elif reference.is_ordered and self._numbers is not None and self._numbers.count():
            remedy = "numbers: compare it with a number, without quotes"
        else:
            return self._values
        raise ConditionError(f"{quote_text(self._name)} holds {remedy}{self._cast_hint}")

    @property
    def _cast_hint(self) -> str:
        return f'. To compare text, write CAST("{self._name}" AS TEXT)'

    @cached_property
    def _numbers(self) -> pl.Series | None:
        numbers = self._parse_numbers(self._stored)
        numbers = convert_to_seconds(self._stored) if numbers is None else numbers
        return None if numbers is None else _convert_to_series(numbers)

    @cached_property
    def _resembles_times(self) -> bool:
        matches = self._values.str.contains(_TIME_PREFIX)
        # A format such as %s matches any column of numbers.
        return 2 * matches.sum() > matches.count() or (
            self._has_time_format and self._numbers is None
        )

    @property
    def _has_time_format(self) -> bool:
        return self._time_format is not None and matches_format(self._values, self._time_format)

    @cached_property
    def _times(self) -> pl.Series:
        try:
            return _parse_times(
                self._name, self._values, self._time_format if self._has_time_format else None
            )
        except CliError as error:
            raise CliError(f"--where compares times, but {error}{self._cast_hint}") from None

    def _parse_literal(self, text: str, times: pl.Series) -> pl.Series:
        """Parse `text` as one value that is comparable with `times`."""
        error = ConditionError(
            f"{quote_text(text)} is not comparable with {quote_text(self._name)}, which is "
            f"{times.dtype}: write a time as '2024-02-01', '2024-02-01 15:04' or '15:04'"
        )
        if not _ISO_TIME.fullmatch(text):
            raise error
        try:
            literal = _parse_times(self._name, pl.Series([text]), None)
        except CliError:
            raise error from None
        if (literal.dtype == pl.Time) != (times.dtype == pl.Time) or times.dtype == pl.Duration:
            raise error
        zone = getattr(times.dtype, "time_zone", None)
        if getattr(literal.dtype, "time_zone", None):
            if zone is None:
                raise ConditionError(
                    f"{quote_text(text)} has a UTC offset, but {quote_text(self._name)} has none"
                )
            return literal.dt.convert_time_zone(zone)
        if self._values.dtype == pl.String and zone and self._has_nonzero_offsets:
            raise ConditionError(
                f"{quote_text(self._name)} has UTC offsets, but {quote_text(text)} has none: "
                "write it as '2024-02-01 15:04+01:00'"
            )
        return literal if zone is None else literal.dt.replace_time_zone(zone)

    @property
    def _has_nonzero_offsets(self) -> bool:
        return self._values.str.contains(_NONZERO_OFFSET).any()


def _parse_times(name: str, cells: pl.Series, time_format: str | None) -> pl.Series:
    if time_format is None and (times_of_day := parse_times_of_day(cells)) is not None:
        return times_of_day
    return pl.Series(parse_datetimes(name, cells, time_format)[0])


def _evaluate_condition(condition: str, operands: dict[Span, pl.Series]) -> pl.Series:
    """Evaluate `condition`, with each span replaced by a column or a single value."""
    names = {span: f"operand {index}" for index, span in enumerate(operands, 1)}
    sql = replace_spans(condition, {span: f'"{name}"' for span, name in names.items()})
    frame = pl.select(
        (pl.lit(values).first() if len(values) == 1 else pl.lit(values)).alias(names[span])
        for span, values in operands.items()
    )
    try:
        # Unlike `select`, this broadcasts an aggregate to every row.
        return frame.with_columns(pl.sql_expr(f"({sql})").alias(""))[""]
    except pl.exceptions.PolarsError:
        # Only a query knows the schema, and so can compare a computed time with a string.
        values = frame.sql(f"select ({sql}) from self").to_series()
    return values if len(values) == len(frame) else values.new_from_index(0, len(frame))


def _convert_to_series(column: pa.Array | pa.ChunkedArray) -> pl.Series:
    series = pl.Series(column)
    if series.dtype == pl.String:
        return series.str.strip_chars().replace("", None)
    if series.dtype.is_float():
        return series.fill_nan(None)  # polars orders NaN above every number.
    if series.dtype.is_integer():  # Arithmetic in a narrow or unsigned type would wrap around.
        return series.cast(pl.Int128 if series.dtype == pl.UInt64 else pl.Int64)
    return series
