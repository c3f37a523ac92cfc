"""The nearest reference row of each row."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridscan._backends import swap_operands
from gridscan._dataset import convert_to_dataset
from gridscan._errors import Argument, ArgumentError, ArgumentValueError
from gridscan._progress import create_progress_callback
from gridscan._text import format_count
from gridscan._types import (
    Algorithm,
    BoxsizeLike,
    ColumnLike,
    Floats,
    MatrixLike,
    MetricLike,
    MissingPolicy,
    ProgressCallback,
    TimeWindowLike,
)
from gridscan._validation.parameters import validate_settings


@dataclass(frozen=True, eq=False)
class Nearest:
    """The result of `find_nearest`.

    Attributes
    ----------
    index : int64 array of shape (n,)
        The index of each row's nearest reference row, or -1 if it has none within `eps`.
    distance : float64 array of shape (n,)
        The distance to that row, and infinity where `index` is -1.
    """

    index: NDArray[np.int64]
    distance: Floats

    def __repr__(self) -> str:
        row_count, matched_count = len(self.index), np.count_nonzero(self.index >= 0)
        return (
            f"<Nearest of {format_count(row_count, 'row')}: "
            f"{matched_count:,} matched, {row_count - matched_count:,} unmatched>"
        )


def find_nearest(
    X: MatrixLike,
    reference: MatrixLike,
    eps: float = math.inf,
    *,
    metric: MetricLike = "euclidean",
    p: float | None = None,
    metric_params: Mapping[str, Any] | None = None,
    algorithm: Algorithm = "auto",
    n_jobs: int | None = None,
    groups: ColumnLike | None = None,
    reference_groups: ColumnLike | None = None,
    time: ColumnLike | None = None,
    reference_time: ColumnLike | None = None,
    eps_time: TimeWindowLike | None = None,
    boxsize: BoxsizeLike | None = None,
    missing: MissingPolicy = "raise",
    progress: bool | ProgressCallback = False,
) -> Nearest:
    """Find the nearest row of `reference` for each row of `X`, and on a tie the earliest.

    Rows are compared only across the two inputs, never within one.

    Parameters
    ----------
    X : array, list, frame or sparse matrix of shape (n, d) or (n,)
        The query rows. It is never modified.
    reference : array, list, frame or sparse matrix of shape (m, d) or (m,)
        The rows to search, with the columns of `X`. It is never modified.
    eps : float, default inf
        The largest distance of a match.
    metric : str or callable, default "euclidean"
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine" (radians), "geo"
        (degrees in, metres out), "bit_hamming" (unsigned integers), a name from SciPy, or a
        function of a row of `X` and a row of `reference`.
    p : float, optional
        The exponent of "minkowski".
    metric_params : mapping, optional
        Keyword arguments of the metric. Default variances are those of `reference`.
    algorithm : {"auto", "grid", "tree", "brute", "queue"}, default "auto"
        A hint that changes the speed, never the result.
    n_jobs : int, optional
        The number of threads. By default all available cores, at most ``OMP_NUM_THREADS``.
    groups : array or frame of shape (n,), optional
        One key per row of `X`, or a frame of key columns. A match has the same key.
    reference_groups : array or frame of shape (m,), optional
        The same for `reference`. Required with `groups`.
    time : array of shape (n,), optional
        One datetime, date, duration or number per row of `X`.
    reference_time : array of shape (m,), optional
        The same for `reference`. Required with `time`.
    eps_time : timedelta, str or number, optional
        Rows whose times differ by more never match. It is a timedelta or text such as "5min", or a
        number if `time` holds numbers.
    boxsize : float or array of shape (d,), optional
        The side lengths of a periodic box, with 0 for an open axis.
    missing : {"raise", "noise"}, default "raise"
        Whether a row of either input with a missing or infinite value is an error, or matches no
        row.
    progress : bool or callable, default False
        True draws a bar on standard error. A callable is given the completed fraction.

    Returns
    -------
    Nearest
        For each row of `X`, the index of its match and the distance to it.

    See Also
    --------
    find_duplicates : Near-duplicates within one input.

    Examples
    --------
    >>> import gridscan
    >>> nearest = gridscan.find_nearest([1, 9, 50], reference=[0, 2, 10], eps=5)
    >>> nearest.index, nearest.distance
    (array([ 0,  2, -1]), array([ 1.,  1., inf]))
    """
    settings = validate_settings(eps, 1, algorithm, "first", n_jobs)
    progress_callback = create_progress_callback(progress)
    if isinstance(metric, str) and metric.lower() == "precomputed":
        raise ArgumentValueError(
            t"{Argument('metric', 'precomputed')} cannot be combined with {Argument('reference')}: "
            t"pass the rows of both, or take the minimum of each row of the distances"
        )
    _validate_given_together("groups", groups, reference_groups)
    _validate_given_together("time", time, reference_time)
    # The conversions name the indexed rows `X` and the query rows `Y`, as `predict` does.
    with _rename_arguments(X="reference", groups="reference_groups", time="reference_time"):
        dataset = convert_to_dataset(
            reference,
            metric=swap_operands(metric),
            p=p,
            metric_params=metric_params,
            sample_weight=None,
            groups=reference_groups,
            time=reference_time,
            eps_time=eps_time,
            boxsize=boxsize,
            missing=missing,
            n_jobs=settings.n_jobs,
        )
    with _rename_arguments(X="reference", Y="X"):
        queries = dataset.backend.convert_queries(X, settings)
        attributes = dataset.attributes.convert_query_attributes(groups, time, queries.row_count)
        return Nearest(*dataset.find_nearest(queries, attributes, settings, progress_callback))


def _validate_given_together(name: str, value: object, reference_value: object) -> None:
    """Reject one of the arguments `name` and `reference_{name}` without the other."""
    if (value is None) != (reference_value is None):
        names = Argument(name), Argument(f"reference_{name}")
        given, absent = names if reference_value is None else reversed(names)
        raise ArgumentValueError(t"{given} requires {absent}: pass both or neither")


@contextmanager
def _rename_arguments(**new_names: str) -> Iterator[None]:
    """Rename arguments in the errors of the block, in the order given."""
    try:
        yield
    except ArgumentError as error:
        renamed = error
        for name, new_name in new_names.items():
            renamed = renamed.rename_argument(name, new_name)
        raise renamed.with_traceback(error.__traceback__) from error.__cause__
