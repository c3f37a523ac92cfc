"""No null, digit or unit is lost between the caller's container and the engine."""

from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import astropy.table
import dask.dataframe
import laspy
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import gridscan
from gridscan._validation.points import convert_to_points

LARGE = 1_700_000_000_000_000_001
DURATION = np.timedelta64(1, "ns")


def encode_dictionary(values):
    return pa.chunked_array([pa.array(values).dictionary_encode()])


@pytest.mark.parametrize("wrap", [lambda column: column, lambda column: pa.table({"a": column})])
class TestArrowDictionaryNull:
    @pytest.mark.parametrize("keys", [list("aabb"), [1, 1, 9, 9], [LARGE] * 2 + [LARGE + 1] * 2])
    def test_in_groups_is_missing(self, keys, wrap):
        groups = wrap(encode_dictionary([*keys, None]))
        result = gridscan.cluster([0] * 5, 1, 2, groups=groups, missing="noise")
        assert result.labels.tolist() == [0, 0, 1, 1, -1]
        assert result.predict([0] * 5, groups).tolist() == [0, 0, 1, 1, -1]

    def test_in_coordinates_or_weights_is_missing(self, wrap):
        column = wrap(encode_dictionary([1, 1, 9, 9, None]))
        assert list(gridscan.cluster(column, 1, 2, missing="noise")) == [0, 0, 1, 1, -1]
        with pytest.raises(ValueError, match=r"sample_weight .* row 4"):
            gridscan.cluster([0] * 5, 1, 2, sample_weight=column)


LARGE_VALUE_CONTAINERS = {
    "decimals": lambda values: [value and Decimal(value) for value in values],
    "fractional decimals": lambda values: [value and value + Decimal("0.25") for value in values],
    "arrow decimals": lambda values: pa.array(values).cast(pa.decimal128(24, 2)),
    "polars decimals": lambda values: pl.DataFrame({"t": values}).cast(pl.Decimal(24, 2)),
    "polars Int128": lambda values: pl.DataFrame({"t": values}, {"t": pl.Int128}),
    "polars struct": lambda values: pl.Series([{"t": value, "x": 0.5} for value in values]),
    "polars lists": lambda values: pl.Series([value and [value, 0] for value in values]),
    "polars arrays": lambda values: pl.Series(
        [value and [value] for value in values]
    ).list.to_array(1),
    "arrow lists": lambda values: pa.array([[value, 0] for value in values]),
    "arrow dictionary": encode_dictionary,
    "pandas categories": lambda values: pd.Series(pd.array(values, "Int64"), dtype="category"),
    "pandas vectors": lambda values: pd.Series([value and [value, 0.5] for value in values]),
}


@pytest.mark.parametrize("container", LARGE_VALUE_CONTAINERS)
def test_values_above_2_53_keep_their_differences(container):
    values = [LARGE, LARGE + 1, LARGE + 100, LARGE + 101, LARGE + 50, None]
    data = LARGE_VALUE_CONTAINERS[container](values)
    result = gridscan.cluster(data, 2, 2, missing="noise")
    assert result.labels.tolist() == result.predict(data).tolist() == [0, 0, 1, 1, -1, -1]


def test_decimal_seconds_keep_their_nanoseconds():
    times = [1_700_000_000 + Decimal(offset).scaleb(-9) for offset in (0, 1, 10, 11, 50)]
    result = gridscan.cluster(times, 2e-9, 2)
    assert result.labels.tolist() == [0, 0, 1, 1, -1]
    assert result.summary()["x0_max"] == pytest.approx(1.7e9)


def test_short_decimals_equal_their_floats():
    texts = ["1.1", "1.2", "1.3", "1.4"]
    expected = gridscan.k_distances(list(map(float, texts)), 2)
    assert gridscan.k_distances(list(map(Decimal, texts)), 2).tolist() == expected.tolist()


def test_int128_group_keys_stay_distinct():
    groups = pl.Series([2**100, 2**100 + 1, 2**100, None], dtype=pl.Int128)
    assert list(gridscan.cluster([0] * 4, 1, 1, groups=groups, missing="noise")) == [0, 1, 0, -1]


def test_masked_nanosecond_group_keys_remain_times():
    times = np.array([1, 2, 3], "M8[ns]")
    groups = np.ma.array(times, mask=[0, 0, 1])
    result = gridscan.cluster([0] * 3, 1, 1, groups=groups, missing="noise")
    assert result.predict([0] * 3, times).tolist() == [0, 1, -1]


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"X": [[DURATION, 1.0], [DURATION, 2.0]]}, "X"),
        ({"X": np.ma.array([DURATION] * 2, mask=[0, 1]), "missing": "noise"}, "X"),
        ({"eps": DURATION}, "eps"),
        ({"min_samples": DURATION}, "min_samples"),
        ({"metric": "minkowski", "p": DURATION}, "p"),
        ({"sample_weight": [DURATION, 0.5]}, "sample_weight"),
        ({"metric": "seuclidean", "metric_params": {"V": [DURATION]}}, "metric_params"),
        ({"metric": lambda a, b: DURATION}, "metric"),
    ],
)
def test_timedelta_is_not_read_as_count(arguments, name):
    with pytest.raises(TypeError, match=f"^{name}"):
        gridscan.cluster(**{"X": [0, 1], "eps": 1, **arguments})


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("null_index", [0, 2])
def test_null_vector_is_missing_row(container, null_index):
    vectors, expected = [[0.0, 0], [0.0, 1]], [0, 0]
    vectors.insert(null_index, None)
    expected.insert(null_index, -1)
    assert list(gridscan.cluster(container(vectors), 1, 2, missing="noise")) == expected
    with pytest.raises(ValueError, match=f"X .* row {null_index}"):
        gridscan.cluster(container(vectors), 1, 2)


@pytest.mark.parametrize("groups", [None, list("aaaa")])
@pytest.mark.parametrize(
    "weights", [[1, np.nan, 1, 1], [1, np.inf, 1, 1], np.ma.array([1] * 4, mask=[0, 1, 0, 0])]
)
@pytest.mark.parametrize(
    ("convert", "metric"),
    [
        (np.array, "euclidean"),
        (sparse.csr_array, "euclidean"),
        (np.array, "sqeuclidean"),
        (np.array, lambda a, b: abs(a - b).sum()),
        (lambda X: abs(X - X.T), "precomputed"),
    ],
)
def test_row_with_missing_weight_is_noise(convert, metric, weights, groups):
    X = convert(np.c_[[0.0, 1, 2, 3]])
    options = {"metric": metric, "sample_weight": weights, "groups": groups, "missing": "noise"}
    result = gridscan.cluster(X, 1, 2, **options)
    assert result.labels.tolist() == [-1, -1, 0, 0]
    assert result.predict(X, groups).tolist() == [-1, 0, 0, 0]
    assert result.summary()["weight"].tolist() == [2]
    assert np.isnan(gridscan.k_distances(X, 2, **options)).tolist() == [False, True, False, False]
    assert gridscan.suggest_eps(X, 2, **options) > 0


def test_astropy_table_is_frame():
    x = astropy.table.MaskedColumn([0, 1, 5, 1], mask=[0, 0, 0, 1])
    result = gridscan.cluster(astropy.table.Table({"x": x, "y": [0] * 4}), 1, 2, missing="noise")
    assert result.labels.tolist() == [0, 0, -1, -1]
    assert result.summary()["x_max"].tolist() == [1]


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (dask.dataframe.from_pandas(pd.DataFrame({"x": [0.0]})), r"X\.compute\(\).*distributed"),
        (pl.LazyFrame({"x": [0.0]}), r"X\.collect\(\)"),
        (laspy.create(), r"las\.xyz"),
        (laspy.create().points, r"las\.xyz"),
    ],
    ids=["dask", "polars", "las", "las points"],
)
def test_unsupported_container_error_says_what_to_pass(data, advice):
    with pytest.raises(TypeError, match=advice):
        gridscan.cluster(data, 1)


@pytest.mark.parametrize("column_count", [2, 70])
@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_long_frame_is_copied_in_row_order(container, column_count):
    X = np.random.default_rng(0).integers(1000, size=(40_000, column_count))
    columns = {
        f"x{i}": column.astype([np.int16, np.float64][i % 2]) for i, column in enumerate(X.T)
    }
    assert np.array_equal(convert_to_points("X", container(columns), skip_missing=False).values, X)


@pytest.mark.parametrize(("dtype", "offset"), [(pl.Int16, 30_000), (pl.Int64, LARGE)])
def test_polars_frame_of_one_type_keeps_nulls_and_digits(dtype, offset):
    values = [offset, offset + 1, None, offset + 10]
    frame = pl.DataFrame({"a": values, "b": [0] * 4}, dict.fromkeys("ab", dtype))
    assert gridscan.cluster(frame, 1, 2, missing="noise").labels.tolist() == [0, 0, -1, -1]


needs_longdouble = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="it is float64")
PRECISE_CONTAINERS = [
    lambda values: list(map(Decimal, values)),
    lambda values: pa.array(list(map(Decimal, values))),
    lambda values: pl.Series(list(map(Decimal, values))),
    lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(list(map(Decimal, values))))),
    lambda values: list(map(Fraction, values)),
    pytest.param(lambda values: np.array(values, np.longdouble), marks=needs_longdouble),
]


@pytest.mark.parametrize("container", PRECISE_CONTAINERS)
def test_whole_numbers_above_2_53_stay_exact_in_every_argument(container):
    values = container([str(LARGE + offset) for offset in (0, 99, 109)])
    assert gridscan.cluster(values, 10, 2).labels.tolist() == [-1, 0, 0]
    result = gridscan.cluster([0] * 3, 1, 2, time=values, eps_time=10)
    assert result.labels.tolist() == result.predict([0] * 3, time=values).tolist() == [-1, 0, 0]
    assert result.summary()["time_max"].tolist() == [LARGE + 109]
    assert gridscan.cluster([0] * 3, 1, 1, groups=values).labels.tolist() == [0, 1, 2]
    assert gridscan.find_duplicates([0] * 3, 1, priority=values).duplicate_of.tolist() == [2] * 3


@pytest.mark.parametrize("container", PRECISE_CONTAINERS)
def test_fractional_times_are_rounded_only_far_below_eps_time(container):
    time = container(["1700000000.000000001", "1700000000.000000100"])
    assert gridscan.cluster([0, 0], 1, 2, time=time, eps_time=1).labels.tolist() == [0, 0]
    with pytest.raises(ValueError, match=r"time has values .* subtract an origin"):
        gridscan.cluster([0, 0], 1, 2, time=time, eps_time=1e-8)


def test_tuple_key_with_nan_is_missing():
    groups = [("a", float("nan")), ("a", float("nan")), ("a", None), ("a", None)]
    assert list(gridscan.cluster([0] * 4, 1, 1, groups=groups, missing="noise")) == [-1, -1, 0, 0]
    with pytest.raises(ValueError, match="groups has no key in row 0"):
        gridscan.cluster([0] * 4, 1, 1, groups=groups)


def test_arrow_scalar_keys_equal_their_values():
    groups = list(pa.array(["a", "b", None]))
    result = gridscan.cluster([0] * 3, 1, 1, groups=groups, missing="noise")
    assert (
        result.labels.tolist() == result.predict([0] * 3, ["a", "b", None]).tolist() == [0, 1, -1]
    )


@pytest.mark.parametrize(
    "container",
    [list, lambda values: np.array(values, "m8[ms]"), pd.Series, pl.Series, pa.array],
)
def test_duration_weights_are_seconds(container):
    weights = container([timedelta(seconds=920), timedelta(seconds=0.5), timedelta(0), None])
    result = gridscan.cluster([0, 0, 9, 9], 1, 920, sample_weight=weights, missing="noise")
    assert result.labels.tolist() == [0, 0, -1, -1]
    assert result.summary()["weight"].tolist() == [920.5]
    with pytest.raises(ValueError, match=r"sample_weight .* row 3"):
        gridscan.cluster([0, 0, 9, 9], 1, sample_weight=weights)


@pytest.mark.parametrize("weight", [timedelta(minutes=1), np.timedelta64(1, "m")])
def test_one_duration_weights_every_row(weight):
    assert list(gridscan.cluster([0, 0, 9], 1, 120, sample_weight=weight)) == [0, 0, -1]
