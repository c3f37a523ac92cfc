"""Edge cases of the rules, of floating-point arithmetic and of spherical coordinates."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gridscan
from support import invariants, reference
from support.edge_cases import ALGORITHMS, NORMS

STEPS = np.array([0, 1, 2, 10, 11])


@pytest.fixture(params=ALGORITHMS)
def cluster(request):
    return lambda *args, **options: gridscan.cluster(*args, **options, algorithm=request.param)


@pytest.fixture
def labels(cluster):
    return lambda *args, **options: cluster(*args, **options).labels.tolist()


@pytest.fixture
def uniform_points():
    """Points with clusters, borders and noise at eps 0.04 and min_samples 4."""
    return np.random.default_rng(0).random((600, 2))


def get_expected_labels(X, eps, min_samples, metric="euclidean"):
    return reference.dbscan(reference.compute_distances(X, metric=metric), eps, min_samples)[
        0
    ].tolist()


class TestRules:
    def test_eps_is_inclusive_and_point_counts_itself(self, cluster):
        result = cluster([0, 1, 2], 1, 3)
        assert result.labels.tolist() == [0, 0, 0]
        assert result.is_core.tolist() == [False, True, False]

    def test_exclusive_eps_and_count_can_be_emulated(self, labels):
        assert labels([0, 1, 2, 9, 9.5, 9.75], np.nextafter(1, 0), 2 + 1) == [-1, -1, -1, 0, 0, 0]

    def test_point_first_seen_as_noise_becomes_border(self, labels):
        assert labels([0, 1, 1.5, 2], 1, 3) == [0, 0, 0, 0]

    def test_clusters_are_numbered_by_their_first_core(self, labels):
        assert labels([0, 10, 10.5, 11, 1, 1.5, 2], 1, 3) == [1, 0, 0, 0, 1, 1, 1]

    @pytest.mark.parametrize(("border", "label"), [("first", 0), ("nearest", 1), ("noise", -1)])
    def test_border_rule_assigns_shared_border(self, labels, border, label):
        actual = labels([0, 1, 2, 4, 14, 23, 25, 26, 27], 10, 4, border=border)
        assert actual == [0, 0, 0, 0, label, 1, 1, 1, 1]

    @pytest.mark.parametrize(
        ("metric", "expected"),
        [("euclidean", [0, 0, -1]), ("manhattan", [-1, -1, -1]), ("chebyshev", [0, 0, 0])],
    )
    def test_labels_depend_on_metric(self, labels, metric, expected):
        assert labels([[0, 0], [0.7, 0.7], [1.6, 1.6]], 1, 2, metric=metric) == expected

    def test_clique_cell_size_depends_on_metric(self, labels):
        assert labels([[0, 0, 0], [0.45, 0.45, 0.45]], 1, 2, metric="manhattan") == [-1, -1]

    def test_grid_searches_all_adjacent_cells(self, labels):
        X = [[0.01, 0, 0.94], [0.81, 0.53, 0.05], [0.87, 0.24, 0.39], [0.89, 0.11, 0.54]]
        assert labels(X, 0.205, 2) == [-1, -1, 0, 0]

    @pytest.mark.parametrize("algorithm", ALGORITHMS)
    def test_long_chain_is_one_cluster(self, algorithm):
        chain = np.arange(20_000 if algorithm == "brute" else 1_000_000) * (1 - 1e-6)
        assert not gridscan.cluster(chain, 1, 2, algorithm=algorithm).labels.any()

    @pytest.mark.parametrize("metric", NORMS)
    @pytest.mark.parametrize("columns", [2, 3])
    def test_rows_of_grid_do_not_wrap(self, labels, columns, metric):
        rng = np.random.default_rng(0)
        X = rng.uniform(0, 8, (900, columns))
        X[np.arange(900), rng.integers(columns, size=900)] = rng.choice([0, 0.1, 7.9, 8], 900)
        eps = 0.1 if columns == 2 else 0.5
        assert labels(X, eps, 3, metric=metric) == get_expected_labels(X, eps, 3, metric)


class TestArithmetic:
    def test_float64_differences_determine_neighbors(self, labels):
        assert labels(0.1 * np.arange(8), 0.1, 2) == [0, 0, 0, 1, 1, 1, 2, 2]

    def test_eps_is_compared_with_distance_not_its_square(self, labels):
        assert labels([[0, 0, 0], [1, 1, 1]], math.sqrt(3), 2) == [0, 0]
        assert labels([[0, 0, 0], [1, 1, 1]], np.nextafter(math.sqrt(3), 0), 2) == [-1, -1]

    @pytest.mark.parametrize("more_columns", [0, 20, 300])
    def test_large_offset_preserves_differences(self, labels, more_columns):
        X = 1.7e9 + np.c_[STEPS, np.zeros((5, more_columns))]
        assert labels(X, 2, 2) == [0, 0, 0, 1, 1]

    def test_nanosecond_timestamps_are_exact_or_rejected(self, labels):
        times = 1_700_000_000_000_000_000 + STEPS.astype(np.int64)
        assert labels(times, 2, 2) == [0, 0, 0, 1, 1]
        with pytest.raises(ValueError, match="coarser unit"):
            labels(np.append(times, 0), 2, 2)

    def test_large_cell_numbers_do_not_round(self, labels):
        assert labels([-1e9, 0.009, 0.019], 0.01, 2) == [-1, 0, 0]

    def test_small_integers_do_not_wrap(self, labels):
        assert labels(np.array([0, 255, 254], np.uint8), 2, 2) == [-1, 0, 0]

    @pytest.mark.parametrize("columns", [1, 2, 3, 8, 100])
    def test_float32_input_matches_float64_reference(self, labels, columns):
        steps = np.eye(columns)[np.random.default_rng(0).integers(columns, size=300)]
        X = (0.1 * steps.cumsum(axis=0) + 3).astype(np.float32)
        expected = get_expected_labels(X, 0.1, 2)
        assert max(expected) > 5  # rounding has broken the chain
        assert labels(X, 0.1, 2) == expected

    @pytest.mark.parametrize("far", [-3.4e38, -1e12, 1e300])
    def test_extreme_outliers_do_not_change_other_labels(self, labels, uniform_points, far):
        X = np.vstack([uniform_points, [[far, far], [far, 0.5], [0.5, far]]])
        assert labels(X, 0.04, 4) == [*get_expected_labels(uniform_points, 0.04, 4), -1, -1, -1]

    @pytest.mark.parametrize("metric", NORMS)
    @pytest.mark.parametrize("scale", [1e200, 1e-200])
    def test_overflow_and_underflow_do_not_change_labels(
        self, labels, uniform_points, scale, metric
    ):
        expected = get_expected_labels(uniform_points, 0.04, 4, metric)
        assert labels(uniform_points * scale, 0.04 * scale, 4, metric=metric) == expected

    def test_tiny_eps_connects_only_duplicates(self, labels, uniform_points):
        X = np.vstack([uniform_points, uniform_points[:2], [[0, 0], [0, 1e-299]]])
        assert labels(X, 1e-300, 2) == [0, 1, *[-1] * 598, 0, 1, -1, -1]

    @pytest.mark.parametrize("eps", [1e300, np.inf])
    def test_huge_eps_connects_all_rows(self, labels, uniform_points, eps):
        assert labels(uniform_points, eps, 2) == [0] * 600

    @pytest.mark.parametrize("columns", [5, 384])
    def test_duplicate_float32_rows_are_at_cosine_distance_0(self, labels, columns):
        X = np.random.default_rng(0).normal(size=(200, columns)).astype(np.float32)
        assert labels(np.vstack([X, X]), 1e-7, 2, metric="cosine") == [*range(200)] * 2

    def test_zero_rows_are_at_cosine_distance_1(self, labels):
        X = [[0, 0], [0, 0], [1, 0], [2, 0]]
        assert labels(X, 0.5, 2, metric="cosine") == [-1, -1, 0, 0]
        assert labels(X, 1, 2, metric="cosine") == [0, 0, 0, 0]

    def test_weights_are_summed_exactly(self, cluster):
        assert cluster(np.zeros(10), 1, 1, sample_weight=[0.1] * 10).is_core.all()

    def test_negative_weight_counts_after_threshold_is_reached(self, labels):
        assert labels([0, 1], 1.5, 6, sample_weight=[6, -1]) == [-1, -1]


class TestEarth:
    @pytest.mark.parametrize(
        "coordinates",
        [[(0, 179.9995), (0, -179.9995)], [(89.9995, 0), (89.9995, 180)]],
        ids=["date line", "pole"],
    )
    def test_distances_across_date_line_and_pole(self, labels, coordinates):
        for eps_m, expected in (111.196, [0, 0]), (111.194, [-1, -1]):
            assert labels(coordinates, eps_m, 2, metric="geo") == expected
            radians = eps_m / reference.EARTH_RADIUS
            assert labels(np.radians(coordinates), radians, 2, metric="haversine") == expected

    def test_equivalent_coordinates_are_at_distance_0(self, labels):
        coordinates = [(90, 0), (90, 77), (10, 180), (10, -180), (10, 540)]
        assert labels(coordinates, 1e-9, 2, metric="geo") == [0, 0, 1, 1, 1]

    def test_eps_of_pi_connects_antipodes(self, labels):
        coordinates = [(0.3, 1), (-0.3, 1 - math.pi)]
        assert labels(coordinates, math.pi, 2, metric="haversine") == [0, 0]
        assert labels(coordinates, 3.1415, 2, metric="haversine") == [-1, -1]

    def test_haversine_accepts_float32_pole_and_rejects_degrees(self, labels):
        pole = float(np.float32(math.pi / 2))
        assert labels([(pole, 0), (pole, 1)], 1e-6, 2, metric="haversine") == [0, 0]
        with pytest.raises(ValueError, match=r"row 1.*degrees, see cluster_geo"):
            labels([(0, 0), (np.nextafter(pole, 2), 0)], 1, metric="haversine")

    def test_latitude_above_90_error_suggests_swap(self):
        with pytest.raises(ValueError, match=r"row 1.*swapped"):
            gridscan.cluster_geo(lat=[2.35, 139.7], lon=[48.85, 35.7], eps_m=100)


def generate_blobs(rows, columns, sigma=1, count=20):
    rng = np.random.default_rng(0)
    centers = rng.uniform(0, 100 * sigma, (count, columns))
    return rng.normal(centers[rng.integers(count, size=rows)], sigma)


def embed_in_columns(X, columns):
    """The same shape, turned into more columns."""
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(columns, 2)))[0]
    return X if columns == 2 else X @ axes.T


def assert_invariants(X, eps, min_samples):
    result = gridscan.cluster(X, eps, min_samples)
    invariants.assert_invariants(X, eps, min_samples, result.labels, result.is_core)
    return result


@pytest.mark.parametrize(("columns", "rows"), [(2, 100_000), (3, 50_000), (8, 20_000), (100, 4000)])
class TestLoad:
    def test_equal_points_are_one_cluster(self, columns, rows):
        assert not gridscan.cluster(np.full((rows, columns), 0.3), 0.1, 10).labels.any()

    def test_eps_above_or_below_all_distances(self, columns, rows):
        X = generate_blobs(rows, columns)
        assert not gridscan.cluster(X, 1e4, 10).labels.any()
        assert gridscan.cluster(X, 1e-9, 2).n_clusters == 0

    @pytest.mark.parametrize("shape", ["lines", "rings", "knots"])
    def test_dense_clusters_separated_by_1_01_eps_are_not_merged(self, columns, rows, shape):
        side, along = np.arange(rows) % 2, np.random.default_rng(0).random(rows)
        coordinates = {
            "lines": (10 * along + 1.01j * side) * np.exp(0.25j * np.pi),
            "rings": (1.6 + 1.01 * side) * np.exp(2j * np.pi * along),
            "knots": 1.01 * side + 0.004 * np.exp(2j * np.pi * along),
        }[shape]
        X = embed_in_columns(np.c_[coordinates.real, coordinates.imag], columns)
        assert_array_equal(gridscan.cluster(X, 1, 10).labels, side)

    def test_extreme_outliers_do_not_change_other_labels(self, columns, rows):
        X = embed_in_columns(generate_blobs(rows, 2), columns)
        far = np.outer([-3.4e38, -1e12, 1e300], np.ones(columns))
        actual = gridscan.cluster(np.vstack([far, X]), 0.2, 10).labels
        assert_array_equal(actual, np.r_[-1, -1, -1, gridscan.cluster(X, 0.2, 10).labels])

    def test_coordinates_of_every_magnitude_do_not_overflow_stack(self, columns, rows):
        halvings = np.outer(2.0 ** -np.arange(1000), np.ones(columns))
        X = np.vstack([halvings, generate_blobs(rows, columns)])
        actual = gridscan.cluster(
            X, 1.5 * 2.0**-900, 2, metric="chebyshev", algorithm="tree"
        ).labels
        assert_array_equal(np.flatnonzero(actual == 0), range(899, 1000))
        assert actual.max() == 0


class TestLargeInputsKeepTheInvariants:
    def test_dense_blobs(self):
        assert (
            assert_invariants(generate_blobs(36_000, 2, sigma=15, count=12), 40, 10).is_core.mean()
            > 0.99
        )

    @pytest.mark.parametrize("step", [1, -1], ids=["sorted", "reversed"])
    def test_ordered_rows(self, step):
        X = generate_blobs(30_000, 2)
        assert assert_invariants(X[X[:, 0].argsort()[::step]], 0.15, 10).n_clusters > 20

    @pytest.mark.parametrize("scales", [(1, 0, 1), (1e-6, 1, 10), (1, 1, 1, 0.1, 0.1)])
    def test_columns_of_any_scale(self, scales):
        assert (
            assert_invariants(generate_blobs(30_000, len(scales)) * scales, 0.4, 10).n_clusters > 15
        )


class TestInvariantChecker:
    X = (0, 1, 2, 4, 14, 23, 25, 26, 27, 60)
    CORES = (True, True, True, True, False, True, True, True, True, False)

    def assert_invariants(self, labels, is_core=CORES):
        invariants.assert_invariants(
            np.c_[list(self.X)], 10, 4, np.array(labels), np.array(is_core)
        )

    @pytest.mark.parametrize(
        ("labels", "message"),
        [
            ([0, 0, 0, 0, 0, 0, 0, 0, 0, -1], "clusters of the cores"),
            ([0, 0, 1, 1, 1, 2, 2, 2, 2, -1], "clusters of the cores"),
            ([1, 1, 1, 1, 0, 0, 0, 0, 0, -1], "clusters of the cores"),
            ([0, 0, 0, 0, 1, 1, 1, 1, 1, -1], "borders"),
            ([0, 0, 0, 0, -1, 1, 1, 1, 1, -1], "borders"),
            ([0, 0, 0, 0, 0, 1, 1, 1, 1, 1], "borders"),
        ],
        ids=["merged", "split", "misnumbered", "wrong side", "lost border", "claimed noise"],
    )
    def test_detects_wrong_labels(self, labels, message):
        with pytest.raises(AssertionError, match=message):
            self.assert_invariants(labels)

    def test_detects_wrong_core_flag(self):
        labels = [0, 0, 0, 0, 0, 1, 1, 1, 1, -1]
        self.assert_invariants(labels)
        with pytest.raises(AssertionError, match="\ncores"):
            self.assert_invariants(labels, [False, *self.CORES[1:]])

    def test_detects_missing_edge_between_dense_clusters(self):
        X, is_core = (
            np.c_[np.r_[np.linspace(0, 0.1, 50), np.linspace(1, 1.1, 50)]],
            np.ones(100, bool),
        )
        invariants.assert_invariants(X, 0.901, 5, np.zeros(100), is_core)
        with pytest.raises(AssertionError, match="clusters of the cores"):
            invariants.assert_invariants(X, 0.901, 5, np.arange(100) // 50, is_core)
