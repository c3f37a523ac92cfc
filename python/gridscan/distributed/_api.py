"""The public functions, and the validation of their scalar arguments."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal

import dask.array as da
import dask.dataframe as dd
import numpy as np

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._types import (
    Algorithm,
    Border,
    BoxsizeLike,
    MissingPolicy,
    NativeMetricName,
    TimeWindowLike,
)
from gridscan._validation.boxsize import convert_boxsize, validate_periodic_metric
from gridscan._validation.containers import format_type
from gridscan._validation.metric import is_native_metric, resolve_metric
from gridscan._validation.parameters import (
    MISSING_POLICIES,
    validate_choice,
    validate_count,
    validate_settings,
)
from gridscan._validation.times import convert_time_arguments
from gridscan.distributed import _pipeline
from gridscan.distributed._attach import attach_labels
from gridscan.distributed._conversion import ConversionOptions
from gridscan.distributed._engine import LocalEngine
from gridscan.distributed._graph import DaskCollection, Graph
from gridscan.distributed._inputs import Inputs, add_chunks
from gridscan.distributed._labels import RECORD_DTYPE, KeyedLabels, LabelArray
from gridscan.distributed._profile import profile_input


def cluster(
    X: DaskCollection,
    eps: float,
    min_samples: int = 5,
    *,
    metric: NativeMetricName = "euclidean",
    p: float | None = None,
    metric_params: Mapping[str, Any] | None = None,
    sample_weight: da.Array | dd.Series | float | None = None,
    algorithm: Algorithm = "auto",
    n_jobs: int | None = 1,
    groups: DaskCollection | None = None,
    time: da.Array | dd.Series | None = None,
    eps_time: TimeWindowLike | None = None,
    boxsize: BoxsizeLike | None = None,
    border: Border = "first",
    min_cluster_size: int = 1,
    missing: MissingPolicy = "raise",
    progress: Literal[False] = False,
    region_rows: int | None = None,
) -> da.Array:
    """Cluster the rows of a Dask collection, with the same labels as `gridscan.cluster`.

    The call reads `X` to validate it and to plan regions. The clustering runs when the result is
    computed, and reads `X` again.

    Parameters
    ----------
    X : Dask array, DataFrame or Series
        One row per point. Every computation of `X` must yield the same rows.
    eps : float
        Points at most this far apart are neighbours.
    min_samples : int, default 5
        A point with this many neighbours, itself included, is a core.
    metric : {"euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine", "geo"}
        "haversine" takes radians. "geo" takes degrees, and `eps` in metres.
    p : float, optional
        The exponent of "minkowski".
    metric_params : mapping, optional
        Keyword arguments of the metric.
    sample_weight : Dask array, Series or float, optional
        How much each row counts toward `min_samples`. It is chunked like the rows of `X`.
    algorithm : {"auto", "grid", "tree", "brute", "queue"}
        The index of each region. It affects time, never the labels.
    n_jobs : int or None, default 1
        Engine threads in each task. Dask already runs a task on each of a worker's threads.
    groups : Dask array, Series or DataFrame, optional
        One key per row, chunked like the rows of `X`. Rows of different groups are never
        neighbours. The distinct keys must fit in the client's memory.
    time : Dask array, Series or Index, optional
        One datetime, date, duration or number per row, chunked like the rows of `X`.
    eps_time : timedelta, str or number, optional
        Rows whose times differ by more are never neighbours. It is a timedelta or text such as
        "5min", or a number if `time` holds numbers.
    boxsize : float or array of shape (d,), optional
        The side lengths of a periodic box, with 0 for an open axis.
    border : {"first", "nearest", "noise"}
        Whether a non-core within `eps` of cores joins their lowest-numbered cluster, the cluster
        of the nearest one, or none.
    min_cluster_size : int, default 1
        Clusters of fewer rows become noise.
    missing : {"raise", "noise"}
        Whether a row with a missing or infinite value is an error or noise.
    progress : False
        Any other value is an error: use Dask's dashboard, or `distributed.progress`.
    region_rows : int, optional
        The target row count of a region. It affects time and memory, never the labels.

    Returns
    -------
    Dask array of int64
        The labels, chunked like the rows of `X`. `attach` adds them to a frame. Computing
        the array itself raises `ValueError` if the row order of `X` has changed.

    Raises
    ------
    ValueError
        If no regions fit the workers' memory, before any row is shuffled.

    See Also
    --------
    attach : Adds the labels to a Dask DataFrame.
    gridscan.cluster : The same clustering of data in memory.

    References
    ----------
    .. [1] M. Ester, H.-P. Kriegel, J. Sander and X. Xu, "A density-based algorithm for discovering
       clusters in large spatial databases with noise", KDD 1996, pp. 226-231.

    Examples
    --------
    >>> import dask.array as da
    >>> import gridscan
    >>> X = da.from_array([0, 1, 2, 10, 11, 50], chunks=2)
    >>> gridscan.distributed.cluster(X, eps=1, min_samples=2).compute()
    array([ 0,  0,  0,  1,  1, -1])
    """
    settings = validate_settings(eps, min_samples, algorithm, border, n_jobs)
    if not is_native_metric(metric):
        raise ArgumentValueError(
            t"space cannot be split into regions with {Argument('metric', metric)}: use euclidean, "
            t"manhattan, chebyshev, minkowski, cosine, haversine or geo"
        )
    engine = LocalEngine(resolve_metric(metric, p, metric_params), settings)
    min_cluster_size = validate_count("min_cluster_size", min_cluster_size)
    skip_missing = validate_choice("missing", missing, MISSING_POLICIES) == "noise"
    if region_rows is not None:
        region_rows = validate_count("region_rows", region_rows)
    if time is not None or eps_time is not None:  # the chunks of `time` are validated later
        convert_time_arguments(None if time is None else [], eps_time, 0, skip_missing)
    if boxsize is not None:
        validate_periodic_metric(engine.metric.name)
        convert_boxsize(boxsize, None)
    if progress is not False:
        raise ArgumentValueError(
            t"{Argument('progress', progress)} is not supported for a lazy result: "
            t"use Dask's dashboard, or distributed.progress(labels.persist())"
        )

    graph = Graph()
    inputs = Inputs(X, sample_weight, groups, time)
    chunks = add_chunks(graph, inputs)
    profile = profile_input(
        graph, chunks, engine, ConversionOptions(skip_missing, eps_time, boxsize)
    )
    records = _pipeline.add_clustering(graph, chunks, profile, region_rows)
    if min_cluster_size > 1:
        records = _pipeline.add_size_filter(graph, records, min_cluster_size)
    record_array = graph.to_array(records, [np.nan] * len(records), RECORD_DTYPE)
    return LabelArray.from_keyed_labels(KeyedLabels(record_array, inputs, profile))


def attach(frame: dd.DataFrame, labels: da.Array, name: Hashable = "cluster") -> dd.DataFrame:
    """Add the `labels` that `cluster` returned to `frame`, as the column `name`.

    Rows are matched by their coordinates, weight, group and time, never by position, so `frame`
    can yield them in any order and partitioning.

    Parameters
    ----------
    frame : Dask DataFrame
        Has the inputs of `cluster` as columns. Unless they were selected from this very frame,
        the call computes it, to compare their values.
    labels : Dask array
        The result of `cluster`, which may have been persisted but not transformed.
    name : hashable, default "cluster"
        The label column. It replaces an existing column of that name.

    Returns
    -------
    Dask DataFrame
        `frame` with a column of int64 labels.

    Raises
    ------
    ValueError
        If `frame` lacks the clustered values, or `labels` is another array.

    See Also
    --------
    cluster : Computes `labels`.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import gridscan
    >>> frame = dd.from_dict({"x": [0, 1, 50]}, npartitions=2)
    >>> labels = gridscan.distributed.cluster(frame, eps=1, min_samples=2)
    >>> gridscan.distributed.attach(frame, labels).compute()
        x  cluster
    0   0        0
    1   1        0
    2  50       -1
    """
    if not isinstance(frame, dd.DataFrame):
        raise ArgumentTypeError(
            t"{Argument('frame')} must be a Dask DataFrame, not {format_type(frame)}"
        )
    if not isinstance(labels, da.Array):
        raise ArgumentTypeError(
            t"{Argument('labels')} must be a Dask array, not {format_type(labels)}"
        )
    if not isinstance(labels, LabelArray) or (keyed_labels := labels.get_keyed_labels()) is None:
        raise ArgumentValueError(
            t"{Argument('labels')} has no row keys to match with frame: pass the unmodified "
            t"result of cluster, and transform the column after attach"
        )
    return attach_labels(frame, keyed_labels, name)
