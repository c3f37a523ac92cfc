"""Selection of `eps`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gridscan._dataset import Dataset, convert_to_dataset
from gridscan._eps.cuts import HierarchyCuts
from gridscan._eps.scoring import choose_eps
from gridscan._eps.thinning import try_thinning
from gridscan._errors import Argument, ArgumentValueError
from gridscan._native import Hierarchy
from gridscan._types import (
    Algorithm,
    BoxsizeLike,
    ColumnLike,
    MatrixLike,
    MetricLike,
    MissingPolicy,
    TimeWindowLike,
    WeightsLike,
)
from gridscan._validation.parameters import Settings, validate_settings

NEARBY_FACTORS = 0.8, 0.9, 1.0, 1.1, 1.25  # the multiples of the suggestion that reports show


def suggest_eps(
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
) -> float:
    """Suggest the `eps` at which DBSCAN agrees best with HDBSCAN.

    It builds one hierarchy, and compares its cuts with HDBSCAN's large and small clusters.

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

    Returns
    -------
    float
        A value above 0, which is the same at every call and scales with the data.

    See Also
    --------
    plot_eps : The clusters and the noise around the suggestion.
    k_distances : The least `eps` that makes each row a core.

    Examples
    --------
    >>> import gridscan
    >>> X = [0, 1, 2, 3, 20, 21, 22, 23, 60]
    >>> gridscan.cluster(X, gridscan.suggest_eps(X, min_samples=3), min_samples=3).labels
    array([ 0,  0,  0,  0,  1,  1,  1,  1, -1])
    """
    settings = validate_settings(math.inf, min_samples, algorithm, "noise", n_jobs)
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
    return compute_suggestion(dataset, settings)


def compute_suggestion(
    dataset: Dataset, settings: Settings, hierarchy: Hierarchy | None = None
) -> float:
    """`suggest_eps` for validated arguments, with their `hierarchy` if the caller has built it."""
    if thinned := try_thinning(dataset, settings):
        cuts, factor = thinned
        return choose_eps(cuts) * factor
    hierarchy = hierarchy or dataset.build_hierarchy(settings)
    if not np.isfinite(hierarchy.get_core_distances()).any():
        has_times = dataset.attributes.times is not None
        remedy = t"raise {Argument('eps_time')}" if has_times else t"give more rows"
        raise ArgumentValueError(
            t"no eps gives a cluster: no row has {Argument('min_samples', settings.min_samples)} "
            t"neighbors: lower {Argument('min_samples')}, or " + remedy
        )
    return choose_eps(HierarchyCuts(hierarchy, dataset.attributes, settings.n_jobs))
