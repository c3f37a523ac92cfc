"""Identification of the input format, and files that cannot be read."""

import gzip
import re
from pathlib import Path

import laspy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from support.cli import EPS_FLAGS, LABELS, POSITIONS, TABLE, XY, run_fixture  # noqa: F401

BINARY_PATHS = ["t.las", "t.laz", "t.parquet", "t.feather", "t.npy", "t.png"]


def write_sample(path):
    """Write points with the labels `LABELS` in the format of `path`, and return the bytes."""
    table = pa.table({"x": POSITIONS})
    match Path(path).suffix:
        case ".parquet":
            pq.write_table(table, path)
        case ".feather":
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table)
        case ".npy":
            np.save(path, XY)
        case ".png":
            pixels = np.random.default_rng(0).integers(240, 256, (20, 20), np.uint8)
            pixels[0, POSITIONS] = 0
            Image.fromarray(pixels).save(path)
        case _:
            cloud = laspy.LasData(laspy.LasHeader(point_format=6))
            cloud.x, cloud.y, cloud.z = XY[:, 0], XY[:, 1], XY[:, 1]
            cloud.write(path)
    return Path(path).read_bytes()


@pytest.mark.parametrize("path", BINARY_PATHS)
def test_truncated_file_is_reported(run, path):
    content = write_sample(path)
    for size in (0, 20, len(content) // 2, len(content) - 30):  # A LAS point has 30 bytes.
        assert (
            f"{path} is truncated" in run(f"cluster {path} {EPS_FLAGS}", content[:size]).error_line
        )


@pytest.mark.parametrize("path", BINARY_PATHS)
def test_file_without_extension_is_identified_by_signature(run, path):
    assert run(f"cluster part-0000 {EPS_FLAGS}", write_sample(path)).labels == LABELS


def test_laz_layer_larger_than_its_chunk_is_reported(run):
    content = bytearray(write_sample("t.laz"))
    # After the chunk table's offset, one point of 30 bytes, and the point count.
    offset = laspy.read("t.laz").header.offset_to_point_data + 8 + 30 + 4
    content[offset : offset + 4] = (2**31).to_bytes(4, "little")
    assert "layers that exceed it" in run(f"cluster t.laz {EPS_FLAGS}", content).error_line


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_tiff_with_more_rows_than_its_strips_is_reported(run, compression):
    Image.new("L", (20, 21), 255).save("t.tif", compression=compression)
    content = bytearray(Path("t.tif").read_bytes())
    offset = re.search(rb"\x01\x01[\x03\x04]\0\x01\0\0\0", content).end()  # the ImageLength entry
    content[offset : offset + 2] = (5000).to_bytes(2, "little")
    assert "t.tif is truncated" in run(f"cluster t.tif {EPS_FLAGS}", content).error_line


@pytest.mark.parametrize("name", ["PAR1", "LASF", "ply", "CDF", "Obj"])
def test_column_name_that_resembles_a_signature_is_text(run, name):
    assert run(f"cluster t.csv {EPS_FLAGS}", TABLE.replace("name", name)).labels == LABELS


@pytest.mark.parametrize(
    ("path", "content", "description"),
    [
        ("t.h5", b"\x89HDF\r\n", "a binary data file (.h5)"),
        ("t.dbf", b"\x03", "a GIS file (.dbf)"),
        ("t.json", b'[{"x": 1, "y": 2}]', "JSON that is not GeoJSON"),
        ("t.zip", b"PK\5\6" + bytes(18), "an archive with no .shp"),
        ("t.jsonl", b'{"x": 1, "y": 2}', "a document (.jsonl)"),
        ("t.csv", b"PK\3\4\x14\0", "a ZIP archive"),
        ("t.dat", b"SQLite format 3\0", "an SQLite database"),
    ],
)
def test_unsupported_format_is_named(run, path, content, description):
    assert (
        f"cannot read {path}, {description}"
        in run(f"cluster {path} {EPS_FLAGS}", content).error_line
    )


def test_binary_content_of_a_compressed_text_input_is_named(run):
    command = f"cluster t.csv.gz {EPS_FLAGS}"
    assert "has parquet data" in run(command, gzip.compress(write_sample("t.parquet"))).error_line
    assert "an HDF5 file" in run(command, gzip.compress(b"\x89HDF\r\n")).error_line
