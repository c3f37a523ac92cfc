"""The density hierarchy, and HDBSCAN."""

import math
from collections.abc import Mapping
from typing import Any

from gridscan._dataset import convert_to_dataset
from gridscan._hdbscan.hierarchy import Hierarchy
from gridscan._hdbscan.result import HdbscanClustering
from gridscan._progress import create_progress_callback, scale_progress
from gridscan._types import (
    Algorithm,
    BoxsizeLike,
    ColumnLike,
    MatrixLike,
    MetricLike,
    MissingPolicy,
    ProgressCallback,
    SelectionMethod,
    TimeWindowLike,
    WeightsLike,
)
from gridscan._validation.parameters import validate_flag, validate_settings
from gridscan._validation.selection import validate_selection

_BUILD_FRACTION = 0.95  # the hierarchy's share of the progress of `cluster_hdbscan`


def cluster_hdbscan(
    X: MatrixLike,
    min_cluster_size: int = 5,
    min_samples: int | None = None,
    *,
    cluster_selection_method: SelectionMethod = "eom",
    cluster_selection_epsilon: float = 0.0,
    max_cluster_size: int | None = None,
    allow_single_cluster: bool = False,
    metric: MetricLike = "euclidean",
    p: float | None = None,
    metric_params: Mapping[str, Any] | None = None,
    sample_weight: WeightsLike | None = None,
    algorithm: Algorithm = "auto",
    n_jobs: int | None = None,
    groups: ColumnLike | None = None,
    time: ColumnLike | None = None,
    eps_time: TimeWindowLike | None = None,
    boxsize: BoxsizeLike | None = None,
    missing: MissingPolicy = "raise",
    progress: bool | ProgressCallback = False,
    copy: bool = True,
) -> HdbscanClustering:
    """Cluster the rows of `X` with HDBSCAN, which finds clusters of different densities.

    The partition does not depend on the row order.

    Parameters
    ----------
    X : array, list, frame or sparse matrix of shape (n, d) or (n,)
        One row per point, or the distances between rows if `metric` is "precomputed". It is never
        modified.
    min_cluster_size : int, default 5
        The least number of rows, or sum of weights, of a cluster.
    min_samples : int, optional
        A row with this many neighbours, itself included, is a core. By default `min_cluster_size`.
    cluster_selection_method : {"eom", "leaf"}, default "eom"
        Select the most stable clusters of the condensed tree, or its leaves.
    cluster_selection_epsilon : float, default 0.0
        Clusters that separate below this distance are not split.
    max_cluster_size : int, optional
        "eom" selects no larger cluster.
    allow_single_cluster : bool, default False
        Whether all rows, or a whole group, may be selected as one cluster.
    metric : str or callable, default "euclidean"
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine" (radians), "geo"
        (degrees in, metres out), "bit_hamming" (unsigned integers), "precomputed", a name from
        SciPy, or a function of two rows.
    p : float, optional
        The exponent of "minkowski".
    metric_params : mapping, optional
        Keyword arguments of the metric.
    sample_weight : array of shape (n,), or scalar, optional
        How much each row counts toward `min_samples`, from 0 up. A duration counts as its seconds.
    algorithm : {"auto", "grid", "tree", "brute", "queue"}, default "auto"
        A hint that changes the speed, never the result.
    n_jobs : int, optional
        The number of threads. By default all available cores, at most ``OMP_NUM_THREADS``.
    groups : array or frame of shape (n,), optional
        One key per row, or a frame of key columns. Rows of different groups are never neighbours.
    time : array of shape (n,), optional
        One datetime, date, duration or number per row.
    eps_time : timedelta, str or number, optional
        Rows whose times differ by more are never neighbours. It is a timedelta or text such as
        "5min", or a number if `time` holds numbers.
    boxsize : float or array of shape (d,), optional
        The side lengths of a periodic box, with 0 for an open axis.
    missing : {"raise", "noise"}, default "raise"
        Whether a row with a missing or infinite value is an error or noise.
    progress : bool or callable, default False
        True draws a bar on standard error. A callable is given the completed fraction.
    copy : bool, default True
        With False the result may refer to `X`, which must then not be modified.

    Returns
    -------
    HdbscanClustering
        The labels, membership probabilities and outlier scores.

    See Also
    --------
    build_hierarchy : The costly part, for many selections.
    cluster : DBSCAN, at one density.

    References
    ----------
    Campello, R. J. G. B., Moulavi, D. and Sander, J. (2013). Density-based clustering based on
    hierarchical density estimates. https://doi.org/10.1007/978-3-642-37456-2_14

    Examples
    --------
    >>> import gridscan
    >>> gridscan.cluster_hdbscan([0, 1, 2, 100, 110, 120, 500], 3, min_samples=2).labels
    array([ 0,  0,  0,  1,  1,  1, -1])
    """
    selection = validate_selection(
        min_cluster_size,
        cluster_selection_method,
        cluster_selection_epsilon,
        max_cluster_size,
        allow_single_cluster,
    )
    min_samples = selection.min_cluster_size if min_samples is None else min_samples
    settings = validate_settings(math.inf, min_samples, algorithm, "noise", n_jobs)
    progress_callback = create_progress_callback(progress)
    copy = validate_flag("copy", copy)
    dataset = convert_to_dataset(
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
    dataset.backend.detach(settings.n_jobs, copy=copy)
    result = HdbscanClustering(dataset, settings, selection, core_distances, extraction)
    if progress_callback is not None:
        progress_callback(1.0)
    return result


def build_hierarchy(
    X: MatrixLike,
    min_samples: int = 5,
    *,
    metric: MetricLike = "euclidean",
    p: float | None = None,
    metric_params: Mapping[str, Any] | None = None,
    sample_weight: WeightsLike | None = None,
    algorithm: Algorithm = "auto",
    n_jobs: int | None = None,
    groups: ColumnLike | None = None,
    time: ColumnLike | None = None,
    eps_time: TimeWindowLike | None = None,
    boxsize: BoxsizeLike | None = None,
    missing: MissingPolicy = "raise",
    progress: bool | ProgressCallback = False,
    copy: bool = True,
) -> Hierarchy:
    """Compute the DBSCAN clusters of `X` for every `eps`, from which extractions are cheap.

    Parameters
    ----------
    X : array, list, frame or sparse matrix of shape (n, d) or (n,)
        One row per point, or the distances between rows if `metric` is "precomputed". It is never
        modified.
    min_samples : int, default 5
        A row with this many neighbours, itself included, is a core.
    metric : str or callable, default "euclidean"
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine" (radians), "geo"
        (degrees in, metres out), "bit_hamming" (unsigned integers), "precomputed", a name from
        SciPy, or a function of two rows.
    p : float, optional
        The exponent of "minkowski".
    metric_params : mapping, optional
        Keyword arguments of the metric.
    sample_weight : array of shape (n,), or scalar, optional
        How much each row counts toward `min_samples`, from 0 up. A duration counts as its seconds.
    algorithm : {"auto", "grid", "tree", "brute", "queue"}, default "auto"
        A hint that changes the speed, never the result.
    n_jobs : int, optional
        The number of threads. By default all available cores, at most ``OMP_NUM_THREADS``.
    groups : array or frame of shape (n,), optional
        One key per row, or a frame of key columns. Rows of different groups are never neighbours.
    time : array of shape (n,), optional
        One datetime, date, duration or number per row.
    eps_time : timedelta, str or number, optional
        Rows whose times differ by more are never neighbours. It is a timedelta or text such as
        "5min", or a number if `time` holds numbers.
    boxsize : float or array of shape (d,), optional
        The side lengths of a periodic box, with 0 for an open axis.
    missing : {"raise", "noise"}, default "raise"
        Whether a row with a missing or infinite value is an error or noise.
    progress : bool or callable, default False
        True draws a bar on standard error. A callable is given the completed fraction.
    copy : bool, default True
        With False the hierarchy may refer to `X`, which must then not be modified.

    Returns
    -------
    Hierarchy
        Its methods compute no distances.

    See Also
    --------
    cluster_hdbscan : One selection, in one call.

    References
    ----------
    Campello, R. J. G. B., Moulavi, D. and Sander, J. (2013). Density-based clustering based on
    hierarchical density estimates. https://doi.org/10.1007/978-3-642-37456-2_14

    Examples
    --------
    >>> import gridscan
    >>> hierarchy = gridscan.build_hierarchy([0, 1, 2, 100, 110, 120, 500], min_samples=2)
    >>> hierarchy.extract_dbscan(eps=1).labels
    array([ 0,  0,  0, -1, -1, -1, -1])
    >>> hierarchy.extract_hdbscan(min_cluster_size=3).labels
    array([ 0,  0,  0,  1,  1,  1, -1])
    """
    settings = validate_settings(math.inf, min_samples, algorithm, "noise", n_jobs)
    progress_callback = create_progress_callback(progress)
    copy = validate_flag("copy", copy)
    dataset = convert_to_dataset(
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
    dataset.backend.detach(settings.n_jobs, copy=copy)
    return Hierarchy(dataset, settings, native)
