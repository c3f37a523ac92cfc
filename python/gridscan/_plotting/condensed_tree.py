"""The condensed tree as an icicle plot: size along x, and `eps` down the y axis."""

from typing import TYPE_CHECKING

import numpy as np

from gridscan._dataset import Dataset
from gridscan._plotting.axes import create_axes, format_eps_title, format_log_axis, validate_axes
from gridscan._plotting.colors import compute_label_colors
from gridscan._plotting.projection import choose_unit
from gridscan._types import Columns, Floats, Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DESCENDANT_OPACITY = 0.4
_MIN_ANNOTATED_WIDTH, _MIN_OUTLINED_WIDTH = 0.025, 0.004  # as fractions of the x axis
_MAX_VECTOR_BOXES = 10_000  # more would make a PDF or an SVG slow to open
_MAX_DEATH_RATIO = 10  # the median eps at death, divided by the lower limit of the y axis
# The largest ratio between a plotted eps and the median. Ticks overflow near float64's limits.
_MAX_RATIO = 1e100


def plot_condensed_tree(
    tree: Columns, dataset: Dataset, row_labels: Labels, ax: Axes | None
) -> Axes:
    """Draw each cluster of `tree` as a box below its parent, and color the selected subtrees."""
    validate_axes(ax)
    from matplotlib.collections import PolyCollection

    sizes, labels, parents = tree["size"], tree["label"], tree["parent"]
    total_size = sizes[parents < 0].sum() or 1.0
    left = _compute_left_edges(parents, sizes)
    top, bottom, unit_suffix = _compute_level_ranges(tree)
    corners = np.array([[left, top], [left + sizes, top], [left + sizes, bottom], [left, bottom]])

    cluster_count = int(np.count_nonzero(labels >= 0))
    colors = compute_label_colors(dataset, row_labels, cluster_count)[
        _inherit_labels(parents, labels)
    ]
    opacity = np.where(labels < 0, _DESCENDANT_OPACITY, 1)[:, None]
    boxes = PolyCollection(
        corners.transpose(2, 0, 1),  # type: ignore[arg-type]
        facecolors=1 - (1 - colors / 255) * opacity,
        edgecolors="white",
        linewidths=0.5 * (sizes >= _MIN_OUTLINED_WIDTH * total_size),
        rasterized=len(sizes) > _MAX_VECTOR_BOXES,
    )

    ax = ax or create_axes()
    low, high = (_choose_lower_limit(top, bottom), top.max()) if len(sizes) else (0.1, 1)
    ax.set(yscale="log", xlim=(0, total_size), ylim=(low, high))
    ax.add_collection(boxes, autolim=False)
    middle = np.sqrt(top) * np.sqrt(bottom.clip(min=low))
    for index in np.flatnonzero((labels >= 0) & (sizes >= _MIN_ANNOTATED_WIDTH * total_size)):
        center = left[index] + sizes[index] / 2, middle[index]
        background = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0}
        ax.text(*center, str(labels[index]), ha="center", va="center", size=8, bbox=background)
    ax.set_title(f"{cluster_count:,} selected of {len(sizes):,} in the condensed tree", size=10)
    ax.set_xlabel("rows" if dataset.attributes.weights is None else "weight")
    ax.set_ylabel(format_eps_title(dataset, unit_suffix))
    format_log_axis(ax.yaxis, high / low)
    return ax


def _compute_left_edges(parents: Labels, sizes: Floats) -> Floats:
    """Arrange siblings side by side within their parent, each with a proportional margin."""
    # Index -1 is a virtual parent of the roots.
    child_sizes = np.bincount(parents % (len(sizes) + 1), sizes, len(sizes) + 1)
    slot_widths = sizes * np.append(sizes, child_sizes[-1])[parents] / child_sizes[parents]
    left_edges, next_slots = [], [0.0] * (len(sizes) + 1)
    clusters = zip(parents.tolist(), sizes.tolist(), slot_widths.tolist(), strict=True)
    for index, (parent, size, slot_width) in enumerate(clusters):
        next_slots[index] = next_slots[parent] + (slot_width - size) / 2
        next_slots[parent] += slot_width
        left_edges.append(next_slots[index])
    return np.array(left_edges)


def _compute_level_ranges(tree: Columns) -> tuple[Floats, Floats, str]:
    """Each cluster's `eps` at birth and at death, made finite, and the suffix of their unit."""
    with np.errstate(divide="ignore", over="ignore"):
        levels = 1 / np.array([tree["birth_lambda"], tree["death_lambda"]])
        finite_levels = levels[np.isfinite(levels)]
        median = np.quantile(finite_levels, 0.5, method="lower") if finite_levels.size else 1.0
        unit, unit_suffix = choose_unit(median)
        levels = (levels / unit).clip(min=median / unit / _MAX_RATIO)
    highest = levels.max(where=levels < median / unit * _MAX_RATIO, initial=median / unit)
    top, bottom = levels.clip(max=1.5 * highest)
    return top, bottom, unit_suffix


def _choose_lower_limit(top: Floats, bottom: Floats) -> float:
    """Show every birth, but not the few deaths far below the others, as duplicates cause."""
    fence = min(top.min(), np.quantile(bottom, 0.5, method="lower")) / _MAX_DEATH_RATIO
    return float(max(bottom.min() / 1.1, fence))


def _inherit_labels(parents: Labels, labels: Labels) -> Labels:
    """The label of the selected cluster among each cluster and its ancestors, or -1."""
    inherited = [*labels.tolist(), -1]
    for index, parent in enumerate(parents.tolist()):
        inherited[index] = max(inherited[index], inherited[parent])
    return np.array(inherited[:-1], np.int64)
