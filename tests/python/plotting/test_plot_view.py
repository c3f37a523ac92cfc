"""The view of `Clustering.plot`: its columns, selection, limits and annotations."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Annotation

import gridscan

pytestmark = pytest.mark.filterwarnings("error")
SIZES = [300, 500, 200]


@pytest.fixture
def frame():
    centers = np.repeat([[0, 0, 0], [20, 0, 5], [0, 20, 10]], SIZES, axis=0)
    return pd.DataFrame(np.random.default_rng(0).normal(centers), columns=["east", "north", "up"])


def render(result, **options):
    ax = result.plot(Figure(layout="constrained").subplots(), **options)
    ax.figure.draw_without_rendering()
    return ax


def get_points(ax, kinds=("_core", "_border", "_noise", "_unselected")):
    lines = [line for line in ax.lines if line.get_label() in kinds]
    return {tuple(point) for line in lines for point in line.get_xydata()}


def get_callouts(ax):
    return [text for text in ax.texts if isinstance(text, Annotation)]


def get_note(ax):
    (note,) = (text for text in ax.texts if not isinstance(text, Annotation))
    return note.get_text()


@pytest.mark.parametrize("columns", [("up", "east"), [2, 0], [-1, "east"], np.array([2, 0])])
def test_columns_select_axes_by_name_or_index(frame, columns):
    ax = render(gridscan.cluster(frame, 1), columns=columns)
    assert get_points(ax) == set(zip(frame.up, frame.east, strict=True))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("up", "east")


def test_columns_of_array_have_summary_names(frame):
    ax = render(gridscan.cluster(frame.to_numpy(), 1), columns=("x2", "x1"))
    assert get_points(ax) == set(zip(frame.up, frame.north, strict=True))


@pytest.mark.parametrize("columns", [None, (0, 1), ("lng", "lat"), ("longitude", "latitude")])
def test_column_indices_follow_input_with_longitude_first(columns):
    frame = pd.DataFrame({"lng": [5.0, 6.0], "lat": [59.0, 61.0]})
    ax = render(gridscan.cluster(frame, 1, metric="geo"), columns=columns)
    assert get_points(ax) == {(5, 59), (6, 61)}
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lng (°)", "lat (°)")
    assert ax.get_aspect() == pytest.approx(2)


@pytest.mark.parametrize(
    ("argument", "value", "error", "message"),
    [
        ("columns", "up", TypeError, "a sequence of 2 columns"),
        ("columns", 2, TypeError, "a sequence of 2 columns"),
        ("columns", [0, 1.5], TypeError, "names or indices"),
        ("columns", [0, 1, 2], ValueError, "2 columns, got 3"),
        ("columns", [0, 3], ValueError, "index 3, but the column count is 3"),
        ("columns", [0, "z"], ValueError, "'z', which is not one of 'east', 'north', 'up'"),
        ("clusters", [3], ValueError, r"range\(3\), got 3"),
        ("clusters", -1, ValueError, "got -1"),
        ("clusters", [True, False, True], TypeError, "integer labels"),
        ("clusters", "0", TypeError, "integer labels"),
    ],
)
def test_invalid_argument_is_named(frame, argument, value, error, message):
    with pytest.raises(error, match=message) as raised:
        gridscan.cluster(frame, 2).plot(**{argument: value})
    assert raised.value.argument == argument


@pytest.mark.parametrize("clusters", [1, [1], np.array([1, 1])])
def test_selected_clusters_are_colored_and_fill_view(frame, clusters):
    result = gridscan.cluster(frame, 3)
    ax = render(result, columns=(0, 1), clusters=clusters)
    members = frame.to_numpy()[result.labels == 1, :2]
    assert get_points(ax, ("_core", "_border")) == set(map(tuple, members))
    assert len(get_points(ax, ("_unselected",))) == 500
    assert all(ax.viewLim.contains(*point) for point in members)
    assert get_note(ax) == "500 rows outside the view"
    assert [callout.get_text() for callout in get_callouts(ax)] == ["#1 (500)"]
    (cores,) = (line for line in ax.lines if line.get_label() == "_core")
    assert cores.get_color() == pytest.approx(result.colours()[1] / 255)


@pytest.mark.parametrize(
    ("time", "eps_time", "title", "expected"),
    [
        (np.array(["1970-01-02", "1970-01-05", "NaT"], "M8[D]"), "1h", "time", [1, 4]),
        (pd.to_datetime([0, 12, None], unit="h", utc=True), "1h", "time (UTC)", [0, 0.5]),
        (np.array(["0250", "1970", "NaT"], "M8[s]"), "1h", "time (year)", [250, 1970]),
        (np.array([1, 3, "NaT"], "m8[m]"), "1h", "time (s)", [60, 180]),
        ([5, 7, np.nan], 1, "time", [5, 7]),
    ],
)
def test_time_is_an_axis(time, eps_time, title, expected):
    result = gridscan.cluster([0, 1, 2], 1, 1, time=time, eps_time=eps_time, missing="noise")
    ax = render(result, columns=("time", 0))
    assert sorted(x for x, _ in get_points(ax)) == pytest.approx(expected, abs=0.01)
    assert (ax.get_xlabel(), ax.get_aspect()) == (title, "auto")


def test_date_axis_has_calendar_ticks():
    time = np.array(["2001-01-01", "2005-01-01"], "M8[s]")
    ax = render(gridscan.cluster([0, 1], 1, 1, time=time, eps_time="1h"), columns=("time", 0))
    assert "2003" in [label.get_text() for label in ax.get_xticklabels()]


def test_consecutive_visits_to_one_location_differ_in_color():
    time = np.arange(400) // 4 * 100 + np.arange(400) % 4
    X = np.random.default_rng(0).random((400, 2))
    colors = gridscan.cluster(X, 2, 2, time=time, eps_time=1).colours()[:-1]
    assert len(colors) == 100
    assert np.mean(np.diff(colors, axis=0).any(axis=1)) > 0.97  # 0.9 by chance


def test_periodic_coordinates_are_reduced_to_box():
    result = gridscan.cluster([[-1, -1], [21, 21]], 1, boxsize=[10, 0])
    assert get_points(render(result)) == {(9, -1), (1, 21)}


def test_empty_selection_draws_all_rows_in_grey(frame):
    ax = render(gridscan.cluster(frame, 3), clusters=[])
    assert (len(get_points(ax, ("_unselected",))), get_note(ax)) == (len(frame), "")


@pytest.mark.parametrize("columns", [None, (0, 1)])
@pytest.mark.parametrize(
    "outliers",
    [[[1e6, 0, 0], [0, -1e5, 0], [5e3, 5e3, 1e9]], [[-9999, -9999, -9999]] * 6],
    ids=["noise", "cluster"],
)
def test_far_outliers_are_counted_and_do_not_change_view(frame, outliers, columns):
    expected = render(gridscan.cluster(frame.to_numpy(), 1), columns=columns)
    ax = render(gridscan.cluster(np.vstack([frame, outliers]), 1), columns=columns)
    assert ax.viewLim.size == pytest.approx(expected.viewLim.size, rel=0.1)
    assert get_note(ax) == f"{len(outliers)} rows outside the view"
    assert get_note(expected) == ""


def test_outside_count_follows_limits(frame):
    ax = render(gridscan.cluster(frame, 1), columns=(0, 1))
    ax.set_xlim(10, -10)
    assert get_note(ax) == "500 rows outside the view"


def test_noise_around_one_small_cluster_is_in_view():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(0, 0.01, (100, 2)), rng.uniform(-100, 100, (400, 2))])
    assert get_note(render(gridscan.cluster(X, 0.1))) == ""


def test_axes_of_very_different_spans_are_scaled_separately(frame):
    assert render(gridscan.cluster(frame * [1000, 1, 1], 1), columns=(0, 1)).get_aspect() == "auto"


def test_largest_clusters_have_distinct_colors_and_disjoint_callouts():
    rng = np.random.default_rng(0)
    groups = np.arange(30).repeat(np.arange(30) + 10)
    X = rng.normal(rng.random((30, 2))[groups], 0.005)
    result = gridscan.cluster(X, 1, groups=groups)
    callouts = get_callouts(render(result))
    labels = range(29, 21, -1)
    assert [callout.get_text() for callout in callouts] == [
        f"#{label} ({label + 10})" for label in labels
    ]
    for label, callout in zip(labels, callouts, strict=True):
        assert list(callout.xy) in X[groups == label].tolist()
    boxes = [callout.get_bbox_patch().get_window_extent() for callout in callouts]
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
    assert len(np.unique(result.colours()[20:30], axis=0)) == 10


@pytest.mark.parametrize("x_limits", [None, (1, 0)])
def test_large_plot_covers_same_pixels_as_drawing_every_point(x_limits):
    X = np.random.default_rng(0).normal(size=(60_000, 2))
    ax = gridscan.cluster(X, 0.05, 10).plot(Figure(figsize=(3, 3)).subplots())
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    ax.set_xlim(x_limits)

    def get_covered_pixels():
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())[..., :3].min(axis=2) < 250

    actual = get_covered_pixels()
    for line in list(ax.lines):
        replacement = Line2D(*line.get_xydata().T)
        replacement.update_from(line)
        line.remove()
        ax.add_artist(replacement)
    expected = get_covered_pixels()
    assert np.count_nonzero(actual != expected) < 0.03 * np.count_nonzero(expected)


@pytest.mark.parametrize("file_format", ["svg", "pdf"])
def test_large_plot_is_rasterized_in_vector_formats(file_format):
    X = np.random.default_rng(0).normal(size=(60_000, 2))
    file = io.BytesIO()
    render(gridscan.cluster(X, 0.05, 10)).figure.savefig(file, format=file_format)
    assert len(file.getvalue()) < 300_000
    assert b"image" in file.getvalue().lower()


def test_small_clusters_are_drawn_over_large_ones(frame):
    ax = render(gridscan.cluster(frame, 3))
    sizes = [len(line.get_xdata()) for line in ax.lines if line.get_label() == "_core"]
    assert sizes == [500, 300, 200]
