"""The plot of a clustering."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from gridscan._dataset import Clusters, Dataset
from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._plotting.annotations import add_callouts, add_outside_count
from gridscan._plotting.axes import LEGEND_MARGIN, add_top_legend, create_axes, validate_axes
from gridscan._plotting.colors import (
    NOISE_COLOR,
    PALETTE,
    Colors,
    compute_label_colors,
    sort_labels_by_size,
    split_by_color,
)
from gridscan._plotting.projection import Axis, ColumnSelection, choose_axes
from gridscan._plotting.view import View, compute_view
from gridscan._text import format_count
from gridscan._types import ColumnLike, Mask

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis as MatplotlibAxis
    from matplotlib.lines import Line2D

_MAX_MARKER_SIZE, _MIN_OUTLINED_SIZE, _MIN_MARKER_SIZE = 6.0, 2.5, 0.8  # diameters, in points
_MAX_VECTOR_MARKERS = 20_000  # more would make a PDF or an SVG slow to open
_UNSELECTED_COLOR = (120, 120, 120)
_CLUSTERS = Argument("clusters")


def plot_clusters(
    dataset: Dataset,
    clusters: Clusters,
    ax: Axes | None,
    columns: ColumnSelection,
    coordinates: ColumnLike | None,
    selection: int | Iterable[int] | None,
) -> Axes:
    """Draw the rows on `columns` or `coordinates`, with the clusters in `selection` in color."""
    validate_axes(ax)
    labels, is_core, n_clusters = clusters
    is_shown = _convert_to_cluster_mask(selection, n_clusters)
    is_colored = is_shown[labels]
    axes = choose_axes(dataset, labels, columns, coordinates)
    view = compute_view(axes, labels, None if selection is None else is_colored)
    default_axes = axes if columns is None and coordinates is None else None
    colors = compute_label_colors(dataset, labels, n_clusters, default_axes)

    ax = ax or create_axes()
    _configure_axes(ax, view)
    is_present = ~np.isnan(view.axes[0].values)
    is_noise = is_present & (labels < 0)
    is_unselected = ~is_colored & (labels >= 0)
    visible_count = int(np.count_nonzero(is_present)) - view.count_rows_outside(view.limits)
    noise_size = _choose_marker_size(visible_count)
    _add_markers(ax, view, is_noise, _get_marker_style("noise", NOISE_COLOR, noise_size))
    if selection is not None:
        style = _get_marker_style("unselected", _UNSELECTED_COLOR, noise_size)
        _add_markers(ax, view, is_unselected, style)
    # Clusters among much noise get larger markers than the noise.
    size = _choose_marker_size(int(np.count_nonzero(is_colored)))
    _add_cluster_markers(ax, view, clusters, colors, is_shown, size)

    masks = is_shown, is_colored & is_core, is_colored & ~is_core, is_unselected, is_noise
    cluster_count, *row_counts = (int(np.count_nonzero(mask)) for mask in masks)
    add_top_legend(ax, _create_legend_handles(cluster_count, row_counts, size))
    labels_by_size = sort_labels_by_size(labels, n_clusters)
    add_callouts(ax, view, labels, labels_by_size[is_shown[labels_by_size]], colors)
    add_outside_count(ax, view)
    return ax


def _convert_to_cluster_mask(selection: object, n_clusters: int) -> Mask:
    """Whether each cluster is selected, followed by False for noise."""
    is_shown = np.append(np.full(n_clusters, selection is None), False)
    if selection is None:
        return is_shown
    for label in selection if isinstance(selection, Iterable) else [selection]:
        if not isinstance(label, Integral) or isinstance(label, bool):
            raise ArgumentTypeError(t"{_CLUSTERS} must hold integer labels, got {label!r}")
        if not 0 <= int(label) < n_clusters:
            raise ArgumentValueError(
                t"{_CLUSTERS} must hold labels in range(n_clusters) = range({n_clusters}), "
                t"got {label}"
            )
        is_shown[int(label)] = True
    return is_shown


def _configure_axes(ax: Axes, view: View) -> None:
    """Set the data limits rather than the view limits, so that the caller can add more data."""
    for ticks, axis in zip((ax.xaxis, ax.yaxis), view.axes, strict=True):
        ticks.set_label_text(axis.title, parse_math=False, usetex=False)
        _format_ticks(ticks, axis)
    (left, right), (bottom, top) = view.limits
    ax.update_datalim([(left, bottom), (right, top + LEGEND_MARGIN * (top - bottom))])
    ax.set_aspect(view.aspect or "auto", adjustable="datalim")
    ax.autoscale_view()


def _format_ticks(ticks: MatplotlibAxis, axis: Axis) -> None:
    half_turn = axis.half_turn or 0
    if axis.is_longitude:
        from matplotlib.ticker import MaxNLocator

        turn, east_edge = 2 * half_turn, axis.west_edge + 2 * half_turn
        ticks.set_major_formatter(lambda x, _: _format_angle(x - turn * (x > east_edge)))
        # The default locator assumes short labels, but a longitude has up to 11 characters.
        tick_count = max(ticks.get_tick_space() // 2, 2)
        ticks.set_major_locator(MaxNLocator(tick_count, steps=[1, 2, 5, 10]))
    elif axis.is_latitude:
        ticks.set_major_formatter(lambda y, _: _format_angle(y) if abs(y) <= half_turn / 2 else "")
    elif axis.is_date:
        from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

        ticks.axis_date()
        ticks.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))  # type: ignore[no-untyped-call]
        ticks.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _format_angle(angle: float) -> str:
    return f"{round(angle, 12) + 0:.9g}".replace("-", "\N{MINUS SIGN}")


def _choose_marker_size(row_count: int) -> float:
    return float(np.clip(170 / np.sqrt(row_count + 1), _MIN_MARKER_SIZE, _MAX_MARKER_SIZE))


def _add_cluster_markers(
    ax: Axes, view: View, clusters: Clusters, colors: Colors, is_shown: Mask, size: float
) -> None:
    labels, is_core, _ = clusters
    for color, is_member in split_by_color(labels, colors, is_shown):
        _add_markers(ax, view, is_member & ~is_core, _get_marker_style("border", color, size))
        _add_markers(ax, view, is_member & is_core, _get_marker_style("core", color, size))


def _add_markers(ax: Axes, view: View, row_mask: Mask, style: dict[str, Any]) -> None:
    """Add one marker line. matplotlib caches its marker, but draws a scatter point by point."""
    from matplotlib.lines import Line2D

    from gridscan._plotting.markers import DecimatedMarkers

    rows = np.flatnonzero(row_mask)
    x, y = (axis.values[rows] for axis in view.axes)
    is_rasterized = len(row_mask) > _MAX_VECTOR_MARKERS
    line_type = DecimatedMarkers if is_rasterized else Line2D
    # Unlike `add_line`, `add_artist` does not extend the data limits to the outliers.
    ax.add_artist(line_type(x, y, rasterized=is_rasterized, in_layout=False, **style))


def _get_marker_style(kind: str, rgb: Sequence[int] | Colors, size: float) -> dict[str, Any]:
    """Cores are solid. Borders are pale, with an outline if the marker is large enough."""
    color = face = np.divide(rgb, 255)
    has_outline = kind == "border" and size >= _MIN_OUTLINED_SIZE
    if kind == "border":
        face = 1 - (1 - color) * (0.1 if has_outline else 0.5)
    return {
        "linestyle": "none",
        "marker": "o",
        "markersize": max(size * (1 if kind == "core" else 0.8), _MIN_MARKER_SIZE),
        "color": tuple(color),
        "markerfacecolor": tuple(face),
        "markeredgecolor": tuple(color),
        "markeredgewidth": size / 7 if has_outline else 0,
        "label": f"_{kind}",  # the underscore keeps it out of a legend that the user asks for
    }


def _create_legend_handles(cluster_count: int, row_counts: list[int], size: float) -> list[Line2D]:
    from matplotlib.lines import Line2D

    def create_entry(kind: str, color: Sequence[int] | Colors, text: str) -> Line2D:
        style = _get_marker_style(kind, color, size)
        style.update(markersize=_MAX_MARKER_SIZE, label=text)
        return Line2D([], [], **style)

    core_count, border_count, unselected_count, noise_count = row_counts
    cluster_text = format_count(cluster_count, "cluster")
    entries = [
        create_entry("core", PALETTE[0], f"{format_count(core_count, 'core')} in {cluster_text}")
    ]
    if border_count:
        entries.append(create_entry("border", PALETTE[0], format_count(border_count, "border")))
    if unselected_count:
        entries.append(create_entry("unselected", _UNSELECTED_COLOR, f"{unselected_count:,} other"))
    return [*entries, create_entry("noise", NOISE_COLOR, f"{noise_count:,} noise")]
