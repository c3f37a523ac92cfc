"""`gridscan.distributed` on worker processes, through Dask's peer-to-peer shuffle."""

import os
import re
import signal
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import gridscan
from distributed import WorkerPlugin, wait
from support.dask import (
    assert_matches_local,
    assert_same_clusters,
    cluster_with_plan,
    create_chunked_array,
    generate_blobs,
    generate_lattice_case,
    generate_spacetime_case,
    generate_table,
    read_reordered,
    start_local_cluster,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def client():
    # The statistical profiler only slows the workers down.
    with (
        dask.config.set({"distributed.worker.profile.enabled": False}),
        start_local_cluster() as client,
    ):
        yield client


@pytest.mark.parametrize("seed", range(6))
def test_random_lattice_matches_local_labels(seed):
    generate_case = generate_spacetime_case if seed in (2, 4) else generate_lattice_case
    assert_matches_local(**generate_case(seed))


def test_two_spirals_are_merged_across_all_regions():
    angle = np.linspace(1, 30, 1500) ** 0.5 * 4
    spiral = np.column_stack([angle * np.cos(angle), angle * np.sin(angle)])
    X = np.random.default_rng(0).permutation(np.vstack([spiral, -spiral]))
    run = assert_matches_local(X, 0.2, 3, chunks=700, region_rows=100)
    assert run.region_count >= 25
    assert set(run.labels) == {0, 1}


def test_documented_parquet_example_matches_local_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(generate_blobs(3000) / 1000, columns=["lat", "lon"])
    table = table.assign(van=np.tile(["red", "blue"], 1500), note="n")
    dd.from_pandas(table, npartitions=5).to_parquet("fixes", write_index=False)

    manual = (Path(__file__).parents[3] / "docs" / "dask.md").read_text(encoding="utf-8")
    exec(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0], {})

    expected = gridscan.cluster(table[["lat", "lon"]], 30, 5, metric="geo", groups=table.van)
    assert expected.n_clusters > 20
    pd.testing.assert_frame_equal(
        pd.read_parquet("stops"), table.assign(cluster=expected.labels), check_dtype=False
    )


@pytest.mark.parametrize(("reordering", "persist"), [("merge", False), ("set_index", True)])
def test_attach_after_p2p_shuffle_matches_local_clusters(tmp_path, reordering, persist):
    def select_arguments(table):
        return {"X": table[["x", "y"]], "eps": 1, "groups": table.group, "border": "noise"}

    frame = read_reordered(tmp_path, reordering).repartition(npartitions=5)
    labels = gridscan.distributed.cluster(**select_arguments(frame))
    if persist:
        wait(labels := labels.persist())
    expected = gridscan.cluster(**select_arguments(generate_table())).labels
    assert_same_clusters(gridscan.distributed.attach(frame, labels).compute(), expected)


def test_high_dimensional_input_is_rejected_before_shuffle():
    X = da.random.default_rng(0).normal(size=(2_000, 100), chunks=(1_000, 100))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gridscan.distributed._plan._USABLE_MEMORY_FRACTION", 1e-3)
        with pytest.raises(ValueError, match=r"2,000 rows.*has 1\.86 GiB.*100 columns"):
            gridscan.distributed.cluster(X, 9)


def test_default_plan_has_one_region_per_thread():
    estimated_row_counts = cluster_with_plan(
        create_chunked_array(generate_blobs(300_000), 100_000), 0.01, 5
    )[1].partition.estimated_row_counts
    assert estimated_row_counts == pytest.approx([150_000, 150_000], rel=0.05)


class KillWorkerOnce(WorkerPlugin):
    """Kills the first worker to finish a task of the given name."""

    def __init__(self, task, marker_path):
        self.task, self.marker_path = task, marker_path

    def transition(self, key, start, finish, **_):
        if (start, finish) == ("executing", "memory") and self.task in str(key):
            try:
                Path(self.marker_path).touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


@pytest.mark.parametrize("task", ["shuffle-transfer", "cluster-region", "collect-labels"])
def test_worker_failure_does_not_change_labels(client, tmp_path, task):
    client.wait_for_workers(2)
    initial_workers = set(client.nthreads())
    plugin = KillWorkerOnce(task, tmp_path / "killed")
    client.register_plugin(plugin, name="kill-worker-once")
    try:
        assert_matches_local(generate_blobs(3000), 0.3, 5, chunks=500, region_rows=400)
    finally:
        client.unregister_worker_plugin("kill-worker-once")
    assert len(initial_workers - set(client.nthreads())) == 1
