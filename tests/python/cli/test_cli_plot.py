"""`--plot`, `--plot-columns` and `--basemap`."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from support.cli import run_fixture  # noqa: F401
from support.html_page import read_page_data

TABLE = "x,y,z\n1,10,50\n2,11,51\n30,40,60\n"
COMMAND = "cluster t.csv --eps 2 --min-samples 2"


@pytest.fixture
def saved_axes(monkeypatch):
    """The Axes of each figure that the command saves."""
    axes = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: axes.extend(figure.axes))
    return axes


@pytest.mark.parametrize(
    ("flags", "names", "first_point"),
    [("", ["x", "y", "z"], [1, 10, 50]), ("--plot-columns Z,1", ["z", "x"], [50, 1])],
)
def test_html_page_has_selected_columns(run, flags, names, first_point):
    assert run(f"{COMMAND} --plot p.HTML {flags}", TABLE).labels == [0, 0, -1]
    data = read_page_data(Path("p.HTML"))
    assert [axis["name"] for axis in data["axes"]] == names
    assert data["points"][data["rows"] == 0].tolist() == [first_point]


def test_image_plot_has_selected_columns(run, saved_axes):
    assert run(f"{COMMAND} --plot p.png --plot-columns z,y", TABLE).status == 0
    assert [(ax.get_xlabel(), ax.get_ylabel()) for ax in saved_axes] == [("z", "y")]


def test_lat_and_lon_select_columns_of_other_names(run, saved_axes):
    run("cluster t.csv --lat y --lon x --eps-m 5 --plot p.png --plot-columns lat,lon", TABLE)
    assert saved_axes[0].dataLim.intervalx.tolist() == [10, 40]


@pytest.mark.parametrize("selector", ["time", "z"])
def test_time_column_is_an_axis(run, saved_axes, selector):
    flags = f"--columns x,y --time z --eps-time 5 --plot p.png --plot-columns {selector},y"
    assert run(f"{COMMAND} {flags}", TABLE).status == 0
    assert saved_axes[0].get_xlabel() == "time"
    assert saved_axes[0].dataLim.intervalx.tolist() == [50, 60]


def test_rows_excluded_by_where_are_not_counted_as_noise(run, saved_axes):
    for path in "p.png", "p.html":
        assert run(f"{COMMAND} --where 'x < 5' --plot {path}", TABLE).labels == [0, 0, -1]
    assert saved_axes[0].get_legend().get_texts()[-1].get_text() == "0 noise"
    assert "Noise, in grey: 0 rows." in read_page_data(Path("p.html"))["notes"]


def test_basemap_flag_reaches_page(run):
    assert run("cluster t.csv --lat y --lon x --eps-m 5 --plot p.html --basemap", TABLE).status == 0
    assert read_page_data(Path("p.html"))["basemap"] is True


def test_y_axis_of_image_input_points_down(run, saved_axes):
    Image.fromarray(255 - 255 * np.eye(8, dtype=np.uint8)).save("t.png")
    for path in "p.png", "p.html":
        assert run(f"cluster t.png --eps 2 --plot {path}").status == 0
    assert saved_axes[0].yaxis_inverted()
    assert read_page_data(Path("p.html"))["invertY"] is True


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        (f"{COMMAND} --plot-columns x,y", "--plot-columns requires --plot"),
        (f"{COMMAND} --plot p.png --plot-columns x,y,z", "2 columns, or 3 for an .html page"),
        (f"{COMMAND} --plot p.png --plot-columns x,w", "there is no column 'w'"),
        (f"{COMMAND} --plot p.png --plot-columns x,time", "--plot-columns has 'time'"),
        (f"{COMMAND} --plot p.png --basemap", "--basemap requires --plot with an .html"),
        (f"{COMMAND} --plot p.html --basemap", "as from --lat and --lon"),
        ("eps t.csv --plot p.html", "the plot of eps is an image"),
    ],
)
def test_invalid_plot_flags_write_no_file(run, command_line, message):
    assert message in run(command_line, TABLE).error_line
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_report_counts_excluded_rows_apart_from_noise(run):
    assert "0 noise (0.0%), 1 excluded." in run(f"{COMMAND} --where 'x < 5'", TABLE).err


def test_eps_shares_omit_excluded_rows(run, saved_axes):
    report = run("eps t.csv --min-samples 2 --where 'x < 5' --plot p.png", TABLE).err
    assert "1 cluster, 0 noise (0.0%), 1 excluded." in report
    assert "and 0.0% noise" in saved_axes[0].get_title()
    assert saved_axes[0].lines[0].get_ydata().max() == 1
