"""Time whole runs of the `gridscan` command beside the scripts that a user would write."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from tables import print_header, print_row
from timing import call_in_child

PANDAS_AND_SKLEARN = """
import sys, pandas
from sklearn.cluster import DBSCAN
source, target, eps = sys.argv[1:]
frame = pandas.read_csv(source)
frame["cluster"] = DBSCAN(float(eps), min_samples=10, n_jobs=-1).fit_predict(frame[["x", "y"]])
frame.to_csv(target, index=False)
"""
PANDAS_AND_DBSCAN = """
import sys, numpy, pandas, dbscan
source, target, eps = sys.argv[1:]
frame = pandas.read_csv(source)
frame["cluster"] = dbscan.DBSCAN(numpy.ascontiguousarray(frame[["x", "y"]]), float(eps), 10)[0]
frame.to_csv(target, index=False)
"""
PILLOW_AND_SKLEARN = """
import sys, numpy
from PIL import Image
from sklearn.cluster import DBSCAN
source, target, eps = sys.argv[1:]
pixels = numpy.array(Image.open(source).convert("RGB"))
y, x = numpy.nonzero((pixels <= 235).any(axis=2))
labels = DBSCAN(float(eps), min_samples=10, n_jobs=-1).fit_predict(numpy.column_stack([x, y]))
colors = numpy.random.default_rng(0).integers(0, 170, (labels.max() + 2, 3), numpy.uint8)
colors[-1] = 178
pixels[y, x] = colors[labels]
Image.fromarray(pixels).save(target)
"""


class Job(NamedTuple):
    row_count: int  # 0 for the image
    eps: float
    script: str
    run_count: int
    decimals: int | None = None


JOBS = {
    "small": Job(1_000, 1, PANDAS_AND_SKLEARN, run_count=5),
    "image": Job(0, 3, PILLOW_AND_SKLEARN, run_count=5),
    "large": Job(10_000_000, 0.03, PANDAS_AND_DBSCAN, run_count=1),
    "large-rounded": Job(10_000_000, 0.03, PANDAS_AND_DBSCAN, run_count=1, decimals=6),
}


# The next two functions import in a child: each timed process inherits this one's peak memory.
def write_blobs(path: Path, job: Job) -> None:
    import pyarrow.csv

    from generators import make_blobs

    points = make_blobs(job.row_count, 2)
    x, y = (points if job.decimals is None else points.round(job.decimals)).T
    pyarrow.csv.write_csv(pyarrow.table({"x": x, "y": y}), path)


def verify_outputs(paths: list[Path], script: str) -> None:
    import numpy as np
    import pyarrow.csv
    from PIL import Image

    if script == PILLOW_AND_SKLEARN:  # the palettes differ: compare the noise and the background
        images = (np.asarray(Image.open(path).convert("RGB")) for path in paths)
        actual, expected = ([(image == gray).all(2) for gray in (178, 255)] for image in images)
    else:
        actual, expected = (pyarrow.csv.read_csv(path)["cluster"].to_numpy() for path in paths)
    if script == PANDAS_AND_DBSCAN:  # dbscan numbers clusters and assigns borders differently
        assert actual.max() == expected.max()
        actual, expected = actual < 0, expected < 0
    np.testing.assert_array_equal(actual, expected)


def measure_command(command: list[Any], output_path: Path, run_count: int) -> tuple[float, float]:
    """The minimum time in seconds, and the maximum resident memory in MB."""
    times, peaks = [], []
    for _ in range(run_count):
        output_path.unlink(missing_ok=True)
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(map(str, command)).pid, 0)
        times.append(time.perf_counter() - start)
        peaks.append(usage.ru_maxrss * 1024 / 1e6)
        assert status == 0, command
    return min(times), max(peaks)


def compare_job(name: str, directory: Path, arguments: argparse.Namespace) -> None:
    job = JOBS[name]
    input_path = directory / "points.csv" if job.row_count else arguments.image
    if job.row_count:
        call_in_child(write_blobs, input_path, job)
    paths = [directory / (side + (".csv" if job.row_count else ".png")) for side in "ab"]
    command = [sys.executable, "-m", "gridscan", "cluster", input_path, "-o", paths[0], "--quiet"]
    command += ["--eps", job.eps, "--min-samples", 10]
    seconds, peak = measure_command(command, paths[0], job.run_count)
    command = [arguments.baseline_python, "-c", job.script, input_path, paths[1], job.eps]
    script_seconds, script_peak = measure_command(command, paths[1], job.run_count)
    call_in_child(verify_outputs, paths, job.script)
    values = input_path.stat().st_size / 1e6, seconds, script_seconds, script_seconds / seconds
    print_row(name, *(f"{value:.2f}" for value in values), f"{peak:.0f}", f"{script_peak:.0f}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", nargs="+", choices=JOBS)
    parser.add_argument("--image", type=Path, help="a scanned page, for the job image")
    parser.add_argument("--baseline-python", default=sys.executable, help="runs the scripts")


def run_benchmark(arguments: argparse.Namespace) -> None:
    if "image" in arguments.jobs and not arguments.image:
        sys.exit("the job image needs --image")
    print_header(
        ["job"], ["file, MB", "gridscan, s", "script, s", "ratio", "gridscan, MB", "script, MB"]
    )
    for name in arguments.jobs:
        with tempfile.TemporaryDirectory() as directory:
            compare_job(name, Path(directory), arguments)
