"""PLY, PCD and KITTI files."""

import struct
from pathlib import Path

import laspy
import lzf
import numpy as np
import plyfile
import pypcd4
import pytest

import gridscan
from support.cli import EPS_FLAGS, LABELS, POSITIONS, TABLE, run_fixture  # noqa: F401

NAMES = ("x", "y", "z", "intensity")
POINTS = (np.random.default_rng(0).integers(0, 40, (300, 4)) / [4, 4, 4, 1]).astype(np.float32)
EXPECTED = gridscan.cluster(POINTS[:, :3], 1.1, 3).labels.tolist()
FLAGS = "--eps 1.1 --min-samples 3"


def write_cloud(path, encoding):
    if path == "t.ply":
        vertices = plyfile.PlyElement.describe(np.rec.fromarrays(POINTS.T, names=NAMES), "vertex")
        plyfile.PlyData([vertices], encoding == "ascii", ">" if encoding == "big" else "<").write(
            path
        )
    elif path == "t.pcd":
        pypcd4.PointCloud.from_xyzi_points(POINTS).save(path, pypcd4.Encoding(encoding))
    elif path == "t.bin":
        POINTS.tofile(path)
    else:
        cloud = laspy.LasData(laspy.LasHeader(point_format=6))
        cloud.x, cloud.y, cloud.z = POINTS.T[:3].astype(float)
        cloud.intensity = POINTS[:, 3].astype(int)
        cloud.write(path)
    return Path(path).read_bytes()


def create_pcd_header(fields, counts, width, height, encoding):
    return (
        f"# .PCD v0.7\nVERSION 0.7\nFIELDS {fields}\nSIZE{' 4' * len(counts.split())}\n"
        f"TYPE{' F' * len(counts.split())}\nCOUNT {counts}\nWIDTH {width}\nHEIGHT {height}\n"
        f"VIEWPOINT 1 2 3 1 0 0 0\nPOINTS {width * height}\nDATA {encoding}\n"
    ).encode()


CLOUDS = [
    ("t.ply", "ascii"),
    ("t.ply", "little"),
    ("t.ply", "big"),
    ("t.pcd", "ascii"),
    ("t.pcd", "binary"),
    ("t.pcd", "binary_compressed"),
]


@pytest.mark.parametrize(("path", "encoding"), [*CLOUDS, ("t.bin", None), ("t.las", None)])
def test_every_format_gives_the_same_labels_and_fields(run, path, encoding):
    write_cloud(path, encoding)
    assert run(f"cluster {path} {FLAGS}").labels == EXPECTED
    assert run(f"cluster {path} {FLAGS} -o out.ply").status == 0
    assert run(f"cluster {path} {FLAGS} -o out.pcd").status == 0
    for data in (
        plyfile.PlyData.read("out.ply")["vertex"].data,
        pypcd4.PointCloud.from_path("out.pcd").pc_data,
    ):
        assert np.array_equal(np.column_stack([data[name] for name in NAMES]), POINTS)
        assert data["cluster"].tolist() == EXPECTED


@pytest.mark.parametrize(("path", "encoding"), CLOUDS)
def test_truncated_cloud_is_reported(run, path, encoding):
    content = write_cloud(path, encoding)
    for size in 0, 40, len(content) // 2, len(content) - 64:
        assert f"{path} is truncated" in run(f"cluster {path} {FLAGS}", content[:size]).error_line


def test_ply_keeps_faces_comments_and_list_properties(run):
    content = (
        "ply\nformat ascii 1.0\ncomment a scan\nobj_info a device\nelement vertex 5\n"
        "property double x\nproperty double y\nproperty list uchar float uv\n"
        "property uchar cluster\n"
        "element face 1\nproperty list uchar uint vertex_indices\nend_header\n"
        + "".join(f"{x} 0 2 0.5 {x} 7\n" for x in POSITIONS)
        + "3 0 1 4\n"
    )
    assert run(f"cluster t.ply {EPS_FLAGS} --replace -o out.ply", content).status == 0
    ply = plyfile.PlyData.read("out.ply")
    assert (ply.comments, ply.obj_info) == (["a scan"], ["a device"])
    assert ply["face"]["vertex_indices"][0].tolist() == [0, 1, 4]
    assert ply["vertex"]["uv"][4].tolist() == [0.5, 10]
    assert ply["vertex"]["cluster"].tolist() == LABELS


@pytest.mark.parametrize("encoding", ["binary", "binary_compressed"])
def test_organized_pcd_keeps_its_dimensions_and_vector_fields(run, encoding):
    x = np.float32([*POSITIONS, np.nan])
    fields = [x, x * 0, x * 0, np.arange(12, dtype=np.float32).reshape(6, 2)]
    if encoding == "binary":
        header = create_pcd_header("x y z v _", "1 1 1 2 1", 3, 2, encoding)
        body = np.column_stack([*fields, x]).tobytes()
    else:
        header = create_pcd_header("x y z v", "1 1 1 2", 3, 2, encoding)
        data = b"".join(field.tobytes() for field in fields)
        compressed = lzf.compress(data, 2 * len(data))
        body = struct.pack("<II", len(compressed), len(data)) + compressed
    assert run(f"cluster t.pcd {EPS_FLAGS} -o t.pcd", header + body).status == 0
    cloud = pypcd4.PointCloud.from_path("t.pcd")
    metadata = cloud.metadata
    assert (metadata.width, metadata.height, metadata.viewpoint[:3]) == (3, 2, (1, 2, 3))
    assert metadata.fields == ("x", "y", "z", "v", "cluster")
    assert np.array_equal(cloud.numpy()[:, 3:5], fields[3])
    assert cloud.pc_data["cluster"].tolist() == [*LABELS, -1]


@pytest.mark.parametrize("point_count", [0, 1])
def test_pcd_with_few_points(run, point_count):
    content = (
        create_pcd_header("x y z", "1 1 1", point_count, 1, "ascii") + b"1 2 3\n" * point_count
    )
    assert run(f"cluster t.pcd {EPS_FLAGS}", content).labels == [-1] * point_count


def test_bin_file_of_another_layout_is_not_read_as_kitti(run):
    command = f"cluster t.bin {EPS_FLAGS}"
    five_columns = np.random.default_rng(0).normal(size=(40, 5)).astype(np.float32)
    assert "is not a KITTI scan" in run(command, five_columns.tobytes()).error_line
    assert "it has 4,796 bytes" in run(command, POINTS.tobytes()[:-4]).error_line
    assert run(command, TABLE).labels == LABELS


@pytest.mark.parametrize(
    ("content", "expected"),
    [(TABLE, "cannot hold the column 'name'"), (f"x,y,id\n0,0,{2**60 + 1}\n", "would round")],
)
def test_column_that_ply_cannot_hold_is_reported(run, content, expected):
    assert expected in run(f"cluster t.csv {EPS_FLAGS} -o out.ply", content).error_line
    assert not Path("out.ply").exists()


def create_text_cloud(extension, rows):
    if extension == "pcd":
        return create_pcd_header("x y", "1 1", len(rows), 1, "ascii") + "\n".join(rows).encode()
    header = f"ply\nformat ascii 1.0\nelement vertex {len(rows)}\n"
    return f"{header}property float x\nproperty float y\nend_header\n{'\n'.join(rows)}".encode()


def read_points(path):
    if path.endswith("pcd"):
        return pypcd4.PointCloud.from_path(path).pc_data
    return plyfile.PlyData.read(path)["vertex"].data


@pytest.mark.parametrize("extension", ["pcd", "ply"])
def test_text_with_more_digits_than_float32_keeps_them(run, extension):
    content = create_text_cloud(extension, ["0.1 4879000.01", "0.1 4879000.12", "0.1 4879000.13"])
    run(f"cluster t.{extension} --eps 0.05 --min-samples 2 -o out.{extension}", content)
    points = read_points(f"out.{extension}")
    assert points["cluster"].tolist() == [-1, 0, 0]
    assert points["y"].tolist() == [4879000.01, 4879000.12, 4879000.13]
    assert points["x"].dtype == np.float32


@pytest.mark.parametrize("extension", ["pcd", "ply"])
@pytest.mark.parametrize("number_format", ["g", ".8g", ".9g", ".18g", ".6f", ".10f"])
def test_text_that_was_printed_from_float32_stays_float32(run, extension, number_format):
    values = np.random.default_rng(0).lognormal(0, 6, (500, 2)).astype(np.float32).tolist()
    rows = [f"{x:{number_format}} {-y:{number_format}}" for x, y in values]
    run(f"cluster t.{extension} {EPS_FLAGS} -o out.{extension}", create_text_cloud(extension, rows))
    points = read_points(f"out.{extension}")
    assert (points["x"].dtype, points["y"].dtype) == (np.float32, np.float32)


@pytest.mark.parametrize("separator", ["\t", "  "])
def test_text_pcd_of_an_old_version_with_any_spacing(run, separator):
    content = create_text_cloud("pcd", [f"{x}{separator}0 " for x in POSITIONS])
    content = content.replace(b"0.7", b".5").replace(b"VIEWPOINT 1 2 3 1 0 0 0\n", b"")
    assert run(f"cluster t.pcd {EPS_FLAGS}", content).labels == LABELS


@pytest.mark.parametrize(
    ("path", "old", "new", "cause"),
    [
        ("t.pcd", b"VERSION 0.7", b"VERSION .5", "VERSION: Input should be '.7'"),
        ("t.pcd", b"COUNT 1 1 1 1", b"COUNT 1 1 1 0", "COUNT: Input should be greater than 0"),
        ("t.ply", b"element", "comment café\nelement".encode(), "non-ASCII characters"),
        ("t.ply", b"ply\n", b"ply \n", "a space after 'ply'"),
    ],
)
def test_unsupported_header_is_named(run, path, old, new, cause):
    content = write_cloud(path, "binary").replace(old, new, 1)
    error_line = run(f"cluster {path} {FLAGS}", content).error_line
    assert cause in error_line
    assert "damaged" not in error_line
