"""What an editor, a type checker and `help` see of the public names."""

import doctest
import inspect
import pydoc
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import matplotlib.pyplot as plt
import pytest

import gridscan
from gridscan import _native, _types
from gridscan._validation.metric import PLAIN_METRICS
from gridscan._validation.metric_params import PARAMS_BY_METRIC

NAMES = [name for name in dir(gridscan) if name not in ("__version__", "distributed")]
PUBLIC = {name: getattr(gridscan, name) for name in NAMES}
PUBLIC |= {
    f"{name}.{member_name}": member
    for name, value in PUBLIC.items()
    if inspect.isclass(value)
    for member_name, member in vars(value).items()
    if inspect.isfunction(member)
    and member.__module__.startswith("gridscan")
    and not member_name.startswith("_")
}
PUBLIC["distributed.cluster"] = gridscan.distributed.cluster
PUBLIC["distributed.attach"] = gridscan.distributed.attach
# Users do not construct these classes.
RESULT_TYPES = {"Clustering", "Duplicates", "HdbscanClustering", "Hierarchy", "Nearest"}
ERROR_SUBTYPES = {"ArgumentTypeError", "ArgumentValueError"}

CORRECT_SCRIPT = """
from datetime import timedelta
from typing import assert_type

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

import gridscan

X = np.zeros((3, 2))
result = gridscan.cluster(X, 0.5, border="nearest", groups=["a", "b", "b"], boxsize=[1, 0])
assert_type(result.labels, NDArray[np.int64])
assert_type(gridscan.cluster_hdbscan(pd.DataFrame(X)).probabilities, NDArray[np.float64])
gridscan.cluster(pl.DataFrame(X), 1, metric=lambda a, b: abs(a - b).sum(), sample_weight=2)
gridscan.cluster_geo(lat=[0], lon=X[:, 1], eps_m=5, time=X[:, 0], eps_time=timedelta(1))
gridscan.find_duplicates([[0, 1]], result.params["eps"], metric="cosine").keep.sum()
gridscan.build_hierarchy(X).extract_hdbscan(cluster_selection_method="leaf").plot().set_title("a")
gridscan.DBSCAN(0.5, metric="geo", algorithm="kd_tree").fit(X).predict(X)
gridscan.image_points(X)
"""
MISTAKES = {
    "gridscan.clustr(X, 1)": "attr-defined",
    "gridscan.cluster(X, 1, min_sample=3)": "call-arg",
    "gridscan.cluster_geo(lat=[0], lon=[0], eps_m=1, min_sample=3)": "call-arg",
    "gridscan.HDBSCAN(min_sample=3)": "call-arg",
    "gridscan.distributed.cluster(dask_array, 1, min_sample=3)": "call-arg",
    'gridscan.cluster(X, 1, border="nearst")': "arg-type",
    'gridscan.cluster(X, 1, metric="cosin")': "arg-type",
    'gridscan.cluster_geo(lat=[0], lon=[0], eps_m=1, missing="drop")': "arg-type",
    'result.to_geodataframe("convex")': "arg-type",
    "gridscan.cluster(0.5, 1)": "arg-type",
}


@pytest.mark.slow
def test_mypy_accepts_correct_script_and_rejects_each_mistake(tmp_path):
    pytest.importorskip("mypy")
    header = (
        "from typing import Any\nimport gridscan\nfrom correct import X, result\ndask_array: Any\n"
    )
    (tmp_path / "correct.py").write_text(CORRECT_SCRIPT)
    (tmp_path / "mistakes.py").write_text(header + "\n".join(MISTAKES))
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nstrict = True\nignore_missing_imports = True\nfollow_imports = silent\n"
        f"mypy_path = {Path(gridscan.__file__).parents[1] if is_editable() else ''}\n"
    )
    command = [sys.executable, "-m", "mypy", "correct.py", "mistakes.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    errors = re.findall(r"^(\S+):(\d+): error: .*\[(.*)\]$", output, re.MULTILINE)
    numbered_codes = enumerate(MISTAKES.values(), header.count("\n") + 1)
    assert errors == [("mistakes.py", str(line), code) for line, code in numbered_codes], output


def is_editable():
    return "site-packages" not in Path(gridscan.__file__).parts


def test_literal_types_list_the_accepted_values():
    def get_values(alias):
        return set(get_args(alias.__value__))

    assert get_values(_types.Algorithm) == set(_native.ALGORITHMS)
    assert get_values(_types.Border) == set(_native.BORDERS)
    assert get_values(_types.SelectionMethod) == set(_native.SELECTION_METHODS)
    assert get_values(_types.NativeMetricName) == {*PLAIN_METRICS, "minkowski"}
    assert get_values(_types.ScipyMetricName) == set(PARAMS_BY_METRIC) - {"minkowski"}


@pytest.mark.parametrize("name", PUBLIC)
def test_signature_and_help_describe_every_parameter(name):
    parameters = inspect.signature(PUBLIC[name]).parameters.keys() - {"self"}
    docstring = inspect.getdoc(PUBLIC[name])
    assert docstring.splitlines()[0] in pydoc.plain(pydoc.render_doc(PUBLIC[name]))
    if name not in RESULT_TYPES | ERROR_SUBTYPES:
        section = docstring.partition("Parameters\n----------\n")[2].partition("\n\n")[0]
        assert set(re.findall(r"^\**(\w+) : .*\n    \S", section, re.MULTILINE)) == parameters


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ERROR_SUBTYPES])
def test_docstring_examples_pass(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(PUBLIC[name], module=False, globs={}):
        runner.run(example)
    plt.close("all")
    assert runner.failures == 0
    assert runner.tries or name in {*RESULT_TYPES, "ArgumentError"}


def test_module_lists_estimators():
    assert {"DBSCAN", "HDBSCAN", "dbscan", "distributed"} <= set(dir(gridscan))
    assert "DBSCAN, HDBSCAN, dbscan" in pydoc.render_doc(gridscan)


@pytest.mark.slow
def test_module_help_works_without_extras():
    script = (
        "import sys; sys.modules.update(sklearn=None, dask=None, distributed=None); "
        "import gridscan; help(gridscan)"
    )
    assert "cluster_geo(" in subprocess.check_output([sys.executable, "-c", script], text=True)
