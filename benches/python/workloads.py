"""A picklable description of one call, and gridscan's implementation of it.

gridscan is imported inside the functions, because the baselines' interpreter does not have it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from timing import Call

type Points = NDArray[Any]

EARTH_RADIUS_KM = 6371.0088


class Workload(NamedTuple):
    X: Any
    eps: float  # unused where eps is not a parameter of the task
    min_samples: int
    options: dict[str, Any]
    task: str = "cluster"
    equivalent: Workload | None = None  # the form for the baselines, where it differs

    def add_options(self, **options: Any) -> Workload:
        return self._replace(options=self.options | options)


class Case(NamedTuple):
    """One row of a results table."""

    group: str
    name: str
    build_workload: Callable[[], Workload]
    frontend: Any = None  # a `frontends.Frontend`, unless the workload is passed as it is


def prepare_gridscan(workload: Workload) -> Call:
    import gridscan

    X, eps, min_samples, options, task, _ = workload
    options = dict(options)
    fitted = options.pop("fitted", X)  # for predict, whose new rows are X
    cluster = partial(gridscan.cluster, fitted, eps, min_samples, **options)
    match task:
        case "cluster":
            return cluster
        case "cluster_geo":
            del options["metric"]
            lat, lon = np.degrees(X).T.copy()
            options |= {"eps_m": 1e3 * EARTH_RADIUS_KM * eps, "min_samples": min_samples}
            return partial(gridscan.cluster_geo, lat=lat, lon=lon, **options)
        case "DBSCAN":
            sample_weight = options.pop("sample_weight", None)
            model = gridscan.DBSCAN(eps, min_samples=min_samples, **options)
            return partial(model.fit, X, sample_weight=sample_weight)
        case "HDBSCAN":
            params = {"p": options.pop("p")} if "p" in options else None
            return partial(gridscan.HDBSCAN(min_samples, metric_params=params, **options).fit, X)
        case "compat_hdbscan":
            from gridscan.compat import hdbscan

            return partial(hdbscan.HDBSCAN(min_samples, min_samples - 1, **options).fit, X)
        case "find_duplicates":
            return partial(gridscan.find_duplicates, X, eps, **options)
        case "find_nearest":
            return partial(gridscan.find_nearest, X, options.pop("reference"), eps, **options)
        case "predict":
            return partial(cluster().predict, X)
        case "predict_hdbscan":
            return partial(gridscan.cluster_hdbscan(fitted, min_samples, **options).predict, X)
        case "summary":
            return cluster().summary
        case "extract_dbscan" | "extract_hdbscan":
            extract = getattr(gridscan.build_hierarchy(X, min_samples, **options), task)
            return partial(extract, eps if task == "extract_dbscan" else min_samples)
        case _:
            return partial(getattr(gridscan, task), X, min_samples, **options)


def extract_output(workload: Workload, result: Any) -> dict[str, Points]:
    """The arrays of gridscan's `result` that `verify_output` checks."""
    import gridscan

    match workload.task:
        case "cluster":
            return {"labels": result.labels, "is_core": result.is_core}
        case "k_distances":
            return {"distances": result}
        case "find_duplicates":
            return {"keep": result.keep}
        case "find_nearest":
            return {"index": result.index, "distance": result.distance}
        case "cluster_hdbscan":
            tree = gridscan.build_hierarchy(workload.X, workload.min_samples, **workload.options)
            return {"labels": result.labels, "levels": tree.to_linkage()[:, 2]}
        case "compat_hdbscan":
            return {
                "labels": result.labels_,
                "levels": result.single_linkage_tree_.to_numpy()[:, 2],
            }
        case _:
            return {}


def limit_gridscan_to_avx2() -> None:
    from gridscan import _native

    if hasattr(_native, "set_simd_level"):
        _native.set_simd_level("avx2")
    # Version 0.1.0, which `regression` can run, counts down from the processor's best level.
    elif not any(_native.step_down_instruction_set(steps) == "avx2" for steps in (0, 1)):
        raise RuntimeError("this processor does not support AVX2")
