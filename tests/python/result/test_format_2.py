"""Pickles written by commit 4f98ea1 load, and return what they returned then."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_equal

from support.format_2 import CASES, DIRECTORY, get_outputs


@pytest.mark.parametrize("name", CASES)
def test_format_2_pickle_returns_stored_outputs(name):
    stored = pickle.loads((DIRECTORY / f"{name}.pickle").read_bytes())
    assert_equal(get_outputs(stored["model"], CASES[name]), stored["expected"])
    rewritten = pickle.loads(pickle.dumps(stored["model"]))
    assert_equal(get_outputs(rewritten, CASES[name]), stored["expected"])


def test_stability_is_nan_in_a_result_and_computed_from_a_hierarchy():
    result, hierarchy = (
        pickle.loads((DIRECTORY / f"{name}.pickle").read_bytes())["model"]
        for name in ("hdbscan", "hierarchy")
    )
    assert np.isnan(result.summary()["stability"]).tolist() == [True] * result.n_clusters
    assert hierarchy.extract_hdbscan().summary()["stability"].min() > 0
