"""Colors for clusters, chosen so that neighbors in a plot differ."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridscan._dataset import Dataset
from gridscan._plotting.projection import Axis, create_time_axis, project_rows
from gridscan._plotting.view import compute_view
from gridscan._sampling import sample_rows
from gridscan._types import Floats, Indices, Labels, Mask

type Colors = NDArray[np.uint8]  # RGB rows

NOISE_COLOR = (178, 178, 178)

# Few, distinct colors. With one color per cluster, some adjacent clusters would look alike.
PALETTE = np.array(
    [
        (10, 110, 220),  # blue
        (255, 145, 0),  # orange
        (15, 140, 65),  # green
        (220, 30, 40),  # red
        (140, 50, 190),  # purple
        (0, 200, 200),  # cyan
        (250, 110, 195),  # pink
        (120, 70, 25),  # brown
        (160, 200, 0),  # lime
        (20, 30, 100),  # navy
    ],
    np.uint8,
)

_SAMPLE_SIZE = 100_000  # clustered rows from which the adjacency of clusters is estimated
_CURVE_COUNT = 5
# The number of batches in each pass. They are coprime, so two clusters seldom share a batch twice.
_BATCH_COUNTS = (29, 31, 37)


def compute_label_colors(
    dataset: Dataset, labels: Labels, n_clusters: int, default_axes: list[Axis] | None = None
) -> Colors:
    """The color of each cluster, then that of noise. They are the same in every view.

    `default_axes` is the result of `project_rows` without `columns`, if the caller has it.
    """
    colors = PALETTE[:n_clusters]
    if n_clusters > len(PALETTE) and dataset.backend.points is None:
        colors = PALETTE[sort_labels_by_size(labels, n_clusters).argsort() % len(PALETTE)]
    elif n_clusters > len(PALETTE):
        planes = [default_axes or project_rows(dataset, labels)]
        if (times := dataset.attributes.times) is not None:
            time_axis = create_time_axis(times.column)
            planes += [[time_axis, axis] for axis in planes[0]]
        colors = assign_cluster_colors(planes, labels, n_clusters)
    return np.vstack([colors, np.array(NOISE_COLOR, np.uint8)])


def sort_labels_by_size(labels: Labels, n_clusters: int) -> Indices:
    """The labels in order of descending cluster size."""
    return np.argsort(-np.bincount(labels + 1, minlength=n_clusters + 1)[1:], kind="stable")


def split_by_color(labels: Labels, colors: Colors, is_shown: Mask) -> list[tuple[Colors, Mask]]:
    """Each color of a shown cluster with the mask of its rows, in drawing order.

    The most frequent color is first, so that a large cluster does not cover small ones.
    """
    palette_indices = (colors[:, None] == PALETTE).all(axis=2).argmax(axis=1)
    row_indices = np.where(is_shown, palette_indices, -1).astype(np.int8)[labels]
    layers = [(PALETTE[i], row_indices == i) for i in np.unique(palette_indices[is_shown]).tolist()]
    return sorted(layers, key=lambda layer: -np.count_nonzero(layer[1]))


def assign_cluster_colors(planes: list[list[Axis]], labels: Labels, n_clusters: int) -> Colors:
    """Colors that differ between the largest clusters, and between neighbors in each plane."""
    rows = _sample_clustered_rows(labels, n_clusters)
    pairs = [
        _find_adjacent_clusters(_scale_to_unit_square(axes, labels, rows), labels[rows])
        for axes in planes
    ]
    sources, targets, proximity = map(np.concatenate, zip(*pairs, strict=True))
    largest = sort_labels_by_size(labels, n_clusters)[: len(PALETTE)]
    return PALETTE[_minimize_color_conflicts(sources, targets, proximity, largest, n_clusters)]


def _scale_to_unit_square(axes: list[Axis], labels: Labels, rows: Indices) -> Floats:
    """The positions of `rows` in their view, of shape (2, len(rows)). Outliers are on its edge."""
    view = compute_view([axis._replace(values=axis.values[rows]) for axis in axes], labels[rows])
    low, spans = view.limits[:, :1], np.diff(view.limits)
    if view.aspect:
        spans[:] = spans.max()
    offsets = np.nan_to_num([axis.values for axis in view.axes] - low).clip(0, spans)
    positions: Floats = offsets / np.where(spans > 0, spans, 1)
    return positions


def _sample_clustered_rows(labels: NDArray[Any], n_clusters: int) -> Indices:
    """A sample of the clustered rows that includes every cluster."""
    rows = np.flatnonzero(labels >= 0)
    row_by_cluster = np.empty(n_clusters, np.intp)
    row_by_cluster[labels[rows]] = rows
    return np.union1d(row_by_cluster, sample_rows(rows, _SAMPLE_SIZE))


def _find_adjacent_clusters(xy: Floats, labels: NDArray[Any]) -> tuple[Indices, Indices, Floats]:
    """Pairs of nearby clusters, in both directions and with repeats, and their proximity.

    They are the clusters that a Z-order curve visits consecutively, so no scale is needed. One
    curve misses the pairs across its discontinuities, so several are used, rotated and shifted.
    """
    points = xy[0] + 1j * xy[1]
    edges = []
    for curve in range(_CURVE_COUNT):
        order = np.argsort(
            _compute_morton_codes(points * np.exp(1j * curve) + (1.5 + 1.5j) * (1 + curve / 7))
        )
        visited, sorted_points = labels[order], points[order]
        transitions = np.flatnonzero(visited[:-1] != visited[1:])
        for before, after in (
            (transitions, transitions + 1),
            (transitions[:-1], transitions[1:] + 1),
        ):
            is_different = visited[before] != visited[after]
            before, after = before[is_different], after[is_different]
            proximity = 1 / (abs(sorted_points[before] - sorted_points[after]) + 1e-6)
            edges.append((visited[before], visited[after], proximity))
            edges.append((visited[after], visited[before], proximity))
    sources, targets, proximity = map(np.concatenate, zip(*edges, strict=True))
    return sources, targets, proximity


def _compute_morton_codes(points: NDArray[np.complex128]) -> NDArray[np.int64]:
    """The interleaved bits of x and y, for coordinates from 0 to 8."""
    bits = (np.stack([points.real, points.imag]) * 2**28).astype(np.int64)
    for width in (16, 8, 4, 2, 1):
        bits |= bits << width
        bits &= (2**64 - 1) // (2**width + 1)  # `width` ones, `width` zeros, and so on
    keys: NDArray[np.int64] = bits[0] << 1 | bits[1]
    return keys


def _minimize_color_conflicts(
    sources: Indices, targets: Indices, proximity: Floats, largest: Indices, n_clusters: int
) -> Indices:
    """Greedily give each batch of clusters the colors least similar to those of their neighbors.

    The `largest` clusters keep one palette color each.
    """
    color_count = len(PALETTE)
    distances = np.linalg.norm(PALETTE[:, None].astype(float) - PALETTE, axis=2)
    similarity = np.exp(-((distances / 50) ** 2))
    # Random tie-breaking among the colors that no neighbor has, so that all colors are used.
    tie_breakers = np.random.default_rng(0).uniform(0.01, 0.02, (n_clusters, color_count))
    colors: Indices = np.arange(n_clusters) % color_count
    colors[largest] = np.arange(color_count)
    for step in _BATCH_COUNTS:
        offset, batch = np.divmod(sources, step)
        order = np.argsort(batch.astype(np.uint8), kind="stable")
        ends = np.cumsum(np.bincount(batch, minlength=step))
        for first, pairs in enumerate(np.split(order, ends[:-1])):
            members = colors[first::step]
            slots = offset[pairs] * color_count + colors[targets[pairs]]
            neighbor_weights = np.bincount(
                slots, proximity[pairs], len(members) * color_count
            ).reshape(-1, color_count)
            members[:] = (neighbor_weights @ similarity + tie_breakers[first::step]).argmin(axis=1)
            colors[largest] = np.arange(color_count)
    return colors
