"""Classification of single cells, for the detection of a table's layout."""

import re
import unicodedata
from collections.abc import Sequence

from gridscan.cli._columns import ColumnSample
from gridscan.cli.readers.numbers import MISSING_VALUES, UNAMBIGUOUS_GROUP_SEPARATORS

_GROUP_SEPARATOR = re.compile(rf"(?<=\d)[ {UNAMBIGUOUS_GROUP_SEPARATORS}](?=\d{{3}}(?!\d))")
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?([.,]?\d[\d.,]*(e[-+]?\d+|-)?|nan|inf(inity)?)", re.I)
_BRACKETED = re.compile(r"\[.*\]|\(.*\)")
_UNIT_SYMBOL = (
    r"([nµμumcdk]?m|[nµμum]?s|[mk]?g|[hkM]?Pa|k?Hz|[mk]?[VW]|K|%|°[CFNEW]?|px|ft|mi|sec|min|h"
    r"|(?i:deg(rees?)?(_\w+)?|rad(ians?)?|(kilo)?met(er|re)s?|feet|seconds?|pixels?))(\^?[23]|[²³])?"
)
_UNIT = re.compile(rf"[\[(]?{_UNIT_SYMBOL}(/{_UNIT_SYMBOL})?[\])]?")
_ANNOTATED_NUMBER = re.compile(rf"[^\w#]{{0,3}}(?P<number>\d[\d.,]*)(\s?{_UNIT.pattern}|\W{{0,2}})")


def is_number(cell: str) -> bool:
    """Whether `cell` has the form of a number, with either decimal separator."""
    return _NUMBER.fullmatch(_normalize_digits(cell)) is not None


def is_text(cell: str) -> bool:
    """Whether `cell` is neither a number nor a missing value."""
    return not is_number(cell) and cell.strip().lower() not in MISSING_VALUES


def is_name(cell: str) -> bool:
    """Whether `cell` is text with a letter or a digit, unlike the placeholders `-` and `?`."""
    return is_text(cell) and any(map(str.isalnum, cell))


def is_comment(first_cell: str) -> bool:
    """Whether a row that starts with `first_cell` is a comment. `#N/A` is a missing value."""
    return first_cell.startswith("#") and is_text(first_cell)


def is_units_row(cells: Sequence[str], numeric_indices: Sequence[int]) -> bool:
    """Whether `cells` has no number, and is all in brackets or has a unit in a numeric column."""
    texts = {index: cell.strip() for index, cell in enumerate(cells) if cell.strip()}
    return not any(map(is_number, cells)) and (
        any(_UNIT.fullmatch(texts.get(index, "")) for index in numeric_indices)
        or all(map(_BRACKETED.fullmatch, texts.values()))
    )


def strip_annotations(cell: str) -> str:
    """Remove a number's unit, currency sign or brackets. A placeholder (`-`) becomes empty."""
    if match := _ANNOTATED_NUMBER.fullmatch(cell.strip()):
        return match["number"]
    return cell if any(map(str.isalnum, cell)) else ""


def sample_column(cells: Sequence[str]) -> ColumnSample:
    """Return the approximate magnitudes of the numbers in `cells`, or None if most are text."""
    numbers = [cell for cell in cells if is_number(cell)]
    if not numbers or len(numbers) < sum(map(is_text, cells)):
        return None
    matches = (re.search(r"\d+([.,]\d+)?", _normalize_digits(cell)) for cell in numbers)
    return [float(match[0].replace(",", ".")) for match in matches if match]


def _normalize_digits(cell: str) -> str:
    return _GROUP_SEPARATOR.sub("", unicodedata.normalize("NFKC", cell).strip())
