"""The argument `copy`."""

import pickle
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal, assert_equal

import gridscan

FUNCTIONS = {
    "cluster": partial(gridscan.cluster, eps=2),
    "cluster_hdbscan": gridscan.cluster_hdbscan,
    "build_hierarchy": gridscan.build_hierarchy,
}
BITS = np.random.default_rng(0).integers(2, size=(200, 6))


@pytest.mark.parametrize(
    ("dtype", "metric"),
    [
        ("float64", "euclidean"),
        ("float16", "cosine"),
        ("int8", "hamming"),
        ("uint64", "bit_hamming"),
    ],
)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_result_refers_to_input_only_without_copy(name, dtype, metric):
    X = BITS.astype(dtype)
    for options, is_shared in [({}, False), ({"copy": True}, False), ({"copy": False}, True)]:
        stored = FUNCTIONS[name](X, metric=metric, **options).__getstate__()["X"]
        assert np.shares_memory(stored, X) == is_shared
    assert_array_equal(X, BITS)


@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, scipy.sparse.csr_array])
@pytest.mark.parametrize("name", ["cluster", "cluster_hdbscan"])
def test_result_does_not_depend_on_copy(name, convert):
    expected = FUNCTIONS[name](convert(BITS.astype(float)))
    result = FUNCTIONS[name](convert(BITS.astype(float)), copy=False)
    for candidate in (result, pickle.loads(pickle.dumps(result))):
        assert_array_equal(candidate.labels, expected.labels)
        assert_array_equal(candidate.predict(BITS), expected.predict(BITS))
        assert_equal(candidate.summary(), expected.summary())


@pytest.mark.parametrize("name", FUNCTIONS)
def test_copy_must_be_bool(name):
    with pytest.raises(TypeError, match="copy must be True or False, got 'no'"):
        FUNCTIONS[name](BITS, copy="no")


def test_cluster_geo_does_not_refer_to_input():
    lat, lon = np.zeros(3), np.zeros(3)
    result = gridscan.cluster_geo(lat=lat, lon=lon, eps_m=1, min_samples=2)
    lat[:] = lon[:] = 50
    assert result.predict([[0, 0]]).tolist() == [0]
