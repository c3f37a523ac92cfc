"""The function `hdbscan` of the `hdbscan` package."""

import math
import os
from typing import Any

import hdbscan as package
import numpy as np
from hdbscan.hdbscan_ import BALLTREE_VALID_METRICS, _tree_to_labels
from numpy.typing import NDArray
from sklearn.utils import check_array

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._hdbscan import build_hierarchy
from gridscan._hdbscan.hierarchy import Hierarchy
from gridscan._types import Floats, Labels, MatrixLike, SelectionMethod
from gridscan._validation.containers import is_sparse
from gridscan._validation.parameters import validate_positive
from gridscan._validation.selection import validate_selection
from gridscan._validation.sparse import get_entry_rows
from gridscan.compat.hdbscan._selection import select_clusters

MINKOWSKI_NAMES = ("minkowski", "p")
_METRIC_BY_ALIAS: dict[str, Any] = {"p": "minkowski", "arccos": "cosine"}


def hdbscan(
    X: MatrixLike,
    min_cluster_size: int = 5,
    min_samples: int | None = None,
    alpha: float = 1.0,
    cluster_selection_epsilon: float = 0.0,
    cluster_selection_persistence: float = 0.0,
    max_cluster_size: int = 0,
    metric: Any = "minkowski",
    p: float | None = 2,
    leaf_size: int = 40,
    algorithm: str = "best",
    memory: Any = None,
    approx_min_span_tree: bool = True,
    gen_min_span_tree: bool = False,
    core_dist_n_jobs: int = 4,
    cluster_selection_method: SelectionMethod = "eom",
    allow_single_cluster: bool = False,
    match_reference_implementation: bool = False,
    cluster_selection_epsilon_max: float = math.inf,
    **kwargs: Any,
) -> tuple[Labels, Floats, Floats, NDArray[Any], Floats, Floats | None]:
    """Cluster the rows of `X`, with the arguments and results of the package's `hdbscan`.

    Parameters
    ----------
    X : array or sparse matrix of shape (n, d)
        One finite row per point, or the distances between rows if `metric` is "precomputed".
    min_cluster_size : int, default 5
        The least number of rows of a cluster, from 2 up.
    min_samples : int, optional
        A row with this many neighbours, itself excluded, is a core. By default `min_cluster_size`.
    alpha : float, default 1.0
        Any other value is a ValueError.
    cluster_selection_epsilon : float, default 0.0
        Clusters that separate below this distance are not split.
    cluster_selection_persistence : float, default 0.0
        Leaves that last for a shorter range of lambda are merged. The package then selects.
    max_cluster_size : int, default 0
        "eom" selects no larger cluster. 0 is no limit.
    metric : str or callable, default "minkowski"
        A name that the package or `gridscan.cluster_hdbscan` accepts, or a function of two rows.
    p : float, default 2
        The exponent of "minkowski".
    leaf_size : int, default 40
        Has no effect.
    algorithm : str, default "best"
        One of the package's algorithms. Has no effect.
    memory : joblib.Memory or str, optional
        Has no effect.
    approx_min_span_tree : bool, default True
        Has no effect: the spanning tree is exact.
    gen_min_span_tree : bool, default False
        Whether to return the spanning tree. One thread then builds it, so that it is reproducible.
    core_dist_n_jobs : int, default 4
        The greatest number of threads. -1 is all cores, and -2 all but one.
    cluster_selection_method : {"eom", "leaf"}, default "eom"
        Select the most stable clusters of the condensed tree, or its leaves.
    allow_single_cluster : bool, default False
        Whether the root may be selected.
    match_reference_implementation : bool, default False
        Follow the conventions of the authors' Java program. The package then selects.
    cluster_selection_epsilon_max : float, default inf
        "eom" selects no cluster born above this distance. The package then selects.
    **kwargs : dict
        Keyword arguments of the metric.

    Returns
    -------
    labels : int64 array of shape (n,)
        Each row's cluster, or -1 for noise.
    probabilities : float64 array of shape (n,)
        The strength of each row's membership, from 0 to 1.
    cluster_persistence : float64 array of shape (n_clusters,)
        Each cluster's stability, divided by its size and by the greatest lambda of the tree.
    condensed_tree : structured array
        The fields are parent, child, lambda_val and child_size.
    single_linkage_tree : float64 array of shape (n - 1, 4)
        The linkage matrix of `scipy.cluster.hierarchy`.
    min_spanning_tree : float64 array of shape (n - 1, 3), or None
        The two rows and the mutual reachability of each edge, in ascending order of the latter.

    Examples
    --------
    >>> from gridscan.compat import hdbscan
    >>> hdbscan.hdbscan([[0], [1], [2], [100], [110], [120], [500]], 3, min_samples=1)[0]
    array([ 0,  0,  0,  1,  1,  1, -1])
    """
    # A run on three rows raises the package's own errors for these arguments.
    package.hdbscan(
        np.array([[0.0], [1.0], [3.0]]),
        min_cluster_size,
        min_samples,
        alpha,
        cluster_selection_epsilon,
        leaf_size=leaf_size,
        algorithm=algorithm,
        cluster_selection_method=cluster_selection_method,
        cluster_selection_epsilon_max=cluster_selection_epsilon_max,
    )
    _validate_distance_arguments(metric, p, alpha, algorithm, kwargs)
    persistence = validate_positive(
        "cluster_selection_persistence", cluster_selection_persistence, allow_zero=True
    )
    selection = validate_selection(
        min_cluster_size + bool(match_reference_implementation),
        cluster_selection_method,
        cluster_selection_epsilon,
        max_cluster_size if max_cluster_size > 0 else None,
        bool(allow_single_cluster),
    )
    neighbor_count = (min_samples or min_cluster_size) - bool(match_reference_implementation)
    # With several threads, their timing decides among the spanning trees of equal weight.
    max_jobs = 1 if gen_min_span_tree else core_dist_n_jobs
    hierarchy = _build_hierarchy(X, neighbor_count, metric, p, kwargs, max_jobs)
    linkage = hierarchy.to_linkage()

    has_root = len(linkage) + 1 >= selection.min_cluster_size
    has_epsilon_max = cluster_selection_epsilon_max < math.inf
    if has_root and not (persistence or has_epsilon_max or match_reference_implementation):
        labels, probabilities, persistences, tree = select_clusters(hierarchy, selection)
    else:
        labels, probabilities, persistences, tree, _ = _tree_to_labels(
            None,
            linkage,
            **selection.to_arguments() | {"max_cluster_size": max_cluster_size},
            match_reference_implementation=match_reference_implementation,
            cluster_selection_persistence=persistence,
            cluster_selection_epsilon_max=cluster_selection_epsilon_max,
        )
    spanning_tree = None
    if gen_min_span_tree:
        edge_rows, edge_levels = hierarchy._native.get_edges()
        spanning_tree = np.column_stack([edge_rows.reshape(-1, 2), edge_levels])
    return labels, probabilities, persistences, tree, linkage, spanning_tree


def _validate_distance_arguments(
    metric: Any, p: float | None, alpha: float, algorithm: str, metric_params: dict[str, Any]
) -> None:
    if alpha != 1:
        raise ArgumentValueError(
            t"{Argument('alpha')} must be 1.0, got {alpha}: gridscan does not scale distances"
        )
    if metric_params.get("max_dist"):
        raise ArgumentValueError(
            t"{Argument('max_dist')} is not supported: a pair that a sparse distance matrix omits "
            t"is infinitely far apart"
        )
    if not (isinstance(metric, str) or callable(metric)):
        raise ArgumentValueError(
            t"{Argument('metric')} must be a name or a callable, got {metric!r}"
        )
    if metric == "minkowski" and p is None:
        raise ArgumentTypeError(t"{Argument('metric', metric)} needs an exponent {Argument('p')}")
    if algorithm not in ("best", "generic") and metric not in BALLTREE_VALID_METRICS:
        raise ArgumentValueError(
            t"{Argument('algorithm', algorithm)} does not support {Argument('metric', metric)}: "
            t"use {Argument('algorithm', 'best')}"
        )


def _build_hierarchy(
    X: Any,
    neighbor_count: int,
    metric: Any,
    p: float | None,
    metric_params: dict[str, Any],
    max_jobs: int,
) -> Hierarchy:
    """The hierarchy in which a core has `neighbor_count` neighbors other than itself."""
    is_precomputed = metric == "precomputed"
    # In a dense distance matrix, infinity marks an unknown distance.
    allows_infinity = is_precomputed and not is_sparse(X)
    X = check_array(
        X, accept_sparse="csr", ensure_all_finite=not allows_infinity, ensure_min_samples=2
    )
    if allows_infinity and np.isnan(X.min()):
        raise ArgumentValueError(t"{Argument('X')} has NaN: use infinity for an unknown distance")
    min_samples = max(min(neighbor_count, X.shape[0] - 1), 1)
    # The package counts the stored entries of a sparse distance matrix, even its diagonal.
    if not (is_precomputed and is_sparse(X) and _stores_diagonal(X)):
        min_samples += 1
    uses_all_cores = max_jobs == 0 or max_jobs >= (os.process_cpu_count() or 1)
    return build_hierarchy(
        X,
        min_samples,
        metric=_METRIC_BY_ALIAS.get(metric, metric) if isinstance(metric, str) else metric,
        p=p if metric in MINKOWSKI_NAMES else None,
        metric_params={key: value for key, value in metric_params.items() if key != "max_dist"},
        n_jobs=None if uses_all_cores else max_jobs,
        missing="noise" if allows_infinity else "raise",
        copy=False,
    )


def _stores_diagonal(matrix: Any) -> bool:
    return bool(np.count_nonzero(get_entry_rows(matrix) == matrix.indices) >= matrix.shape[0])
