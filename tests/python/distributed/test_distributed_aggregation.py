"""Aggregation of duplicates and dense cells preserves the labels and shuffles fewer rows."""

import math
from unittest import mock

import numpy as np
import pytest

from gridscan.distributed import _aggregation, _histogram, _tasks
from support.dask import assert_matches_local, generate_chunk_sizes

pytestmark = pytest.mark.usefixtures("synchronous_scheduler")


def count_shuffled_rows(X, eps, min_samples=5, **options):
    """Check the labels, and count the rows that the regions received."""
    counts, cluster_region = [], _tasks.cluster_region

    def record_row_count(*arguments):
        result = cluster_region(*arguments)
        counts.append(result[0].rows.row_count)
        return result

    with mock.patch.object(_tasks, "cluster_region", record_row_count):
        assert_matches_local(
            X, eps, min_samples, chunks=len(X) // 3, region_rows=len(X) // 10, **options
        )
    return sum(counts)


@pytest.mark.parametrize("min_weight", [None, 0.0, -1.0])
def test_duplicate_rows_are_aggregated_before_shuffle(min_weight):
    rng = np.random.default_rng(0)
    X = rng.permutation(np.vstack([np.full((2700, 2), 10.0), rng.uniform(0, 20, (300, 2))]))
    weights = {} if min_weight is None else {"sample_weight": rng.uniform(min_weight, 2, 3000)}
    assert count_shuffled_rows(X, 1, **weights) < 450


@pytest.mark.parametrize(
    ("column_count", "eps", "metric"),
    [
        (1, 0.3, "euclidean"),
        (2, 1, "euclidean"),
        (2, 0.4, "manhattan"),
        (2, math.inf, "euclidean"),
        (2, 100e3, "geo"),
        (3, 1, "chebyshev"),
        (3, 0.5, "cosine"),
        (20, 10, "euclidean"),
    ],
)
def test_rows_are_aggregated_when_eps_spans_the_data(column_count, eps, metric):
    X = np.random.default_rng(0).random((3000, column_count))
    X[1234] = -80  # noise, unless eps is infinite
    assert count_shuffled_rows(X, eps, metric=metric) < 450


def test_dense_blobs_separated_by_1_01_eps_are_aggregated_separately():
    rng = np.random.default_rng(0)
    X = rng.normal(0, 1e-4, (3000, 2)) + rng.integers(0, 2, (3000, 1)) * [0.606, 0.808]
    assert count_shuffled_rows(X, 1) < 100


@pytest.mark.parametrize("eps", [0.2, 0.6, 5, math.inf])
def test_dense_rows_are_aggregated_across_periodic_boundary(eps):
    X = np.random.default_rng(0).uniform(-0.05, 0.05, (3000, 2))
    X[1234] = 0.5
    assert count_shuffled_rows(X, eps, boxsize=1) < 450


@pytest.mark.parametrize("boxsize", [4.19, 1e12])
def test_rows_that_link_across_periodic_boundary_are_not_aggregated(boxsize):
    # Only the rows nearest to the boundary are neighbours of the row beyond it.
    X = np.append(np.random.default_rng(0).uniform(0, 0.2, 3000), -0.999)
    run = assert_matches_local(X, 1, 50, boxsize=boxsize, chunks=1000, region_rows=300)
    assert set(run.labels) == {0}


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_dense_rows_are_aggregated_separately_for_each_time(jitter):
    rng = np.random.default_rng(0)
    X, time = rng.uniform(0, jitter, (3000, 2)), rng.choice([0, 1, 3, 5], 3000)
    assert count_shuffled_rows(X, 1, time=time, eps_time=1) < 100


def test_dense_rows_with_distinct_times_retain_their_labels():
    rng = np.random.default_rng(0)
    time = rng.random(1500) + rng.choice([0, 2.001], 1500)
    run = assert_matches_local(
        np.zeros(1500), 1, 5, time=time, eps_time=1, chunks=500, region_rows=150
    )
    assert set(run.labels) == {0, 1}


@pytest.mark.parametrize("seed", range(30))
def test_aggregation_retains_rows_that_affect_labels(seed):
    # Dense blobs about eps apart, and outliers about eps from them.
    rng = np.random.default_rng(seed)
    column_count = int(rng.integers(1, 3))
    centers = np.zeros((4, column_count))
    centers[:, 0] = rng.uniform(1.0, 1.5, 4).cumsum()
    blobs = centers[rng.integers(4, size=600)] + rng.uniform(
        0, rng.uniform(0.1, 0.4), (600, column_count)
    )
    directions = rng.normal(size=(12, column_count))
    outliers = blobs[:12] + directions / np.linalg.norm(directions, axis=1, keepdims=True)
    X = rng.permutation(np.vstack([blobs, outliers]))
    options = {"border": str(rng.choice(["first", "nearest"])), "min_cluster_size": 140}
    if seed % 2:
        options["sample_weight"] = rng.uniform(0, 2, len(X))
    if seed % 3 == 0:
        options["groups"] = rng.random(len(X)) < 0.2
    if seed >= 18 and seed % 3 != 1:  # the last blob is also about eps from the first
        options["boxsize"] = np.ptp(centers[:, 0]) + rng.uniform(1.0, 1.5)
    if seed >= 18 and seed % 3 != 2:
        options |= {"time": rng.choice(3, len(X), p=[0.8, 0.05, 0.15]), "eps_time": 1}
    min_samples = int(rng.choice([5, 60, 160]))
    assert_matches_local(
        X, 1, min_samples, chunks=generate_chunk_sizes(rng, len(X)), region_rows=100, **options
    )


@pytest.mark.parametrize(("last_weight", "expected_label"), [(0.1, 0), (0.1 - 1e-13, -1)])
def test_weight_of_duplicate_set_is_not_rounded(last_weight, expected_label):
    weights = np.append(np.full(999, 0.1), last_weight)
    run = assert_matches_local(
        np.zeros(1000), 1, 100, sample_weight=weights, chunks=400, region_rows=50
    )
    assert run.plan.aggregator is not None
    assert set(run.labels) == {expected_label}


def test_weight_terms_are_exact_and_non_negative():
    rng = np.random.default_rng(0)
    weights, set_ids = 10.0 ** rng.uniform(-320, 280, 500), rng.integers(0, 5, 500)
    terms = np.array(list(_aggregation._sum_exactly(set_ids, weights)))
    assert terms.min() >= 0
    assert [math.fsum([*terms[:, i], *-weights[set_ids == i]]) for i in range(5)] == [0] * 5


@pytest.mark.parametrize(("max_cells", "is_aggregated"), [(30, True), (1, False)])
def test_cell_histogram_over_max_cells_coarsens_or_disables_aggregation(
    monkeypatch, max_cells, is_aggregated
):
    monkeypatch.setattr(_histogram, "_MAX_CELLS", max_cells)
    X = np.random.default_rng(0).random((3000, 2))
    assert (count_shuffled_rows(X, 0.9) < 100) == is_aggregated
