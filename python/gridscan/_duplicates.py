"""Greedy near-duplicate removal."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridscan._dataset import convert_to_dataset
from gridscan._progress import create_progress_callback
from gridscan._text import format_count
from gridscan._types import (
    Algorithm,
    BoxsizeLike,
    ColumnLike,
    Floats,
    Mask,
    MatrixLike,
    MetricLike,
    MissingPolicy,
    ProgressCallback,
    TimeWindowLike,
)
from gridscan._validation.parameters import validate_settings
from gridscan._validation.priority import convert_priority


@dataclass(frozen=True, eq=False)
class Duplicates:
    """The result of `find_duplicates`.

    Attributes
    ----------
    keep : bool array of shape (n,)
        Whether each row is kept.
    duplicate_of : int64 array of shape (n,)
        The index of the kept row that each row duplicates. A kept row has its own index.
    distance : float64 array of shape (n,)
        The distance to that row, and 0 for a kept row.
    """

    keep: Mask
    duplicate_of: NDArray[np.int64]
    distance: Floats

    def _repr_html_(self) -> str:
        from gridscan._html.notebook import render_display, render_size_table

        table = render_size_table(
            "duplicates of row", self.duplicate_of[~self.keep], len(self.keep)
        )
        return render_display(self, {}, table)

    def __repr__(self) -> str:
        row_count, kept_count = len(self.keep), np.count_nonzero(self.keep)
        return (
            f"<Duplicates of {format_count(row_count, 'row')}: "
            f"{kept_count:,} kept, {row_count - kept_count:,} dropped>"
        )


def find_duplicates(
    X: MatrixLike,
    eps: float,
    *,
    metric: MetricLike = "euclidean",
    p: float | None = None,
    metric_params: Mapping[str, Any] | None = None,
    priority: ColumnLike | None = None,
    algorithm: Algorithm = "auto",
    n_jobs: int | None = None,
    groups: ColumnLike | None = None,
    time: ColumnLike | None = None,
    eps_time: TimeWindowLike | None = None,
    boxsize: BoxsizeLike | None = None,
    missing: MissingPolicy = "raise",
    progress: bool | ProgressCallback = False,
) -> Duplicates:
    """Select rows so that no two are within `eps`, and every other row is within `eps` of one.

    The rows are visited in order of descending `priority`, then in input order. A row is kept
    unless a row that is already kept is within `eps`.

    Parameters
    ----------
    X : array, list, frame or sparse matrix of shape (n, d) or (n,)
        One row per point, or the distances between rows if `metric` is "precomputed". It is never
        modified.
    eps : float
        A row at most this far from a kept row is its duplicate.
    metric : str or callable, default "euclidean"
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine" (radians), "geo"
        (degrees in, metres out), "bit_hamming" (unsigned integers), "precomputed", a name from
        SciPy, or a function of two rows.
    p : float, optional
        The exponent of "minkowski".
    metric_params : mapping, optional
        Keyword arguments of the metric.
    priority : array of shape (n,), optional
        One number, datetime or duration per row. The higher one is kept.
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
        Whether a row with a missing or infinite value is an error, or is kept and compared with no
        other row.
    progress : bool or callable, default False
        True draws a bar on standard error. A callable is given the completed fraction.

    Returns
    -------
    Duplicates
        The rows to keep, and the kept row that each other row duplicates.

    See Also
    --------
    cluster : Chains of neighbours, whose ends may be far apart.

    Examples
    --------
    >>> import gridscan
    >>> gridscan.find_duplicates([0, 1, 2, 3, 10], eps=1).duplicate_of
    array([0, 0, 2, 2, 4])
    """
    settings = validate_settings(eps, 1, algorithm, "first", n_jobs)
    eps, n_jobs = settings.eps, settings.n_jobs
    progress_callback = create_progress_callback(progress)
    backend, attributes = convert_to_dataset(
        X,
        metric=metric,
        p=p,
        metric_params=metric_params,
        sample_weight=None,
        groups=groups,
        time=time,
        eps_time=eps_time,
        boxsize=boxsize,
        missing=missing,
        n_jobs=n_jobs,
    )
    if backend.points is not None:
        backend.points.validate_rounding_error("X", eps)
    visit_order = None
    if priority is not None:
        visit_order, is_missing = convert_priority(
            priority, backend.row_count, attributes.skip_missing, n_jobs
        )
        attributes = attributes._replace(is_excluded=is_missing)
    dataset = backend.create_dataset(attributes, eps, n_jobs)
    duplicate_of, distance = dataset.find_duplicates(
        eps, visit_order, algorithm, n_jobs, progress_callback
    )
    return Duplicates(duplicate_of == np.arange(len(duplicate_of)), duplicate_of, distance)
