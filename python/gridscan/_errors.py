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
    """An invalid argument. See the properties `argument` and `row`.

    Parameters
    ----------
    *parts : str or template string
        The message, in which argument names and row indices stay separate from the text.
    """

    def __init__(self, *parts: MessagePart | Template) -> None:
        self.parts = tuple(leaf for part in parts for leaf in _flatten_part(part))
        super().__init__(self.format_message())

    @property
    def argument(self) -> str | None:
        """The name of the invalid argument, which is the first that the message mentions."""
        return next((part.name for part in self.parts if isinstance(part, Argument)), None)

    @property
    def row(self) -> int | None:
        """The 0-based index of the first invalid row, or None if no single row is the cause."""
        return next((int(part.index) for part in self.parts if isinstance(part, Row)), None)

    def format_message(
        self,
        format_argument: Callable[[Argument], str] = str,
        format_row: Callable[[int], object] = str,
    ) -> str:
        """The message with a front end's own argument names and row numbers.

        Parameters
        ----------
        format_argument : callable, default str
            Converts an `Argument` to its text.
        format_row : callable, default str
            Converts a 0-based row index to its text.
        """

        def format_part(part: MessagePart) -> str:
            if isinstance(part, Argument):
                return format_argument(part)
            return str(format_row(int(part.index))) if isinstance(part, Row) else part

        return "".join(map(format_part, self.parts))

    def offset_rows(self, offset: int) -> Self:
        """The same error for a chunk of a larger input.

        Parameters
        ----------
        offset : int
            The index of the chunk's first row in the whole input.
        """
        parts = (Row(part.index + offset) if isinstance(part, Row) else part for part in self.parts)
        return type(self)(*parts)

    def rename_argument(self, name: str, new_name: str) -> Self:
        """The same error for a function that has another name for an argument.

        Parameters
        ----------
        name : str
            The name in this error.
        new_name : str
            The name that replaces it.
        """
        old, new = Argument(name), Argument(new_name)
        return type(self)(*(new if part == old else part for part in self.parts))


class ArgumentValueError(ArgumentError, ValueError):
    """An argument has an invalid value. See the properties `argument` and `row`."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument has an invalid type. See the properties `argument` and `row`."""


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
