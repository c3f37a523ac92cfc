"""Exact DBSCAN, HDBSCAN and near-duplicate search, in memory linear in the points.

cluster, cluster_geo
    DBSCAN, for any rows and for locations on Earth.
cluster_hdbscan, build_hierarchy
    HDBSCAN, and the clusters for every `eps`.
find_duplicates
    The rows to keep, so that no two are within `eps`.
find_nearest
    For each row, the nearest row of a reference.
k_distances, suggest_eps, plot_eps
    The choice of `eps`.
image_points
    The foreground pixels of an image, as rows.
DBSCAN, HDBSCAN, dbscan
    Replacements for scikit-learn's. They need the extra `sklearn`.
compat.hdbscan
    A replacement for the package `hdbscan`. It needs the extra `hdbscan`.
distributed
    DBSCAN on Dask collections. It needs the extra `dask`.
"""

import importlib.util
from typing import TYPE_CHECKING

from gridscan._api import cluster, cluster_geo, k_distances
from gridscan._duplicates import Duplicates, find_duplicates
from gridscan._eps import suggest_eps
from gridscan._errors import ArgumentError, ArgumentTypeError, ArgumentValueError
from gridscan._hdbscan import build_hierarchy, cluster_hdbscan
from gridscan._hdbscan.hierarchy import Hierarchy
from gridscan._hdbscan.result import HdbscanClustering
from gridscan._image import image_points
from gridscan._native import __version__
from gridscan._nearest import Nearest, find_nearest
from gridscan._optional import import_optional
from gridscan._plotting.eps import plot_eps
from gridscan._result import Clustering

if TYPE_CHECKING:
    from gridscan import distributed as distributed
    from gridscan._sklearn import DBSCAN as DBSCAN
    from gridscan._sklearn import HDBSCAN as HDBSCAN
    from gridscan._sklearn import dbscan as dbscan

# Without the names that need an extra, so that `from gridscan import *` works without it.
__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "ArgumentValueError",
    "Clustering",
    "Duplicates",
    "HdbscanClustering",
    "Hierarchy",
    "Nearest",
    "__version__",
    "build_hierarchy",
    "cluster",
    "cluster_geo",
    "cluster_hdbscan",
    "find_duplicates",
    "find_nearest",
    "image_points",
    "k_distances",
    "plot_eps",
    "suggest_eps",
]

# Pickles and tracebacks name the public module, so that the private ones can be renamed.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__

_DEPENDENCY_BY_LAZY_NAME = {
    "DBSCAN": "sklearn",
    "HDBSCAN": "sklearn",
    "dbscan": "sklearn",
    "distributed": "distributed",
}


def __dir__() -> list[str]:
    """The public names. `help` reads each one, so those whose dependency is absent are omitted."""
    lazy_names = _DEPENDENCY_BY_LAZY_NAME.items()
    return __all__ + [name for name, package in lazy_names if importlib.util.find_spec(package)]


if not TYPE_CHECKING:  # A type checker would accept every misspelled name.

    def __getattr__(name: str) -> object:
        """Import the names that need an optional dependency on first use."""
        if name not in _DEPENDENCY_BY_LAZY_NAME:
            raise AttributeError(f"module 'gridscan' has no attribute {name!r}")
        if name == "distributed":
            return importlib.import_module("gridscan.distributed")
        import_optional("sklearn", "sklearn")
        return getattr(importlib.import_module("gridscan._sklearn"), name)
