"""The text of the page that `write_html` writes."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import gridscan
from gridscan._html import data as data_module
from support.html_page import read_page_data

pytestmark = pytest.mark.filterwarnings("error")
BLOBS = np.random.default_rng(0).normal(np.repeat([[0] * 5, [9] * 5], [60, 40], axis=0))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "page.html"


def write_page(path, result, **options):
    result.write_html(path, **options)
    return read_page_data(path)


def get_policy(path):
    return re.search(r'Security-Policy" content="(.*?)"', path.read_text(encoding="utf-8"))[1]


@pytest.mark.parametrize(
    ("column_count", "columns", "expected"),
    [(2, None, [0, 1]), (3, None, [0, 1, 2]), (3, (2, 0), [2, 0]), (5, (4, "x1", 0), [4, 1, 0])],
)
def test_page_has_coordinates_and_label_of_every_row(path, column_count, columns, expected):
    result = gridscan.cluster(BLOBS[:, :column_count], 1.2)
    data = write_page(path, result, columns=columns)
    assert sorted(data["rows"]) == list(range(len(BLOBS)))
    np.testing.assert_array_equal(data["points"], BLOBS[data["rows"]][:, expected])
    np.testing.assert_array_equal(data["labels"], result.labels[data["rows"]])


def test_summary_has_mean_and_bounds_with_enough_digits(path):
    result = gridscan.cluster([5_000_000.25, 5_000_000.75], 1, 3, sample_weight=[1500, 1500])
    fields = dict(write_page(path, result)["clusters"]["fields"])
    assert fields["x0"] == ["5000000.5 (5000000.25 to 5000000.75)"]
    assert (fields["size"], fields["weight"]) == (["2"], ["3,000"])


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_summary_has_zoned_times_in_utc(path, library):
    time = pd.Series(pd.to_datetime(["2020-01-01 12:00", "2020-01-01 12:05"])).dt.tz_localize("CET")
    time = {"pandas": pd.Series, "polars": pl.Series, "pyarrow": pa.array}[library](time)
    result = gridscan.cluster([0, 1], 1, 2, time=time, eps_time="1h")
    fields = dict(write_page(path, result)["clusters"]["fields"])
    assert (fields["time_min"], fields["duration"]) == (["2020-01-01 11:00:00 UTC"], ["0:05:00"])


def test_group_names_survive_encoding(path):
    names = ["Zürich 東京", "lone \udc80", "</script>\u2028"]
    data = write_page(path, gridscan.cluster([0, 0, 0], 1, 1, groups=np.array(names, object)))
    assert dict(data["clusters"]["fields"])["group"] == names


def test_million_rows_are_sampled_to_under_20_mb(path):
    groups = np.arange(1_000_000) // 10
    X = np.random.default_rng(0).normal(5e6, size=(len(groups), 3))
    X[:, 0] += groups * 100
    time = np.datetime64("2020-01-01", "us") + np.arange(len(X)).astype("m8[us]")
    result = gridscan.cluster(X, 20, 2, groups=groups, time=time, eps_time="1s")
    data = write_page(path, result)
    assert path.stat().st_size < 20e6
    assert len(set(data["rows"])) == 200_000
    assert set(data["clusters"]["labels"]) <= set(data["labels"].tolist())
    notes = " ".join(data["notes"])
    assert "sample of 200,000 of 1,000,000 rows" in notes
    assert "10,000 largest clusters" in notes


def test_three_dimensional_coordinates_far_from_zero_have_an_origin(path):
    X = BLOBS[:, :3] + [5_000_300, 0, 0]
    data = write_page(path, gridscan.cluster(X, 1))
    assert data["axes"][0]["titleMarkup"] == "column 0 - 5,000,300"
    np.testing.assert_allclose(data["points"], BLOBS[data["rows"], :3], atol=1e-8)


def test_outliers_and_missing_rows_are_counted(path):
    X = np.vstack([BLOBS[:, :2], [[-1.797e308, 0], [0, 1e4], [np.nan, 0]]])
    notes = " ".join(write_page(path, gridscan.cluster(X, 1, missing="noise"))["notes"])
    assert "2 rows outside" in notes
    assert "1 row missing or excluded" in notes


@pytest.mark.parametrize("column_count", [1, 2, 3, 5])
@pytest.mark.parametrize("values", [[], [0] * 3, [np.nan], [1e300, 1e300], [1.7e308, -1.7e308]])
def test_degenerate_input_has_all_finite_rows(path, values, column_count):
    result = gridscan.cluster(np.outer(values, np.ones(column_count)), 1, 1, missing="noise")
    assert len(write_page(path, result)["rows"]) == np.isfinite(values).sum()


def test_only_basemap_permits_a_host(path):
    result = gridscan.cluster_geo(lat=[50, 51], lon=[4, 5], eps_m=10)
    assert write_page(path, result)["basemap"] is False
    assert get_policy(path).startswith("default-src 'none';")
    assert "http" not in get_policy(path)
    assert write_page(path, result, basemap=True)["basemap"] is True
    assert "connect-src https://tiles.openfreemap.org" in get_policy(path)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"basemap": True}, ValueError, "basemap needs the axes longitude and latitude"),
        ({"basemap": "no"}, TypeError, "basemap must be True or False"),
        ({"columns": [0, 1, 2, 3]}, ValueError, "2 or 3 columns, got 4"),
    ],
)
def test_invalid_argument_leaves_existing_file(path, options, error, message):
    path.write_text("previous")
    with pytest.raises(error, match=message):
        gridscan.cluster(BLOBS, 1).write_html(path, **options)
    assert path.read_text() == "previous"


def test_precomputed_distances_are_rejected(path):
    with pytest.raises(ValueError, match="dense coordinates"):
        gridscan.cluster(np.zeros((2, 2)), 1, metric="precomputed").write_html(path)


def test_missing_plotly_names_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly.offline", None)
    with pytest.raises(ImportError, match=r"\[html\]"):
        gridscan.cluster(BLOBS, 1).write_html(path)


def test_page_does_not_need_matplotlib(path):
    code = (
        "import sys, gridscan; sys.modules['matplotlib'] = None; "
        "gridscan.cluster([0, 1], 1, 1).write_html(sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)
    assert read_page_data(path)["title"] == "1 cluster in 2 rows"


def test_failed_write_keeps_existing_page(path):
    resource = pytest.importorskip("resource")
    result = gridscan.cluster([0, 1], 1, 2)
    result.write_html(path)
    path.chmod(0o600)
    page, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(page) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            result.write_html(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == page
    result.write_html(path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("axis_count", [2, 3])
@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed", "bits"])
def test_page_draws_coordinates(path, form, axis_count):
    X, metric = {
        "dense": (BLOBS, "euclidean"),
        "sparse": (csr_array(BLOBS), "euclidean"),
        "precomputed": (cdist(BLOBS, BLOBS), "precomputed"),
        "bits": (np.packbits(BLOBS > 4.5, axis=1), "bit_hamming"),
    }[form]
    result = gridscan.cluster_hdbscan(X, 20, metric=metric)
    layout = np.random.default_rng(1).random((100, axis_count)).astype(np.float16)
    data = write_page(path, result, coordinates=layout)
    assert sorted(data["rows"]) == list(range(100))
    np.testing.assert_array_equal(data["points"], layout[data["rows"]])
    assert result.labels[data["clusters"]["representatives"]].tolist() == [0, 1]
    fields = dict(data["clusters"]["fields"])
    assert fields["size"] == ["60", "40"]
    assert "stability" in fields


@pytest.mark.parametrize(
    ("hover", "expected"),
    [
        (["a", None, "x" * 301], {"text": ["a", "", "x" * 300 + "…"]}),
        (np.array([[0.1], [np.nan], [2]], np.float32), {"text": ["0.1", "", "2.0"]}),
        (np.ma.array([1, 2, 3], mask=[0, 1, 0]), {"text": ["1", "", "3"]}),
        (
            np.array(["2020-01-02", "NaT", "1999"], "M8[D]"),
            {"text": ["2020-01-02", "", "1999-01-01"]},
        ),
        (pd.Series([2**60, None, 1], [2, 1, 0], "Int64", "id"), {"id": [str(2**60), "", "1"]}),
        (pd.Series([np.arange(2), [3], pd.NaT]), {"text": ["[0 1]", "[3]", ""]}),
        (pl.Series([1, None, 3]), {"text": ["1", "", "3"]}),
        *(
            (create({"a": ["x", None, "z"], "b": [1, 2, 3]}), {"a": ["x", "", "z"], "b": [*"123"]})
            for create in (pd.DataFrame, pl.DataFrame, pa.table)
        ),
    ],
)
def test_hover_has_the_text_of_each_row(path, hover, expected):
    data = write_page(path, gridscan.cluster([0, 9, 1], 1, 2), hover=hover)
    assert data["hover"] == {name: dict(enumerate(texts)) for name, texts in expected.items()}


def test_hover_has_only_the_sampled_rows(path, monkeypatch):
    monkeypatch.setattr(data_module, "MAX_POINTS", 30)
    data = write_page(path, gridscan.cluster(BLOBS, 3), hover=range(100))
    assert len(data["rows"]) <= 30
    assert data["hover"] == {"text": {row: str(row) for row in data["rows"].tolist()}}


def test_title_replaces_the_counts_which_become_a_note(path):
    data = write_page(path, gridscan.cluster(BLOBS, 3), title="Topics")
    assert (data["title"], data["notes"][0]) == ("Topics", "2 clusters in 100 rows.")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"hover": ["a", "b"]}, ValueError, "hover has shape .* each of the 3 rows"),
        ({"hover": np.zeros((3, 2))}, ValueError, r"hover has shape \(3, 2\)"),
        ({"hover": pd.DataFrame(index=range(3))}, ValueError, "hover has no columns"),
        ({"hover": "abc"}, TypeError, "hover must be a column"),
        ({"hover": {"a": [1, 2, 3]}}, TypeError, "hover must be an array"),
        ({"title": 5}, TypeError, "title must be a str"),
        ({"coordinates": np.zeros((3, 4))}, ValueError, "2 or 3 columns"),
        ({"coordinates": np.zeros((3, 2)), "basemap": True}, ValueError, "basemap .* coordinates"),
    ],
)
def test_invalid_page_option_writes_nothing(path, options, error, message):
    with pytest.raises(error, match=message):
        gridscan.cluster([0, 9, 1], 1, 2).write_html(path, **options)
    assert not path.exists()
