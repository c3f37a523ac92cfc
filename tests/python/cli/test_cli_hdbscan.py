"""The command `hdbscan`, and the report of the command `eps`."""

import re
from pathlib import Path

import geopandas
import laspy
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import gridscan
from support.cli import run_fixture  # noqa: F401

CENTERS = np.repeat([[8, 8], [14, 8], [40, 40]], 60, axis=0)
POINTS = np.random.default_rng(0).normal(CENTERS, np.repeat([1, 1, 5], 60)[:, None]).round(2)
FRAME = pd.DataFrame(POINTS, columns=["x", "y"])
CONTENT = FRAME.assign(g=np.arange(180) % 2, w=np.arange(180) % 3, t=range(180)).to_csv(index=False)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--min-cluster-size 20", {"min_cluster_size": 20}),
        ("--min-samples 2", {"min_samples": 2}),
        ("--cluster-selection-method leaf", {"cluster_selection_method": "leaf"}),
        ("--cluster-selection-epsilon 9", {"cluster_selection_epsilon": 9}),
        ("--max-cluster-size 30", {"max_cluster_size": 30}),
        (
            "--allow-single-cluster --min-cluster-size 100",
            {"allow_single_cluster": True, "min_cluster_size": 100},
        ),
        (
            "--group g --weight w",
            {"groups": np.arange(180) % 2, "sample_weight": np.arange(180) % 3},
        ),
        ("--time t --eps-time 3", {"time": np.arange(180), "eps_time": 3}),
        ("--boxsize 30", {"boxsize": 30}),
    ],
)
def test_flags_reach_cluster_hdbscan(run, flags, options):
    expected = gridscan.cluster_hdbscan(POINTS, **options).labels.tolist()
    assert expected != gridscan.cluster_hdbscan(POINTS).labels.tolist()
    assert run(f"hdbscan t.csv --columns x,y {flags}", CONTENT).labels == expected


@pytest.mark.parametrize("extension", ["parquet", "feather", "xlsx", "npy", "las", "gpkg", "png"])
def test_binary_input_formats(run, extension):
    path, X, metric = f"t.{extension}", POINTS, "euclidean"
    match extension:
        case "xlsx":
            FRAME.to_excel(path, index=False)
        case "npy":
            np.save(path, POINTS)
        case "las":
            cloud = laspy.create()
            cloud.x, cloud.y = POINTS.T
            cloud.write(path)
        case "gpkg":
            geopandas.GeoSeries.from_xy(*POINTS.T, crs=4326).to_file(path)
            X, metric = POINTS[:, ::-1], "geo"
        case "png":
            pixels = np.full((64, 64), 255, np.uint8)
            pixels[*POINTS.T.astype(int)] = 0
            Image.fromarray(pixels).save(path)
            X = gridscan.image_points(pixels)
        case _:
            getattr(FRAME, f"to_{extension}")(path)
    expected = gridscan.cluster_hdbscan(X, 9, metric=metric).labels.tolist()
    assert run(f"hdbscan {path} --min-cluster-size 9 --labels-only").labels == expected
    assert run(f"hdbscan {path} -o out.{extension}").status == 0


def test_scores_summary_plots_and_report(run):
    flags = "--scores s.parquet --summary c.csv --plot p.svg --plot-tree tree.svg --where 't > 0'"
    result = run(f"hdbscan t.csv --columns x,y --min-cluster-size 20 {flags}", CONTENT)
    expected = gridscan.cluster_hdbscan(POINTS[1:], 20)
    assert f"{expected.n_clusters} clusters of 180 points at min-cluster-size 20" in result.err
    columns = [expected.labels, expected.probabilities, expected.outlier_scores]
    assert_array_equal(pd.read_parquet("s.parquet"), [(-1, 0, np.nan), *np.transpose(columns)])
    assert_array_equal(pd.read_csv("c.csv")["size"], expected.summary()["size"])
    assert "<svg" in Path("p.svg").read_text()
    assert f"{expected.n_clusters} selected" in Path("tree.svg").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--eps 1", "unrecognized arguments"),
        ("--cluster-selection-epsilon nan", "must be a number from 0"),
        ("--scores s.gpkg", "--scores is a table"),
        ("--scores t.csv", "is the input"),
        ("--plot-tree p.html", "--plot-tree is an image"),
    ],
)
def test_invalid_flag_modifies_no_file(run, flags, message):
    assert message in run(f"hdbscan t.csv --columns x,y {flags}", CONTENT).error_line
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"t.csv": CONTENT}


def test_eps_reports_clusters_and_noise_around_suggestion(run):
    result = run("eps t.csv --columns x,y", CONTENT)
    lines = re.findall(r"At (\S+) x .*: (\d+) clusters?, \d+ noise \((\S+)\)", result.err)
    assert [float(factor) for factor, _, _ in lines] == [0.8, 0.9, 1, 1.1, 1.25]
    for factor, count, noise in lines:
        expected = gridscan.cluster(POINTS, float(result.out) * float(factor))
        assert (int(count), noise) == (expected.n_clusters, f"{np.mean(expected == -1):.1%}")
