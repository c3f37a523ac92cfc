"""Coordinates in which a SciPy metric is a norm, or is bounded by one, so that an index applies."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gridscan._types import Floats

RELATIVE_ERROR = 2.0**-48


class Embedding(NamedTuple):
    """`transform` maps rows within `eps` to points within `get_radius(eps, rows)` in the p-norm."""

    transform: Callable[[Floats], Floats]
    get_radius: Callable[[float, Floats], Any] = lambda eps, rows: eps  # a scalar, or one per row
    p: float = 2
    is_isometric: bool = True  # whether the converse also holds, up to rounding
    condition_number: float = 1  # the factor by which the metric amplifies rounding errors

    def compute_error_bound(self, embedded: Floats, radius: Any) -> Any:
        """A bound on the rounding error of a distance near `radius` between `embedded` rows."""
        column_count = embedded.shape[1]
        max_norm = max(embedded.max(initial=0), -embedded.min(initial=0)) * column_count ** (
            1 / self.p
        )
        return (radius + max_norm) * (column_count + 4) * self.condition_number * RELATIVE_ERROR


def create_embedding(name: str, params: dict[str, Any], origin: Any) -> Embedding | None:
    """The embedding of the metric `name`, if it has one. Correlation's rows are standardized."""
    match name:
        case "minkowski" if 1 <= params["p"] < math.inf:
            factors = params["w"] ** (1 / params["p"])
            return Embedding(lambda rows: (rows - origin) * factors, p=params["p"])
        case "correlation":
            return Embedding(np.array, lambda eps, _: math.sqrt(2 * eps))
        case _ if "w" in params:
            return None
        case "sqeuclidean":
            return Embedding(lambda rows: rows - origin, lambda eps, _: math.sqrt(eps))
        case "nan_euclidean":
            return Embedding(lambda rows: rows - origin)
        case "seuclidean":
            return Embedding(lambda rows: (rows - origin) / np.sqrt(params["V"]))
        case "mahalanobis":
            return _create_whitening(params["VI"], origin)
        case "canberra":
            return Embedding(_compute_signed_logs, _get_canberra_radius, 1, is_isometric=False)
        case "braycurtis":
            return Embedding(np.asarray, _get_bray_curtis_radius, 1, is_isometric=False)
    return None


def _create_whitening(inverse_covariance: Floats, origin: Any) -> Embedding | None:
    scales = np.sqrt(inverse_covariance.diagonal())
    scaled = inverse_covariance / scales / scales[:, None]
    try:
        factor = np.linalg.cholesky((scaled + scaled.T) / 2)
        condition = np.linalg.cond(factor) ** 2 * abs(scaled).sum(axis=1).max()
    except np.linalg.LinAlgError:
        return None
    return Embedding(lambda rows: (rows - origin) * scales @ factor, condition_number=condition)


def _compute_signed_logs(rows: Floats) -> Floats:
    """Logarithms, offset so that negative values, zeros and positive values are far apart."""
    logs = np.log(abs(rows), out=np.zeros_like(rows), where=rows != 0)
    return np.asarray(np.sign(rows) * (logs + 1000))


def _get_canberra_radius(eps: float, rows: Floats) -> float:
    # A term is 1 across signs, else tanh of half the difference of logs; and tanh is subadditive.
    return 2 * math.atanh(eps) if eps < 0.99 else math.inf


def _get_bray_curtis_radius(eps: float, rows: Floats) -> Any:
    # |a - b| <= eps |a + b| <= eps (2 |a| + |a - b|)
    return 2 * eps / (1 - eps) * abs(rows).sum(axis=1) if eps < 0.5 else math.inf
