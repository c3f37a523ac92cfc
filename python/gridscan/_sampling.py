"""Reproducible samples of rows."""

import numpy as np

from gridscan._types import Indices


def sample_rows(rows: Indices, max_count: int) -> Indices:
    """At most `max_count` of the ascending `rows`, in order, and the same at every call."""
    if len(rows) <= max_count:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, max_count, replace=False))
