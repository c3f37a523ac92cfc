"""Every writer, with the disk full at several points of its output."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import geopandas
import laspy
import numpy as np
import pytest
from PIL import Image

from support.cli import run_fixture  # noqa: F401

resource = pytest.importorskip("resource")

POINTS = np.random.default_rng(0).random((400, 2)).round(3)
FLAGS = "--eps 0.02 --min-samples 2 --crs 3857 --replace --quiet"
TABLE_EXTENSIONS = "csv csv.gz csv.bz2 csv.xz csv.zst xlsx parquet feather npy"
GIS_EXTENSIONS = "gpkg geojson shp geoparquet"
IMAGE_EXTENSIONS = "png jpg tif bmp gif webp avif jp2 ppm"
CASES = [
    *(
        ("t.csv", f"-o out/o.{extension}")
        for extension in f"{TABLE_EXTENSIONS} {GIS_EXTENSIONS} ply pcd".split()
    ),
    *(
        ("t.csv", f"--summary out/s.{extension}")
        for extension in f"csv xlsx parquet {GIS_EXTENSIONS}".split()
    ),
    *(("t.csv", f"--plot out/p.{extension}") for extension in ("png", "jpg", "svg", "pdf", "html")),
    *(("t.png", f"-o out/o.{extension}") for extension in IMAGE_EXTENSIONS.split()),
    ("t.csv", "--labels-only -o out/o.npy"),
    ("t.las", "-o out/o.las"),
    ("t.las", "-o out/o.laz"),
    ("t.geojson", "-o out/o.geojson"),
    ("out/t.gpkg", "-o out/t.gpkg"),
]
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*shortened column names",
    "ignore:.*ZipFile.__del__",  # XlsxWriter leaves its archive open after an error.
)


def write_input(path):
    match Path(path).suffix:
        case ".csv":
            np.savetxt(path, POINTS, "%g", ",", header="x,y", comments="")
        case ".png":
            pixels = np.random.default_rng(0).random((60, 60)) > 0.1
            Image.fromarray(pixels).save(path)
        case ".las":
            cloud = laspy.LasData(laspy.LasHeader(point_format=6))
            cloud.x, cloud.y, cloud.z = *POINTS.T, np.zeros(len(POINTS))
            cloud.write(path)
        case _:
            geopandas.GeoSeries.from_xy(*POINTS.T, crs=3857).to_file(path)


def read_outputs():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


@contextmanager
def limit_file_size(size):
    """Make a write past `size` bytes short, and the next one fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(("input_path", "output_flags"), CASES)
def test_short_write_is_reported_and_keeps_the_old_file(run, input_path, output_flags):
    os.mkdir("out")
    write_input(input_path)
    command = f"cluster {input_path} {FLAGS} {output_flags}"
    assert run(command).status == 0
    old_outputs = read_outputs()
    size = max(map(len, old_outputs.values()))
    # Time stamps and random identifiers change the size of some outputs by a few bytes.
    margin = 20 if output_flags.endswith(("xlsx", "pdf", "svg")) else 1
    for limit in 0, size // 3, size * 9 // 10, size - margin:
        with limit_file_size(limit):
            result = run(command)
        assert result.status == 1, limit
        assert "the disk is full" in result.error_line
        assert read_outputs() == old_outputs


# Runs in a mount namespace of its own, where TMPDIR is a small file system in memory.
FULL_TMPDIR_SCRIPT = """
mount -t tmpfs -o size=$1 tmpfs "$TMPDIR" || exit 77
shift
exec "$@"
"""


@pytest.mark.skipif(not shutil.which("unshare"), reason="needs Linux's unshare")
@pytest.mark.parametrize(
    ("input_path", "output_path", "size"),
    [
        ("t.csv", "out/o.gpkg", "100k"),
        ("t.csv", "out/o.shp", "40k"),
        ("t.csv", "out/o.xlsx", "20k"),
        ("out/t.gpkg", "out/t.gpkg", "100k"),
    ],
)
def test_full_temporary_directory_is_named(run, input_path, output_path, size):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("mount namespaces are disabled")
    os.mkdir("out")
    write_input(input_path)
    command = f"cluster {input_path} {FLAGS} -o {output_path}"
    assert run(command).status == 0
    old_outputs = read_outputs()
    directory = tempfile.mkdtemp(dir=Path.cwd())
    shell = ["unshare", "-rm", "sh", "-c", FULL_TMPDIR_SCRIPT, "sh", size]
    process = subprocess.run(
        [*shell, sys.executable, "-m", "gridscan", *command.split()],
        env=os.environ | {"TMPDIR": directory},
        capture_output=True,
        text=True,
    )
    if process.returncode == 77:
        pytest.skip("tmpfs cannot be mounted")
    (error_line,) = process.stderr.splitlines()
    assert process.returncode == 1
    assert "the disk is full" in error_line
    assert f"in {directory}, see TMPDIR" in error_line
    assert read_outputs() == old_outputs
