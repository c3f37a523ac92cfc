"""The validation of parameters and inputs that both estimators share."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from gridscan._geo import is_geometry
from gridscan._types import Algorithm
from gridscan._validation.containers import export_tensors, is_frame, is_sparse, may_be_rounded
from gridscan._validation.metric import Metric
from gridscan._validation.points import convert_coordinates
from gridscan._validation.units import get_units

_EXTRA_OPTIONS = {
    "metric": ("geo", "bit_hamming", "infinity", "euclid", "sokalmichener"),
    "algorithm": ("grid", "tree", "queue"),
}


def validate_parameters(estimator: Any, base_type: type) -> None:
    """Raise the error that scikit-learn's `base_type` raises for the parameters of `estimator`.

    Its only public validation is `fit`, which checks the parameters and then rejects the input.
    """
    base = base_type()
    for name in vars(base):
        value = getattr(estimator, name)
        if not (isinstance(value, str) and value in _EXTRA_OPTIONS.get(name, ())):
            setattr(base, name, value)
    try:
        base.fit(None)
    except ValueError as error:
        if isinstance(error, TypeError):  # only the error for a parameter has both types
            raise


def validate_input(
    estimator: Any, data: Any, *, skip_missing: bool = False, **options: Any
) -> tuple[Any, Any]:
    """Return `data` as `validate_data` converts it with `options`, and the form to cluster."""
    metric, data = estimator.metric, export_tensors(data)
    if is_geometry(data):
        lat_lon = convert_coordinates(data, Metric(str(metric)), skip_missing).values
        return validate_data(estimator, lat_lon, **options), data
    X = validate_data(estimator, data, accept_sparse="csr", **options)
    if is_sparse(X):
        # The conversion to CSR adds repeated entries, which is wrong for distances.
        return X, data if metric == "precomputed" and is_sparse(data) else X
    lost_names = metric in ("geo", "haversine") and is_frame(data)
    is_float_array = isinstance(data, np.ndarray) and data.dtype.kind == "f" and data.itemsize <= 8
    lost_digits = not is_float_array and may_be_rounded(X)
    return X, data if lost_names or lost_digits or get_units(data) else X


def translate_algorithm(algorithm: Any) -> Algorithm:
    """The engine's `algorithm`. scikit-learn's indexes have no counterpart here."""
    engine_algorithm: Algorithm = algorithm if algorithm in _EXTRA_OPTIONS["algorithm"] else "auto"
    return engine_algorithm
