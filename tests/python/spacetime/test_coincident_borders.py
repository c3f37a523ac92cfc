"""A border at the position of a core, but at another time, is not that core."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import gridscan

POSITIONS = np.array([[1.0]] * 4 + [[0.0]] * 5)
TIMES = [-2, -2, -2, -1, 0, 1, 2, 2, 2]


@pytest.mark.parametrize(("border", "expected"), [("first", 0), ("nearest", 1), ("noise", -1)])
@pytest.mark.parametrize(
    ("X", "metric"),
    [
        (POSITIONS, "euclidean"),
        (csr_array(POSITIONS), "euclidean"),
        (abs(POSITIONS - POSITIONS.T), "precomputed"),
        (POSITIONS, lambda a, b: abs(a - b).sum()),
    ],
)
def test_predict_returns_the_fitted_labels(X, metric, border, expected):
    result = gridscan.cluster(X, 1, 4, metric=metric, border=border, time=TIMES, eps_time=1)
    assert result.labels.tolist() == [0, 0, 0, 0, expected, 1, 1, 1, 1]
    assert result.predict(X, time=TIMES).tolist() == result.labels.tolist()
