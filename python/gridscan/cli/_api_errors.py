"""The API's errors in the command's terms: flags for arguments, and rows counted from 1."""

from collections.abc import Iterator
from contextlib import contextmanager

from gridscan._errors import Argument, ArgumentError
from gridscan.cli._errors import CliError

# An argument that is not listed has the flag of the same name.
_FLAG_BY_ARGUMENT = {
    "X": "the input",
    "cluster_geo": "--lat and --lon",
    "columns": "--plot-columns",
    "groups": "--group",
    "n_jobs": "--jobs",
    "reference": "the reference",
    "reference_groups": "--group in the reference",
    "reference_time": "--time in the reference",
    "sample_weight": "--weight",
}


@contextmanager
def translate_api_errors() -> Iterator[None]:
    """Convert the API's errors to `CliError`."""
    try:
        yield
    except ArgumentError as error:
        raise CliError(error.format_message(_format_argument, lambda row: row + 1)) from error
    except (ValueError, TypeError) as error:
        raise CliError(str(error)) from error


def _format_argument(argument: Argument) -> str:
    flag = _FLAG_BY_ARGUMENT.get(argument.name, f"--{argument.name.replace('_', '-')}")
    return flag if argument.value is None else f"{flag} {argument.value}"
