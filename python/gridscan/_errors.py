"""Errors whose messages keep argument names and row indices as fields.

A message is written as a template string, with `Argument` and `Row` values interpolated::

    raise ArgumentValueError(t"{Argument('X')} has a masked value in row {Row(7)}")

`str(error)` uses the Python API's names and 0-based rows. Another front end calls `format_message`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Self


@dataclass(frozen=True)
class Argument:
    """A name in the Python API, such as `eps`. With a `value`, a setting: `missing='noise'`."""

    name: str
    value: object = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


@dataclass(frozen=True)
class Row:
    """A 0-based row index."""

    index: int

    def __str__(self) -> str:
        return str(self.index)


type MessagePart = str | Argument | Row

SKIP_MISSING = Argument("missing", "noise")


class ArgumentError(Exception):
    """An invalid argument. `args` holds the parts of the message, so the error is picklable."""

    __module__ = "gridscan"

    def __init__(self, *parts: MessagePart | Template) -> None:
        super().__init__(*(leaf for part in parts for leaf in _flatten_part(part)))

    @property
    def argument(self) -> str | None:
        """The name of the invalid argument, which is the first that the message mentions."""
        return next((part.name for part in self.args if isinstance(part, Argument)), None)

    @property
    def row(self) -> int | None:
        """The 0-based index of the first invalid row, or None if no single row is the cause."""
        return next((int(part.index) for part in self.args if isinstance(part, Row)), None)

    def format_message(
        self,
        format_argument: Callable[[Argument], str] = str,
        format_row: Callable[[int], object] = str,
    ) -> str:
        """The message with a front end's own argument names and row numbers."""

        def format_part(part: MessagePart) -> str:
            if isinstance(part, Argument):
                return format_argument(part)
            return str(format_row(int(part.index))) if isinstance(part, Row) else part

        return "".join(map(format_part, self.args))

    def offset_rows(self, offset: int) -> Self:
        """The same error for a chunk whose first row has the index `offset` in the whole input."""
        parts = (Row(part.index + offset) if isinstance(part, Row) else part for part in self.args)
        return type(self)(*parts)

    def rename_argument(self, name: str, new_name: str) -> Self:
        """The same error for a function that takes the argument `name` as `new_name`."""
        return type(self)(*(Argument(new_name) if it == Argument(name) else it for it in self.args))

    def __str__(self) -> str:
        return self.format_message()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class ArgumentValueError(ArgumentError, ValueError):
    """An argument has an invalid value. See the fields `argument` and `row`."""

    __module__ = "gridscan"


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument has an invalid type. See the fields `argument` and `row`."""

    __module__ = "gridscan"


def _flatten_part(part: MessagePart | Template) -> Iterator[MessagePart]:
    """Expand nested templates, and format each interpolation that is not a field."""
    if not isinstance(part, Template):
        yield part
        return
    for item in part:
        if isinstance(item, str):
            yield item
        elif isinstance(item.value, Argument | Row | Template):
            yield from _flatten_part(item.value)
        else:
            yield format(convert(item.value, item.conversion), item.format_spec)
