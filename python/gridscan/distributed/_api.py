"""The public functions, and the validation of their scalar arguments."""

from collections.abc import Hashable, Mapping
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._validation.boxsize import check_periodic_metric, read_periods
from gridscan._validation.containers import format_type
from gridscan._validation.metric import MetricLike, is_native_metric, resolve_metric
from gridscan._validation.parameters import (
    MISSING_POLICIES,
    read_settings,
    validate_choice,
    validate_count,
)
from gridscan._validation.times import read_times
from gridscan.distributed import _pipeline
from gridscan.distributed._attach import attach_labels
from gridscan.distributed._conversion import ConversionOptions
from gridscan.distributed._engine import LocalEngine
from gridscan.distributed._graph import Graph
from gridscan.distributed._inputs import Inputs, add_chunks
from gridscan.distributed._labels import RECORD_DTYPE, KeyedLabels, LabelArray
from gridscan.distributed._profile import profile_input


def cluster(
    X: Any,
    eps: float,
    min_samples: int = 5,
    *,
    metric: MetricLike = "euclidean",
    p: float | None = None,
    metric_params: Mapping[str, Any] | None = None,
    sample_weight: Any = None,
    algorithm: str = "auto",
    n_jobs: int | None = 1,
    groups: Any = None,
    time: Any = None,
    eps_time: Any = None,
    boxsize: Any = None,
    border: str = "first",
    min_cluster_size: int = 1,
    missing: str = "raise",
    progress: bool = False,
    region_rows: int | None = None,
) -> da.Array:
    """Cluster the rows of a Dask collection, with the same labels as `gridscan.cluster`.

    The call reads `X` to validate it and to plan regions. The clustering runs when the result is
    computed, and reads `X` again. Arguments that are not listed are those of `gridscan.cluster`.

    Parameters
    ----------
    X : Dask array, DataFrame or Series
        One row per point. Every computation of `X` must yield the same rows.
    metric : str
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine" or "geo".
    sample_weight, groups, time : Dask array or Series, optional
        One value per row, chunked like the rows of `X`. `groups` can also be a DataFrame.
    n_jobs : int, optional
        Engine threads in each task. Dask already runs a task on each of a worker's threads.
    progress : False
        Dask's dashboard and `distributed.progress` monitor the computation.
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

    Examples
    --------
    >>> import dask.array as da
    >>> import gridscan
    >>> X = da.from_array([0, 1, 2, 10, 11, 50], chunks=2)
    >>> gridscan.distributed.cluster(X, eps=1, min_samples=2).compute()
    array([ 0,  0,  0,  1,  1, -1])
    """
    settings = read_settings(eps, min_samples, algorithm, border, n_jobs)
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
        read_times(None if time is None else [], eps_time, 0, skip_missing)
    if boxsize is not None:
        check_periodic_metric(engine.metric.name)
        read_periods(boxsize, None)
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
