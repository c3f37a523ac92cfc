"""The data of the page: sampled points, axes and the summaries of clusters, as JSON values."""

import base64
import html
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridscan._dataset import Clusters, Dataset
from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._html.hover import format_hover_fields
from gridscan._html.summaries import format_summaries
from gridscan._plotting.colors import (
    NOISE_COLOR,
    compute_label_colors,
    sort_labels_by_size,
    split_by_color,
)
from gridscan._plotting.projection import ColumnSelection, choose_axes
from gridscan._plotting.view import View, compute_view
from gridscan._sampling import sample_rows
from gridscan._text import format_count
from gridscan._types import ColumnLike, Columns, Floats, Indices, Labels, Mask

# These keep the page under 20 MB, without the text of `hover`.
MAX_POINTS = 200_000
MAX_SUMMARIES = 10_000

_PADDING = 0.03  # around the view, as a fraction of its span
# WebGL draws 3-D in float32, so an axis gets an origin if its offset exceeds this many spans.
_MAX_OFFSET_RATIO = 1000


class PageOptions(NamedTuple):
    """The arguments of `write_html`. With `invert_y`, the y axis points down, as in an image."""

    basemap: bool = False
    columns: ColumnSelection = None
    coordinates: ColumnLike | None = None
    hover: ColumnLike | None = None
    title: str | None = None
    invert_y: bool = False


def build_page_data(
    dataset: Dataset, clusters: Clusters, summary: Columns, options: PageOptions
) -> dict[str, Any]:
    """Everything that page.js reads."""
    _validate_options(options)
    labels, _, n_clusters = clusters
    axes = choose_axes(dataset, labels, options.columns, options.coordinates, max_axis_count=3)
    view = compute_view(axes, labels)
    if options.basemap:
        _validate_basemap(view)
    colors = compute_label_colors(dataset, labels, n_clusters)
    largest = sort_labels_by_size(labels, n_clusters)[:MAX_SUMMARIES]
    is_present = ~np.isnan(view.axes[0].values)
    representatives = _get_representatives(summary, labels)[largest]
    other_rows = np.setdiff1d(np.flatnonzero(is_present), representatives, assume_unique=True)
    rows = np.union1d(representatives, sample_rows(other_rows, MAX_POINTS - len(representatives)))

    origins = _choose_origins(view)
    is_cluster = np.arange(n_clusters + 1) < n_clusters
    layers = [(np.array(NOISE_COLOR), labels[rows] < 0)]
    layers += split_by_color(labels[rows], colors, is_cluster)
    noise_count = int(np.count_nonzero(is_present & (labels < 0)))
    counts = f"{format_count(n_clusters, 'cluster')} in {format_count(len(labels), 'row')}"
    hover_fields = format_hover_fields(options.hover, len(labels), rows)
    return {
        "title": options.title or counts,
        "notes": [
            *([f"{counts}."] if options.title else []),
            f"Noise, in grey: {format_count(noise_count, 'row')}.",
            *_list_omissions(view, is_present, len(rows), n_clusters),
        ],
        "basemap": bool(options.basemap),
        "invertY": options.invert_y,
        "aspect": view.aspect,
        "axes": [_describe_axis(view, index, origin) for index, origin in enumerate(origins)],
        "layers": [
            {"color": _format_color(color), "isNoise": index == 0}
            | _encode_points(view, origins, labels, rows[is_member])
            for index, (color, is_member) in enumerate(layers)
        ],
        "hover": {
            "rows": _encode_array(rows if hover_fields else rows[:0], "<u4"),
            "fields": hover_fields,
        },
        "clusters": {
            "representatives": representatives.tolist(),
            "labels": largest.tolist(),
            "colors": [_format_color(color) for color in colors[largest]],
            "fields": format_summaries(dataset, summary, largest, view.axes),
        },
    }


def _validate_options(options: PageOptions) -> None:
    basemap, title = options.basemap, options.title
    if not isinstance(basemap, bool | np.bool):  # a string such as "no" must not enable requests
        raise ArgumentTypeError(t"{Argument('basemap')} must be True or False, got {basemap!r}")
    if basemap and options.coordinates is not None:
        raise ArgumentValueError(
            t"{Argument('basemap')} draws the clustered locations, so it excludes "
            t"{Argument('coordinates')}: give only one"
        )
    if not isinstance(title, str | None):
        raise ArgumentTypeError(t"{Argument('title')} must be a str or None, got {title!r}")


def _get_representatives(summary: Columns, labels: Labels) -> Indices:
    """One row of each cluster. Precomputed distances have no center, so it is then the first."""
    if "representative" in summary:
        return np.asarray(summary["representative"], np.intp)
    distinct_labels, first_rows = np.unique(labels, return_index=True)
    return first_rows[distinct_labels >= 0]


def _validate_basemap(view: View) -> None:
    x, y, *others = view.axes
    if others or not (x.is_longitude and y.is_latitude):
        raise ArgumentValueError(
            t"{Argument('basemap')} needs the axes longitude and latitude, as from "
            t"{Argument('cluster_geo')}, got {', '.join(repr(axis.name) for axis in view.axes)}"
        )


def _list_omissions(view: View, is_present: Mask, point_count: int, n_clusters: int) -> list[str]:
    present_count = int(np.count_nonzero(is_present))
    notes = []
    if point_count < present_count:
        notes.append(
            f"The plot is a sample of {point_count:,} of {present_count:,} rows. "
            "The summaries count every row."
        )
    if n_clusters > MAX_SUMMARIES:
        notes.append(f"Only the {MAX_SUMMARIES:,} largest clusters have a summary.")
    if outside_count := view.count_rows_outside(_pad_limits(view.limits)):
        notes.append(f"Far outliers: {format_count(outside_count, 'row')} outside the first view.")
    if missing_count := len(is_present) - present_count:
        notes.append(f"Not drawn: {format_count(missing_count, 'row')} missing or excluded.")
    return notes


def _pad_limits(limits: Floats) -> Floats:
    spans = np.diff(limits)
    padding = np.where(spans > 0, _PADDING * spans, np.maximum(1e-6 * abs(limits), 1e-3))
    padded: Floats = limits + padding * [-1, 1]
    return padded


def _choose_origins(view: View) -> list[float]:
    """For each axis, a round number to subtract so that float32 resolves its span, or 0."""

    def choose_origin(low: float, high: float) -> float:
        if len(view.axes) < 3 or not 0 < (high - low) * _MAX_OFFSET_RATIO < abs(low):
            return 0.0
        return round(low, -math.ceil(math.log10(high - low)))

    return [
        0.0 if axis.is_date or axis.half_turn else choose_origin(*limits)
        for axis, limits in zip(view.axes, view.limits.tolist(), strict=True)
    ]


def _describe_axis(view: View, index: int, origin: float) -> dict[str, Any]:
    axis = view.axes[index]
    suffix = f" {'-' if origin > 0 else '+'} {abs(origin):,.15g}" if origin else ""
    return {
        "name": axis.name,
        "titleMarkup": html.escape(axis.title + suffix, quote=False),  # plotly.js parses tags
        "range": (_pad_limits(view.limits)[index] - origin).tolist(),
        "origin": origin,
        "isDate": axis.is_date,
        "isSpatial": axis.is_spatial,
        "halfTurn": axis.half_turn,
        "westEdge": axis.west_edge,
    }


def _encode_points(
    view: View, origins: list[float], labels: Labels, rows: Indices
) -> dict[str, Any]:
    return {
        "coordinates": [
            _encode_array(axis.values[rows] - origin, "<f8")
            for axis, origin in zip(view.axes, origins, strict=True)
        ],
        "labels": _encode_array(labels[rows], "<i4"),
        "rows": _encode_array(rows, "<u4"),
    }


def _encode_array(values: NDArray[Any], dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _format_color(rgb: NDArray[Any]) -> str:
    return f"#{bytes(rgb.tolist()).hex()}"
