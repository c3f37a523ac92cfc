"""scikit-learn's `DBSCAN` and `dbscan`, implemented with `gridscan.cluster`."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import DBSCAN as SklearnDBSCAN
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from gridscan._api import cluster
from gridscan._backends.boolean_metrics import BOOLEAN_FORMULAS
from gridscan._errors import Argument, ArgumentValueError, Row
from gridscan._result import Clustering
from gridscan._serialization import FORMAT_VERSION, check_format_version, select_cores
from gridscan._sklearn.inputs import translate_algorithm, validate_input, validate_parameters
from gridscan._types import Floats, Labels
from gridscan._validation.arrays import fits_float64
from gridscan._validation.attributes import read_weights
from gridscan._validation.containers import is_sparse
from gridscan._validation.metric import MetricLike, is_native_metric


class DBSCAN(SklearnDBSCAN):  # type: ignore[misc]
    """scikit-learn's estimator, with its parameters and attributes, on gridscan's engine.

    `algorithm` and `leaf_size` never change the result, ``n_jobs=None`` uses all cores, `metric`
    may also be "geo", and there is a `predict`.

    Attributes
    ----------
    labels_ : int64 array of shape (n,)
    core_sample_indices_ : array of shape (n_cores,)
    components_ : array or sparse matrix of shape (n_cores, d)
    n_features_in_ : int
    feature_names_in_ : array of shape (d,), if `X` had names

    Examples
    --------
    >>> import gridscan
    >>> model = gridscan.DBSCAN(eps=1, min_samples=2).fit([[0], [1], [10], [11], [50]])
    >>> model.labels_, model.predict([[11.5]])
    (array([ 0,  0,  1,  1, -1]), array([1]))
    """

    __module__ = "gridscan"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> DBSCAN:
        """Cluster the rows of `X`, or the points whose distances it holds. `y` is ignored."""
        validate_parameters(self, SklearnDBSCAN)
        X, rows = self._validate_input(X, reset=True)
        self._result = cluster(
            rows,
            self.eps,
            self.min_samples,
            sample_weight=None if sample_weight is None else _read_weights(sample_weight, X),
            algorithm=translate_algorithm(self.algorithm),
            n_jobs=self.n_jobs,
            **self._get_metric_options(),
        )
        self.labels_ = self._result.labels
        for cached_name in ("core_sample_indices_", "components_"):
            self.__dict__.pop(cached_name, None)
        stored = self._result._get_coordinates()
        self._input_dtype = X.dtype.str
        if stored is None or rows is not X or not self._is_stored_exactly(X, stored):
            self.components_ = _take_rows(X, self.core_sample_indices_)
        return self

    @cached_property
    def core_sample_indices_(self) -> NDArray[np.intp]:
        """The indices of the cores."""
        return np.flatnonzero(self._result.is_core)

    @cached_property
    def components_(self) -> Any:
        """The rows that are cores. If the result stores them, they are gathered on first use."""
        dtype = getattr(self, "_input_dtype", None)  # a pickle of version 0.1.0 has none
        return _take_rows(
            self._result._get_coordinates(), np.flatnonzero(self._result.is_core), dtype
        )

    def predict(self, X: Any) -> Labels:
        """The cluster that each new row would be a border of, or -1.

        With ``metric="precomputed"``, a row holds its distances to the rows that were fitted.
        """
        check_is_fitted(self, "labels_")
        return self._result.predict(self._validate_input(X, reset=False)[1])

    def _is_stored_exactly(self, X: Any, stored: NDArray[Any]) -> bool:
        """Whether the result's `stored` rows convert back to `X`."""
        return stored.dtype == X.dtype or (is_native_metric(self.metric) and fits_float64(X))

    def _validate_input(self, data: Any, *, reset: bool) -> tuple[Any, Any]:
        """`data` as scikit-learn converts it, and in the form in which it is clustered."""
        X, rows = validate_input(self, data, reset=reset)
        if is_sparse(X):
            return X, rows
        if X.dtype.kind in "mM":
            return X, self._count_time_units(X, reset=reset)
        if str(self.metric) in BOOLEAN_FORMULAS and ((X != 0) & (X != 1)).any():
            message = f"Data was converted to boolean for metric {self.metric}"
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        return X, rows

    def _count_time_units(self, times: NDArray[Any], *, reset: bool) -> NDArray[np.int64]:
        """Times as integers in the unit of the fitted rows, which is the unit of `eps`."""
        if reset:
            self._time_dtype = times.dtype.str
        converted = times.astype(getattr(self, "_time_dtype", times.dtype))
        if (is_invalid := (converted != times).any(axis=1)).any():
            raise ArgumentValueError(
                t"{Argument('X')} has NaT, or a time that {converted.dtype} cannot represent, "
                t"in row {Row(int(is_invalid.argmax()))}"
            )
        return converted.astype(np.int64)

    def _get_metric_options(self) -> dict[str, Any]:
        """The metric arguments without a `p` that scikit-learn ignores and `cluster` rejects."""
        params, p = dict(self.metric_params or {}), self.p
        if "p" in params and p is not None:
            # Verbatim, because users filter warnings by their text.
            warnings.warn(
                "Parameter p is found in metric_params. "
                "The corresponding parameter from __init__ is ignored.",
                SyntaxWarning,
                stacklevel=3,
            )
        if self.metric != "minkowski" or "p" in params:
            p = None
        if self.metric != "minkowski" and not callable(self.metric):
            params.pop("p", None)
        return {"metric": self.metric, "p": p, "metric_params": params or None}

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "_version": FORMAT_VERSION}
        if "_result" in state:
            # Like scikit-learn's, the pickle holds no row that is not a core.
            state["core_sample_indices_"] = self.core_sample_indices_
            state["_result"] = select_cores(self._result.__getstate__())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_format_version(state.pop("_version"))
        if "_result" in state:
            result = Clustering.__new__(Clustering)
            result.__setstate__(state["_result"])
            state["_result"] = result
        super().__setstate__(state)


def _read_weights(sample_weight: Any, X: Any) -> Floats:
    weights = read_weights(sample_weight, X.shape[0], skip_missing=False)
    if not weights.any():  # as in scikit-learn
        raise ArgumentValueError(t"{Argument('sample_weight')} must not be zero in every row")
    return weights


def _take_rows(X: Any, indices: NDArray[np.intp], dtype: str | None = None) -> Any:
    if not len(indices):
        return np.empty((0, X.shape[1]))
    # On short contiguous rows `take` is several times faster than indexing.
    is_contiguous = isinstance(X, np.ndarray) and X.flags.c_contiguous
    rows = X.take(indices, axis=0) if is_contiguous else X[indices]
    return rows if dtype is None else rows.astype(dtype, copy=False)


def dbscan(
    X: Any,
    eps: float = 0.5,
    *,
    min_samples: int = 5,
    metric: MetricLike = "minkowski",
    metric_params: dict[str, Any] | None = None,
    algorithm: str = "auto",
    leaf_size: int = 30,
    p: float | None = 2,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> tuple[NDArray[np.intp], Labels]:
    """scikit-learn's function: the indices of the cores, and the labels. See `DBSCAN`.

    Examples
    --------
    >>> import gridscan
    >>> gridscan.dbscan([[0], [1], [2], [50]], eps=1, min_samples=3)
    (array([1]), array([ 0,  0,  0, -1]))
    """
    options = {"metric_params": metric_params, "algorithm": algorithm, "leaf_size": leaf_size}
    model = DBSCAN(eps, min_samples=min_samples, metric=metric, p=p, n_jobs=n_jobs, **options)
    model.fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_
