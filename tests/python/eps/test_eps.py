"""`suggest_eps`."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale as scale_columns

import gridscan
from gridscan import suggest_eps
from gridscan._dataset import convert_to_dataset
from gridscan._eps.cuts import HierarchyCuts
from gridscan._eps.scoring import _compute_rand_indices
from gridscan._validation.parameters import validate_settings
from gridscan._validation.selection import Selection
from shapes import HELD_OUT_FAMILIES, draw_dataset, draw_identities


def generate_blobs(size=150, columns=2, seed=0):
    """Three Gaussian clusters, 12 sigma or more apart, and their labels."""
    true_labels = np.repeat([0, 1, 2], size)
    centers = 12.0 * true_labels[:, None] * np.ones(columns)
    return np.random.default_rng(seed).normal(centers), true_labels


def cluster_at_suggested_eps(X, min_samples=5, **options):
    eps = suggest_eps(X, min_samples, **options)
    assert type(eps) is float
    assert 0 < eps < np.inf
    return gridscan.cluster(X, eps, min_samples, **options).labels


def assert_recovers(true_labels, X, min_samples=5, **options):
    assert (
        adjusted_rand_score(true_labels, cluster_at_suggested_eps(X, min_samples, **options)) > 0.95
    )


def test_recovers_held_out_shapes():
    sets = [draw_dataset(family, seed) for family in HELD_OUT_FAMILIES for seed in range(4)]
    assert np.mean([adjusted_rand_score(y, cluster_at_suggested_eps(X)) for X, y in sets]) > 0.75


@pytest.mark.parametrize("min_samples", [1, 2, 5, 40])
@pytest.mark.parametrize("columns", [1, 2, 3, 50])
def test_recovers_gaussian_blobs(columns, min_samples):
    X, true_labels = generate_blobs(columns=columns)
    assert_recovers(true_labels, X, min_samples)


@pytest.mark.parametrize(
    "options", [{"metric": "l1"}, {"metric": "chebyshev"}, {"metric": "minkowski", "p": 3}]
)
def test_uses_metric(options):
    X, true_labels = generate_blobs(columns=20)
    assert_recovers(true_labels, X, **options)


def test_precomputed_distances_get_suggestion_of_their_points():
    X, _ = generate_blobs()
    assert suggest_eps(cdist(X, X), metric="precomputed") == suggest_eps(X)


def test_geo_suggestion_is_in_metres():
    X, true_labels = generate_blobs()
    assert_recovers(true_labels, X / 1000 + (48, 2), metric="geo")


def test_recovers_blobs_from_sample_of_large_input():
    X, true_labels = generate_blobs(size=70_000)
    assert_recovers(true_labels, X)


@pytest.mark.parametrize("shape", ["normal", "uniform"])
def test_unimodal_data_is_one_cluster(shape):
    labels = cluster_at_suggested_eps(getattr(np.random.default_rng(0), shape)(size=(2000, 2)))
    assert np.mean(labels == np.bincount(labels + 1).argmax() - 1) > 0.9
    assert np.mean(labels == -1) < 0.1


def test_uniform_background_is_noise():
    X, _ = generate_blobs(size=200)
    noise = np.random.default_rng(1).uniform(-30, 60, (600, 2))
    labels = cluster_at_suggested_eps(np.vstack([X, noise]))
    assert np.mean(labels[:600] >= 0) > 0.9
    assert np.mean(labels[600:] == -1) > 0.9


def test_extreme_outliers_do_not_affect_recovery():
    X, true_labels = generate_blobs()
    far = np.random.default_rng(1).normal(0, 1e12, (10, 2))
    assert_recovers([*true_labels, *[-1] * 10], np.vstack([X, far]))


def test_suggestion_is_independent_of_row_order_and_threads():
    X, _ = generate_blobs()
    assert suggest_eps(X[::-1], n_jobs=1) == suggest_eps(X, algorithm="brute") == suggest_eps(X)


def test_sampling_is_deterministic():
    X, _ = generate_blobs(size=4000)
    assert suggest_eps(X) == suggest_eps(X)


@pytest.mark.parametrize("factor", [1e-100, 1e-3, 7, 1e100])
def test_suggestion_scales_with_data(factor):
    X, _ = generate_blobs()
    assert suggest_eps(X * factor) / factor == pytest.approx(suggest_eps(X))


@pytest.mark.parametrize("copies", [2, 5, 20])
def test_recovers_blobs_of_duplicated_rows(copies):
    X, true_labels = generate_blobs()
    assert_recovers(true_labels.repeat(copies), X.repeat(copies, axis=0))


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_duplicate_sets_are_not_merged(unit):
    X = np.repeat([0, 1, 50], 100) * unit
    assert cluster_at_suggested_eps(X).tolist() == np.repeat([0, 1, 2], 100).tolist()
    assert suggest_eps(X) >= unit / 2


@pytest.mark.parametrize("rows", [1, 2, 500])
def test_suggestion_for_identical_rows_is_1(rows):
    assert suggest_eps(np.zeros((rows, 2)), min(rows, 5)) == 1


def test_recovers_clusters_within_groups():
    X, true_labels = generate_blobs()
    # Laid over each other, the groups fill the gaps between the blobs.
    X = np.vstack([X + shift for shift in (0, 3, 6, 9)])
    true_labels = np.concatenate([true_labels + 3 * group for group in range(4)])
    assert_recovers(true_labels, X, groups=np.repeat(list("abcd"), 450))


def test_whole_group_is_not_one_cluster():
    rng = np.random.default_rng(0)
    true_labels = np.repeat(np.arange(200), 15)
    X = rng.normal(true_labels[:, None] % 2 * 7, 1, (len(true_labels), 2))
    assert_recovers(true_labels, X, groups=true_labels // 2)


def test_weights_are_equivalent_to_repeated_rows():
    X, true_labels = generate_blobs()
    assert_recovers(true_labels, X, 100, sample_weight=np.full(len(X), 20))
    assert suggest_eps(X, 10, sample_weight=np.full(len(X), 2)) == pytest.approx(suggest_eps(X, 5))


def test_zero_weight_rows_are_ignored():
    X, _ = generate_blobs()
    with_zero_weights = np.vstack([X, X * 100 + 5000])
    weights = np.repeat([1, 0], len(X))
    assert suggest_eps(with_zero_weights, sample_weight=weights) == suggest_eps(X)


def test_missing_rows_are_ignored():
    X, _ = generate_blobs()
    with_missing = np.vstack([np.full((200, 2), np.nan), X])
    assert suggest_eps(with_missing, missing="noise") == suggest_eps(X)
    with pytest.raises(ValueError, match="row 0"):
        suggest_eps(with_missing)


@pytest.mark.parametrize(
    ("X", "options", "error", "message"),
    [
        ([], {}, ValueError, "lower min_samples"),
        ([1, 2, 3], {}, ValueError, "min_samples=5"),
        (range(6), {"groups": [0, 0, 0, 1, 1, 1]}, ValueError, "min_samples=5"),
        (range(6), {"min_samples": 2.5}, TypeError, "min_samples"),
        (range(6), {"algorithm": "fast"}, ValueError, "algorithm"),
        (range(6), {"n_jobs": 0}, ValueError, "n_jobs"),
        (range(6), {"sample_weight": [9, 9, 9, 9, 9, -1]}, ValueError, "negative"),
    ],
)
def test_invalid_argument_error_names_cause(X, options, error, message):
    with pytest.raises(error, match=message):
        suggest_eps(list(X), **options)


def test_missing_rows_are_excluded_from_sample():
    rng = np.random.default_rng(0)
    X = rng.normal(rng.uniform(0, 60, (6, 2)).repeat(2000, axis=0))
    with_missing = np.insert(X, np.arange(0, len(X), 3), np.nan, axis=0)
    assert gridscan.suggest_eps(with_missing, missing="noise") == gridscan.suggest_eps(X)


@pytest.mark.parametrize("zero_row_count", [5_000, 20_000, 100_000])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e3])
def test_clusters_beside_many_duplicate_rows_are_found_at_any_scale(scale, zero_row_count):
    centers = 30 * (1 + np.c_[np.arange(20) % 5, np.arange(20) // 5])
    points = np.random.default_rng(0).normal(centers.repeat(100, axis=0))
    labels = cluster_at_suggested_eps(np.vstack([points, np.zeros((zero_row_count, 2))]) * scale)
    assert labels.max() + 1 == 21
    assert np.mean(labels[:2000] >= 0) > 0.95


@pytest.mark.parametrize("scale", [1e-4, 1e3])
@pytest.mark.parametrize("duplicate_set_count", [1, 3])
def test_scattered_rows_beside_duplicate_sets_do_not_merge_them(duplicate_set_count, scale):
    duplicates = np.arange(duplicate_set_count).repeat(2000)[:, None] * [1.0, 0]
    scattered = np.random.default_rng(0).uniform(-50, 50, (60, 2))
    labels = cluster_at_suggested_eps(np.vstack([duplicates, scattered]) * scale)
    assert labels[:-60].tolist() == np.arange(duplicate_set_count).repeat(2000).tolist()
    assert np.mean(labels[-60:] == -1) > 0.9


@pytest.mark.parametrize(
    ("load", "convert", "min_score"),
    [(load_wine, scale_columns, 0.3), (load_digits, np.array, 0.4)],
)
def test_separates_touching_classes_of_wide_data(load, convert, min_score):
    X, true_labels = load(return_X_y=True)
    assert adjusted_rand_score(true_labels, cluster_at_suggested_eps(convert(X))) > min_score


@pytest.mark.parametrize("side", [3, 200])
def test_recovers_large_and_small_clusters_of_input_that_may_be_thinned(side):
    true_labels = np.arange(420_000) % side**2
    X = np.random.default_rng(0).normal(np.transpose(divmod(true_labels, side)) * 12.0)
    assert_recovers(true_labels, X)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize(
    ("identity_count", "max_size", "singleton_count"),
    [(150, 8, 500), (150, 2, 500), (30, 4, 1000), (200, 4, 0)],
)
def test_recovers_small_identities_among_singletons(
    identity_count, max_size, singleton_count, metric
):
    X, true_labels = draw_identities(identity_count, max_size, singleton_count, seed=0)
    assert_recovers(true_labels, X, 2, metric=metric)


@pytest.mark.parametrize("large_size", [200, 800])
def test_recovers_small_identities_beside_one_large_identity(large_size):
    X, true_labels = draw_identities(100, 4, 400, seed=0)
    rng = np.random.default_rng(1)
    large = rng.normal(rng.normal(size=512), 0.6, (large_size, 512))
    assert_recovers([*true_labels, *[100] * large_size], np.vstack([X, large]), 2, metric="cosine")


def test_exact_duplicates_among_singletons_are_not_merged():
    rows = np.append(np.arange(100).repeat(3), np.arange(100, 600))
    X = np.random.default_rng(0).normal(size=(600, 512))[rows]
    assert cluster_at_suggested_eps(X, 2).tolist() == np.where(rows < 100, rows, -1).tolist()


@pytest.mark.parametrize("step", [1, 0.1])
def test_rounded_unimodal_data_is_one_cluster(step):
    X = np.round(np.random.default_rng(0).normal(0, 8, (10_000, 2))) * step
    labels = cluster_at_suggested_eps(X)
    assert np.mean(labels == np.bincount(labels + 1).argmax() - 1) > 0.9


def test_recovers_clusters_smaller_than_square_root_of_row_count():
    true_labels = np.arange(400).repeat(10)
    X = np.random.default_rng(0).normal(np.transpose(divmod(true_labels, 20)) * 12.0)
    assert_recovers(true_labels, X)


def test_rand_index_of_cluster_sizes_matches_scikit_learn():
    X, _ = generate_blobs()
    unset = ("p", "metric_params", "sample_weight", "groups", "time", "eps_time", "boxsize")
    dataset = convert_to_dataset(
        X, metric="euclidean", missing="raise", n_jobs=1, **dict.fromkeys(unset)
    )
    hierarchy = dataset.build_hierarchy(validate_settings(np.inf, 5, "auto", "noise", 1))
    cuts = HierarchyCuts(hierarchy, dataset.attributes, n_jobs=1)
    reference = cuts.select_clusters(Selection(10, "leaf"))[0]

    def split_noise(labels):
        return np.where(labels < 0, -1 - np.arange(len(labels)), labels)

    for eps in 0.3, 0.5, 1, 5:
        labels = gridscan.cluster(X, eps, border="noise").labels
        expected = adjusted_rand_score(split_noise(reference), split_noise(labels))
        sizes = cuts.measure_cut(eps)[None]
        # The fractions have a denominator of n, and scikit-learn's of n - 1.
        assert _compute_rand_indices(sizes, cuts.measure_clusters(reference)) == pytest.approx(
            [expected], abs=1e-3
        )


def test_rows_with_missing_weight_are_ignored():
    X, _ = generate_blobs()
    weights = np.repeat([1, np.nan], len(X))
    assert suggest_eps(np.vstack([X, X + 6]), sample_weight=weights, missing="noise") == (
        suggest_eps(X)
    )
