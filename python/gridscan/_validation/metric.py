"""Canonical names for the `metric` argument, and the `p` of the engine's metrics."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from gridscan._errors import Argument, ArgumentValueError
from gridscan._native import METRICS
from gridscan._validation.parameters import validate_positive

_TRANSLATION_INVARIANT_METRICS = frozenset(
    ("euclidean", "manhattan", "chebyshev", "minkowski", "sqeuclidean", "seuclidean")
) | {"mahalanobis", "nan_euclidean", "hamming"}


class Metric(NamedTuple):
    """A canonical metric name, and the exponent of "minkowski"."""

    name: str
    p: float | None = None

    @property
    def is_spherical(self) -> bool:
        """Whether the columns are latitude and longitude."""
        return self.name in ("geo", "haversine")

    @property
    def half_turn(self) -> float:
        """180 degrees in the unit of the angles of a spherical metric."""
        return 180.0 if self.name == "geo" else math.pi

    @property
    def is_translation_invariant(self) -> bool:
        """Whether distances depend only on coordinate differences."""
        return self.name in _TRANSLATION_INVARIANT_METRICS


_METRIC_BY_NAME = {
    **{name: Metric(name) for name in METRICS},
    **dict.fromkeys(("euclid", "l2"), Metric("euclidean")),
    **dict.fromkeys(("cityblock", "l1"), Metric("manhattan")),
    "infinity": Metric("chebyshev"),
}
# The native metrics that have no parameter.
PLAIN_METRICS = {name: metric for name, metric in _METRIC_BY_NAME.items() if name != "minkowski"}
_METRIC_BY_P = {1: Metric("manhattan"), 2: Metric("euclidean"), math.inf: Metric("chebyshev")}


def is_native_metric(metric: object) -> bool:
    """Whether `metric` names a metric that the engine computes."""
    return isinstance(metric, str) and metric.lower() in _METRIC_BY_NAME


def resolve_metric(metric: object, p: float | None, params: Mapping[str, Any] | None) -> Metric:
    """Validate `metric`, `p` and `metric_params` together, for a native metric."""
    name = str(metric).lower()
    if name == "minkowski":
        exponent = resolve_minkowski_p(p, params)
        return _METRIC_BY_P.get(exponent) or Metric(name, exponent)
    if p is not None or params:
        validate_no_metric_options(name, p, params)
    return _METRIC_BY_NAME[name]


def resolve_minkowski_p(p: float | None, params: Mapping[str, Any] | None) -> float:
    """The Minkowski exponent, which either argument may give."""
    other_params = {key: value for key, value in (params or {}).items() if value is not None}
    params_p = other_params.pop("p", None)
    validate_no_metric_options("minkowski", None, other_params)
    if None not in (p, params_p) and p != params_p:
        raise ArgumentValueError(
            t"{Argument('p', p)} contradicts {Argument('metric_params', params)}: give only one"
        )
    exponent = p if params_p is None else params_p
    return 2.0 if exponent is None else validate_positive("p", exponent)


def validate_no_metric_options(
    name: str, p: object, params: Mapping[str, Any] | None = None
) -> None:
    """Reject a `p` or `params` that the metric `name` would ignore."""
    if params:
        raise ArgumentValueError(
            t"{Argument('metric_params', params)} has no effect on metric {name!r}"
        )
    if p is not None:
        raise ArgumentValueError(
            t"{Argument('p', p)} has no effect on metric {name!r}: "
            t"use {Argument('metric', 'minkowski')}"
        )
