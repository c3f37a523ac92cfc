"""Partitioned frames are converted as `gridscan.cluster` converts a whole frame."""

from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gridscan

LARGE_INTEGER = 17 * 10**17
OFFSETS = [0, 1, 10, 11, 50]


@pytest.fixture(autouse=True)
def keep_object_columns(synchronous_scheduler):
    with dask.config.set({"dataframe.convert-string": False}):
        yield


def compute_labels(table, columns, eps, *, groups=None, sample_weight=None, **options):
    """Cluster `table` in two partitions. `groups` and `sample_weight` are column names."""
    frame = dd.from_pandas(pd.DataFrame(table), npartitions=2)
    labels = gridscan.distributed.cluster(
        frame[columns],
        eps,
        2,
        groups=None if groups is None else frame[groups],
        sample_weight=None if sample_weight is None else frame[sample_weight],
        **options,
    )
    # Reversing each partition requires the row keys to distinguish all that the labels do.
    reversed_frame = frame.map_partitions(lambda partition: partition[::-1]).persist()
    return (
        gridscan.distributed.attach(reversed_frame, labels).compute().cluster.sort_index().tolist()
    )


def create_dictionary_column(values):
    encoded = pa.chunked_array([values[:1], values[1:]]).dictionary_encode()
    return pd.arrays.ArrowExtensionArray(encoded)


@pytest.mark.parametrize(("metric", "eps"), [("geo", 100e3), ("haversine", 100 / 6371)])
@pytest.mark.parametrize("columns", [["longitude", "latitude"], ["lng", "lat"], ["lat", "lon"]])
def test_column_names_determine_latitude_and_longitude(columns, metric, eps):
    # At latitude 80, 3 degrees of longitude are 58 km. Longitude 120 is no valid latitude.
    convert = np.radians if metric == "haversine" else np.asarray
    latitudes, longitudes = convert([80, 80, 10, 13, 0]), convert([10, 13, 80, 80, 120])
    table = {name: latitudes if name.startswith("lat") else longitudes for name in columns}
    assert compute_labels(table, columns, eps, metric=metric) == [0, 0, -1, -1, -1]


def test_columns_x_and_y_are_ambiguous_under_geo():
    with pytest.raises(gridscan.ArgumentValueError, match="cluster_geo") as raised:
        compute_labels({"x": [1, 2], "y": [3, 4]}, ["x", "y"], 1, metric="geo")
    assert raised.value.argument == "X"


@pytest.mark.parametrize(
    "trips",
    [
        pytest.param([1, 2, 1, 2, 1, 1, 1, None], id="float"),
        pytest.param(pd.to_datetime([1, 2, 1, 2, 1, 1, 1, None], utc=True), id="datetime"),
        pytest.param(pd.array([2**62 + i for i in (1, 2, 1, 2, 1, 1, 1)] + [None]), id="nullable"),
    ],
)
def test_all_columns_of_groups_frame_form_the_key(trips):
    table = {"x": 0, "vehicle": list("aabbabcc"), "trip": trips}
    labels = compute_labels(table, "x", 1, groups=["vehicle", "trip"], missing="noise")
    assert labels == [0, -1, 1, -1, 0, 1, -1, -1]


def test_null_in_arrow_dictionary_groups_is_missing():
    table = {"x": 0, "group": create_dictionary_column(["a", "a", "b", "b", None])}
    assert compute_labels(table, "x", 1, groups="group", missing="noise") == [0, 0, 1, 1, -1]
    with pytest.raises(ValueError, match=r"in chunk 1, .*groups"):
        compute_labels(table, "x", 1, groups="group")


def test_null_in_arrow_dictionary_coordinate_is_missing():
    table = {"x": create_dictionary_column([1, 1, 5, 5, None])}
    assert compute_labels(table, ["x"], 1, missing="noise") == [0, 0, 1, 1, -1]
    with pytest.raises(ValueError, match=r"in chunk 1, .*X"):
        compute_labels(table, ["x"], 1)


def test_null_in_vector_column_is_missing():
    table = {"vector": [[0, 1], None, [0, 1], [5, 5], [5, 5]]}
    assert compute_labels(table, "vector", 1, missing="noise") == [0, -1, 0, 1, 1]


def test_nan_weight_is_missing():
    table = {"x": [0, 0, 0, 5, 5], "weight": [1, np.nan, 1, 1, np.nan]}
    assert compute_labels(table, "x", 1, sample_weight="weight", missing="noise") == [
        0,
        -1,
        0,
        -1,
        -1,
    ]
    with pytest.raises(ValueError, match="sample_weight"):
        compute_labels(table, "x", 1, sample_weight="weight")


@pytest.mark.parametrize(
    ("value_type", "dtype"),
    [
        (int, "int64"),
        (int, "uint64[pyarrow]"),
        (Decimal, object),
        (Decimal, pd.ArrowDtype(pa.decimal128(22, 2))),
    ],
)
def test_large_values_beside_float_column_are_not_rounded(value_type, dtype):
    values = pd.Series([value_type(LARGE_INTEGER + offset) for offset in OFFSETS], dtype=dtype)
    assert compute_labels({"time": values, "y": 0.5}, ["time", "y"], 1) == [0, 0, 1, 1, -1]


def test_fractions_of_large_decimals_are_not_rounded():
    table = {"time": [LARGE_INTEGER + Decimal(offset) / 64 for offset in OFFSETS]}
    assert compute_labels(table, "time", 1 / 64) == [0, 0, 1, 1, -1]
