"""The fast factorization paths for long key columns produce the same groups."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gridscan

CODES = np.random.default_rng(0).integers(300, size=3000)


def to_text_keys(codes):
    return [None if code < 0 else f"van {code}" for code in codes]


SERIES = {
    "pandas text": lambda codes: pd.Series(to_text_keys(codes), dtype="string[pyarrow]"),
    "pandas categories": lambda codes: pd.Series(to_text_keys(codes), dtype="category"),
    "pandas numeric categories": lambda codes: pd.Categorical(
        pd.array([None if code < 0 else 2**60 + int(code) for code in codes], "Int64")
    ),
    "polars text": lambda codes: pl.Series(to_text_keys(codes)),
    "polars categories": lambda codes: pl.Series(to_text_keys(codes), dtype=pl.Categorical),
    "arrow": lambda codes: pa.array(to_text_keys(codes)),
    "arrow chunks": lambda codes: pa.chunked_array(
        [to_text_keys(codes[:9]), to_text_keys(codes[9:])], pa.string()
    ),
    "floats": lambda codes: np.where(codes < 0, np.nan, codes / 3),
    "days": lambda codes: np.where(codes < 0, np.datetime64("NaT", "D"), codes.astype("M8[D]")),
}
ARRAYS = {
    "text": lambda codes: np.array(to_text_keys(codes)),
    "bytes": lambda codes: np.array(to_text_keys(codes), "S").repeat(2)[::2],
    "signed zeros": lambda codes: codes * np.where(codes, 1, np.resize([1.0, -1], len(codes))),
    "wide integers": lambda codes: codes * 2**50,
}


@pytest.mark.parametrize("codes", [CODES, np.sort(CODES)], ids=["shuffled", "in runs"])
@pytest.mark.parametrize("form", SERIES | ARRAYS)
def test_all_containers_match_integer_codes(form, codes):
    keys, X = (SERIES | ARRAYS)[form], np.zeros(len(codes))
    result = gridscan.cluster(X, 1, 1, groups=keys(codes))
    assert_array_equal(result, gridscan.cluster(X, 1, 1, groups=codes))
    assert_array_equal(result.predict(X[-20:], keys(codes[-20:])), result[-20:])


@pytest.mark.parametrize("form", SERIES)
def test_missing_keys_are_detected(form):
    codes, X = np.where(np.arange(len(CODES)) % 1000 == 7, -1, CODES), np.zeros(len(CODES))
    result = gridscan.cluster(X, 1, 1, groups=SERIES[form](codes), missing="noise")
    assert_array_equal(result.labels < 0, codes < 0)
    assert result.n_clusters == len(set(codes)) - 1
    with pytest.raises(ValueError, match="no key in row 7"):
        gridscan.cluster(X, 1, 1, groups=SERIES[form](codes))
