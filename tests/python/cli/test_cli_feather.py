"""Arrow IPC (Feather) input and output."""

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from support.cli import EPS_FLAGS, LABELS, POSITIONS, run_fixture  # noqa: F401


@pytest.mark.parametrize("create_writer", [pa.ipc.new_file, pa.ipc.new_stream])
@pytest.mark.parametrize("row_count", [0, 5])
def test_output_preserves_types_and_metadata(run, create_writer, row_count):
    columns = {"x": POSITIONS, "time": pa.array(POSITIONS, pa.timestamp("s")), "tags": [["a"]] * 5}
    table = pa.table(columns, metadata={"origin": "survey"})[:row_count]
    with create_writer("t.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    run(f"cluster t.arrow {EPS_FLAGS} -o t.arrow")
    output = pa.ipc.open_file("t.arrow").read_all()
    assert output.drop_columns("cluster").equals(table, check_metadata=True)
    assert output["cluster"].to_pylist() == LABELS[:row_count]


@pytest.mark.filterwarnings("ignore:.*Feather V1")
def test_version_1_is_read(run):
    feather.write_feather(pa.table({"x": POSITIONS}), "t.feather", version=1)
    assert run(f"cluster t.feather {EPS_FLAGS}").labels == LABELS


def test_batches_with_different_dictionaries_are_written(run):
    names = pa.chunked_array(pa.array(list(text)).dictionary_encode() for text in ("ab", "cda"))
    pq.write_table(pa.table({"x": POSITIONS, "name": names}), "t.parquet", row_group_size=2)
    run(f"cluster t.parquet {EPS_FLAGS} -o out.feather")
    assert pa.ipc.open_file("out.feather").read_all()["name"].to_pylist() == list("abcda")


def test_footer_metadata_is_preserved(run):
    table = pa.table({"x": POSITIONS})
    with pa.ipc.new_file("t.arrow", table.schema, metadata={"origin": "survey"}) as writer:
        writer.write_table(table)
    run(f"cluster t.arrow {EPS_FLAGS} -o out.arrow")
    assert pa.ipc.open_file("out.arrow").schema.metadata == {b"origin": b"survey"}


@pytest.mark.parametrize("output_path", ["out.feather", "out.parquet", "out.csv"])
def test_polars_categorical_is_a_group_key_and_is_preserved(run, output_path):
    frame = pl.DataFrame({"x": POSITIONS, "key": pl.Series(list("aaaab"), dtype=pl.Categorical)})
    frame.write_ipc("t.feather", record_batch_size=2)
    result = run(f"cluster t.feather {EPS_FLAGS} --group key -o {output_path}")
    assert result.status == 0, result.err
    read = {"out.feather": pl.read_ipc, "out.parquet": pl.read_parquet, "out.csv": pl.read_csv}
    output = read[output_path](output_path)
    assert output["key"].to_list() == list("aaaab")
    assert output["cluster"].to_list() == [0, 0, -1, -1, -1]
