"""Input whose row order differs between computations."""

import itertools

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gridscan
from gridscan import ArgumentValueError
from gridscan.distributed import _hashing, _tasks
from support.dask import (
    REORDERINGS,
    assert_same_clusters,
    create_chunked_array,
    generate_table,
    read_reordered,
)

TABLE = generate_table()
COORDINATES = ["x", "y"]
READ_COUNTER = itertools.count()


pytestmark = pytest.mark.usefixtures("synchronous_scheduler")


def permute_rows(partition):
    """Return another order on every call, as a shuffle can."""
    return partition.sample(frac=1, random_state=next(READ_COUNTER))


def create_unordered_frame(table=TABLE, shuffle=False):
    frame = dd.from_pandas(table, npartitions=3)
    frame = frame.shuffle("id") if shuffle else frame
    return frame.map_partitions(permute_rows, meta=frame._meta)


def cluster_table(table, **options):
    module = gridscan if isinstance(table, pd.DataFrame) else gridscan.distributed
    return module.cluster(
        table[COORDINATES],
        1,
        4,
        sample_weight=table.weight,
        groups=table.group,
        border="noise",
        **options,
    )


@pytest.mark.parametrize("reordering", REORDERINGS)
def test_attach_after_disk_shuffle_matches_local_clusters(tmp_path, reordering):
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        frame = read_reordered(tmp_path, reordering)
        labeled = gridscan.distributed.attach(frame, cluster_table(frame)).compute()
    assert_same_clusters(labeled, cluster_table(TABLE).labels)


@pytest.mark.parametrize("persist", [False, True])
@pytest.mark.parametrize("repartition", [False, True])
def test_attach_matches_rows_in_any_order(persist, repartition):
    frame = create_unordered_frame(shuffle=repartition)
    frame = frame.repartition(npartitions=5) if repartition else frame
    labels = cluster_table(frame, region_rows=200, min_cluster_size=10)
    labeled = gridscan.distributed.attach(frame, labels.persist() if persist else labels).compute()
    assert_same_clusters(labeled, cluster_table(TABLE, min_cluster_size=10).labels)


def test_labels_are_exactly_those_of_one_computation_of_all_inputs():
    computations = []

    def read_partition(_, columns=None):
        computations.append(permute_rows(TABLE))
        return computations[-1][columns or TABLE.columns]

    frame = dd.from_map(read_partition, [0], meta=TABLE[:0])
    labels = cluster_table(frame, region_rows=200).persist()
    clustered = computations[-1]
    labeled = gridscan.distributed.attach(frame, labels).compute()
    assert_array_equal(labeled.cluster[clustered.index], cluster_table(clustered).labels)


@pytest.mark.parametrize(
    "select_points",
    [
        pytest.param(lambda frame: frame[COORDINATES] * -1, id="derived"),
        pytest.param(lambda frame: frame[COORDINATES].persist(), id="persisted"),
        pytest.param(lambda frame: frame[["y", "x"]].to_dask_array(), id="array"),
    ],
)
def test_attach_matches_rows_for_any_form_of_points(select_points):
    frame = create_unordered_frame(shuffle=True)
    labels = gridscan.distributed.cluster(select_points(frame), 1, border="noise")
    labeled = gridscan.distributed.attach(frame, labels).compute()
    assert_same_clusters(labeled, gridscan.cluster(TABLE[COORDINATES], 1, border="noise").labels)


def test_attach_matches_rows_of_separately_persisted_frames():
    frame = create_unordered_frame()
    labeled = gridscan.distributed.attach(frame.persist(), cluster_table(frame.persist()))
    assert_same_clusters(labeled.compute(), cluster_table(TABLE).labels)


def test_attach_is_positional_for_persisted_points_with_other_values():
    frame = dd.from_pandas(TABLE, npartitions=3)
    labels = gridscan.distributed.cluster((frame[COORDINATES] * 2).persist(), 2)
    labeled = gridscan.distributed.attach(frame, labels).compute()
    assert_array_equal(labeled.cluster, gridscan.cluster(TABLE[COORDINATES], 1).labels)


def test_attach_retains_in_place_changes_to_labels():
    frame = dd.from_pandas(TABLE, npartitions=3)
    labels = cluster_table(frame)
    labels[:] = 7
    assert set(gridscan.distributed.attach(frame, labels.persist()).compute().cluster) == {7}


@pytest.mark.parametrize("shuffle", [False, True])
def test_zero_vectors_under_cosine_retain_distinct_labels(shuffle):
    table = pd.DataFrame(
        {"id": range(30), "x": 0.0, "y": [0.0, 0.0, 1.0] * 10, "weight": [1, 2] * 15}
    )
    frame = create_unordered_frame(table, shuffle)
    options = {"eps": 0.1, "min_samples": 2, "metric": "cosine"}
    labels = gridscan.distributed.cluster(frame[COORDINATES], sample_weight=frame.weight, **options)
    expected = gridscan.cluster(table[COORDINATES], sample_weight=table.weight, **options)
    assert_same_clusters(gridscan.distributed.attach(frame, labels).compute(), expected.labels)


def test_large_integers_and_missing_values_are_matched():
    offsets = np.random.default_rng(0).integers(1, 4, 90).cumsum()
    table = pd.DataFrame({"id": range(90), "time": 17 * 10**17 + offsets, "group": "a"})
    table["time"] = table.time.astype("Int64").mask(table.id % 11 == 0)
    table["group"] = table.group.mask(table.id % 13 == 0)
    frame = create_unordered_frame(table, shuffle=True).repartition(npartitions=4)
    labels = gridscan.distributed.cluster(frame.time, 2, 2, groups=frame.group, missing="noise")
    expected = gridscan.cluster(table.time, 2, 2, groups=table.group, missing="noise")
    assert_same_clusters(gridscan.distributed.attach(frame, labels).compute(), expected.labels)


@pytest.mark.parametrize("persist", [False, True])
def test_positional_labels_raise_when_row_order_changes(persist):
    labels = cluster_table(create_unordered_frame())
    with pytest.raises(ArgumentValueError, match=r"row order of X changed.*persist"):
        (labels.persist() if persist else labels).compute()


def test_positional_labels_of_persisted_input_match_local_labels():
    frame = create_unordered_frame(shuffle=True).persist()
    assert_array_equal(cluster_table(frame), cluster_table(frame.compute()).labels)


def test_inputs_from_independent_computations_raise():
    frame = create_unordered_frame()
    labels = gridscan.distributed.cluster(frame[COORDINATES], 1, groups=frame.group.persist())
    with pytest.raises(ArgumentValueError, match=r"groups changed.*persist"):
        labels.persist()
    with pytest.raises(ArgumentValueError, match=r"values of groups.*persist"):
        gridscan.distributed.attach(frame, labels).compute()


def test_labels_that_match_no_column_of_shuffled_frame_raise():
    frame = create_unordered_frame(shuffle=True)
    labels = gridscan.distributed.cluster(frame[COORDINATES].to_dask_array() * 3, 1)
    for unmatched in (labels, labels + 1):
        with pytest.raises(ArgumentValueError, match=r"row order is unspecified.*persist"):
            gridscan.distributed.attach(frame, unmatched)


def test_frame_with_other_rows_raises():
    labels = cluster_table(dd.from_pandas(TABLE, npartitions=3))
    frame = create_unordered_frame(TABLE.assign(x=TABLE.x + 1), shuffle=True)
    with pytest.raises(ArgumentValueError, match="no columns with the values of X"):
        gridscan.distributed.attach(frame, labels)


def test_frame_with_rows_in_other_partitions_raises():
    labels = cluster_table(dd.from_pandas(TABLE, npartitions=3))
    frame = dd.from_pandas(reverse_rows(TABLE), npartitions=3)
    with pytest.raises(ArgumentValueError, match="not in the same chunk"):
        gridscan.distributed.attach(frame, labels).compute()


def test_column_whose_values_all_occur_in_transformed_points_is_not_matched():
    frame = dd.from_dict({"x": [0, 0, 9]}, npartitions=1)
    labels = gridscan.distributed.cluster(9 - frame.x, 1, 2)
    with pytest.raises(ArgumentValueError, match="no columns with the values of X"):
        gridscan.distributed.attach(frame.map_partitions(reverse_rows), labels)


def test_frame_sorted_by_from_pandas_is_not_matched_by_position():
    table = TABLE[::-1]
    points = create_chunked_array(-table[COORDINATES], len(table))
    labels = gridscan.distributed.cluster(points, 1)
    labeled = gridscan.distributed.attach(dd.from_pandas(table, 1, sort=False), labels).compute()
    assert_array_equal(labeled.cluster, gridscan.cluster(table[COORDINATES], 1).labels)
    with pytest.raises(ArgumentValueError, match="row order is unspecified"):
        gridscan.distributed.attach(dd.from_pandas(table, 1), labels)


def reverse_rows(partition):
    return partition[::-1].reset_index(drop=True)


SELECTIONS = {
    "columns": lambda frame: frame[COORDINATES],
    "renamed": lambda frame: frame[COORDINATES].rename(columns=str.upper),
    "array": lambda frame: frame[COORDINATES].to_dask_array(),
    "persisted": lambda frame: frame[COORDINATES].persist(),
}
NEGATIONS = {
    "columns": lambda frame: -frame[COORDINATES],
    "function": lambda frame: frame[COORDINATES].map_partitions(np.negative),
    "array": lambda frame: -frame[COORDINATES].to_dask_array(),
    "persisted": lambda frame: (-frame[COORDINATES]).persist(),
}
PARTITION_REORDERINGS = {
    "permuted": lambda frame: frame.map_partitions(permute_rows),
    "reset_index": lambda frame: frame.map_partitions(reverse_rows),
    "sample": lambda frame: frame.sample(frac=1, random_state=0).reset_index(drop=True),
    "persisted": lambda frame: frame.map_partitions(reverse_rows).persist(),
}


def create_frame_with_repeated_index():
    """Each partition's index starts at 0, as it does in files without a stored index."""
    return dd.from_pandas(TABLE, npartitions=2).reset_index(drop=True)


def assert_attaches_local_labels(frame, labels):
    labeled = gridscan.distributed.attach(frame, labels).compute().sort_values("id")
    assert_array_equal(labeled.cluster, gridscan.cluster(TABLE[COORDINATES], 1).labels)


@pytest.mark.parametrize("selection", SELECTIONS)
def test_frame_reordered_after_selecting_points_is_matched_by_value(selection):
    frame = create_frame_with_repeated_index()
    labels = gridscan.distributed.cluster(SELECTIONS[selection](frame), 1).persist()
    for reorder in PARTITION_REORDERINGS.values():
        assert_attaches_local_labels(reorder(frame), labels)


@pytest.mark.parametrize("negation", NEGATIONS)
def test_transformed_points_are_matched_only_to_frame_that_is_not_reordered(negation):
    frame = create_frame_with_repeated_index()
    labels = gridscan.distributed.cluster(NEGATIONS[negation](frame), 1).persist()
    assert_attaches_local_labels(frame.assign(other=frame.x + 1), labels)
    for reorder in PARTITION_REORDERINGS.values():
        with pytest.raises(ArgumentValueError, match=r"persist\(\) on frame"):
            gridscan.distributed.attach(reorder(frame), labels).compute()


@pytest.mark.parametrize("negation", ["columns", "function", "array"])
def test_transformed_points_are_matched_to_their_persisted_frame(negation):
    frame = create_frame_with_repeated_index().map_partitions(lambda rows: rows.copy()).persist()
    assert_attaches_local_labels(frame, gridscan.distributed.cluster(NEGATIONS[negation](frame), 1))


def test_transformed_array_is_matched_to_filtered_csv_files(tmp_path):
    paths = dd.from_pandas(TABLE, npartitions=2).to_csv(tmp_path / "*.csv", index=False)
    frame = dd.read_csv(paths)
    frame = frame[frame.id >= 0].dropna()
    assert_attaches_local_labels(frame, gridscan.distributed.cluster(NEGATIONS["array"](frame), 1))


@pytest.mark.parametrize("selection", ["columns", "array"])
def test_points_reordered_after_selection_are_matched_by_value(selection):
    frame = create_frame_with_repeated_index()
    points = SELECTIONS[selection](frame.map_partitions(reverse_rows))
    labels = gridscan.distributed.cluster(points, 1, border="noise")
    labeled = gridscan.distributed.attach(frame, labels).compute()
    assert_same_clusters(labeled, gridscan.cluster(TABLE[COORDINATES], 1, border="noise").labels)


def test_transformed_points_with_reordered_index_raise():
    frame = create_frame_with_repeated_index()
    points = frame[COORDINATES].map_partitions(lambda rows: -rows[::-1])
    with pytest.raises(ArgumentValueError, match="frame and X order the rows"):
        gridscan.distributed.attach(frame, gridscan.distributed.cluster(points, 1)).compute()


def test_source_with_unspecified_order_is_not_matched_by_position():
    frame = dd.from_map(lambda _: permute_rows(TABLE), [0], meta=TABLE[:0])
    labels = gridscan.distributed.cluster(NEGATIONS["array"](frame).persist(), 1)
    for unmatched in (labels, labels + 1):
        with pytest.raises(ArgumentValueError, match=r"row order is unspecified.*persist"):
            gridscan.distributed.attach(frame, unmatched)


def test_derived_labels_are_not_attached_to_reordered_frame():
    frame = create_frame_with_repeated_index()
    labels = gridscan.distributed.cluster(frame[COORDINATES], 1) + 0
    assert_attaches_local_labels(frame, labels)
    with pytest.raises(ArgumentValueError, match="cannot be matched by position"):
        gridscan.distributed.attach(frame.map_partitions(reverse_rows), labels)


def test_hash_collision_raises(monkeypatch):
    monkeypatch.setattr(_hashing, "hash_array", lambda values, **_: (values % 5).astype(np.uint64))
    frame = create_unordered_frame()
    labels = gridscan.distributed.cluster(frame[COORDINATES], 1).persist()
    with pytest.raises(ArgumentValueError, match=r"same 63-bit hash.*persist"):
        gridscan.distributed.attach(frame, labels).compute()


def test_chunk_recomputed_in_another_order_raises(monkeypatch):
    pack_points = _tasks.pack_points

    def pack_from_two_computations(*arguments):
        *constants, chunk = arguments
        blocks, _, checksum = pack_points(*arguments)
        return blocks, pack_points(*constants, chunk._replace(X=chunk.X[::-1]))[1], checksum

    monkeypatch.setattr(_tasks, "pack_points", pack_from_two_computations)
    labels = gridscan.distributed.cluster(create_unordered_frame()[COORDINATES], 1)
    with pytest.raises(ArgumentValueError, match=r"worker failure.*persist"):
        labels.persist()
