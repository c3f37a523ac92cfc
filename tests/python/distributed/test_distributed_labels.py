"""Labels and plans for the edge cases of spatial partitioning."""

from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import gridscan
from gridscan._validation.metric import Metric
from gridscan._validation.parameters import Settings
from gridscan.distributed._boxes import Box, find_adjacent_regions
from gridscan.distributed._engine import LocalEngine, find_connected_components
from gridscan.distributed._rows import RowBatch
from support.dask import (
    assert_matches_local,
    cluster_with_plan,
    create_chunked_array,
    generate_blobs,
    generate_chunk_sizes,
    generate_lattice_case,
    round_thresholds,
)

pytestmark = pytest.mark.usefixtures("synchronous_scheduler")


@pytest.mark.parametrize("seed", range(100, 140))
def test_random_lattice_matches_local_labels(monkeypatch, seed):
    if seed % 2:
        round_thresholds(monkeypatch)
    assert_matches_local(**generate_lattice_case(seed))


@pytest.mark.parametrize("border", ["first", "nearest"])
def test_border_takes_lowest_global_label(border):
    # 0 lies between two clusters. Near it the left one comes first, but the input starts with
    # the far end of the right one, in another region.
    right = np.arange(4, 200)
    X = np.concatenate([right[-1:], -np.arange(4, 40), [0], right[:-1]])
    run = assert_matches_local(X, 4, 4, border=border, chunks=60, region_rows=50)
    owning_box = next(box for box in run.plan.partition.boxes if box.low <= 0 <= box.high)
    assert owning_box.expand(2).high < right[-1]
    assert [run.labels[x == X].item() for x in (-4, 0, 4)] == [1, 0, 0]


def test_nearest_border_rule_is_unaffected_by_global_label_order():
    right = np.arange(4, 200)
    X = np.concatenate([right[-1:], -np.arange(3.5, 40), [0], right[:-1]])
    run = assert_matches_local(X, 4, 4, border="nearest", chunks=60, region_rows=50)
    assert [run.labels[x == X].item() for x in (-3.5, 0, 4)] == [1, 1, 0]


def test_halo_row_with_negative_neighbor_outside_halo_is_not_core():
    # Every third point would be a core but for the one after it. With regions of 20, some split has
    # such a pair across the outer edge of its halo.
    X = np.arange(200)
    weights = np.tile([2, 2, -3], 67)[:200]
    run = assert_matches_local(X, 1, 4, sample_weight=weights, chunks=70, region_rows=20)
    assert run.region_count == 10
    assert set(run.labels[3:-3]) == {-1}


@pytest.mark.parametrize(("metric", "eps"), [("geo", 150e3), ("haversine", 0.024)])
def test_clusters_span_pole_and_antimeridian(metric, eps):
    rng = np.random.default_rng(0)
    pole = np.column_stack([rng.uniform(80, 90, 300), rng.uniform(-180, 180, 300)])
    line = np.column_stack([rng.uniform(-9, 9, 300), rng.uniform(351, 369, 300) % 360 - 180])
    X = rng.permutation(np.vstack([pole, line]))
    X = X if metric == "geo" else np.radians(X)
    run = assert_matches_local(X, eps, 5, metric=metric, chunks=250, region_rows=50)
    assert run.region_count >= 6
    assert run.labels.max() > 1


@pytest.mark.parametrize(("eps", "min_samples"), [(0.01, 4), (0.01, 1), (1, 150), (1, 300)])
def test_cosine_with_many_zero_vectors(eps, min_samples):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3)) * (rng.random((500, 1)) < 0.7)
    assert_matches_local(X, eps, min_samples, metric="cosine", chunks=200, region_rows=40)


def test_missing_points_and_keys_are_noise():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (400, 2))
    X[rng.random(X.shape) < 0.05] = np.nan
    X[:50] = np.inf
    groups = rng.choice([1.0, 2.0, np.nan], 400)
    run = assert_matches_local(X, 1, 3, groups=groups, missing="noise", chunks=50, region_rows=40)
    assert run.labels.max() > 3


@pytest.mark.parametrize("row_count", [0, 1, 3])
def test_empty_and_tiny_inputs(row_count):
    assert_matches_local(
        np.zeros((row_count, 2)), 1, 2, chunks=(0, row_count, 0), region_rows=1, min_cluster_size=2
    )


def test_all_rows_missing():
    assert_matches_local(
        np.full((9, 2), np.nan), 1, 1, metric="geo", missing="noise", chunks=4, region_rows=2
    )


def test_timestamps_use_same_shift_in_every_chunk():
    steps = np.random.default_rng(0).integers(1, 4, 600).cumsum()
    run = assert_matches_local(
        1_700_000_000_000_000_000 + steps[::-1], 2, 3, chunks=100, region_rows=100
    )
    assert run.labels.max() > 20


def test_unsampled_outlier_prevents_integer_shift():
    X = np.full(100_000, 1_700_000_000_000_000_001)
    X[54_321] = 0
    with pytest.raises(ValueError, match="coarser unit"):
        gridscan.distributed.cluster(create_chunked_array(X, 25_000), 2)


def test_filtered_frame_with_mixed_dtypes():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.integers(0, 30, 600), "y": rng.uniform(0, 9, 600).astype("f4")})
    table["x"] = table["x"].astype("Int64").mask(rng.random(600) < 0.05)
    table["day"] = pd.to_datetime(rng.integers(0, 2, 600), unit="D", utc=True)
    table["keep"] = (np.arange(600) // 100 != 2) & (rng.random(600) < 0.9)
    frame = dd.from_pandas(table, npartitions=6)
    frame, table = frame[frame.keep], table[table.keep]
    options = {"eps": 1.2, "min_samples": 3, "missing": "noise", "sample_weight": 0.75}
    labels = gridscan.distributed.cluster(
        frame[["x", "y"]], groups=frame.day, region_rows=60, **options
    )
    expected = gridscan.cluster(table[["x", "y"]], groups=table.day, **options)
    assert expected.n_clusters > 5
    labeled = gridscan.distributed.attach(frame, labels, "stop").compute()
    pd.testing.assert_frame_equal(labeled, table.assign(stop=expected.labels))


@pytest.mark.parametrize("filesystem", ["fsspec", "arrow"])
def test_attached_labels_stay_aligned_after_optimization(tmp_path, filesystem):
    # Dask merges the partitions of a few columns of many, and each file's index starts at 0.
    table = pd.DataFrame(generate_blobs(800), columns=["x", "y"])
    table = table.assign(**{f"other{i}": table.x + i for i in range(10)})
    dd.from_pandas(table, npartitions=8).to_parquet(tmp_path, write_index=False)
    frame = dd.read_parquet(tmp_path, filesystem=filesystem)
    labels = gridscan.distributed.cluster(frame[["x", "y"]], 1, region_rows=400)
    labeled = gridscan.distributed.attach(frame, labels)
    actual = labeled[labeled.cluster >= 0][["x", "y", "cluster"]].compute()

    table = frame.compute()[["x", "y"]]
    table["cluster"] = gridscan.cluster(table, 1).labels
    assert table.cluster.nunique() > 5
    np.testing.assert_array_equal(actual, table[table.cluster >= 0])


def test_frame_from_delayed_partitions():
    table = pd.DataFrame(generate_blobs(300), columns=["x", "y"])
    frame = dd.from_delayed([dask.delayed(table[:100]), dask.delayed(table[100:])], table[:0])
    labels, expected = gridscan.distributed.cluster(frame, 1), gridscan.cluster(table, 1).labels
    np.testing.assert_array_equal(labels, expected)
    np.testing.assert_array_equal(gridscan.distributed.attach(frame, labels).cluster, expected)


def test_column_chunks_and_mismatched_row_chunks_are_rechunked():
    rng = np.random.default_rng(0)
    X, weights = rng.uniform(0, 8, (300, 3)), rng.integers(0, 3, 300)
    labels = gridscan.distributed.cluster(
        create_chunked_array(X, 100).rechunk({1: 2}),
        1,
        3,
        sample_weight=create_chunked_array(weights, 77),
        region_rows=99,
    )
    assert labels.chunks == ((100, 100, 100),)
    np.testing.assert_array_equal(labels, gridscan.cluster(X, 1, 3, sample_weight=weights))


def test_chunk_count_above_reduction_fan_in():
    X = np.random.default_rng(0).uniform(0, 12, (400, 2))
    assert_matches_local(
        X, 0.7, 3, chunks=10, region_rows=150, min_cluster_size=8, groups=np.arange(400) // 250
    )


def test_skewed_data_in_uneven_chunks_gives_even_regions():
    rng = np.random.default_rng(0)
    X = np.sort(rng.lognormal(0, 3, (200_000, 2)), axis=0)
    plan = cluster_with_plan(
        create_chunked_array(X, generate_chunk_sizes(rng, len(X))), 1e-6, 5, region_rows=20_000
    )[1]
    counts = [box.contains([*X.T]).sum() for box in plan.partition.boxes]
    assert counts == pytest.approx([20_000] * 10, rel=0.15)


@pytest.mark.parametrize(("dtype", "scale"), [("?", 1), ("i1", 1), ("f4", 1), ("f8", 1e308)])
def test_categorical_columns_are_split_between_values(monkeypatch, dtype, scale):
    # A region holds 1,953 rows, and each of the 64 distinct points is too rare to be aggregated.
    monkeypatch.setattr("gridscan.distributed._plan._get_worker_resources", lambda: (2, 10**6))
    X = (np.random.default_rng(0).integers(0, 2, (12_000, 6)) * scale).astype(dtype)
    run = assert_matches_local(X, 0.001, 5, chunks=4000, region_rows=None)
    assert run.labels.max() == 63
    assert sum(run.plan.partition.estimated_row_counts) == len(X)


def test_overlapping_groups_are_split_without_halo():
    rng = np.random.default_rng(0)
    X, groups = rng.uniform(0, 3, (800, 2)), rng.integers(0, 40, 800)
    run = assert_matches_local(X, 0.7, 4, groups=groups, chunks=300, region_rows=100)
    assert run.region_count >= 7
    assert sum(run.plan.partition.estimated_row_counts) == 800


def test_regions_are_adjacent_when_rounding_makes_overlap_asymmetric():
    # Floats are 1 apart below 2**53 and 2 apart above, so a step up rounds farther than one down.
    edge, radii = 2.0**53, np.array([2.2])
    below = Box(np.array([-np.inf]), np.array([edge - 1]), radii, np.zeros(1))
    above = Box(np.array([edge + 2]), np.array([np.inf]), radii, np.zeros(1))
    assert below.expand(1).high == above.low
    assert above.expand(1).low > below.high
    for boxes in ([below, above], [above, below]):
        assert [actual.tolist() for actual in find_adjacent_regions(boxes)] == [[1], []]


def test_unaligned_buffers_are_accepted():
    points = np.frombuffer(b"?" + np.arange(3.0).tobytes(), offset=1).reshape(3, 1)
    assert not points.flags.aligned
    rows, engine = RowBatch(points, np.arange(3)), LocalEngine(Metric("euclidean"), Settings(1, 3))
    labels = engine.label_cores(rows)
    assert labels.tolist() == [-1, 0, -1]
    assert engine.label_borders(rows, labels, rows).tolist() == [0, 0, 0]


def test_tasks_use_one_engine_thread_by_default():
    with mock.patch.object(
        LocalEngine, "_create_dataset", autospec=True, side_effect=LocalEngine._create_dataset
    ) as spy:
        assert_matches_local(generate_blobs(300), 1, 5, chunks=100, region_rows=100)
    assert {call.args[0].settings.n_jobs for call in spy.call_args_list} == {1}


def test_connected_components_of_permuted_path():
    chain = np.random.default_rng(0).permutation(1000)
    edges = np.delete(np.array([chain[:-1], chain[1:]]), 599, axis=1)
    roots = find_connected_components(1000, edges)
    assert set(roots[chain[:600]]) == {chain[:600].min()}
    assert set(roots[chain[600:]]) == {chain[600:].min()}
