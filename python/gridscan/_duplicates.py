"""Greedy near-duplicate removal."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridscan._dataset import read_dataset
from gridscan._progress import ProgressCallback, create_progress_callback
from gridscan._text import format_count
from gridscan._types import Floats, Mask
from gridscan._validation.metric import MetricLike
from gridscan._validation.parameters import read_settings
from gridscan._validation.priority import read_priority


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

    __module__ = "gridscan"

    keep: Mask
    duplicate_of: NDArray[np.int64]
    distance: Floats

    def __repr__(self) -> str:
        row_count, kept_count = len(self.keep), np.count_nonzero(self.keep)
        return (
            f"<Duplicates of {format_count(row_count, 'row')}: "
            f"{kept_count:,} kept, {row_count - kept_count:,} dropped>"
        )


def find_duplicates(
    X: Any,
    eps: float,
    *,
    metric: MetricLike = "euclidean",
    p: float | None = None,
    metric_params: Mapping[str, Any] | None = None,
    priority: Any = None,
    algorithm: str = "auto",
    n_jobs: int | None = None,
    groups: Any = None,
    time: Any = None,
    eps_time: Any = None,
    boxsize: Any = None,
    missing: str = "raise",
    progress: bool | ProgressCallback = False,
) -> Duplicates:
    """Select rows so that no two are within `eps`, and every other row is within `eps` of one.

    The rows are visited in order of descending `priority`, then in input order. A row is kept
    unless a row that is already kept is within `eps`.

    Parameters
    ----------
    priority : array of shape (n,), optional
        One number, datetime or duration per row.
    missing : {"raise", "noise"}
        Whether a row with a missing or infinite value is an error, or is kept and compared with
        no other row.

    The other parameters are those of `cluster`.

    Returns
    -------
    Duplicates

    Examples
    --------
    >>> import gridscan
    >>> gridscan.find_duplicates([0, 1, 2, 3, 10], eps=1).duplicate_of
    array([0, 0, 2, 2, 4])
    """
    eps, _, algorithm, _, n_jobs = read_settings(eps, 1, algorithm, "first", n_jobs)
    progress_callback = create_progress_callback(progress)
    backend, attributes = read_dataset(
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
        backend.points.check_rounding_error("X", eps)
    visit_order = None
    if priority is not None:
        visit_order, is_missing = read_priority(
            priority, backend.row_count, attributes.skip_missing, n_jobs
        )
        attributes = attributes._replace(is_excluded=is_missing)
    dataset = backend.create_dataset(attributes, eps, n_jobs)
    duplicate_of, distance = dataset.find_duplicates(
        eps, visit_order, algorithm, n_jobs, progress_callback
    )
    return Duplicates(duplicate_of == np.arange(len(duplicate_of)), duplicate_of, distance)
