"""Parsing of string columns as numbers."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gridscan.cli._arrow_buffers import create_strings
from gridscan.cli._errors import CliError, quote_text
from gridscan.cli.writers.strings import concatenate_strings

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING_VALUES = ("", "na", "n/a", "<na>", "null", "none", *_SPREADSHEET_ERRORS)
UNAMBIGUOUS_GROUP_SEPARATORS = (
    "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
)

_NUMBER = r"(?i)^[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|nan|inf|infinity)$"
_LEADING_GROUP = r"^\s*[+\-\x{2212}]?[1-9][0-9]{0,2}"
_FULLWIDTH = r"[\-\x{ff0b}\x{ff0d}\x{ff0e}\x{ff10}-\x{ff19}]"  # signs, the point and digits
_SEPARATOR_BY_NAME = {"point": ".", "comma": ","}
_OTHER_SEPARATOR = {".": ",", ",": "."}


class NumberParseError(Exception):
    """The cell at the index `row` is neither a number nor a missing value."""

    def __init__(self, row: int) -> None:
        self.row = row


class NumberParser:
    """Parses numbers with the decimal separator of `--decimal`, or else of the first fractions."""

    def __init__(self, decimal: str | None, default_decimal_separator: str) -> None:
        """`default_decimal_separator` is the one that the cell separator implies, or ""."""
        self.decimal_separator = None if decimal is None else _SEPARATOR_BY_NAME[decimal]
        self._default_decimal_separator = default_decimal_separator
        # Whether the other of "." and "," is known to separate thousands.
        self._has_digit_groups = decimal is not None
        # In a comma-separated file, "5 123" may be parts of the two cells "0,5 123,5".
        has_space_groups = decimal is not None or default_decimal_separator != "."
        self._group_separators = UNAMBIGUOUS_GROUP_SEPARATORS + (" " if has_space_groups else "")

    def detect_decimal_separator(self, columns: Sequence[pa.Array]) -> None:
        """Set `decimal_separator` from these string columns, unless it is set or they lack one."""
        if self.decimal_separator is not None or not columns:
            return
        cells = pa.chunked_array([column.cast(pa.string()) for column in columns])
        cells = _filter_cells(cells, "[.,]")
        fractions_by_separator = {
            separator: _filter_cells(cells, rf"^[^.,]*[{separator}][0-9][^.,]*$")
            for separator in ".,"
        }
        separator, fractions = max(fractions_by_separator.items(), key=lambda item: len(item[1]))
        if len(_filter_cells(fractions, _get_grouped_pattern(separator))) < len(fractions):
            self.decimal_separator = separator
            self._detect_digit_groups(cells)
            return
        # Each fraction, if there is any, may be an integer with a thousands separator.
        for group_separator in ".,":
            if _has_digit_groups(cells, group_separator):
                self.decimal_separator = _OTHER_SEPARATOR[group_separator]
                self._has_digit_groups = True
                return
        if len(fractions) == 0:
            return
        if self._is_ambiguous(separator, columns):
            raise CliError(
                f"{quote_text(fractions[0].as_py())} may have a decimal separator or a thousands "
                "separator: pass --decimal point or --decimal comma"
            )
        self.decimal_separator = separator

    def parse(self, cells: pa.Array) -> pa.Array:
        """Parse `cells` as float64, with null for a missing value."""
        if self.decimal_separator != ",":
            try:
                return cells.cast(pa.float64())
            except pa.ArrowInvalid:
                pass  # Most tables need no normalization, which is slower than the cast.
        cells = self.normalize(cells)
        try:
            return cells.cast(pa.float64())
        except pa.ArrowInvalid:
            is_number = pc.match_substring_regex(cells, _NUMBER)
            raise NumberParseError(pc.index(is_number, False).as_py()) from None

    def normalize(self, cells: pa.Array) -> pa.Array:
        """Convert `cells` to pyarrow's number syntax, with null for a missing value."""
        cells = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\N{MINUS SIGN}", "-")
        is_missing = pc.is_in(pc.ascii_lower(cells), create_strings(MISSING_VALUES))
        cells = pc.if_else(is_missing, pa.nulls(1, cells.type)[0], cells)
        other_separator = _OTHER_SEPARATOR[self.decimal_separator or "."]
        content = concatenate_strings(_get_valid_strings(cells))
        if pc.string_is_ascii(content).false_count:
            # NFKC would also turn the exponent of "10²" into a digit.
            is_fullwidth = pc.match_substring_regex(cells, f"^{_FULLWIDTH}+$")
            cells = pc.if_else(is_fullwidth, pc.utf8_normalize(cells, "NFKC"), cells)
        if pc.ends_with(cells, "-").true_count:
            cells = pc.replace_substring_regex(cells, "^([0-9].*)-$", r"-\1")
        if pc.match_substring_regex(content, f"[{self._group_separators}]").true_count:
            cells = _remove_group_separators(cells, self._group_separators)
        if pc.match_substring(content, other_separator).true_count:
            self._detect_digit_groups(cells)
            if self._has_digit_groups:
                cells = _remove_group_separators(cells, other_separator)
            # A remaining "." must not be parsed as a decimal separator.
            cells = pc.replace_substring(cells, other_separator, "?")
        return pc.replace_substring(cells, ",", ".") if self.decimal_separator == "," else cells

    def _detect_digit_groups(self, cells: pa.Array | pa.ChunkedArray) -> None:
        if self.decimal_separator is not None and not self._has_digit_groups:
            group_separator = _OTHER_SEPARATOR[self.decimal_separator]
            self._has_digit_groups = _has_digit_groups(cells, group_separator)

    def _is_ambiguous(self, separator: str, columns: Sequence[pa.Array]) -> bool:
        """Whether `separator`, which always precedes three digits, may separate thousands."""
        if self._default_decimal_separator or separator == ",":
            return separator != self._default_decimal_separator
        # Without a default, a point is ambiguous only in a column such as 987, 1.234.
        return any(
            all(
                pc.match_substring_regex(_get_valid_strings(column), pattern).true_count
                for pattern in (r"\.", r"^\s*[+-]?[0-9]{1,3}\s*$")
            )
            for column in columns
        )


def is_string_type(data_type: pa.DataType) -> bool:
    """Whether a column of `data_type` holds strings."""
    return data_type in (pa.string(), pa.large_string(), pa.string_view())


def _get_grouped_pattern(group_separators: str) -> str:
    """Return the regex of a number whose thousands are separated by one of `group_separators`."""
    decimal_separators = _OTHER_SEPARATOR.get(group_separators, ".,")
    return rf"{_LEADING_GROUP}([{group_separators}][0-9]{{3}})+([{decimal_separators}][0-9]*)?\s*$"


def _has_digit_groups(cells: pa.Array | pa.ChunkedArray, separator: str) -> bool:
    """Whether a cell proves that `separator` separates thousands, as 1,234.5 and 1,234,567 do."""
    grouped = _filter_cells(cells, _get_grouped_pattern(separator))
    return len(_filter_cells(grouped, "[.,].*[.,][0-9]")) > 0


def _remove_group_separators(cells: pa.Array, separators: str) -> pa.Array:
    is_grouped = pc.match_substring_regex(cells, _get_grouped_pattern(separators))
    return pc.if_else(is_grouped, pc.replace_substring_regex(cells, f"[{separators}]", ""), cells)


def _filter_cells(cells: pa.Array | pa.ChunkedArray, pattern: str) -> pa.Array | pa.ChunkedArray:
    return cells.filter(pc.match_substring_regex(cells, pattern))


def _get_valid_strings(cells: pa.Array) -> pa.Array:
    return cells.cast(pa.string()).drop_null()
