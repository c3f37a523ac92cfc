"""A result behaves as its labels in operators and in other libraries' constructors."""

import operator

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gridscan

RESULT = gridscan.cluster([0, 1, 10, 11, 50], 1, 2)


@pytest.mark.parametrize("operation", [operator.eq, operator.ne, operator.ge, operator.add])
@pytest.mark.parametrize("other", [-1, np.arange(5), [0, 0, 1, 0, 0], RESULT])
def test_operators_are_element_wise(operation, other):
    assert_array_equal(operation(RESULT, other), operation(RESULT.labels, other), strict=True)
    assert_array_equal(operation(other, RESULT), operation(other, RESULT.labels), strict=True)


@pytest.mark.parametrize(
    "convert", [pd.Series, pl.Series, pa.array, lambda result: pl.DataFrame({"a": result})["a"]]
)
def test_column_constructors_read_labels(convert):
    assert_array_equal(np.asarray(convert(RESULT)), RESULT.labels, strict=True)


def test_result_is_hashable_and_reducible():
    assert {RESULT: "value"}[RESULT] == "value"
    assert np.max(RESULT) == 1
