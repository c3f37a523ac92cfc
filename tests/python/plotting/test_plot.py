"""`Clustering.plot`, `plot_eps` and the colours of clusters."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.sparse import csr_array
from scipy.spatial import cKDTree
from scipy.spatial.distance import pdist, squareform

import gridscan
from gridscan._plotting.colors import NOISE_COLOR, PALETTE


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture
def blobs():
    return np.random.default_rng(0).normal(np.repeat([[0, 0], [9, 0], [0, 9]], 100, axis=0))


def get_layers(ax, kind):
    return [line for line in ax.lines if line.get_label() == f"_{kind}"]


def get_drawn_points(ax, kind):
    return np.vstack([line.get_xydata() for line in get_layers(ax, kind)])


def get_group_colors(X, groups):
    """The color of each group, when every group is one cluster."""
    result = gridscan.cluster(X, 1e6, 1, groups=groups)
    return result.colours()[result.labels[np.unique(groups, return_index=True)[1]]]


def to_set(points):
    return set(map(tuple, points))


def test_cores_borders_and_noise_are_separate_layers(ax, blobs):
    result = gridscan.cluster(blobs, 0.5)
    assert result.plot(ax) is ax
    is_noise = result.labels == -1
    kinds = {"core": result.is_core, "noise": is_noise, "border": ~result.is_core & ~is_noise}
    for kind, rows in kinds.items():
        assert to_set(get_drawn_points(ax, kind)) == to_set(blobs[rows]) != set()
    assert get_layers(ax, "noise")[0].get_color() == tuple(np.divide(NOISE_COLOR, 255))
    assert ax.get_aspect() == 1


def test_cluster_has_one_color_with_lighter_borders(ax, blobs):
    result = gridscan.cluster(blobs, 0.5)
    result.plot(ax)
    drawn_clusters = []
    for cores, borders in zip(get_layers(ax, "core"), get_layers(ax, "border"), strict=True):
        assert borders.get_markeredgecolor() == cores.get_markerfacecolor()
        assert sum(borders.get_markerfacecolor()) > sum(cores.get_markerfacecolor()) + 0.5
        drawn_clusters.append(to_set(cores.get_xydata()) | to_set(borders.get_xydata()))
    assert all(to_set(blobs[rows]) in drawn_clusters for rows in result.indices())


@pytest.mark.parametrize(("n_clusters", "size"), [(11, 50), (3000, 5), (3000, 50)])
def test_adjacent_clusters_differ_in_color(n_clusters, size):
    rng = np.random.default_rng(0)
    centers = rng.random((n_clusters, 2))
    groups = rng.permutation(np.arange(n_clusters).repeat(size))
    colors = get_group_colors(rng.normal(centers[groups], 1e-3), groups)
    nearest = cKDTree(centers).query(centers, [2, 3])[1]
    assert np.mean((colors[nearest] == colors[:, None]).all(axis=2)) < 0.005  # 0.1 by chance


def test_adjacent_concentric_rings_differ_in_color():
    labels = np.arange(100).repeat(500)
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, len(labels))
    rings = np.c_[np.cos(angle), np.sin(angle)] * (labels[:, None] + 1)
    assert np.diff(get_group_colors(rings, labels), axis=0).any(axis=1).all()


def test_palette_and_noise_colors_are_distinct():
    assert pdist([*PALETTE, NOISE_COLOR]).min() > 90


def test_many_columns_are_projected_to_principal_plane(ax, blobs):
    tilt = np.linalg.qr(np.random.default_rng(1).normal(size=(10, 2)))[0]
    gridscan.cluster(blobs @ tilt.T + 1e6, eps=100).plot(ax)
    np.testing.assert_allclose(pdist(get_drawn_points(ax, "core")), pdist(blobs), atol=1e-6)
    assert ax.get_xlabel().startswith("first principal axis (")


def test_two_columns_with_most_variance_are_not_projected(ax, blobs):
    frame = pd.DataFrame({"east": blobs[:, 0], "up": blobs[:, 0] / 50, "north": blobs[:, 1]})
    gridscan.cluster(frame, eps=100).plot(ax)
    np.testing.assert_array_equal(get_drawn_points(ax, "core"), blobs)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("east", "north")


def test_cosine_plot_normalizes_rows(ax):
    X = np.vstack([np.eye(3), np.eye(3) * 100])
    gridscan.cluster(X, 2, 1, metric="cosine").plot(ax)
    np.testing.assert_allclose(*np.split(get_drawn_points(ax, "core"), 2), atol=1e-12)


def test_single_column_is_plotted_against_row_index(ax):
    gridscan.cluster([5, 6, 4], 1, 1).plot(ax)
    assert get_drawn_points(ax, "core").tolist() == [[5, 0], [6, 1], [4, 2]]


def test_axis_label_states_shift(ax):
    gridscan.cluster(2**60 + np.arange(3), 1, 1).plot(ax)
    assert ax.get_xlabel() == f"column 0 - {2**60}"


@pytest.mark.parametrize(("metric", "unit"), [("geo", 1), ("haversine", np.pi / 180)])
def test_map_has_true_aspect_and_latitude_on_y_axis(ax, metric, unit):
    coordinates = np.array([[59, -1], [61, 2]]) * unit
    gridscan.cluster(coordinates, 1e7, 1, metric=metric).plot(ax)
    np.testing.assert_array_equal(get_drawn_points(ax, "core"), coordinates[:, ::-1])
    assert ax.get_aspect() == pytest.approx(2)


def test_region_across_date_line_is_contiguous(ax):
    gridscan.cluster_geo(lat=[-17, -17], lon=[179, -179], eps_m=3e5, min_samples=2).plot(ax)
    assert get_drawn_points(ax, "core")[:, 0].tolist() == [179, 181]
    assert ax.xaxis.get_major_formatter()(181) == "\N{MINUS SIGN}179"


def test_column_names_are_not_parsed_as_mathtext(ax, blobs):
    names = [r"$\cost_$", "_in $ or $"]
    gridscan.cluster(pd.DataFrame(blobs, columns=names), 0.5).plot(ax)
    ax.figure.draw_without_rendering()  # which fails if the names are read as mathematics
    assert [ax.get_xlabel(), ax.get_ylabel()] == names


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [1, 2, 5])
@pytest.mark.parametrize("values", [[], [3], [3] * 9, [np.nan], [np.inf, 1, 2], [1, 1e100]])
def test_degenerate_input_draws_all_finite_rows(ax, values, columns):
    X = np.outer(values, np.ones(columns))
    gridscan.cluster(X, 0.5, 2, missing="noise").plot(ax)
    ax.figure.draw_without_rendering()
    points = np.vstack([line.get_xydata() for line in ax.lines])
    assert np.isfinite(points).all(axis=1).sum() == np.isfinite(values).sum()


def test_plot_eps_curves_match_cluster(ax, blobs):
    options = {"min_samples": 4, "metric": "l1", "groups": np.arange(300) % 2}
    assert gridscan.plot_eps(blobs, ax=ax, **options) is ax
    cores, noise, choice = ax.lines
    (clusters,) = ax.figure.axes[1].lines
    assert choice.get_xdata()[0] == gridscan.suggest_eps(blobs, **options)
    for eps, share in cores.get_xydata()[::40]:
        assert share == gridscan.cluster(blobs, eps, **options).is_core.mean()
    for eps, count in clusters.get_xydata()[::40]:
        assert count == gridscan.cluster(blobs, eps, **options).n_clusters
    for eps, share in noise.get_xydata():
        assert share == np.mean(gridscan.cluster(blobs, eps, **options) == -1)
    result = gridscan.cluster(blobs, choice.get_xdata()[0], **options)
    assert f"{result.n_clusters} clusters and {np.mean(result == -1):.1%} noise" in ax.get_title()


@pytest.mark.filterwarnings("error")
def test_plot_eps_range_includes_merge_of_duplicate_sets(ax):
    gridscan.plot_eps(np.repeat([0, 3], 50), ax=ax).figure.draw_without_rendering()
    assert set(ax.figure.axes[1].lines[0].get_ydata()) == {1, 2}


@pytest.mark.parametrize(
    "draw", [gridscan.plot_eps, lambda X, ax=None: gridscan.cluster(X, 1).plot(ax)]
)
class TestBothPlots:
    def test_creates_new_figure_by_default(self, draw, blobs):
        plt.switch_backend("agg")
        assert draw(blobs).figure is not draw(blobs).figure
        plt.close("all")

    def test_rejects_invalid_ax(self, draw, blobs):
        with pytest.raises(TypeError, match=r"ax must be .* got Figure"):
            draw(blobs, ax=Figure())

    def test_import_error_names_extra(self, draw, blobs, monkeypatch):
        monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
        with pytest.raises(ImportError, match=r"\[plot\]"):
            draw(blobs)


def test_matplotlib_is_imported_lazily():
    code = "import sys, gridscan; gridscan.suggest_eps([0, 1, 3], 2); print(*sys.modules)"
    assert "matplotlib" not in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_colours_match_plot(ax):
    X = np.random.default_rng(0).random((2000, 3))
    result = gridscan.cluster(X * [1, 1, 0.01], 0.015, 3)
    assert result.n_clusters > len(PALETTE)
    color_by_point = dict(zip(map(tuple, X[:, :2]), result.colours()[result.labels], strict=True))
    for line in result.plot(ax).lines:
        for point in line.get_xydata():
            assert color_by_point[tuple(point)] / 255 == pytest.approx(line.get_color())


def test_colours_without_coordinates_differ_between_the_largest_clusters():
    positions = np.repeat(np.arange(12), np.arange(1, 13))
    result = gridscan.cluster(abs(positions[:, None] - positions), 0.5, 1, metric="precomputed")
    np.testing.assert_array_equal(result.colours()[11:1:-1], PALETTE)


def test_plot_eps_on_the_globe_has_metres_on_the_x_axis(ax, blobs):
    assert gridscan.plot_eps(blobs, metric="geo", ax=ax).get_xlabel().startswith("eps (m)")


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed"])
def test_coordinates_replace_the_axes(ax, blobs, form):
    data = {"dense": blobs, "sparse": csr_array(blobs), "precomputed": squareform(pdist(blobs))}
    metric = "precomputed" if form == "precomputed" else "euclidean"
    result = gridscan.cluster(data[form], 0.5, metric=metric)
    layout = pd.DataFrame(np.random.default_rng(1).random((300, 2)), columns=["u", "v"])
    omitted_row = result.labels.argmin()
    layout.iloc[omitted_row, 0] = np.nan
    result.plot(ax, coordinates=layout, clusters=range(result.n_clusters))
    is_noise = (result.labels == -1) & (np.arange(300) != omitted_row)
    for kind, is_kind in {"core": result.is_core, "noise": is_noise}.items():
        assert to_set(get_drawn_points(ax, kind)) == to_set(layout.to_numpy()[is_kind])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("u", "v")


def test_coordinates_keep_the_colors_of_the_result(ax):
    X = np.random.default_rng(0).random((40, 2))
    result = gridscan.cluster(X, 1e-6, 1)
    result.plot(ax, coordinates=np.c_[np.arange(40), np.zeros(40)])
    for line in get_layers(ax, "core"):
        colors = result.colours()[line.get_xdata().astype(int)]
        assert to_set(colors / 255) == {line.get_color()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coordinates": np.zeros((2, 2))}, r"shape \(2, 2\), but must have 3 rows and 2 columns"),
        ({"coordinates": np.zeros((3, 3))}, r"shape \(3, 3\)"),
        ({"coordinates": [0, 1, 2]}, r"shape \(3, 1\)"),
        ({"coordinates": [[0, 0], [np.inf, 0], [0, 0]]}, "in row 1, which is clustered"),
        ({"coordinates": np.zeros((3, 2)), "columns": (0, 0)}, "columns and coordinates"),
    ],
)
def test_invalid_coordinates_are_rejected(ax, options, message):
    with pytest.raises(ValueError, match=message):
        gridscan.cluster([0, 1, 9], 1, 2).plot(ax, **options)
