"""The public functions that run the engine."""

import math
from collections.abc import Mapping
from typing import Any, TypedDict, Unpack

from gridscan._dataset import convert_to_dataset
from gridscan._errors import Argument, ArgumentError, ArgumentTypeError
from gridscan._geo import is_geometry
from gridscan._progress import create_progress_callback
from gridscan._result import Clustering
from gridscan._types import (
    Algorithm,
    Border,
    BoxsizeLike,
    ColumnLike,
    Floats,
    GeometryLike,
    MatrixLike,
    MetricLike,
    MissingPolicy,
    ProgressCallback,
    TimeWindowLike,
    WeightsLike,
)
from gridscan._validation.parameters import (
    validate_count,
    validate_flag,
    validate_positive,
    validate_settings,
)
from gridscan._validation.points import convert_lat_lon


class GeoOptions(TypedDict, total=False):
    """The keywords that `cluster_geo` passes on to `cluster`."""

    sample_weight: WeightsLike | None
    algorithm: Algorithm
    n_jobs: int | None
    groups: ColumnLike | None
    time: ColumnLike | None
    eps_time: TimeWindowLike | None
    border: Border
    min_cluster_size: int
    missing: MissingPolicy
    progress: bool | ProgressCallback


def cluster(
    X: MatrixLike,
    eps: float,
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
    border: Border = "first",
    min_cluster_size: int = 1,
    missing: MissingPolicy = "raise",
    progress: bool | ProgressCallback = False,
    copy: bool = True,
) -> Clustering:
    """Cluster the rows of `X` with DBSCAN.

    Parameters
    ----------
    X : array, list, frame or sparse matrix of shape (n, d) or (n,)
        One row per point, or the distances between rows if `metric` is "precomputed". It is never
        modified.
    eps : float
        Rows at most this far apart are neighbours.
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
        How much each row counts toward `min_samples`. A duration counts as its seconds.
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
    border : {"first", "nearest", "noise"}, default "first"
        A non-core next to cores joins their lowest-numbered cluster, the nearest one's, or none.
    min_cluster_size : int, default 1
        Clusters of fewer rows become noise.
    missing : {"raise", "noise"}, default "raise"
        Whether a row with a missing or infinite value is an error or noise.
    progress : bool or callable, default False
        True draws a bar on standard error. A callable is given the completed fraction.
    copy : bool, default True
        With False the result may refer to `X`, which must then not be modified.

    Returns
    -------
    Clustering
        The labels and the cores, with methods to predict, summarize and plot.

    See Also
    --------
    cluster_geo : The same for locations on Earth, in metres.
    cluster_hdbscan : Clusters of different densities, without `eps`.
    suggest_eps : A value for `eps`.

    References
    ----------
    Ester, M., Kriegel, H.-P., Sander, J. and Xu, X. (1996). A density-based algorithm for
    discovering clusters in large spatial databases with noise. Proceedings of KDD-96, 226-231.

    Examples
    --------
    >>> import gridscan
    >>> gridscan.cluster([0, 1, 2, 10, 11, 50], eps=1, min_samples=2).labels
    array([ 0,  0,  0,  1,  1, -1])
    """
    settings = validate_settings(eps, min_samples, algorithm, border, n_jobs)
    min_cluster_size = validate_count("min_cluster_size", min_cluster_size)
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
    clusters = dataset.cluster(settings, progress_callback)
    # Copying the points after the index is freed lowers the peak memory.
    dataset.backend.detach(settings.n_jobs, copy=copy)
    return Clustering(dataset, settings, clusters, min_cluster_size)


def cluster_geo(
    geometry: GeometryLike | None = None,
    *,
    lat: ColumnLike | None = None,
    lon: ColumnLike | None = None,
    eps_m: float,
    min_samples: int = 5,
    **options: Unpack[GeoOptions],
) -> Clustering:
    """Cluster locations on Earth that lie within `eps_m` metres of each other.

    Give either `geometry`, or `lat` and `lon`.

    Parameters
    ----------
    geometry : GeoSeries or GeoDataFrame, optional
        Points in any coordinate reference system.
    lat : array of shape (n,), optional
        Latitudes in degrees.
    lon : array of shape (n,), optional
        Longitudes in degrees, in any range.
    eps_m : float
        Locations at most this many metres apart on the globe are neighbours.
    min_samples : int, default 5
        A row with this many neighbours, itself included, is a core.
    **options : keywords
        `sample_weight`, `algorithm`, `n_jobs`, `groups`, `time`, `eps_time`, `border`,
        `min_cluster_size`, `missing` and `progress`, as in `cluster`.

    Returns
    -------
    Clustering
        Its `predict` takes geometry, or rows of latitude and longitude.

    See Also
    --------
    cluster : The same for any rows and metric.

    Examples
    --------
    >>> import gridscan
    >>> lat, lon = [0, 0, 48.85], [179.9995, -179.9995, 2.35]
    >>> gridscan.cluster_geo(lat=lat, lon=lon, eps_m=150, min_samples=2).labels
    array([ 0,  0, -1])
    """
    has_only_geometry = geometry is not None and lat is None and lon is None
    has_only_degrees = geometry is None and lat is not None and lon is not None
    if not (has_only_geometry or has_only_degrees):
        raise ArgumentTypeError(
            t"pass either {Argument('geometry')}, or {Argument('lat')} and {Argument('lon')}"
        )
    eps = validate_positive("eps_m", eps_m)
    if geometry is not None:
        if not is_geometry(geometry):
            raise ArgumentTypeError(
                t"{Argument('geometry')} must be a GeoSeries or a GeoDataFrame with an active "
                t"geometry, got {type(geometry).__name__}: pass degrees as lat= and lon="
            )
        try:
            return cluster(geometry, eps, min_samples, metric="geo", **options)
        except ArgumentError as error:
            raise error.rename_argument("X", "geometry") from None
    lat_lon = convert_lat_lon(lat, lon, skip_missing=options.get("missing") == "noise")
    try:
        return cluster(lat_lon, eps, min_samples, metric="geo", copy=False, **options)
    except ArgumentError as error:
        has_valid_latitude = error.row is not None and abs(lat_lon[error.row, 0]) <= 90
        raise error.rename_argument("X", "lon" if has_valid_latitude else "lat") from None


def k_distances(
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
) -> Floats:
    """For each row, compute the least `eps` that makes it a core.

    So ``cluster(X, eps, m).is_core`` equals ``k_distances(X, m) <= eps``.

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

    Returns
    -------
    float64 array of shape (n,)
        Infinity for a row that no `eps` makes a core, and NaN for a missing row.

    See Also
    --------
    suggest_eps : One value for `eps`.

    Examples
    --------
    >>> import gridscan
    >>> gridscan.k_distances([0, 1, 3, 7], min_samples=2)
    array([1., 1., 2., 4.])
    """
    settings = validate_settings(math.inf, min_samples, algorithm, "first", n_jobs)
    progress_callback = create_progress_callback(progress)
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
    return dataset.compute_k_distances(settings, progress_callback)
