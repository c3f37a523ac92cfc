"""scikit-learn's `DBSCAN` and `dbscan`, implemented with `gridscan.cluster`."""

import warnings
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import DBSCAN as SklearnDBSCAN
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from gridscan._api import cluster
from gridscan._backends.boolean_metrics import BOOLEAN_FORMULAS
from gridscan._errors import Argument, ArgumentValueError, Row
from gridscan._result import Clustering
from gridscan._serialization import FORMAT_VERSION, select_cores, validate_format_version
from gridscan._sklearn.inputs import translate_algorithm, validate_input, validate_parameters
from gridscan._types import EstimatorAlgorithm, Floats, Labels, MatrixLike, MetricLike, WeightsLike
from gridscan._validation.arrays import fits_float64
from gridscan._validation.attributes import convert_weights
from gridscan._validation.containers import is_sparse
from gridscan._validation.metric import is_native_metric


class DBSCAN(SklearnDBSCAN):  # type: ignore[misc]
    """scikit-learn's estimator, with its parameters and attributes, on gridscan's engine.

    It uses all cores by default, and adds `predict` and the metric "geo".

    Parameters
    ----------
    eps : float, default 0.5
        Rows at most this far apart are neighbours.
    min_samples : int, default 5
        A row with this many neighbours, itself included, is a core.
    metric : str or callable, default "euclidean"
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine" (radians), "geo"
        (degrees in, metres out), "bit_hamming" (unsigned integers), "precomputed", a name from
        SciPy, or a function of two rows.
    metric_params : dict, optional
        Keyword arguments of the metric.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute", "grid", "tree", "queue"}, default "auto"
        A hint that changes the speed, never the result. scikit-learn's values all mean "auto".
    leaf_size : int, default 30
        Validated, and otherwise ignored.
    p : float, optional
        The exponent of "minkowski".
    n_jobs : int, optional
        The number of threads. By default all available cores, at most ``OMP_NUM_THREADS``.

    Attributes
    ----------
    labels_ : int64 array of shape (n,)
        Each row's cluster, or -1 for noise.
    core_sample_indices_ : array of shape (n_cores,)
        The indices of the cores.
    components_ : array or sparse matrix of shape (n_cores, d)
        The rows that are cores.
    n_features_in_ : int
        The column count of `X`.
    feature_names_in_ : array of shape (d,)
        The column names, if `X` had any.

    See Also
    --------
    cluster : The same with groups, times, summaries and plots.

    References
    ----------
    Ester, M., Kriegel, H.-P., Sander, J. and Xu, X. (1996). A density-based algorithm for
    discovering clusters in large spatial databases with noise. Proceedings of KDD-96, 226-231.

    Examples
    --------
    >>> import gridscan
    >>> model = gridscan.DBSCAN(eps=1, min_samples=2).fit([[0], [1], [10], [11], [50]])
    >>> model.labels_, model.predict([[11.5]])
    (array([ 0,  0,  1,  1, -1]), array([1]))
    """

    labels_: Labels

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: EstimatorAlgorithm = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            eps,
            min_samples=min_samples,
            metric=metric,
            metric_params=metric_params,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            n_jobs=n_jobs,
        )

    def fit(
        self, X: MatrixLike, y: object = None, sample_weight: WeightsLike | None = None
    ) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n, d)
            One row per point, or the distances between rows if `metric` is "precomputed". It is
            never modified.
        y : None
            Ignored.
        sample_weight : array of shape (n,), or scalar, optional
            How much each row counts toward `min_samples`. A duration counts as its seconds.

        Returns
        -------
        DBSCAN
            The fitted estimator.
        """
        validate_parameters(self, SklearnDBSCAN)
        matrix, rows = self._validate_input(X, reset=True)
        self._result = cluster(
            rows,
            self.eps,
            self.min_samples,
            sample_weight=None
            if sample_weight is None
            else _convert_estimator_weights(sample_weight, matrix),
            algorithm=translate_algorithm(self.algorithm),
            n_jobs=self.n_jobs,
            **self._get_metric_options(),
        )
        self.labels_ = self._result.labels
        for cached_name in ("core_sample_indices_", "components_"):
            self.__dict__.pop(cached_name, None)
        stored = self._result._get_coordinates()
        self._input_dtype = matrix.dtype.str
        if stored is None or rows is not matrix or not self._is_stored_exactly(matrix, stored):
            self.components_ = _take_rows(matrix, self.core_sample_indices_)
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

    def predict(self, X: MatrixLike) -> Labels:
        """Give each new row the cluster that it would be a border of, or -1.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (m, d)
            New rows, or their distances to the n fitted rows if `metric` is "precomputed".

        Returns
        -------
        int64 array of shape (m,)
            The labels.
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
        validate_format_version(state.pop("_version"))
        if "_result" in state:
            result = Clustering.__new__(Clustering)
            result.__setstate__(state["_result"])
            state["_result"] = result
        super().__setstate__(state)


def _convert_estimator_weights(sample_weight: Any, X: Any) -> Floats:
    weights = convert_weights(sample_weight, X.shape[0], skip_missing=False)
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
    X: MatrixLike,
    eps: float = 0.5,
    *,
    min_samples: int = 5,
    metric: MetricLike = "minkowski",
    metric_params: dict[str, Any] | None = None,
    algorithm: EstimatorAlgorithm = "auto",
    leaf_size: int = 30,
    p: float | None = 2,
    sample_weight: WeightsLike | None = None,
    n_jobs: int | None = None,
) -> tuple[NDArray[np.intp], Labels]:
    """scikit-learn's function, on gridscan's engine.

    Parameters
    ----------
    X : array, frame or sparse matrix of shape (n, d)
        One row per point, or the distances between rows if `metric` is "precomputed". It is never
        modified.
    eps : float, default 0.5
        Rows at most this far apart are neighbours.
    min_samples : int, default 5
        A row with this many neighbours, itself included, is a core.
    metric : str or callable, default "minkowski"
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine" (radians), "geo"
        (degrees in, metres out), "bit_hamming" (unsigned integers), "precomputed", a name from
        SciPy, or a function of two rows.
    metric_params : dict, optional
        Keyword arguments of the metric.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute", "grid", "tree", "queue"}, default "auto"
        A hint that changes the speed, never the result. scikit-learn's values all mean "auto".
    leaf_size : int, default 30
        Validated, and otherwise ignored.
    p : float, default 2
        The exponent of "minkowski".
    sample_weight : array of shape (n,), or scalar, optional
        How much each row counts toward `min_samples`. A duration counts as its seconds.
    n_jobs : int, optional
        The number of threads. By default all available cores, at most ``OMP_NUM_THREADS``.

    Returns
    -------
    core_sample_indices, labels : int64 arrays
        The indices of the cores, and the cluster of each row or -1.

    See Also
    --------
    DBSCAN : The estimator.

    References
    ----------
    Ester, M., Kriegel, H.-P., Sander, J. and Xu, X. (1996). A density-based algorithm for
    discovering clusters in large spatial databases with noise. Proceedings of KDD-96, 226-231.

    Examples
    --------
    >>> import gridscan
    >>> gridscan.dbscan([[0], [1], [2], [50]], eps=1, min_samples=3)
    (array([1]), array([ 0,  0,  0, -1]))
    """
    model = DBSCAN(
        eps,
        min_samples=min_samples,
        metric=metric,
        metric_params=metric_params,
        algorithm=algorithm,
        leaf_size=leaf_size,
        p=p,
        n_jobs=n_jobs,
    )
    model.fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_
