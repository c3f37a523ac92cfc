"""Validation and defaults of `metric_params`, for the SciPy metrics."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._types import Floats
from gridscan._validation.containers import export_tensors
from gridscan._validation.units import validate_no_unit

PARAMS_BY_METRIC = {
    **dict.fromkeys(("braycurtis", "canberra", "correlation", "hamming", "sqeuclidean"), ("w",)),
    **dict.fromkeys(("dice", "jaccard", "rogerstanimoto", "russellrao"), ("w",)),
    **dict.fromkeys(("sokalmichener", "sokalsneath", "yule"), ("w",)),
    "mahalanobis": ("VI", "V"),
    "minkowski": ("p", "w"),
    "nan_euclidean": (),
    "seuclidean": ("V",),
}

_PARAMS = Argument("metric_params")


def convert_metric_params(
    metric: str, given: Mapping[str, Any], column_count: int
) -> dict[str, Any]:
    """A validated copy of the `given` parameters of `metric`."""
    params = {key: value for key, value in given.items() if value is not None}
    for key in params.keys() - PARAMS_BY_METRIC[metric]:
        expected = " and ".join(PARAMS_BY_METRIC[metric]) or "none"
        raise ArgumentValueError(t"{_PARAMS} has {key!r}, but metric {metric!r} takes {expected}")
    shape = (column_count,) * (2 if metric == "mahalanobis" else 1)
    params |= {key: _convert_array(key, params[key], shape) for key in params.keys() - {"p"}}
    if metric == "correlation" and "w" in params and not params["w"].any():
        raise ArgumentValueError(t"{_PARAMS}['w'] must have a positive value")
    return params


def add_default_params(metric: str, params: dict[str, Any], rows: Floats) -> dict[str, Any]:
    """`params`, with the variances or the inverse covariance of `rows` if they are absent."""
    if metric == "mahalanobis":
        return {"VI": params["VI"] if "VI" in params else _invert_covariance(params.get("V"), rows)}
    if metric != "seuclidean":
        return params
    if "V" not in params:
        params = {"V": rows.var(axis=0, ddof=1) if len(rows) > 1 else np.ones(rows.shape[1])}
    if not params["V"].all():
        raise ArgumentValueError(
            t"{Argument('metric', metric)} divides by each column's variance V, which is 0 in "
            t"column {params['V'].argmin()}: drop the column, or give another V in {_PARAMS}"
        )
    return params


def _convert_array(key: str, value: Any, shape: tuple[int, ...]) -> Floats:
    subject = t"{_PARAMS}[{key!r}]"
    validate_no_unit("metric_params", value)
    value = export_tensors(value)
    try:
        if np.asarray(value).dtype.kind in "mM":
            raise TypeError
        array = np.array(value, np.float64, order="C")
    except TypeError, ValueError:
        raise ArgumentTypeError(t"{subject} must hold numbers, got {value!r}") from None
    if array.shape != shape:
        raise ArgumentValueError(
            t"{subject} has shape {array.shape}, but {Argument('X')} needs {shape}"
        )
    if not np.isfinite(array).all() or (array.ndim == 1 and (array < 0).any()):
        expected = "finite and not negative" if array.ndim == 1 else "finite"
        raise ArgumentValueError(t"{subject} must be {expected}, got {value!r}")
    return array


def _invert_covariance(covariance: Floats | None, rows: Floats) -> Floats:
    row_count, width = rows.shape
    if covariance is None:
        if row_count == 0:
            return np.eye(width)
        covariance = (
            np.atleast_2d(np.cov(rows.T)) if row_count > width else np.zeros((width, width))
        )
    scales = np.sqrt(abs(covariance.diagonal()))
    if not scales.all() or np.linalg.matrix_rank(covariance / scales / scales[:, None]) < width:
        raise ArgumentValueError(
            t"{Argument('metric', 'mahalanobis')} inverts the covariance, which is singular: drop "
            t"constant and dependent columns, use more rows, or give VI in {_PARAMS}"
        )
    return np.ascontiguousarray(np.linalg.inv(covariance).T, np.float64)
