"""Exact DBSCAN, HDBSCAN and near-duplicate search, in memory linear in the points."""

import importlib
from typing import TYPE_CHECKING, Any

from gridscan._api import cluster, cluster_geo, k_distances
from gridscan._duplicates import Duplicates, find_duplicates
from gridscan._eps import suggest_eps
from gridscan._errors import ArgumentError, ArgumentTypeError, ArgumentValueError
from gridscan._hdbscan import build_hierarchy, cluster_hdbscan
from gridscan._hdbscan.hierarchy import Hierarchy
from gridscan._hdbscan.result import HdbscanClustering
from gridscan._image import image_points
from gridscan._native import __version__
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
    "__version__",
    "build_hierarchy",
    "cluster",
    "cluster_geo",
    "cluster_hdbscan",
    "find_duplicates",
    "image_points",
    "k_distances",
    "plot_eps",
    "suggest_eps",
]


def __getattr__(name: str) -> Any:
    """Import the names that need an optional dependency on first use."""
    if name == "distributed":
        return importlib.import_module("gridscan.distributed")
    if name in ("DBSCAN", "HDBSCAN", "dbscan"):
        import_optional("sklearn", "sklearn")
        return getattr(importlib.import_module("gridscan._sklearn"), name)
    raise AttributeError(f"module 'gridscan' has no attribute {name!r}")
