"""The cases stored in tests/python/result/format_2, and the script that stored them.

Each file is a pickle of `{"model": ..., "expected": get_outputs(model, case)}`, written by calling
`write_fixtures` under commit 4f98ea1. Later versions must not regenerate the files.
"""

import pickle
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist

import gridscan
from support.format_1 import (
    INDEX,
    KEYS,
    X,
    Y,
    compute_scaled_distance,
    insert_nan,
    to_geo_frame,
    to_timestamp_frame,
)

DIRECTORY = Path(__file__).parents[1] / "result" / "format_2"

MINUTES = INDEX // 24 * 60 + INDEX % 5
DATETIMES = np.datetime64("2026-03-01T08:00", "s") + MINUTES.astype("m8[m]")
PYTHON_DATETIMES = [datetime(2026, 3, 1, tzinfo=UTC) + timedelta(minutes=int(n)) for n in MINUTES]


class Case(NamedTuple):
    """`fit` takes the rows and `options`. `convert` maps X and Y to the rows."""

    fit: Any
    options: dict[str, Any] = {}  # noqa: RUF012
    convert: Any = np.array
    convert_for_fit: Any = None  # if it differs from `convert`


def fit_dbscan(eps):
    return partial(gridscan.cluster, eps=eps, min_samples=4)


def fit_hdbscan(rows, **options):
    return gridscan.cluster_hdbscan(rows, 5, 3, **options)


def fit_hierarchy(rows, **options):
    return gridscan.build_hierarchy(rows, 3, **options)


def fit_dbscan_estimator(rows, **options):
    return gridscan.DBSCAN(**options).fit(rows)


def fit_hdbscan_estimator(rows, **options):
    return gridscan.HDBSCAN(5, 3, **options).fit(rows)


def to_projected_points(rows):
    import geopandas

    return geopandas.GeoSeries.from_xy(rows[:, 1], rows[:, 0], crs=4326).to_crs(3857)


def to_large_integers(rows):
    return 2**60 + (rows * 4).astype(np.int64)


def to_datetimes(rows):
    return (rows * 4).astype(np.int64).astype("M8[s]")


TIMES = {"time": DATETIMES, "eps_time": "10min"}
ZONED_TIMES = pd.Series(DATETIMES).dt.tz_localize("UTC").dt.tz_convert("Europe/Zurich")
ALL_ATTRIBUTES = {"groups": KEYS, "sample_weight": INDEX % 3 + 1, **TIMES}
to_lon_lat_frame = partial(to_geo_frame, columns=["lon", "lat"])
to_distances = partial(cdist, XB=X)

CASES = {
    "euclidean": Case(fit_dbscan(1.3), {"min_cluster_size": 9, "border": "nearest"}),
    "datetimes": Case(fit_dbscan(2), TIMES),
    "zoned_times": Case(fit_dbscan(2), {"time": ZONED_TIMES, "eps_time": "10min"}),
    "python_times": Case(fit_dbscan(2), {"time": PYTHON_DATETIMES, "eps_time": "10min"}),
    "integer_times": Case(fit_dbscan(2), {"time": 2**62 + MINUTES, "eps_time": 10}),
    "missing_float_times": Case(
        fit_dbscan(2),
        {"time": np.where(INDEX == 7, np.nan, MINUTES / 2), "eps_time": 5.5, "missing": "noise"},
    ),
    "all_attributes": Case(fit_dbscan(2), ALL_ATTRIBUTES),
    "box": Case(fit_dbscan(1.3), {"boxsize": [14, 14, 0]}),
    "box_and_times": Case(fit_dbscan(2), {"boxsize": 14, **TIMES}),
    "geo_lon_first": Case(fit_dbscan(1.2e5), {"metric": "geo"}, to_lon_lat_frame),
    "geometry": Case(
        fit_dbscan(1.2e5), {"metric": "geo"}, lambda rows: rows[:, :2], to_projected_points
    ),
    "hamming_large_integers": Case(fit_dbscan(0.7), {"metric": "hamming"}, to_large_integers),
    "hdbscan": Case(fit_hdbscan),
    "hdbscan_leaf": Case(fit_hdbscan, {"cluster_selection_method": "leaf", "metric": "l1"}),
    "hdbscan_all_attributes": Case(fit_hdbscan, ALL_ATTRIBUTES),
    "hdbscan_box": Case(fit_hdbscan, {"boxsize": 20}),
    "hdbscan_missing": Case(fit_hdbscan, {"missing": "noise"}, insert_nan),
    "hdbscan_sparse": Case(fit_hdbscan, {}, sparse.csr_array),
    "hdbscan_precomputed": Case(fit_hdbscan, {"metric": "precomputed"}, to_distances),
    "hdbscan_callable": Case(
        fit_hdbscan, {"metric": compute_scaled_distance, "metric_params": {"scale": 2}}
    ),
    "hierarchy": Case(fit_hierarchy),
    "hierarchy_all_attributes": Case(fit_hierarchy, ALL_ATTRIBUTES),
    "hierarchy_shift": Case(fit_hierarchy, {}, to_timestamp_frame),
    "hierarchy_precomputed": Case(fit_hierarchy, {"metric": "precomputed"}, to_distances),
    "dbscan_estimator": Case(fit_dbscan_estimator, {"eps": 1.3}),
    "dbscan_estimator_shift": Case(fit_dbscan_estimator, {"eps": 3}, to_timestamp_frame),
    "dbscan_estimator_times": Case(fit_dbscan_estimator, {"eps": 6}, to_datetimes),
    "dbscan_estimator_sparse": Case(fit_dbscan_estimator, {"eps": 1.3}, sparse.csr_matrix),
    "dbscan_estimator_no_cores": Case(fit_dbscan_estimator, {"eps": 0.01}),
    "hdbscan_estimator": Case(fit_hdbscan_estimator, {"store_centers": "both"}),
    "hdbscan_estimator_missing": Case(fit_hdbscan_estimator, {}, insert_nan),
    "hdbscan_estimator_frame": Case(fit_hdbscan_estimator, {"metric": "geo"}, to_lon_lat_frame),
}


def get_result_outputs(result, case):
    query_options = {name: case.options.get(name) for name in ("groups", "time")}
    summary = {
        name: column if isinstance(column, np.ndarray) else list(map(str, column))
        for name, column in result.summary().items()
        if name != "stability"  # added after format 2
    }
    arrays = ("labels", "is_core", "probabilities", "outlier_scores")
    return {name: getattr(result, name) for name in arrays if hasattr(result, name)} | {
        "predict": result.predict(case.convert(Y), **query_options),
        "summary": summary,
        "repr": repr(result),
    }


def get_estimator_outputs(estimator, case):
    names = ["labels_", "core_sample_indices_", "components_", "probabilities_", "outlier_scores_"]
    names += ["centroids_", "medoids_", "n_features_in_", "feature_names_in_"]
    outputs = {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}
    if sparse.issparse(outputs.get("components_")):
        outputs["components_"] = outputs["components_"].toarray()
    if hasattr(estimator, "dbscan_clustering"):
        outputs["dbscan_clustering"] = estimator.dbscan_clustering(1.5)
    return outputs | {"predict": estimator.predict(case.convert(Y))}


def get_outputs(model, case):
    """Everything that a loaded `model` returns, as plain arrays."""
    if isinstance(model, gridscan.Clustering):
        return get_result_outputs(model, case)
    if not isinstance(model, gridscan.Hierarchy):
        return get_estimator_outputs(model, case)
    return {
        "dbscan": get_result_outputs(model.extract_dbscan(2), case),
        "hdbscan": get_result_outputs(model.extract_hdbscan(5), case),
        "linkage": model.to_linkage(),
        "repr": repr(model),
    }


def write_fixtures():
    for name, case in CASES.items():
        model = case.fit((case.convert_for_fit or case.convert)(X), **case.options)
        stored = {"model": model, "expected": get_outputs(model, case)}
        (DIRECTORY / f"{name}.pickle").write_bytes(pickle.dumps(stored, protocol=4))
