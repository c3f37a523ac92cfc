"""The command's errors, and the formatting of its messages."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

_MAX_QUOTED_LENGTH = 60
_MAX_LISTED_NAMES = 40


class CliError(Exception):
    """An error in a file or its data, reported in one line."""

    exit_status = 1


class UsageError(CliError):
    """An error in the arguments."""

    exit_status = 2


def print_message(message: str) -> None:
    """Print one line to standard error, with each control character replaced by a space."""
    print("".join(char if char.isprintable() else " " for char in message).strip(), file=sys.stderr)


def quote_text(text: str) -> str:
    """Quote `text` for a message, truncated to `_MAX_QUOTED_LENGTH` characters."""
    return repr(text[:_MAX_QUOTED_LENGTH]) + ("..." if len(text) > _MAX_QUOTED_LENGTH else "")


def format_number(number: float) -> str:
    """Format `number` with the fewest digits that parse to it again."""
    return repr(number).removesuffix(".0")


def format_names(names: Sequence[str]) -> str:
    """Join the quoted `names`, eliding the middle of a long list."""
    shown = [quote_text(name) for name in names]
    if len(shown) > _MAX_LISTED_NAMES:
        shown[3:-1] = [f"{len(shown) - 4:,} more"]
    return ", ".join(shown)


@contextmanager
def translate_read_errors(path: str, *format_errors: type[Exception]) -> Iterator[None]:
    """Convert an `OSError`, or one of a library's `format_errors`, to a `CliError` about `path`."""
    error_types: tuple[type[Exception], ...] = (OSError, *format_errors)
    try:
        yield
    except error_types as error:
        if isinstance(error, OSError) and error.errno:
            raise CliError(f"cannot read {path}: {error.strerror}") from error
        raise CliError(f"{path} is truncated, damaged or of another format: {error}") from error
