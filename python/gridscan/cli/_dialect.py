"""The properties of a text table that are preserved from input to output."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How a table is serialized as text."""

    separator: str = ","
    has_header: bool = True
    line_terminator: str = "\n"
    encoding: str = "utf-8"
    has_byte_order_mark: bool = False
    has_raw_cells: bool = False  # Cells include the input's quotes, which must not be escaped.
