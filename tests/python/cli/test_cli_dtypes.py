"""Hashes, and vectors of small element types, in files."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gridscan
from support.cli import LABELS, POSITIONS, run_fixture  # noqa: F401

# In float64 the first two would be equal, as would the last two.
HASHES = [2**64 - 1, 2**64 - 2, 2**63 - 2**20, 2**63 + 7, 2**63 + 3]
HASH_FLAGS = "--columns hash --metric bit_hamming --min-samples 2"


def write_hashes(path, hashes):
    if path.endswith(".csv"):
        lines = [
            f"{index},{'' if value is None else value}\n" for index, value in enumerate(hashes)
        ]
        with open(path, "w") as file:
            file.writelines(["id,hash\n", *lines])
    else:
        table = pa.table({"id": range(len(hashes)), "hash": pa.array(hashes, pa.uint64())})
        pq.write_table(table, path)


@pytest.mark.parametrize("path", ["in.csv", "in.parquet"])
def test_hashes_are_read_exactly(run, path):
    write_hashes(path, HASHES)
    assert run(f"cluster {path} {HASH_FLAGS} --eps 1 --summary summary.csv -o -").labels == LABELS
    assert run(f"cluster {path} {HASH_FLAGS} --eps 0.5 -o -").labels == [-1] * 5
    assert run(f"cluster {path} {HASH_FLAGS} --eps 1 --where 'id > 0' -o -").labels == [
        -1,
        -1,
        -1,
        0,
        0,
    ]
    assert run(f"cluster {path} {HASH_FLAGS} --eps 1 -o out.parquet").status == 0
    assert pq.read_table("out.parquet")["hash"].to_pylist() == HASHES
    assert run(f"hdbscan {path} {HASH_FLAGS} --min-cluster-size 2 -o -").labels[3:] == [1, 1]
    assert (
        run(f"duplicates {path} --columns hash --metric bit_hamming --eps 1 -o out.parquet").status
        == 0
    )
    assert pq.read_table("out.parquet")["duplicate_of"].to_pylist() == [-1, 0, -1, -1, 3]


@pytest.mark.parametrize("path", ["in.csv", "in.parquet"])
def test_missing_hash_is_noise(run, path):
    write_hashes(path, [*HASHES, None])
    assert run(f"cluster {path} {HASH_FLAGS} --eps 1 --missing noise -o -").labels == [*LABELS, -1]


@pytest.mark.parametrize("has_null", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, np.uint8, np.int8])
def test_vectors_are_not_widened(run, monkeypatch, dtype, has_null):
    vectors = np.zeros((5, 40), dtype)
    vectors[:, 0] = POSITIONS
    mask = pa.array(np.arange(5) == (2 if has_null else -1))
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), 40, mask=mask)
    pq.write_table(
        pa.table({"vector": column.cast(pa.list_(column.type.value_type))}), "in.parquet"
    )
    results, cluster = [], gridscan.cluster

    def record_result(*arguments, **options):
        results.append(cluster(*arguments, **options))
        return results[-1]

    monkeypatch.setattr(gridscan, "cluster", record_result)
    flags = "--columns vector --eps 1 --min-samples 2 --missing noise"
    assert run(f"cluster in.parquet {flags} -o out.parquet").status == 0
    assert pq.read_table("out.parquet")["cluster"].to_pylist() == LABELS
    assert results[0].__getstate__()["X"].dtype == (np.float16 if has_null else dtype)
