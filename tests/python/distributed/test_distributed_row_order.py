"""Input whose row order differs between computations."""

import itertools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gridscan
from gridscan import ArgumentValueError
from gridscan.distributed import _hashing, _tasks
from gridscan.distributed._frames import find_unordered_shuffles
from support.dask import (
    REORDERINGS,
    assert_same_clusters,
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


@pytest.mark.parametrize("persist", [dask.persist, dask.optimize])
def test_attach_accepts_labels_from_dask_functions(persist):
    frame = dd.from_pandas(TABLE, npartitions=3)
    [labels] = persist(cluster_table(frame))
    labeled = gridscan.distributed.attach(frame.map_partitions(permute_rows), labels).compute()
    assert_array_equal(labeled.sort_values("id").cluster, cluster_table(TABLE).labels)


def test_attach_does_not_repeat_clustering_after_dask_persist(monkeypatch):
    frame, calls, cluster_region = dd.from_pandas(TABLE, npartitions=3), [], _tasks.cluster_region

    def record_call(*arguments):
        calls.append(arguments)
        return cluster_region(*arguments)

    monkeypatch.setattr(_tasks, "cluster_region", record_call)
    gridscan.distributed.attach(frame, *dask.persist(cluster_table(frame))).compute()
    assert len(calls) == 1


def test_transformed_labels_raise():
    frame = dd.from_pandas(TABLE, npartitions=3)
    modified = cluster_table(frame)
    modified[:] = 7
    for labels in cluster_table(frame) + 1, modified, modified.persist():
        with pytest.raises(ArgumentValueError, match="labels has no row keys"):
            gridscan.distributed.attach(frame, labels)


def test_attach_reads_only_once_a_frame_whose_columns_were_clustered():
    read_indices = []

    def read_partition(index):
        read_indices.append(index)
        return TABLE[index::2]

    frame = dd.from_map(read_partition, [0, 1], meta=TABLE[:0])
    labels = cluster_table(frame).persist()
    read_indices.clear()
    labeled = gridscan.distributed.attach(frame, labels)
    assert read_indices == []
    assert not any("shuffle" in str(key) for key in labeled.__dask_graph__())
    labeled.compute()
    assert sorted(read_indices) == [0, 1]


def test_columns_and_index_come_from_one_computation():
    def read_partition(_, columns=None):
        return permute_rows(TABLE)[columns or TABLE.columns]

    frame = dd.from_map(read_partition, [0], meta=TABLE[:0])
    frame = frame[frame.id >= 0]  # Dask's simplification duplicates a source under a filter
    options = {"eps_time": 300, "border": "noise"}
    labels = gridscan.distributed.cluster(frame[COORDINATES], 1, time=frame.index, **options)
    expected = gridscan.cluster(TABLE[COORDINATES], 1, time=TABLE.index, **options)
    assert_same_clusters(gridscan.distributed.attach(frame, labels).compute(), expected.labels)


def test_inputs_read_only_their_own_columns():
    requested_columns = set()

    def read_partition(_, columns=None):
        requested_columns.update(columns or TABLE.columns)
        return TABLE[columns or TABLE.columns]

    cluster_table(dd.from_map(read_partition, [0], meta=TABLE[:0])[[*TABLE.columns]])
    assert requested_columns == {*COORDINATES, "weight", "group"}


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
    with pytest.raises(ArgumentValueError, match="values of groups"):
        gridscan.distributed.attach(frame, labels).compute()


def test_frame_with_other_rows_raises():
    labels = cluster_table(dd.from_pandas(TABLE, npartitions=3))
    frame = create_unordered_frame(TABLE.assign(x=TABLE.x + 1), shuffle=True)
    with pytest.raises(ArgumentValueError, match="no unambiguous columns with the values of X"):
        gridscan.distributed.attach(frame, labels)


@pytest.mark.parametrize("partition_count", [1, 3, 4])
def test_frame_with_rows_in_other_partitions_is_matched(partition_count):
    labels = gridscan.distributed.cluster(dd.from_pandas(TABLE, npartitions=3)[COORDINATES], 1)
    assert_attaches_local_labels(dd.from_pandas(reverse_rows(TABLE), partition_count), labels)


def test_source_that_moves_rows_between_partitions_raises():
    tables = [TABLE]
    frame = dd.from_map(lambda index: tables[-1][index::2], [0, 1], meta=TABLE[:0])
    labels = cluster_table(frame).persist()
    tables.append(reverse_rows(TABLE))
    with pytest.raises(ArgumentValueError, match="not in the same chunk"):
        gridscan.distributed.attach(frame, labels).compute()


def test_arrays_of_weights_groups_and_times_are_matched_by_value():
    table = TABLE.assign(time=pd.to_datetime(TABLE.key, unit="D"), tags=[["a"]] * len(TABLE))
    options = {"sample_weight": "weight", "groups": "group", "time": "time"}
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(table, npartitions=3)
    arrays = {name: frame[column].to_dask_array() for name, column in options.items()}
    labels = gridscan.distributed.cluster(frame[COORDINATES].values, 2, eps_time="9D", **arrays)
    columns = {name: table[column] for name, column in options.items()}
    expected = gridscan.cluster(table[COORDINATES], 2, eps_time="9D", **columns)
    labeled = gridscan.distributed.attach(frame.map_partitions(reverse_rows), labels).compute()
    assert expected.n_clusters > 3
    assert_array_equal(labeled.sort_values("id").cluster, expected.labels)


def test_columns_with_the_same_values_in_another_order_are_ambiguous():
    frame = dd.from_dict({"x": [0, 0, 9, 9], "y": [0, 9, 0, 9]}, npartitions=1)
    with pytest.raises(ArgumentValueError, match="no unambiguous columns"):
        gridscan.distributed.attach(frame, gridscan.distributed.cluster(frame.values, 1, 1))


def test_column_whose_values_all_occur_in_transformed_points_is_not_matched():
    frame = dd.from_dict({"x": [0, 0, 9]}, npartitions=1)
    labels = gridscan.distributed.cluster(9 - frame.x, 1, 2)
    with pytest.raises(ArgumentValueError, match="no unambiguous columns with the values of X"):
        gridscan.distributed.attach(frame.map_partitions(reverse_rows), labels)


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
    "sorted": lambda frame: frame.map_partitions(pd.DataFrame.sort_values, "x", ignore_index=True),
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
@pytest.mark.parametrize("reordering", PARTITION_REORDERINGS)
def test_transformed_points_are_never_matched_by_position(negation, reordering):
    frame = create_frame_with_repeated_index().persist()
    points = NEGATIONS[negation](PARTITION_REORDERINGS[reordering](frame))
    with pytest.raises(ArgumentValueError, match=r"values of X.*add the values to frame"):
        gridscan.distributed.attach(frame, gridscan.distributed.cluster(points, 1))


@pytest.mark.parametrize("negation", NEGATIONS)
def test_transformed_points_are_matched_to_columns_with_their_values(negation):
    frame = create_frame_with_repeated_index()
    labels = gridscan.distributed.cluster(NEGATIONS[negation](frame), 1).persist()
    frame = frame.assign(negated_x=-frame.x, negated_y=-frame.y)
    assert_attaches_local_labels(frame.map_partitions(permute_rows), labels)


@pytest.mark.parametrize("selection", ["columns", "array"])
def test_points_reordered_after_selection_are_matched_by_value(selection):
    frame = create_frame_with_repeated_index()
    points = SELECTIONS[selection](frame.map_partitions(reverse_rows))
    labels = gridscan.distributed.cluster(points, 1, border="noise")
    labeled = gridscan.distributed.attach(frame, labels).compute()
    assert_same_clusters(labeled, gridscan.cluster(TABLE[COORDINATES], 1, border="noise").labels)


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


@pytest.mark.parametrize("method", ["disk", "p2p"])
@pytest.mark.parametrize("name", ["sample_weight", "groups", "time"])
@pytest.mark.parametrize("is_array", [False, True])
def test_array_with_its_own_shuffle_is_rejected(method, name, is_array):
    frame = dd.from_pandas(TABLE, npartitions=3).shuffle("id", shuffle_method=method)
    options = {name: frame.weight.values if is_array else frame.weight}
    if name == "time":
        options["eps_time"] = 1
    with pytest.raises(ArgumentValueError, match=f"X and {name} do not share one Dask shuffle"):
        gridscan.distributed.cluster(frame[COORDINATES].values, 1, **options)


def test_arrays_with_a_common_row_order_are_accepted():
    frame = dd.from_pandas(TABLE, npartitions=3).shuffle("id", shuffle_method="disk")
    persisted = frame.persist()
    labels = gridscan.distributed.cluster(
        persisted[COORDINATES].values, 1, 4, sample_weight=persisted.weight
    )
    table = persisted.compute()
    expected = gridscan.cluster(table[COORDINATES], 1, 4, sample_weight=table.weight)
    assert_array_equal(labels.compute(), expected.labels)

    matrix = frame[[*COORDINATES, "weight"]].values
    assert len(find_unordered_shuffles(matrix[:, :2])) == 1
    assert find_unordered_shuffles(matrix[:, :2]) == find_unordered_shuffles(matrix[:, 2])
    rechunked = da.ones((8, 8), chunks=(1, 8)).rechunk((8, 1), method="p2p")
    assert not find_unordered_shuffles(rechunked)
