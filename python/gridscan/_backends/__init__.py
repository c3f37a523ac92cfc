"""Backends adapt each kind of rows and metric to the engine. `create_backend` selects one.

The rarely used ones are imported on first use, to shorten `import gridscan`.
"""

from collections.abc import Mapping
from typing import Any

from gridscan._backends.bits import BitBackend
from gridscan._backends.native import DenseBackend, SparseBackend
from gridscan._backends.precomputed import PrecomputedBackend, convert_distance_matrix
from gridscan._backends.protocol import Backend
from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._native import METRICS
from gridscan._validation.bits import BIT_HAMMING
from gridscan._validation.boxsize import convert_boxsize, validate_periodic_metric
from gridscan._validation.containers import is_sparse
from gridscan._validation.metric import (
    PLAIN_METRICS,
    Metric,
    is_native_metric,
    resolve_metric,
    resolve_minkowski_p,
    validate_no_metric_options,
)
from gridscan._validation.metric_params import PARAMS_BY_METRIC
from gridscan._validation.points import Points, convert_coordinates, has_engine_layout


def create_backend(
    X: Any,
    metric: object,
    p: float | None,
    params: Mapping[str, Any] | None,
    skip_missing: bool,
    n_jobs: int | None = 1,
) -> Backend:
    """Validate and convert the rows and the metric."""
    # A shortcut, because the general path takes a tenth of a call on 100 rows.
    plain_metric = PLAIN_METRICS.get(metric) if type(metric) is str else None
    if plain_metric and p is None and params is None and has_engine_layout(X):
        return DenseBackend(Points(X), plain_metric, skip_missing)
    if params is not None and not isinstance(params, Mapping):
        raise ArgumentTypeError(
            t"{Argument('metric_params')} must be a dict or None, got {params!r}"
        )
    if params and params.get("w") is not None and str(metric).lower() == "minkowski":
        from gridscan._backends.scipy_metrics import ScipyBackend

        params = {"p": resolve_minkowski_p(p, {**params, "w": None}), "w": params["w"]}
        return ScipyBackend(X, Metric("minkowski"), params, skip_missing)
    if is_native_metric(metric):
        resolved = resolve_metric(metric, p, params)
        if is_sparse(X):
            return SparseBackend(X, resolved, skip_missing)
        points = convert_coordinates(X, resolved, skip_missing, n_jobs=n_jobs)
        return DenseBackend(points, resolved, skip_missing)
    if callable(metric):
        from gridscan._backends.callable_metric import CallableBackend

        validate_no_metric_options("callable", p)
        return CallableBackend(X, metric, dict(params or {}), skip_missing)
    if not isinstance(metric, str):
        raise ArgumentTypeError(
            t"{Argument('metric')} must be a name or a callable, got {metric!r}"
        )

    name = metric.lower()
    if name == "precomputed":
        validate_no_metric_options(name, p, params)
        matrix = convert_distance_matrix("X", X, skip_missing)
        return PrecomputedBackend(matrix, matrix.values.shape[0], skip_missing)
    if name == BIT_HAMMING:
        validate_no_metric_options(name, p, params)
        return BitBackend(X, skip_missing)
    if name not in PARAMS_BY_METRIC:
        known_names = [*METRICS, BIT_HAMMING, "precomputed", *sorted(PARAMS_BY_METRIC)]
        names = ", ".join(dict.fromkeys(known_names))
        raise ArgumentValueError(
            t"unknown {Argument('metric')} {metric!r}: use a callable, or one of {names}"
        )
    from gridscan._backends.reduced import create_reduced_backend
    from gridscan._backends.scipy_metrics import create_scipy_backend

    validate_no_metric_options(name, p)
    arguments = X, Metric(name), params or {}, skip_missing
    return create_reduced_backend(*arguments) or create_scipy_backend(*arguments)


def set_boxsize(backend: Backend, boxsize: Any) -> None:
    """Validate `boxsize`, and make the space of `backend` periodic."""
    validate_periodic_metric(backend.metric.name)
    if type(backend) is not DenseBackend:
        conflict = t"the weights 'w' in {Argument('metric_params')}: scale the columns and the box"
        if backend.points is None:
            conflict = t"a sparse {Argument('X')}: use {Argument('X')}.toarray()"
        raise ArgumentValueError(t"{Argument('boxsize')} cannot be combined with {conflict}")
    column_count = backend.points.values.shape[1] if backend.row_count else None
    backend.periods = convert_boxsize(boxsize, column_count)


def swap_operands(metric: Any) -> Any:
    """`metric`, such that a function gets the query row first and the indexed row second."""
    if not callable(metric):
        return metric
    return lambda indexed_row, query_row, /, **params: metric(query_row, indexed_row, **params)
