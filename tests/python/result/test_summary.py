"""`Clustering.summary`, against plain numpy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gridscan
from support import reference


def generate_blobs(seed, columns):
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(6, columns)) * 10
    return centers[rng.integers(6, size=400)] + rng.normal(size=(400, columns)) * 0.4


@pytest.mark.parametrize("columns", [2, 3, 40])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_summary_matches_numpy_statistics(metric, columns):
    rng = np.random.default_rng(columns)
    X, weights = generate_blobs(columns, columns), rng.random(400) + 0.5
    X[7] = np.nan
    data = {"metric": metric, "sample_weight": weights, "missing": "noise"}
    data["groups"] = groups = rng.choice(["north", "south"], 400)
    eps = np.nanquantile(gridscan.k_distances(X, **data), 0.7)
    result = gridscan.cluster(X, eps, min_cluster_size=8, **data)
    summary = result.summary()

    assert result.n_clusters > 3
    assert {len(column) for column in summary.values()} == {result.n_clusters}
    for cluster, rows in enumerate(result.indices()):
        members = X[rows]
        center = (reference.normalize_rows(members) if metric == "cosine" else members).mean(axis=0)
        nearest = rows[reference.compute_distances([center], members, metric).argmin()]
        expected = {
            "cluster": cluster,
            "group": groups[nearest],
            "size": len(rows),
            "cores": result.is_core[rows].sum(),
            "weight": pytest.approx(weights[rows].sum()),
            "representative": nearest,
            "radius": reference.compute_distances(X[[nearest]], members, metric).max(),
        }
        for axis, values in enumerate(members.T):
            expected[f"x{axis}_mean"] = pytest.approx(values.mean())
            expected |= {f"x{axis}_min": values.min(), f"x{axis}_max": values.max()}
        assert [(name, column[cluster]) for name, column in summary.items()] == [*expected.items()]


@pytest.mark.parametrize("metric", ["geo", "haversine"])
def test_mean_and_bounds_across_date_line(metric):
    unit = np.asarray if metric == "geo" else np.radians
    offsets = np.random.default_rng(0).normal(size=(50, 2)) * 0.1
    lat, lon = (offsets + np.array([-17, 180])).T
    X = unit(np.c_[lat, (lon + 180) % 360 - 180])
    summary = gridscan.cluster(X, 50_000 if metric == "geo" else 0.01, metric=metric).summary()

    x, y, z = reference.to_unit_vectors(np.radians(np.c_[lat, lon])).mean(axis=0)
    center = unit(np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))
    nearest = reference.compute_distances([center], X, metric).argmin()
    assert_allclose(np.r_[summary["lat_mean"], summary["lon_mean"]], center)
    assert_allclose(
        np.r_[summary["lon_min"], summary["lon_max"]], unit([lon.min(), lon.max() - 360])
    )
    assert summary["representative"] == [nearest]
    assert_allclose(summary["radius"], reference.compute_distances(X[[nearest]], X, metric).max())


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("keys", [["a", "a", "b", "b"], [7, 7, 3, 3]])
def test_summary_uses_column_names_and_converts_to_frame(frame, keys):
    X = frame({"east": [0, 1, 8, 9], "north": [5.0, 5, 6, 6]})
    table = frame(gridscan.cluster(X, 1, 2, groups=keys).summary())
    assert table["east_mean"].to_list() == [0.5, 8.5]
    assert table["north_max"].to_list() == [5, 6]
    assert (table["group"] == keys[0]).to_list() == [True, False]
    assert "weight" not in table.columns


def test_duplicate_column_names_get_suffixes():
    summary = gridscan.cluster(pd.DataFrame([[1, 2]], columns=["a", "a"]), 1, 1).summary()
    assert (summary["a_0_mean"], summary["a_1_mean"]) == (1, 2)


@pytest.mark.parametrize("start", [1_700_000_000_000_000_001, -(2**62) - 1, 2**63 + 1, 2**70 + 1])
def test_large_integer_bounds_are_exact(start):
    summary = gridscan.cluster([start + step for step in (0, 1, 2, 10, 11)], 2, 2).summary()
    assert summary["x0_min"].tolist() == [start, start + 10]
    assert summary["x0_max"].tolist() == [start + 2, start + 11]
    assert_allclose(summary["x0_mean"], float(start), rtol=1e-15)
    assert_array_equal(summary["radius"], [1, 1])


@pytest.mark.parametrize("X", [np.empty((0, 2)), [[0, 0], [9, 9]]])
def test_no_clusters_give_empty_columns(X):
    summary = gridscan.cluster(X, 1, 2, groups=np.zeros(len(X), int)).summary()
    assert pd.DataFrame(summary).shape == (0, 12)
