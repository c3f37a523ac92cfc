"""Selection of `eps`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gridscan._dataset import Dataset, read_dataset
from gridscan._eps.cuts import HierarchyCuts
from gridscan._eps.scoring import choose_eps
from gridscan._eps.thinning import try_thinning
from gridscan._errors import Argument, ArgumentValueError
from gridscan._native import Hierarchy
from gridscan._validation.metric import MetricLike
from gridscan._validation.parameters import Settings, read_settings

NEARBY_FACTORS = 0.8, 0.9, 1.0, 1.1, 1.25  # the multiples of the suggestion that reports show


def suggest_eps(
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
) -> float:
    """The `eps` that best captures the clusters that are stable as `eps` changes.

    It builds one hierarchy, and compares its cuts. The result is above 0, is the same at every
    call, and scales with the data. The arguments are those of `cluster`, except that no weight may
    be negative. `plot_eps` shows the clusters and the noise around the suggestion.

    Examples
    --------
    >>> import gridscan
    >>> X = [0, 1, 2, 3, 20, 21, 22, 23, 60]
    >>> gridscan.cluster(X, gridscan.suggest_eps(X, min_samples=3), min_samples=3).labels
    array([ 0,  0,  0,  0,  1,  1,  1,  1, -1])
    """
    settings = read_settings(math.inf, min_samples, algorithm, "noise", n_jobs)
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
    return choose_eps(HierarchyCuts(hierarchy, dataset.attributes, settings))
