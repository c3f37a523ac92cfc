"""Metrics that depend on exact values: large integers, and rows equal to a core."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gridscan


def count_differing_bits(a, b):
    return int(a[0] ^ b[0]).bit_count()


def compute_offset_distance(a, b):
    return 0.5 + abs(a - b).sum()


@pytest.mark.parametrize(
    "convert",
    [
        list,
        lambda values: np.array(values, np.uint64),
        lambda values: pd.DataFrame({"hash": np.array(values, np.uint64), "x": 0.5}),
    ],
)
def test_callable_receives_integers_that_float64_would_round(convert):
    hashes = [2**63, 2**63 + 255, 2**63 + 254]
    result = gridscan.cluster(convert(hashes), 1, 2, metric=count_differing_bits)
    assert result.labels.tolist() == [-1, 0, 0]
    result = pickle.loads(pickle.dumps(result))
    assert result.predict(convert([255, 2**63 + 1])[:1]).tolist() == [0]
    assert result.predict(convert([2**63 + 1, 2**63 + 253])).tolist() == [-1, 0]
    assert result.summary()["radius"].tolist() == [1]


def test_callable_receives_float64_if_it_holds_all_integers():
    dtypes = set()
    gridscan.cluster(np.array([1, 2**62]), 1, metric=lambda a, b: dtypes.add(a.dtype) or 0)
    assert dtypes == {np.dtype(float)}


@pytest.mark.parametrize("convert", [list, np.array, pd.DataFrame])
@pytest.mark.parametrize("other", [5, 2**62 + 5])
def test_hamming_compares_64_bit_integers_exactly(convert, other):
    X = convert([[2**62 + 1, 7], [2**62 + 1, 7], [other, 9], [2**62, 7]])
    result = pickle.loads(pickle.dumps(gridscan.cluster(X, 0.3, 2, metric="hamming")))
    assert result.labels.tolist() == result.predict(X).tolist() == [0, 0, -1, -1]
    assert (
        result.predict([[2**62, 7]]).tolist() == result.predict([[2**62 + 2, 7]]).tolist() == [-1]
    )
    model = pickle.loads(pickle.dumps(gridscan.DBSCAN(0.3, min_samples=2, metric="hamming").fit(X)))
    assert model.predict(X).tolist() == [0, 0, -1, -1]


def test_hamming_does_not_round_new_rows_to_clustered_ones():
    result = gridscan.cluster([2**62, 2**62, 5], 0.3, 2, metric="hamming")
    assert result.predict([2**62, 2**62 + 1, 5]).tolist() == [0, -1, -1]


@pytest.mark.parametrize(
    ("X", "metric", "min_samples"),
    [
        ([[1, 1, 0, 0]] * 5, "russellrao", 5),
        ([[0, 0], [1, 0]], "dice", 1),
        ([[0, 0], [1, 0]], "braycurtis", 1),
        ([[3, 3], [1, 0]], "correlation", 1),
        ([[np.nan, np.nan], [1, 0]], "nan_euclidean", 1),
        ([[0.0]] * 5, compute_offset_distance, 5),
        (sparse.csr_array(np.ones((5, 2))), compute_offset_distance, 5),
    ],
)
def test_predict_matches_core_whose_self_distance_is_not_zero(X, metric, min_samples):
    groups = np.zeros(np.shape(X)[0])
    result = gridscan.cluster(X, 0.6, min_samples, metric=metric, border="noise", groups=groups)
    assert result.is_core.all()
    assert result.predict(X, groups).tolist() == result.labels.tolist()
    assert (result.predict(X, groups + 1) == -1).all()
