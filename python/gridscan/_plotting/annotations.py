"""Text on the plot of a clustering: callouts of clusters, and the count of rows out of view."""

from typing import TYPE_CHECKING

import numpy as np

from gridscan._plotting.colors import Colors
from gridscan._plotting.view import View
from gridscan._sampling import sample_rows
from gridscan._text import format_count
from gridscan._types import Floats, Indices, Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_CALLOUTS = 8
_ANCHOR_SAMPLE_SIZE = 1000  # members among which an anchor is chosen
# Lengths in points.
_FONT_SIZE, _CHARACTER_WIDTH, _CALLOUT_HEIGHT, _LEGEND_HEIGHT = 7.5, 4.8, 14.0, 16.0
_NOTE_SIZE = (135.0, 16.0)
_CALLOUT_DISTANCES = (6.0, 16.0, 30.0, 48.0)
_DIRECTIONS = np.array([(-1, 1), (1, 1), (1, -1), (-1, -1), (0, 1), (0, -1), (1, 0), (-1, 0)])
_OCCLUSION_SAMPLE_SIZE = 2000  # clustered rows that a callout avoids covering
_LINE_COST = 0.4  # the cost of one point of line length, where covering one row costs 1
_LINE_STEPS = np.linspace(0, 1, 16)[:, None]  # where a line is tested for overlaps


def add_callouts(
    ax: Axes, view: View, labels: Labels, labels_by_size: Indices, colors: Colors
) -> None:
    """Mark the first clusters of `labels_by_size` with their label and size, without overlaps."""
    ax.apply_aspect()
    x, y = (axis.values for axis in view.axes)

    def to_typographic_points(rows: Indices) -> Floats:
        pixels = ax.transData.transform(np.c_[x[rows], y[rows]]) - ax.bbox.p0
        return np.asarray(pixels * 72 / ax.figure.dpi)

    extent = np.array(ax.bbox.size) * 72 / ax.figure.dpi - (0, _LEGEND_HEIGHT)
    clustered = to_typographic_points(
        sample_rows(np.flatnonzero(labels >= 0), _OCCLUSION_SAMPLE_SIZE)
    )
    targets = []
    for label in labels_by_size[:_MAX_CALLOUTS].tolist():
        members = np.flatnonzero(labels == label)
        sample = sample_rows(members, _ANCHOR_SAMPLE_SIZE)
        positions = to_typographic_points(sample)
        # The anchor is a member, because the median of a ring lies outside it.
        nearest = abs(positions - np.median(positions, axis=0)).sum(axis=1).argmin()
        targets.append((label, sample[nearest], len(members)))
    anchors = to_typographic_points(np.array([row for _, row, _ in targets], np.intp))

    # The center and half size of the count of rows outside the view, then of each callout.
    boxes = [(np.array([extent[0], 0]), np.array(_NOTE_SIZE))]
    line_points = anchors  # no callout covers a line, or the anchor of a later callout
    for (label, row, size), anchor in zip(targets, anchors, strict=True):
        text = f"#{label} ({size:,})"
        half_size = np.array([_CHARACTER_WIDTH * (len(text) + 1), _CALLOUT_HEIGHT]) / 2
        center = _find_free_position(anchor, half_size, extent, boxes, line_points, clustered)
        if center is None:
            continue
        boxes.append((center, half_size))
        line_points = np.vstack([line_points, anchor + _LINE_STEPS * (center - anchor)])
        color = tuple(colors[label] / 255)
        ax.annotate(
            text,
            (x[row], y[row]),
            tuple(center - anchor),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=_FONT_SIZE,
            color="black",
            usetex=False,
            in_layout=False,
            bbox={"boxstyle": "round,pad=0.2", "fc": (1, 1, 1, 0.85), "ec": color},
            # Clipping the line to the box, which is the default, takes milliseconds per callout.
            arrowprops={"arrowstyle": "-", "lw": 0.6, "shrinkA": 0, "shrinkB": 0, "patchA": None},
        )


def add_outside_count(ax: Axes, view: View) -> None:
    """State how many rows are outside the view. The count follows later changes of the limits."""
    note = ax.text(
        0.99,
        0.015,
        "",
        transform=ax.transAxes,
        ha="right",
        va="bottom",
        fontsize="small",
        color="black",
        in_layout=False,
        bbox={"pad": 1.5, "fc": (1, 1, 1, 0.85), "ec": "none"},
    )

    def update_note(ax: Axes) -> None:
        count = view.count_rows_outside(np.sort(ax.viewLim.get_points().T))
        note.set_text(f"{format_count(count, 'row')} outside the view" if count else "")

    update_note(ax)
    ax.callbacks.connect("xlim_changed", update_note)
    ax.callbacks.connect("ylim_changed", update_note)


def _find_free_position(
    anchor: Floats,
    half_size: Floats,
    extent: Floats,
    boxes: list[tuple[Floats, Floats]],
    line_points: Floats,
    clustered: Floats,
) -> Floats | None:
    """The center of a box within `extent` that overlaps no callout, and covers few rows."""
    centers = np.vstack([anchor + _DIRECTIONS * (half_size + gap) for gap in _CALLOUT_DISTANCES])

    def count_covered(points: Floats) -> Indices:
        dx, dy = (abs(points[:, axis] - centers[:, axis, None]) for axis in range(2))
        return np.asarray(((dx < half_size[0]) & (dy < half_size[1])).sum(axis=1))

    is_free = ((centers >= half_size) & (centers <= extent - half_size)).all(axis=1)
    is_free &= count_covered(line_points) == 0
    lines = anchor + _LINE_STEPS * (centers - anchor)[:, None]
    for center, other_half_size in boxes:
        is_free &= (abs(centers - center) >= half_size + other_half_size).any(axis=1)
        is_free &= (abs(lines - center) >= other_half_size).any(axis=2).all(axis=1)
    costs = count_covered(clustered) + _LINE_COST * np.linalg.norm(centers - anchor, axis=1)
    return centers[is_free][costs[is_free].argmin()] if is_free.any() else None
