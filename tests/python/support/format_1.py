"""The cases stored in tests/python/result/format_1, and the script that stored them.

Each file is a pickle of `{"model": ..., "expected": get_outputs(model, case)}`, written by calling
`write_fixtures` under commit 9ded1dd. Later versions must not regenerate the files.
"""

import pickle
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist

import gridscan

DIRECTORY = Path(__file__).parents[1] / "result" / "format_1"

# Three clusters of 14 rows and 6 outliers, from integer arithmetic that no library version changes.
INDEX = np.arange(48)
X = np.c_[INDEX * 7 % 11, INDEX * 5 % 13, INDEX * 3 % 7] / 4 + 6 * (INDEX % 3)[:, None] + 1
X[42:] += 9 * np.c_[INDEX[:6], -INDEX[:6] / 8, INDEX[:6] % 2] + 3
Y = np.vstack([X[::2] + 0.25, X[1::2]])
KEYS = np.array(["van", "bus"])[INDEX // 3 % 2]


class Case(NamedTuple):
    """`convert` maps X and Y to the input of the clustering and of `predict`."""

    eps: float
    options: dict[str, Any] = {}  # noqa: RUF012
    convert: Any = np.array
    is_estimator: bool = False


def compute_scaled_distance(a, b, scale):
    return scale * abs(a - b).sum()


def to_timestamp_frame(rows):
    return pd.DataFrame({"t": 2**60 + (rows[:, 0] * 4).astype(np.int64), "y": rows[:, 1]})


def to_geo_frame(rows, columns):
    return pd.DataFrame(rows[:, :2], columns=columns)


def insert_nan(rows):
    return np.where((INDEX % 9 == 4)[:, None] & [True, False, False], np.nan, rows)


def to_sparse_graph(rows):
    distances = cdist(rows, X)
    return sparse.csr_matrix(np.where(distances < 3, distances + 0.01, 0))


CASES = {
    "euclidean": Case(1.3),
    "float32": Case(1.3, {"algorithm": "tree", "n_jobs": 1}, partial(np.array, dtype="f4")),
    "manhattan_nearest": Case(2, {"metric": "l1", "border": "nearest"}),
    "chebyshev_noise": Case(1, {"metric": "chebyshev", "border": "noise"}),
    "minkowski": Case(1.2, {"metric": "minkowski", "p": 3}),
    "cosine": Case(0.003, {"metric": "cosine"}),
    "haversine": Case(0.02, {"metric": "haversine"}, lambda rows: np.radians(rows[:, :2])),
    "geo": Case(1.2e5, {"metric": "geo"}, partial(to_geo_frame, columns=["lat", "lon"])),
    "geo_lon_first": Case(1.2e5, {"metric": "geo"}, partial(to_geo_frame, columns=["lon", "lat"])),
    "geo_x_y": Case(1.2e5, {"metric": "geo"}, partial(to_geo_frame, columns=["x", "y"])),
    "weights": Case(1.3, {"sample_weight": INDEX % 4 - 0.5}),
    "text_groups": Case(2, {"groups": KEYS}),
    "tuple_groups": Case(2, {"groups": [(key, 1) for key in KEYS.tolist()]}),
    "date_groups": Case(2, {"groups": (INDEX // 3 % 2).astype("M8[D]")}),
    "shift": Case(3, {}, to_timestamp_frame),
    "min_cluster_size": Case(1.3, {"min_cluster_size": 9}),
    "missing": Case(1.5, {"missing": "noise"}, insert_nan),
    "sparse": Case(1.3, {}, sparse.csr_matrix),
    "sparse_cosine": Case(0.003, {"metric": "cosine"}, sparse.csr_array),
    "precomputed": Case(1.3, {"metric": "precomputed"}, lambda rows: cdist(rows, X)),
    "precomputed_groups": Case(2, {"metric": "precomputed", "groups": KEYS}, to_sparse_graph),
    "mahalanobis": Case(1, {"metric": "mahalanobis"}),
    "seuclidean": Case(0.25, {"metric": "seuclidean"}),
    "correlation": Case(0.05, {"metric": "correlation"}),
    "hamming_shift": Case(0.4, {"metric": "hamming"}, lambda rows: to_timestamp_frame(rows // 3)),
    "jaccard": Case(0.2, {"metric": "jaccard"}, lambda rows: rows % 2 < 1),
    "nan_euclidean": Case(1.3, {"metric": "nan_euclidean"}, insert_nan),
    "weighted_minkowski": Case(1.3, {"metric": "minkowski", "metric_params": {"w": [1, 2, 0.5]}}),
    "callable": Case(4, {"metric": compute_scaled_distance, "metric_params": {"scale": 2}}),
    "estimator": Case(1.3, is_estimator=True),
    "estimator_frame": Case(1.3, {"metric": "l1"}, partial(to_geo_frame, columns=["a", "b"]), True),
    "estimator_integers": Case(5, {}, lambda rows: (rows * 4).astype("i2"), True),
    "estimator_sparse": Case(1.3, {}, sparse.csr_matrix, True),
    "estimator_precomputed": Case(1.3, {"metric": "precomputed"}, partial(cdist, XB=X), True),
}


def get_outputs(model, case):
    """Everything that a loaded `model` returns, as plain arrays."""
    new_rows = case.convert(Y)
    if case.is_estimator:
        components = model.components_
        return {
            "labels": model.labels_,
            "core_indices": model.core_sample_indices_,
            "components": components.toarray() if sparse.issparse(components) else components,
            "predict": model.predict(new_rows),
        }
    return {
        "labels": model.labels,
        "is_core": model.is_core,
        "predict": model.predict(new_rows, case.options.get("groups")),
        "summary": model.summary(),
        "repr": repr(model),
    }


def write_fixtures():
    for name, case in CASES.items():
        if case.is_estimator:
            model = gridscan.DBSCAN(case.eps, min_samples=4, **case.options).fit(case.convert(X))
        else:
            model = gridscan.cluster(case.convert(X), case.eps, 4, **case.options)
        stored = {"model": model, "expected": get_outputs(model, case)}
        (DIRECTORY / f"{name}.pickle").write_bytes(pickle.dumps(stored, protocol=4))
