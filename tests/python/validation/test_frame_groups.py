"""With a frame as `groups`, the key of a row is the tuple of its values."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gridscan

FRAME_TYPES = [pd.DataFrame, pl.DataFrame, pa.table]
X = np.zeros(5)


@pytest.mark.parametrize("make_frame", FRAME_TYPES)
def test_all_columns_form_key(make_frame):
    groups = make_frame({"trip": [1, 1, 3, 3, 1], "vehicle": list("abaaa"), "day": [7.5] * 5})
    result = gridscan.cluster(X, 1, 1, groups=groups)
    assert result.labels.tolist() == result.predict(X, groups).tolist() == [0, 1, 2, 2, 0]
    assert result.summary()["group"].tolist() == [(1, "a", 7.5), (1, "b", 7.5), (3, "a", 7.5)]
    assert result.predict([0, 0], [(3, "a", 7.5), (3, "b", 7.5)]).tolist() == [2, -1]


@pytest.mark.parametrize("make_frame", FRAME_TYPES)
def test_missing_value_in_any_column_makes_key_missing(make_frame):
    groups = make_frame({"trip": [1, None, 1, 1, 2], "vehicle": ["a", "a", None, "a", "a"]})
    result = gridscan.cluster(X, 1, 1, groups=groups, missing="noise")
    assert result.labels.tolist() == [0, -1, -1, 0, 1]
    with pytest.raises(ValueError, match=r"groups .* row 1"):
        gridscan.cluster(X, 1, 1, groups=groups)


@pytest.mark.parametrize("make_frame", FRAME_TYPES)
def test_single_column_has_scalar_keys(make_frame):
    result = gridscan.cluster(X, 1, 1, groups=make_frame({"vehicle": list("abaaa")}))
    assert result.summary()["group"].tolist() == ["a", "b"]


def test_times_in_keys_match_across_units():
    groups = pd.DataFrame({"day": np.array(["2024-01-01", "2024-01-02"], "M8[ns]"), "id": 1})
    result = gridscan.cluster([0, 0], 1, 1, groups=groups)
    assert result.predict([0], [(datetime(2024, 1, 2), 1)]).tolist() == [1]
