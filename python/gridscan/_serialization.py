"""The pickle format: a dict of numpy arrays and builtin values, independent of private classes.

Format 2 adds the keys "is_swapped", "geometry", "times" and "boxsize", and lets "X" hold integers.
Hierarchies and HDBSCAN results, which are new in it, add their own arrays.
Format 3 adds "rounding_error", "units", the area in "geometry", and HDBSCAN's "selection" and
"stabilities".
Every earlier format must always load.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from gridscan._backends import create_backend
from gridscan._backends.precomputed import PrecomputedBackend
from gridscan._backends.protocol import Backend
from gridscan._dataset import Clusters, Dataset
from gridscan._geo import GeometrySource
from gridscan._optional import import_optional
from gridscan._types import Labels, Mask
from gridscan._validation.attributes import Attributes
from gridscan._validation.containers import is_sparse
from gridscan._validation.durations import TimeWindow
from gridscan._validation.groups import Groups
from gridscan._validation.parameters import Settings
from gridscan._validation.time_columns import TimeColumn, TimeZone
from gridscan._validation.times import Times

FORMAT_VERSION = 3
_COARSE_SHIFT_STEP = 2**32

type State = dict[str, Any]


def validate_format_version(version: int) -> None:
    """Reject a state in a format newer than `FORMAT_VERSION`."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"this was pickled by a newer gridscan, in format {version}, and this version reads "
            f"formats up to {FORMAT_VERSION}: upgrade gridscan"
        )


def serialize_dataset(dataset: Dataset, settings: Settings) -> State:
    """The part of the state that results and hierarchies share."""
    X, metric, metric_params = dataset.backend.export_state()
    points, (weights, groups, skip_missing, times, _) = dataset.backend.points, dataset.attributes
    return {
        "version": FORMAT_VERSION,
        "X": _pack_csr(X) if is_sparse(X) else X,  # for precomputed distances, the row count
        "metric": metric,
        "metric_params": metric_params,
        "names": points and points.names,
        "shift": points and points.shift,
        "rounding_error": points and points.rounding_error,
        "units": points and points.units,
        "is_swapped": points and points.is_swapped,
        "geometry": points and points.geometry and tuple(points.geometry),
        "sample_weight": weights,
        "group_codes": groups and groups.ids,
        "group_keys": groups and groups.keys,
        "times": times and _pack_times(times),
        "boxsize": dataset.backend.periods,
        "missing": "noise" if skip_missing else "raise",
        "eps": settings.eps,
        "min_samples": settings.min_samples,
        "algorithm": settings.algorithm,
        "border": settings.border,
        "n_jobs": settings.n_jobs,
    }


def serialize_result(
    dataset: Dataset,
    settings: Settings,
    min_cluster_size: int,
    unfiltered: tuple[Labels, Mask],
    public: tuple[Labels, Mask],
) -> State:
    """The state of a result, with its labels and core mask before and after `min_cluster_size`."""
    return serialize_dataset(dataset, settings) | {
        "min_cluster_size": min_cluster_size,
        "found_labels": unfiltered[0],
        "found_cores": unfiltered[1],
        "labels": public[0],
        "is_core": public[1],
    }


def deserialize_dataset(state: State) -> tuple[Dataset, Settings]:
    """The inverse of `serialize_dataset`."""
    validate_format_version(state["version"])
    weights, ids = state["sample_weight"], state["group_codes"]
    attributes = Attributes(
        None if weights is None else weights.astype(np.float64),
        None if ids is None else Groups(ids.astype(np.uint32), state["group_keys"]),
        state["missing"] == "noise",
        _unpack_times(state["times"]) if state.get("times") else None,
    )
    dataset = Dataset(_restore_backend(state, attributes.skip_missing), attributes)
    settings = Settings(
        state["eps"], state["min_samples"], state["algorithm"], state["border"], state["n_jobs"]
    )
    return dataset, settings


def deserialize_result(
    state: State,
) -> tuple[tuple[Dataset, Settings, Clusters, int], tuple[Labels, Mask]]:
    """The arguments of `Clustering`, and its public labels and core mask."""
    dataset, settings = deserialize_dataset(state)
    labels = state["found_labels"].astype(np.int64)
    clusters = labels, state["found_cores"], int(labels.max(initial=-1)) + 1
    public = state["labels"], state["is_core"]
    return (dataset, settings, clusters, state["min_cluster_size"]), public


def select_cores(state: State) -> State:
    """The state of a result without groups or times, reduced to the cores that `predict` needs."""
    X, shift, is_core = state["X"], state["shift"], state["found_cores"]
    if isinstance(X, int):
        return state | {"sample_weight": None}
    rows: Any = _pack_csr(_unpack_csr(X)[is_core]) if isinstance(X, dict) else X[is_core]
    # A shift is the minimum of its column, which may be the value of a non-core.
    if shift and not len(rows):
        shift = [value - value % _COARSE_SHIFT_STEP for value in shift]
    elif shift and rows.dtype.kind == "f":
        offsets = np.floor(rows.min(axis=0)) * np.array(shift, bool)
        rows, shift = rows - offsets, [a + int(b) for a, b in zip(shift, offsets, strict=True)]
    else:
        shift = None
    per_row = {
        key: state[key][is_core] for key in ("found_labels", "found_cores", "labels", "is_core")
    }
    if geometry := state["geometry"]:
        source = GeometrySource(*geometry)
        per_row["geometry"] = tuple(source._replace(xy=source.xy[is_core]))
    return state | per_row | {"X": rows, "shift": shift, "sample_weight": None}


def _restore_backend(state: State, skip_missing: bool) -> Backend:
    X = state["X"]
    if isinstance(X, int):
        return PrecomputedBackend(None, X, skip_missing)
    X = _unpack_csr(X) if isinstance(X, dict) else X
    backend = create_backend(X, state["metric"], None, state["metric_params"], skip_missing)
    backend.periods = state.get("boxsize")
    if backend.points is not None:
        geometry = state.get("geometry")
        backend.points = backend.points._replace(
            names=state["names"],
            shift=state["shift"] or backend.points.shift,
            rounding_error=state.get("rounding_error", 0.0),
            units=state.get("units"),
            is_swapped=state.get("is_swapped", False),
            geometry=geometry and GeometrySource(*geometry),
        )
    return backend


def _pack_times(times: Times) -> State:
    (values, is_missing, zone), (length, is_duration) = times
    return {
        "values": values,
        "missing_rows": np.flatnonzero(is_missing),
        "zone": zone and tuple(zone),
        "eps_time": length if isinstance(length, float) else length.as_integer_ratio(),
        "is_duration": is_duration,
    }


def _unpack_times(state: State) -> Times:
    values, zone, length = state["values"], state["zone"], state["eps_time"]
    is_missing = np.zeros(len(values), bool)
    is_missing[state["missing_rows"]] = True
    values = values.astype(values.dtype.newbyteorder("="))
    return Times(
        TimeColumn(values, is_missing, zone and TimeZone(*zone)),
        TimeWindow(
            length if isinstance(length, float) else Fraction(*length), state["is_duration"]
        ),
    )


def _pack_csr(rows: Any) -> State:
    return {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr, "shape": rows.shape}


def _unpack_csr(state: State) -> Any:
    csr_matrix = import_optional("scipy.sparse", "sklearn").csr_matrix
    return csr_matrix((state["data"], state["indices"], state["indptr"]), state["shape"])
