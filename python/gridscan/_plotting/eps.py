"""The plot of the clusters and the noise around the result of `suggest_eps`."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from gridscan._dataset import convert_to_dataset
from gridscan._eps import NEARBY_FACTORS, compute_suggestion
from gridscan._plotting.axes import (
    LEGEND_MARGIN,
    add_top_legend,
    create_axes,
    format_eps_title,
    format_log_axis,
    validate_axes,
)
from gridscan._plotting.projection import choose_unit
from gridscan._text import format_count
from gridscan._types import (
    Algorithm,
    Axes,
    BoxsizeLike,
    ColumnLike,
    Floats,
    MatrixLike,
    MetricLike,
    MissingPolicy,
    TimeWindowLike,
    WeightsLike,
)
from gridscan._validation.parameters import validate_settings

_MAX_RATIO = 1e100  # the largest ratio between a plotted eps and the suggestion
_CORE_COLOR, _NOISE_COLOR, _CLUSTER_COLOR = "#0a6edc", "#707070", "#e07800"


def plot_eps(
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
    ax: Axes | None = None,
) -> Axes:
    """Draw the share of cores, the share of noise and the number of clusters against `eps`.

    The share of cores is the k-distance curve transposed. A vertical line marks the suggestion of
    `suggest_eps`, and the title has its cluster count and noise share. Needs matplotlib.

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
    ax : matplotlib.axes.Axes, optional
        The Axes to draw on. By default that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or that of a new figure. The number of clusters is on a twin of it.

    See Also
    --------
    suggest_eps : The suggestion alone.

    Examples
    --------
    >>> import gridscan
    >>> ax = gridscan.plot_eps([0, 1, 2, 3, 20, 21, 22, 23, 60], min_samples=3)
    >>> ax.get_title()
    '2 clusters and 11.1% noise at the suggestion'
    """
    validate_axes(ax)
    settings = validate_settings(math.inf, min_samples, algorithm, "first", n_jobs)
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
    hierarchy = dataset.build_hierarchy(settings)
    suggestion = compute_suggestion(dataset, settings, hierarchy)
    core_distances, levels = hierarchy.get_core_distances(), hierarchy.get_edges()[1]
    is_present = ~np.isnan(core_distances)
    core_distances = np.sort(core_distances[is_present])
    eps = np.union1d(np.geomspace(*_choose_range(levels, suggestion), 400), suggestion)
    core_counts = np.searchsorted(core_distances, eps, "right")
    counts = core_counts - np.searchsorted(levels, eps, "right")  # the components of a forest

    # The hierarchy has no borders, so each share of noise takes a clustering.
    nearby_eps = suggestion * np.array(NEARBY_FACTORS)
    is_distant = (eps < nearby_eps[0]) | (eps > nearby_eps[-1])
    noise_eps = np.union1d(nearby_eps, eps[::57][is_distant[::57]]).tolist()
    noise = {
        radius: np.mean(dataset.cluster(settings._replace(eps=radius))[0][is_present] < 0)
        for radius in noise_eps
    }
    count = counts[np.searchsorted(eps, suggestion)]
    title = f"{format_count(int(count), 'cluster')} and {noise[suggestion]:.1%} noise"

    unit, unit_suffix = choose_unit(suggestion)
    ax = ax or create_axes()
    ax.set_title(f"{title} at the suggestion", size=10)
    core_shares = core_counts / len(core_distances)
    ax.plot(eps / unit, core_shares, color=_CORE_COLOR, label="cores (k-distance)")
    ax.plot(np.divide(noise_eps, unit), [*noise.values()], ".-", color=_NOISE_COLOR, label="noise")
    ax.plot([suggestion / unit] * 2, [0, 1], "k--", linewidth=1, label=f"eps = {suggestion:.3g}")
    xlabel = f"{format_eps_title(dataset, unit_suffix)}, at min_samples = {min_samples}"
    ax.set(xscale="log", xlabel=xlabel)
    ax.set(ylim=(-0.02, 1.02 + LEGEND_MARGIN), yticks=np.linspace(0, 1, 6), ylabel="share of rows")
    ax.yaxis.set_major_formatter("{x:.0%}")
    format_log_axis(ax.xaxis, eps[-1] / eps[0])

    twin = ax.twinx()
    twin.plot(eps / unit, counts, color=_CLUSTER_COLOR, label="clusters")
    twin.set(yscale="log", ylim=(0.9, counts.max(initial=10) ** (1.03 + LEGEND_MARGIN)))
    twin.set_ylabel("clusters", color=_CLUSTER_COLOR)
    format_log_axis(twin.yaxis, float(counts.max()))

    add_top_legend(ax, [*ax.lines[-3:], *twin.lines])
    return ax


def _choose_range(levels: Floats, suggestion: float) -> tuple[float, float]:
    """The range of `eps` that holds nearly all positive `levels`, and the suggestion's vicinity."""
    levels = levels[levels > 0]
    low, high = np.quantile(levels, [0.02, 0.995]).tolist() if len(levels) else [suggestion] * 2
    # The ticks of a logarithmic axis overflow near the limits of float64.
    low = max(min(low, suggestion) / 1.5, suggestion / _MAX_RATIO, math.ulp(0))
    high = min(max(high, suggestion) * 2, suggestion * _MAX_RATIO, sys.float_info.max / 2)
    return low, high
