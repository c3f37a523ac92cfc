"""Errors carry the argument and the row as fields."""

import pickle

import pytest

from gridscan import ArgumentTypeError, ArgumentValueError
from gridscan._errors import SKIP_MISSING, Argument, Row

FLAGS = {"X": "the input", "missing": "--missing noise"}


@pytest.mark.parametrize(
    ("error_type", "builtin"), [(ArgumentValueError, ValueError), (ArgumentTypeError, TypeError)]
)
def test_front_end_formats_unpickled_error_without_changing_user_text(error_type, builtin):
    value = "X in row 3 {0}"
    error = error_type(t"{Argument('X')} has {value!r} in row {Row(7)}: pass {SKIP_MISSING}")
    error = pickle.loads(pickle.dumps(error))
    assert isinstance(error, builtin)
    assert (error.argument, error.row, error.offset_rows(10).row) == ("X", 7, 17)
    assert str(error) == "X has 'X in row 3 {0}' in row 7: pass missing='noise'"
    assert error.args == (str(error),)
    assert repr(error) == f"{error_type.__name__}({str(error)!r})"
    message = error.format_message(lambda argument: FLAGS[argument.name], lambda row: row + 1)
    assert message == "the input has 'X in row 3 {0}' in row 8: pass --missing noise"
