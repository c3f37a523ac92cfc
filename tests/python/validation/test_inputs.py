"""Input containers, the result object, and errors for invalid arguments."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gridscan
from support import reference

# Whole numbers that every dtype holds.
X = np.random.default_rng(0).integers(0, 40, (200, 2)).astype(float)
X.flags.writeable = False
LABELS, IS_CORE = reference.dbscan(reference.compute_distances(X), 3, 4)
NANOSECONDS = 1_700_000_000_000_000_001


def cluster(data=X, eps=3, min_samples=4, **options):
    return gridscan.cluster(data, eps, min_samples, **options)


def to_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


DTYPES = ["f2", "f4", "f8", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "O"]
INPUTS = {
    **{dtype: lambda X, dtype=dtype: X.astype(dtype) for dtype in [*DTYPES, ">f8", ">f4", ">i8"]},
    "Fortran order": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": to_unaligned,
    "matrix": lambda X: X.view(np.matrix),
    "masked, nothing hidden": np.ma.array,
    "records": lambda X: np.rec.fromarrays([X[:, 0], X[:, 1].astype("i2")]),
    "memoryview": memoryview,
    "list": lambda X: X.tolist(),
    "tuples": lambda X: tuple(map(tuple, X.astype(int).tolist())),
    "list of arrays": list,
    "exact numbers": lambda X: [[Decimal(x), Fraction(y)] for x, y in X.tolist()],
    "pandas": pd.DataFrame,
    "pandas, mixed": lambda X: pd.DataFrame(X, -np.arange(len(X))).astype({0: "u1", 1: "Float32"}),
    "pandas, equal names": lambda X: pd.DataFrame(X, columns=["a", "a"]),
    "pandas, vectors": lambda X: pd.Series(list(X), np.arange(len(X)) + 5),
    "pandas, frame of vectors": lambda X: pd.DataFrame({"v": X.tolist()}),
    "polars": lambda X: pl.DataFrame({"x": X[:, 0], "y": X[:, 1].astype(int)}),
    "polars, arrays": lambda X: pl.Series(X),
    "polars, lists": lambda X: pl.Series(X.tolist()),
    "polars, frame of vectors": lambda X: pl.DataFrame({"v": X}),
    "arrow": lambda X: pa.table({"x": X[:, 0], "y": X[:, 1]}),
    "arrow, lists": lambda X: pa.array(X.tolist()),
}


class TestContainers:
    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize("form", INPUTS)
    def test_all_containers_match_reference(self, form):
        data = INPUTS[form](X.copy())
        result = cluster(data)
        assert_array_equal(result.labels, LABELS)
        assert_array_equal(result.is_core, IS_CORE)
        assert_array_equal(result.predict(data), LABELS)
        assert_array_equal(cluster().predict(data), LABELS)
        assert_array_equal(gridscan.k_distances(data, 4) <= 3, IS_CORE)

    def test_read_only_memory_map(self, tmp_path):
        np.save(tmp_path / "X.npy", X)
        assert_array_equal(cluster(np.load(tmp_path / "X.npy", mmap_mode="r")), LABELS)

    @pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series, pa.array])
    def test_one_dimension_is_points_on_line(self, form):
        assert cluster(form([0, 1, 9, 5]), 1, 2).labels.tolist() == [0, 0, -1, -1]

    def test_booleans_are_0_and_1(self):
        assert cluster(np.array([True, False, True]), 0.5, 2).labels.tolist() == [0, -1, 0]

    @pytest.mark.parametrize("metric", ["euclidean", "cosine", "geo"])
    @pytest.mark.parametrize("data", [[], X[:0], pd.DataFrame(X[:0]), pl.DataFrame(X[:0])])
    def test_empty_input_gives_empty_result(self, data, metric):
        result = cluster(data, metric=metric, sample_weight=[], groups=[], min_cluster_size=2)
        assert (len(result), result.n_clusters, result.indices()) == (0, 0, [])
        assert gridscan.k_distances(data, metric=metric).shape == (0,)
        assert cluster(metric=metric).predict(data).shape == (0,)

    @pytest.mark.parametrize("metric", ["euclidean", "cosine", "geo"])
    @pytest.mark.parametrize("form", ["f8", "f4", "Fortran order", "matrix", "pandas", "list"])
    def test_input_is_neither_modified_nor_retained(self, form, metric):
        array, weights, groups = X.copy(), np.ones(len(X)), np.arange(len(X), dtype="u4") % 2
        data = INPUTS[form](array) if form != "pandas" else pd.DataFrame(array, copy=False)
        eps = {"euclidean": 4, "cosine": 1e-4, "geo": 4e5}[metric]
        result = cluster(data, eps, metric=metric, sample_weight=weights, groups=groups)
        assert result.n_clusters > 1
        assert_array_equal(data, X)
        keys, summary = groups.copy(), cluster(X, eps, metric=metric, groups=groups).summary()

        array[:] = weights[:] = groups[:] = 7
        if form != "pandas":
            data[:] = [[7, 7]]
        assert_array_equal(result.predict(X, keys), result.labels)
        for name, column in summary.items():
            assert_array_equal(result.summary()[name], column)

    @pytest.mark.parametrize(
        "data",
        [
            [0, np.nan, 1, np.inf],
            [0, None, 1, pd.NA],
            np.ma.array([0, 0, 1, 1], mask=[0, 1, 0, 1]),
            pd.Series([0, None, 1, None], dtype="Int64"),
            pd.DataFrame({"t": pd.array([NANOSECONDS, None, NANOSECONDS + 1, None], "Int64")}),
            pl.DataFrame({"t": [NANOSECONDS, None, NANOSECONDS + 1, None]}),
        ],
    )
    def test_missing_rows_are_noise_or_error(self, data):
        result = cluster(data, 1, 2, missing="noise")
        assert result.labels.tolist() == result.predict(data).tolist() == [0, -1, 0, -1]
        assert cluster(data, 0.5, 2, missing="noise").n_clusters == 0
        with pytest.raises(ValueError, match=r"X .* row 1"):
            cluster(data)

    @pytest.mark.parametrize("weights", [2, [2] * 200, np.full(200, 2, "u1"), pd.Series([2] * 200)])
    def test_weight_containers_are_equivalent(self, weights):
        assert_array_equal(cluster(min_samples=8, sample_weight=weights), LABELS)

    def test_numpy_scalars_are_numbers(self):
        assert_array_equal(cluster(X, np.float32(3), np.uint8(4), n_jobs=np.int64(-1)), LABELS)

    @pytest.mark.parametrize(
        ("options", "metric"),
        [
            *[({"metric": name}, "euclidean") for name in ("Euclid", "L2", "minkowski")],
            *[({"metric": name}, "manhattan") for name in ("cityblock", "l1")],
            ({"metric": "infinity"}, "chebyshev"),
            ({"metric": "minkowski", "p": 1}, "manhattan"),
            ({"metric": "minkowski", "p": np.inf}, "chebyshev"),
        ],
    )
    def test_metric_aliases_match_reference(self, options, metric):
        expected = reference.dbscan(reference.compute_distances(X, metric=metric), 3, 4)[0]
        assert_array_equal(cluster(**options), expected)


class TestLargeIntegers:
    @pytest.mark.parametrize("start", [NANOSECONDS, -(2**63), 2**64 - 50, 10**30])
    @pytest.mark.parametrize("form", [list, np.array, pd.DataFrame])
    def test_are_shifted_for_clustering_and_predicting(self, form, start):
        def create_times(*steps):
            return form([start + step for step in steps])

        result = cluster(create_times(3, 4, 5, 13, 14), 2, 2)
        assert result.labels.tolist() == [0, 0, 0, 1, 1]
        assert result.predict(create_times(0, 1, 7, 8, 16, 17)).tolist() == [-1, 0, 0, -1, 1, -1]
        assert gridscan.k_distances(create_times(0, 1, 3), 2).tolist() == [1, 1, 2]

    @pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, pa.table, "rows"])
    def test_are_exact_beside_float_column(self, form):
        columns = {"t": [NANOSECONDS + int(t) for t in X[:, 0]], "y": X[:, 1].tolist()}
        data = list(zip(*columns.values(), strict=True)) if form == "rows" else form(columns)
        assert_array_equal(cluster(data), LABELS)

    def test_rounding_error_must_be_small_relative_to_eps(self):
        times = np.array([0, NANOSECONDS, NANOSECONDS + 10**6])
        assert cluster(times, 2e6, 2).labels.tolist() == [-1, 0, 0]
        with pytest.raises(ValueError, match=r"X .* coarser unit"):
            cluster(times, 1000, 2)
        with pytest.raises(ValueError, match=r"Y .* coarser unit"):
            cluster([0, 1], 1, 2).predict(times)

    def test_are_not_shifted_for_cosine(self):
        data = NANOSECONDS + np.array([[0, 1], [1, 0]])
        assert cluster(data, 1e-6, 2, metric="cosine").labels.tolist() == [0, 0]


DAYS = [date(2024, 1, day) for day in (3, 1, 2)]
KEYS = {
    "small integers": np.array([1, -1, 0], "i1"),
    "extreme bytes": np.array([127, -128, 0], "i1"),
    "large integers": np.array([2**64 - 1, 2**64 - 3, 2**64 - 2], "u8"),
    "scattered integers": np.array([2**40, 0, -(2**62)]),
    "floats": np.array([0.5, -np.inf, 1e300]),
    "text": np.array(["van", "", "véhicule"]),
    "bytes": np.array([b"a", b"b", b"ab"]),
    "days": np.array(DAYS, "M8[D]"),
    "durations": np.array([3, 1, 2], "m8[s]"),
    "mixed": [1, "1", (1, "a")],
    "tuples": [(1, 2), (2, 1), (1, 1)],
    "pandas text": pd.Series(["b", "a", "c"]),
    "pandas categories": pd.Series(["b", "a", "c"], dtype="category"),
    "pandas times": pd.Series(pd.to_datetime(DAYS, utc=True)),
    "pandas index of pairs": pd.MultiIndex.from_tuples([(1, "a"), (1, "b"), (2, "a")]),
    "polars text": pl.Series(["b", "a", "c"]),
    "polars days": pl.Series(DAYS),
}


class TestGroups:
    CODES = np.arange(400) % 3

    @pytest.mark.parametrize("kind", KEYS)
    def test_all_key_types_match_reference(self, kind):
        def get_keys(codes):
            return [KEYS[kind][c] for c in codes] if type(KEYS[kind]) is list else KEYS[kind][codes]

        data = np.vstack([X, X])
        D = reference.mask_other_groups(reference.compute_distances(data), self.CODES, self.CODES)
        expected = reference.dbscan(D, 3, 4)[0]
        result = cluster(data, groups=get_keys(self.CODES))
        assert_array_equal(result.labels, expected)
        assert_array_equal(
            result.predict(data[:0:-3], get_keys(self.CODES[:0:-3])), expected[:0:-3]
        )

    @pytest.mark.parametrize(
        ("known", "new"),
        [
            (np.array([5, 7]), [7.0, 6]),
            (["a", "b"], np.array(["b", "ab"])),
            (np.array(DAYS[:2], "M8[D]"), DAYS[1:]),
            (pd.Series(pd.to_datetime(DAYS[:2])), np.array(DAYS[1:], "M8[s]")),
            (pd.to_datetime(DAYS[:2], utc=True), [datetime(2024, 1, 1, tzinfo=UTC), 0]),
            (np.array([1, 2], "m8[m]"), [timedelta(minutes=2), timedelta(minutes=3)]),
            (pd.to_timedelta([1, 2], "m"), list(pd.to_timedelta([2, 3], "m"))),
        ],
    )
    def test_predict_matches_equal_keys_of_other_types(self, known, new):
        assert cluster([0, 0], 1, 1, groups=known).predict([0, 0], new).tolist() == [1, -1]

    @pytest.mark.parametrize(
        "groups",
        [
            ["a", None, "a", None],
            np.array([1, np.nan, 1, np.nan]),
            np.array(["2024", "NaT", "2024", "NaT"], "M8[Y]"),
            np.ma.array([1, 1, 1, 1], mask=[0, 1, 0, 1]),
            pd.Series([1, None, 1, None], dtype="Int64"),
            pl.Series(["a", None, "a", None]),
        ],
    )
    def test_row_without_key_is_missing(self, groups):
        result = cluster([0] * 4, 1, 1, groups=groups, missing="noise")
        assert result.labels.tolist() == result.predict([0] * 4, groups).tolist() == [0, -1, 0, -1]
        with pytest.raises(ValueError, match=r"groups .* row 1"):
            cluster([0] * 4, groups=groups)

    @pytest.mark.parametrize("form", [lambda keys: pd.array(keys, "Int64"), pl.Series, pa.array])
    def test_nullable_large_integer_keys_stay_distinct(self, form):
        groups = form([NANOSECONDS, NANOSECONDS + 1, None])
        assert cluster([0] * 3, 1, 1, groups=groups, missing="noise").labels.tolist() == [0, 1, -1]


class TestResult:
    def test_converts_to_labels(self):
        result = cluster()
        assert (result.labels.dtype, result.is_core.dtype) == (np.int64, bool)
        assert type(result.n_clusters) is int
        assert result.n_clusters == LABELS.max() + 1
        frame = pd.DataFrame(X, index=np.arange(len(X))[::-1])
        frame["cluster"] = result
        for labels in np.asarray(result), list(result), result[:], frame["cluster"]:
            assert_array_equal(labels, LABELS)
        assert frame["cluster"].dtype == np.int64
        assert not np.shares_memory(np.array(result), result.labels)

    def test_repr_reports_noise_and_largest_cluster(self):
        text = "<Clustering of 8 rows, 2 clusters, 12.5% noise, 62.5% in the largest>"
        assert repr(cluster([0, 1, 10, 11, 12, 13, 14, 50], 1, 2)) == text
        assert repr(cluster([])) == "<Clustering of 0 rows, 0 clusters>"

    @pytest.mark.parametrize("options", [{}, {"min_cluster_size": 9}, {"min_cluster_size": 999}])
    def test_indices_are_rows_of_each_cluster(self, options):
        result = cluster(**options)
        rows = [np.flatnonzero(result.labels == i).tolist() for i in range(result.n_clusters)]
        assert [actual.tolist() for actual in result.indices()] == rows

    def test_borders_of_dropped_cluster_are_noise(self):
        data = [0, 1, 2, 4, 14, 23, 25, 26, 27, 28, 29]
        result = cluster(data, 10, 4, min_cluster_size=6)
        assert result.labels.tolist() == result.predict(data).tolist() == [-1] * 5 + [0] * 6
        assert result.is_core.tolist() == [False] * 5 + [True] * 6


def create_rows_with_value(value, rows=200, dtype=float):
    """Zeros, but for `value` in row 7 and in the last."""
    data = np.zeros((rows, 2), dtype)
    data[[7, -1], 1] = value
    return data


INVALID_ARGUMENTS = [
    *[({"eps": eps}, ValueError, "eps must be above 0") for eps in (0, -1, np.nan)],
    *[({"eps": eps}, TypeError, "eps must be a number") for eps in ("1", None, True, [1], 1j)],
    *[({"min_samples": m}, ValueError, f"min_samples .* {m}") for m in (0, -1, 10**30)],
    *[({"min_samples": m}, TypeError, f"min_samples .* {m}") for m in (2.5, True, None)],
    ({"min_cluster_size": 0}, ValueError, "min_cluster_size .* 0"),
    ({"n_jobs": 0}, ValueError, "n_jobs .* 0"),
    ({"n_jobs": 1.5}, TypeError, "n_jobs .* 1.5"),
    ({"algorithm": "fast"}, ValueError, "algorithm .*'auto'.*'fast'"),
    ({"border": "last"}, ValueError, "border .*'nearest'.*'last'"),
    ({"missing": None}, ValueError, "missing .*'noise'.*None"),
    ({"progress": "yes"}, TypeError, "progress .*'yes'"),
    ({"metric": "crow"}, ValueError, "metric 'crow'.*euclidean"),
    ({"metric": 2}, TypeError, "metric .* 2"),
    ({"metric": "minkowski", "p": 0}, ValueError, "p must be above 0"),
    ({"p": 3}, ValueError, "p=3.*minkowski"),
    ({"metric": "geo", "data": np.zeros((5, 3))}, ValueError, "X has 3 columns.*latitude"),
    ({"data": create_rows_with_value(np.nan)}, ValueError, "X .* row 7.*missing='noise'"),
    ({"data": create_rows_with_value(-np.inf, 100_000, "f4")}, ValueError, "X .* row 7"),
    ({"data": create_rows_with_value("a", dtype=object)}, TypeError, "X .* row 7 has 'a'"),
    ({"data": [0, 1, "2"]}, TypeError, "X .* row 2 has '2'"),
    ({"data": np.array(["1", "2"])}, TypeError, "X .* row 0 has '1'"),
    ({"data": [0, 1j]}, TypeError, "X .* row 1 has 1j"),
    ({"data": X + 0j}, TypeError, "X must hold real numbers"),
    ({"data": pd.DataFrame({"x": [1], "town": ["Ely"]})}, TypeError, "X's column 'town'.*'Ely'"),
    ({"data": np.array(DAYS, "M8[D]")}, TypeError, "X .* convert times to numbers"),
    ({"data": [[0, 0], [1, 1], [2]]}, ValueError, "X is ragged from row 2"),
    ({"data": pd.Series([[0, 0], [1]])}, ValueError, "X is ragged from row 1"),
    ({"data": np.zeros((4, 3, 2))}, ValueError, r"X has shape \(4, 3, 2\)"),
    ({"data": np.zeros((4, 0))}, ValueError, "X has no columns"),
    ({"data": [10**400]}, ValueError, "X .* too large"),
    (
        {"data": np.ma.masked_equal(create_rows_with_value(1), 1)},
        ValueError,
        "X has a masked value in row 7",
    ),
    *[({"data": data}, TypeError, "X must be an array") for data in (None, 5, "a.csv", iter([]))],
    ({"sample_weight": [1, 2]}, ValueError, r"sample_weight has shape \(2,\).* 200 rows"),
    ({"sample_weight": X}, ValueError, r"sample_weight has shape \(200, 2\)"),
    ({"sample_weight": create_rows_with_value(np.nan)[:, 1]}, ValueError, "sample_weight .* row 7"),
    (
        {"sample_weight": create_rows_with_value("a", dtype=object)[:, 1]},
        TypeError,
        "sample_weight .* row 7",
    ),
    ({"groups": [1, 2]}, ValueError, r"groups has shape \(2,\).* 200 rows"),
    ({"groups": "van"}, ValueError, "groups .* 200 rows"),
    ({"groups": [[1]] * 200}, TypeError, "groups must hold hashable keys"),
]


class TestInvalidArguments:
    @pytest.mark.parametrize(("arguments", "error", "message"), INVALID_ARGUMENTS)
    def test_cluster_error_names_cause(self, arguments, error, message):
        with pytest.raises(error, match=message):
            cluster(**arguments)

    @pytest.mark.parametrize(
        ("Y", "groups", "message"),
        [
            (create_rows_with_value(np.nan), None, "Y .* row 7"),
            (np.zeros((1, 3)), None, "has 3 columns.* 2"),
            ([0, 0], None, "Y has 1 column.* 2"),
            (pd.DataFrame(X, columns=["y", "x"]), None, r"Y has the columns \['y', 'x'\]"),
            (X, [0] * 200, "clustered without groups"),
        ],
    )
    def test_predict_error_names_cause(self, Y, groups, message):
        with pytest.raises(ValueError, match=message):
            cluster(pd.DataFrame(X, columns=["x", "y"])).predict(Y, groups)

    def test_grouped_data_needs_groups_to_predict(self):
        with pytest.raises(ValueError, match="pass groups="):
            cluster(groups=[0] * 200).predict(X)

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [({"eps_m": 0}, "eps_m"), ({"lon": [0]}, "lat and lon"), ({"lon": [0, np.nan]}, "row 1")],
    )
    def test_cluster_geo_error_names_cause(self, arguments, message):
        with pytest.raises(ValueError, match=message):
            gridscan.cluster_geo(**{"lat": [0, 0], "lon": [0, 0], "eps_m": 1, **arguments})


def test_import_and_clustering_load_only_numpy():
    code = (
        "import sys, numpy; before = set(sys.modules); import gridscan; "
        "gridscan.cluster([0, 1], 1, 2).summary(); print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    packages = {name.split(".")[0] for name in loaded} - sys.stdlib_module_names
    assert packages - {"numpy"} == {"gridscan"}
