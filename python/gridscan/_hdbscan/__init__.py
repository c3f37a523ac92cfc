"""The density hierarchy, and HDBSCAN."""

import math
from collections.abc import Mapping
from typing import Any

from gridscan._dataset import read_dataset
from gridscan._hdbscan.hierarchy import Hierarchy
from gridscan._hdbscan.result import HdbscanClustering
from gridscan._progress import ProgressCallback, create_progress_callback, scale_progress
from gridscan._validation.metric import MetricLike
from gridscan._validation.parameters import read_settings
from gridscan._validation.selection import read_selection

_BUILD_FRACTION = 0.95  # of the progress of `cluster_hdbscan`


def cluster_hdbscan(
    X: Any,
    min_cluster_size: int = 5,
    min_samples: int | None = None,
    *,
    cluster_selection_method: str = "eom",
    cluster_selection_epsilon: float = 0.0,
    max_cluster_size: int | None = None,
    allow_single_cluster: bool = False,
    metric: MetricLike = "euclidean",
    p: float | None = None,
    metric_params: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    algorithm: str = "auto",
    n_jobs: int | None = None,
    groups: Any = None,
    time: Any = None,
    eps_time: Any = None,
    boxsize: Any = None,
    missing: str = "raise",
    progress: bool | ProgressCallback = False,
) -> HdbscanClustering:
    """Cluster the rows of `X` with HDBSCAN, which finds clusters of different densities.

    The partition does not depend on the row order. The arguments not listed here are those of
    `cluster`, except that no weight may be negative.

    Parameters
    ----------
    min_cluster_size : int
        The least number of rows, or sum of weights, of a cluster.
    min_samples : int, optional
        The neighbour count of a core, itself included. By default `min_cluster_size`.
    cluster_selection_method : {"eom", "leaf"}
        Select the most stable clusters of the condensed tree, or its leaves.
    cluster_selection_epsilon : float
        Clusters that separate below this distance are not split.
    max_cluster_size : int, optional
        "eom" selects no larger cluster.
    allow_single_cluster : bool
        Whether all rows, or a whole group, may be selected as one cluster.

    Examples
    --------
    >>> import gridscan
    >>> gridscan.cluster_hdbscan([0, 1, 2, 100, 110, 120, 500], 3, min_samples=2).labels
    array([ 0,  0,  0,  1,  1,  1, -1])
    """
    selection = read_selection(
        min_cluster_size,
        cluster_selection_method,
        cluster_selection_epsilon,
        max_cluster_size,
        allow_single_cluster,
    )
    min_samples = selection.min_cluster_size if min_samples is None else min_samples
    settings = read_settings(math.inf, min_samples, algorithm, "noise", n_jobs)
    progress_callback = create_progress_callback(progress)
    dataset = read_dataset(
        X,
        metric=metric,
        p=p,
        metric_params=metric_params,
        sample_weight=sample_weight,
        groups=groups,
        time=time,
        eps_time=eps_time,
        boxsize=boxsize,
        missing=missing,
        n_jobs=settings.n_jobs,
    )
    native = dataset.build_hierarchy(
        settings, scale_progress(progress_callback, 0, _BUILD_FRACTION)
    )
    extraction = native.extract_hdbscan(selection, settings.n_jobs)
    core_distances = native.get_core_distances()
    # Copying the points after the hierarchy is freed lowers the peak memory.
    del native
    dataset.backend.detach(settings.n_jobs)
    result = HdbscanClustering(dataset, settings, core_distances, extraction)
    if progress_callback is not None:
        progress_callback(1.0)
    return result


def build_hierarchy(
    X: Any,
    min_samples: int = 5,
    *,
    metric: MetricLike = "euclidean",
    p: float | None = None,
    metric_params: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    algorithm: str = "auto",
    n_jobs: int | None = None,
    groups: Any = None,
    time: Any = None,
    eps_time: Any = None,
    boxsize: Any = None,
    missing: str = "raise",
    progress: bool | ProgressCallback = False,
) -> Hierarchy:
    """Compute the DBSCAN clusters of `X` for every `eps`, from which extractions are cheap.

    The arguments are those of `cluster`, except that no weight may be negative.

    Examples
    --------
    >>> import gridscan
    >>> hierarchy = gridscan.build_hierarchy([0, 1, 2, 100, 110, 120, 500], min_samples=2)
    >>> hierarchy.extract_dbscan(eps=1).labels
    array([ 0,  0,  0, -1, -1, -1, -1])
    >>> hierarchy.extract_hdbscan(min_cluster_size=3).labels
    array([ 0,  0,  0,  1,  1,  1, -1])
    """
    settings = read_settings(math.inf, min_samples, algorithm, "noise", n_jobs)
    progress_callback = create_progress_callback(progress)
    dataset = read_dataset(
        X,
        metric=metric,
        p=p,
        metric_params=metric_params,
        sample_weight=sample_weight,
        groups=groups,
        time=time,
        eps_time=eps_time,
        boxsize=boxsize,
        missing=missing,
        n_jobs=settings.n_jobs,
    )
    native = dataset.build_hierarchy(settings, progress_callback)
    dataset.backend.detach(settings.n_jobs)
    return Hierarchy(dataset, settings, native)
