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
