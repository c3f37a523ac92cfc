"""Pickles written by commit 4f98ea1 load, and return what they returned then."""

import pickle

import pytest
from numpy.testing import assert_equal

from support.format_2 import CASES, DIRECTORY, get_outputs


@pytest.mark.parametrize("name", CASES)
def test_format_2_pickle_returns_stored_outputs(name):
    stored = pickle.loads((DIRECTORY / f"{name}.pickle").read_bytes())
    assert_equal(get_outputs(stored["model"], CASES[name]), stored["expected"])
    rewritten = pickle.loads(pickle.dumps(stored["model"]))
    assert_equal(get_outputs(rewritten, CASES[name]), stored["expected"])
