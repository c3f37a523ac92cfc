"""The validation of parameters and inputs that both estimators share."""

from contextlib import suppress
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import StrOptions, make_constraint
from sklearn.utils.validation import _check_feature_names

from gridscan._geo import is_geometry
from gridscan._validation.arrays import is_frame, may_be_rounded
from gridscan._validation.metric import Metric, MetricLike, is_native_metric
from gridscan._validation.parameters import ALGORITHMS
from gridscan._validation.points import read_coordinates

_SCALAR_TYPES = frozenset({type(None), bool, int, float, str, np.int64, np.float64})
_EXTRA_OPTIONS = {
    "metric": {"geo", "infinity", "euclid", "sokalmichener"},
    "algorithm": {*ALGORITHMS},
}


class FastValidationMixin:
    """Skips scikit-learn's validation where it would pass: it takes as long as 2,000 rows do.

    Anything else goes through that validation, so the errors and warnings are scikit-learn's.
    """

    _parameter_constraints: ClassVar[dict[str, Any]]
    metric: MetricLike

    def _validate_params(self) -> None:
        estimator_type: Any = type(self)
        for name in self._parameter_constraints:
            value = getattr(self, name, ...)
            if type(value) not in _SCALAR_TYPES or not _is_valid(estimator_type, name, value):
                return super()._validate_params()  # type: ignore[misc, no-any-return]

    def _try_reading_matrix(self, data: Any, *, reset: bool) -> NDArray[Any] | None:
        """`validate_data` for a dense numeric matrix and a native metric, and otherwise None.

        It accepts NaN and infinity, which the engine finds in parallel.
        """
        if not is_native_metric(self.metric) or (X := _export_numbers(data)) is None:
            return None
        if X.ndim != 2 or not X.size or X.dtype.kind not in "biuf":
            return None
        if not reset and X.shape[1] != getattr(self, "n_features_in_", None):
            return None
        names = list(data.columns) if is_frame(data) else []
        if reset and set(map(type, names)) == {str} and len(set(names)) == len(names):
            self.feature_names_in_ = np.array(names, object)
        elif names or hasattr(self, "feature_names_in_"):
            _check_feature_names(self, data, reset=reset)
        self.n_features_in_ = X.shape[1]
        return X


@lru_cache(maxsize=1024, typed=True)
def _is_valid(estimator_type: Any, name: str, value: Any) -> bool:
    constraints = estimator_type._parameter_constraints[name]
    return constraints == "no_validation" or any(
        make_constraint(constraint).is_satisfied_by(value) for constraint in constraints
    )


def _export_numbers(data: Any) -> NDArray[Any] | None:
    """`data` as an array, for the containers that scikit-learn converts as numpy does."""
    if type(data) is np.ndarray:
        return data
    if type(data).__name__ == "DataFrame" and type(data).__module__.startswith("pandas"):
        has_numpy_dtypes = all(isinstance(dtype, np.dtype) for dtype in data.dtypes.tolist())
        return data.to_numpy() if has_numpy_dtypes else None
    if type(data) is list or type(data).__module__.startswith("polars.dataframe"):
        with suppress(ValueError):  # ragged rows
            return np.asarray(data)
    return None


def extend_constraints(constraints: dict[str, Any]) -> dict[str, Any]:
    """scikit-learn's parameter constraints, with gridscan's metrics and algorithms."""
    return constraints | {
        name: [*constraints[name], StrOptions(options)] for name, options in _EXTRA_OPTIONS.items()
    }


def translate_algorithm(algorithm: str) -> str:
    """The engine's `algorithm`. scikit-learn's indexes have no counterpart here."""
    return "auto" if algorithm in ("kd_tree", "ball_tree", "brute") else algorithm


def convert_geometry(data: Any, metric: MetricLike, *, skip_missing: bool) -> Any:
    """GeoPandas points as rows of latitude and longitude, and any other `data` unchanged."""
    if is_geometry(data):
        return read_coordinates(data, Metric(str(metric)), skip_missing).values
    return data


def select_lossless_input(data: Any, converted: Any, metric: MetricLike) -> Any:
    """Dense `data` if scikit-learn's conversion lost column names or digits, else `converted`."""
    needs_names = metric in ("geo", "haversine") and is_frame(data)
    is_float_array = isinstance(data, np.ndarray) and data.dtype.kind == "f"
    return data if needs_names or (not is_float_array and may_be_rounded(converted)) else converted
