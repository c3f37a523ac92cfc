"""`.npy` input and output."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.cli import EPS_FLAGS, LABELS, POSITIONS, TABLE, XY, run_fixture  # noqa: F401


@pytest.mark.parametrize(
    "array",
    [XY, np.asfortranarray(XY, ">f4"), np.array(POSITIONS, np.uint8)],
    ids=["c", "f", "vector"],
)
def test_label_column_is_appended_to_matrix(run, array):
    np.save("t.npy", array)
    run(f"cluster t.npy {EPS_FLAGS} -o out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), np.column_stack([array, LABELS]))


def test_structured_array_fields_are_named_columns(run):
    np.save("t.npy", np.rec.fromarrays([range(5), *XY.T], names="id,east,north"))
    result = run(f"cluster t.npy {EPS_FLAGS}")
    assert result.rows[0] == ["id", "east", "north", "cluster"]
    assert result.labels == LABELS


def test_numeric_text_is_written_as_matrix(run):
    run(f"cluster t.csv {EPS_FLAGS} --columns x -o out.npy", "id,x,speed\n7,0.5,2.5\n")
    assert np.load("out.npy").tolist() == [[7, 0.5, 2.5, -1]]


def test_strings_objects_and_3d_arrays_are_rejected(run):
    assert (
        "cannot hold the column 'name'"
        in run(f"cluster t.csv {EPS_FLAGS} -o o.npy", TABLE).error_line
    )
    np.save("t.npy", np.zeros((2, 2, 2)))
    assert "shape (2, 2, 2)" in run(f"cluster t.npy {EPS_FLAGS}").error_line
    np.save("t.npy", np.array([{}]))
    assert "allow_pickle" in run(f"cluster t.npy {EPS_FLAGS}").error_line


@pytest.mark.parametrize("identifiers", [[2**62 + 1] * 5, [2**62 + 1] * 4 + [None]])
def test_integers_that_the_matrix_would_round_are_rejected(run, identifiers):
    pq.write_table(pa.table({"x": XY[:, 0], "id": identifiers}), "t.parquet")
    assert (
        "would round the column 'id'" in run(f"cluster t.parquet {EPS_FLAGS} -o out.npy").error_line
    )


def test_big_endian_subarray_field_is_preserved(run):
    array = np.zeros(5, [("xy", ">f8", 2), ("tensor", ">i2", (2, 1))])
    array["xy"], array["tensor"] = XY, 7
    np.save("t.npy", array)
    result = run(f"cluster t.npy {EPS_FLAGS} --columns xy")
    assert result.rows[2] == ["[1.0, 0.0]", "[[7], [7]]", "0"]


def test_malformed_header_is_reported(run):
    np.save("t.npy", XY)
    content = Path("t.npy").read_bytes().replace(b"'shape'", b"'shape ")
    assert "t.npy is truncated" in run(f"cluster t.npy {EPS_FLAGS}", content).error_line
