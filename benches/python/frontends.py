"""The forms in which a random case passes its rows and keys, and their cost to a baseline.

A container is built in the timed process, because the baselines' interpreter has neither polars
nor Arrow, and because their thread pools do not survive a fork.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import gridscan._sklearn  # imported once, before the worker forks
import gridscan.distributed
from generators import DISK_CACHE, convert_to_xyz
from timing import Call
from workloads import Points, Workload, prepare_gridscan

CONTAINERS: dict[str, Callable[[Points], Any]] = {
    "array": np.asarray,
    "Fortran order": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0)[::2],
    "list": np.ndarray.tolist,
    "pandas": lambda X: pd.DataFrame(dict(enumerate(X.T))),
    "polars": lambda X: pl.DataFrame(
        {f"x{axis}": column.copy() for axis, column in enumerate(X.T)}
    ),
    "Arrow": lambda X: pa.table({f"x{axis}": column.copy() for axis, column in enumerate(X.T)}),
    "Dask": lambda X: da.from_array(X, (min(len(X) // 4, 1_000_000), -1)),
}
KEY_CONTAINERS: dict[str, Callable[[Points], Any]] = {
    "integer": np.asarray,
    "str list": lambda keys: [f"unit {key}" for key in keys.tolist()],
    "str object": lambda keys: np.array(KEY_CONTAINERS["str list"](keys), object),
    "StringDType": lambda keys: np.array(KEY_CONTAINERS["str list"](keys), "T"),
    "pandas str": lambda keys: pd.Series(KEY_CONTAINERS["str list"](keys)),
}
RESULT_TASKS = ("summary", "extract_dbscan", "extract_hdbscan")  # which take no rows
FILE_FORMATS = ("csv", "parquet")
COMMAND_BY_TASK = {
    "cluster": "cluster --eps {eps} --min-samples {min_samples}",
    "cluster_hdbscan": "hdbscan --min-cluster-size {min_samples}",
    "find_duplicates": "duplicates --eps {eps}",
}
# All that a baseline's script does besides the call, without loading pandas.
FILE_SCRIPT = """
import sys, numpy, pyarrow.{0}, scipy.sparse.csgraph, scipy.spatial
table = pyarrow.{0}.read_{1}(sys.argv[1])
X = numpy.column_stack([numpy.from_dlpack(column.combine_chunks()) for column in table.columns])
labels = pyarrow.py_buffer(numpy.arange(len(X)) % 100)
labels = pyarrow.Array.from_buffers(pyarrow.int64(), len(X), [None, labels])
pyarrow.{0}.write_{1}(table.append_column("cluster", labels), sys.argv[2])
"""


class Frontend(NamedTuple):
    container: str  # a key of CONTAINERS, or one of FILE_FORMATS for the command line
    key_container: str = "integer"

    def prepare_gridscan(self, workload: Workload) -> Call:
        if self.container in FILE_FORMATS:
            input_path, output_path = self._write_input(workload.X)
            command = COMMAND_BY_TASK[workload.task].format(**workload._asdict()).split()
            command += [f"--{name}={value}" for name, value in workload.options.items()]
            command += [input_path, "-qo", output_path, f"--columns=1-{workload.X.shape[1]}"]
            return partial(subprocess.check_call, [sys.executable, "-m", "gridscan", *command])
        X, eps, min_samples, options, *_ = workload = self._wrap_inputs(workload)
        if self.container == "Dask":
            return lambda: gridscan.distributed.cluster(X, eps, min_samples, **options).compute()
        return prepare_gridscan(workload)

    def needs_conversion(self, workload: Workload) -> bool:
        """Whether a baseline cannot take the input as it is."""
        X, _, _, options, task, _ = workload
        is_ready = self.container == "array" and X.dtype in (np.float32, np.float64)
        has_conversion = not is_ready or options["metric"] == "haversine" or "groups" in options
        return has_conversion and task not in RESULT_TASKS

    def prepare_conversion(self, workload: Workload) -> Call:
        """The work between the same input and a baseline's own call."""

        def convert_inputs() -> Any:
            points = np.ascontiguousarray(X, dtype)
            if options["metric"] == "haversine":
                points = convert_to_xyz(points)
            if (keys := options.get("groups")) is not None:
                codes, _ = pd.factorize(np.array(keys, object) if type(keys) is list else keys)
                points = np.column_stack([points, codes])
            return points

        if self.container in FILE_FORMATS:
            script = FILE_SCRIPT.format(self.container, self.container.replace("parquet", "table"))
            paths = self._write_input(workload.X)
            return partial(subprocess.check_call, [sys.executable, "-c", script, *paths])
        dtype = np.result_type(workload.X, np.float32)
        X, _, _, options, *_ = self._wrap_inputs(workload)
        return convert_inputs

    def _wrap_inputs(self, workload: Workload) -> Workload:
        if (keys := workload.options.get("groups")) is not None:
            workload = workload.add_options(groups=KEY_CONTAINERS[self.key_container](keys))
        return workload._replace(X=CONTAINERS[self.container](workload.X))

    def _write_input(self, X: Points) -> list[Path]:
        """Return the paths of the input and of the output."""
        paths = [Path(DISK_CACHE.location, f"{name}.{self.container}") for name in ("in", "out")]
        getattr(CONTAINERS["polars"](X), f"write_{self.container}")(paths[0])
        return paths
