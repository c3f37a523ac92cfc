"""The package uses only the public interfaces of the libraries that it builds on."""

import ast
from pathlib import Path

import pytest

import gridscan

PACKAGE_DIRECTORY = Path(gridscan.__file__).parent
LIBRARIES = {"dask", "distributed", "sklearn"}


def is_private(name):
    return name == "dask_expr" or (name.startswith("_") and not name.endswith("__"))


def find_private_imports(source):
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names += [prefix + alias.name for alias in node.names]
    paths = {name: name.split(".") for name in names}
    return [
        name for name, path in paths.items() if path[0] in LIBRARIES and any(map(is_private, path))
    ]


@pytest.mark.parametrize(
    "source",
    [
        "import dask._task_spec",
        "from sklearn.utils.validation import _check_feature_names",
        "from dask._task_spec import Task",
        "from dask.dataframe import dask_expr",
        "def load():\n    from distributed.client import _get_global_client as get_client",
    ],
)
def test_private_import_is_detected(source):
    assert find_private_imports(source)


def test_package_imports_no_private_name():
    sources = [path.read_text("utf-8") for path in PACKAGE_DIRECTORY.rglob("*.py")]
    assert sources
    assert [name for source in sources for name in find_private_imports(source)] == []


def test_distributed_package_reads_no_private_attribute_of_a_collection():
    attributes = {
        node.attr
        for path in (PACKAGE_DIRECTORY / "distributed").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Attribute)
    }
    assert "npartitions" in attributes
    assert not attributes & {"expr", "_expr", "_meta", "_meta_nonempty", "_name"}
