"""scikit-learn's `HDBSCAN`, implemented with `gridscan.build_hierarchy`."""

import math
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.cluster import HDBSCAN as SklearnHDBSCAN
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils.validation import check_is_fitted

from gridscan._errors import Argument, ArgumentValueError
from gridscan._hdbscan import build_hierarchy
from gridscan._serialization import FORMAT_VERSION, validate_format_version
from gridscan._sklearn.centers import compute_centroids, find_medoids
from gridscan._sklearn.inputs import translate_algorithm, validate_input, validate_parameters
from gridscan._types import (
    EstimatorAlgorithm,
    Floats,
    Labels,
    MatrixLike,
    MetricLike,
    SelectionMethod,
)
from gridscan._validation.bits import BIT_HAMMING
from gridscan._validation.containers import is_sparse
from gridscan._validation.sparse import get_entry_rows

_INFINITE_LABEL, _MISSING_LABEL = -2, -3
_TREE_BY_ALGORITHM = {"kd_tree": KDTree, "ball_tree": BallTree}
# The estimator excludes rows with NaN, and on the others "nan_euclidean" is Euclidean.
_METRIC_ALIASES = {"p": "minkowski", "nan_euclidean": "euclidean"}
_SYMMETRY_BLOCK_ROWS = 128


class HDBSCAN(SklearnHDBSCAN):  # type: ignore[misc]
    """scikit-learn's estimator, with its parameters and attributes, on gridscan's engine.

    The partition does not depend on the row order. It uses all cores by default, and adds
    `predict`, `outlier_scores_` and the metric "geo".

    Parameters
    ----------
    min_cluster_size : int, default 5
        The least number of rows of a cluster.
    min_samples : int, optional
        A row with this many neighbours, itself included, is a core. By default `min_cluster_size`.
    cluster_selection_epsilon : float, default 0.0
        Clusters that separate below this distance are not split.
    max_cluster_size : int, optional
        "eom" selects no larger cluster.
    metric : str or callable, default "euclidean"
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine" (radians), "geo"
        (degrees in, metres out), "bit_hamming" (unsigned integers), "precomputed", a name from
        SciPy, or a function of two rows.
    metric_params : dict, optional
        Keyword arguments of the metric.
    alpha : float, default 1.0
        It must be 1, so that the levels of the hierarchy are values of DBSCAN's `eps`.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute", "grid", "tree", "queue"}, default "auto"
        A hint that changes the speed, never the result. scikit-learn's values all mean "auto".
    leaf_size : int, default 40
        Validated, and otherwise ignored.
    n_jobs : int, optional
        The number of threads. By default all available cores, at most ``OMP_NUM_THREADS``.
    cluster_selection_method : {"eom", "leaf"}, default "eom"
        Select the most stable clusters of the condensed tree, or its leaves.
    allow_single_cluster : bool, default False
        Whether all rows may be selected as one cluster.
    store_centers : {"centroid", "medoid", "both"}, optional
        Which of `centroids_` and `medoids_` to compute.
    copy : bool, default True
        Ignored: `X` is never modified.

    Attributes
    ----------
    labels_ : int64 array of shape (n,)
        The cluster, or -1 for noise, -2 for a row with infinity and -3 for a row with NaN.
    probabilities_, outlier_scores_ : float64 array of shape (n,)
        Each row's strength of membership and GLOSH score, from 0 to 1.
    centroids_, medoids_ : array of shape (n_clusters, d)
        The centres that `store_centers` requests.
    n_features_in_ : int
        The column count of `X`.
    feature_names_in_ : array of shape (d,)
        The column names, if `X` had any.

    See Also
    --------
    cluster_hdbscan : The same with weights, groups, times, summaries and plots.

    References
    ----------
    Campello, R. J. G. B., Moulavi, D. and Sander, J. (2013). Density-based clustering based on
    hierarchical density estimates. https://doi.org/10.1007/978-3-642-37456-2_14

    Examples
    --------
    >>> import gridscan
    >>> model = gridscan.HDBSCAN(3, 2).fit([[0], [1], [2], [100], [110], [120], [500]])
    >>> model.labels_, model.predict([[105]])
    (array([ 0,  0,  0,  1,  1,  1, -1]), array([1]))
    """

    labels_: Labels
    probabilities_: Floats
    outlier_scores_: Floats

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: EstimatorAlgorithm = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: SelectionMethod = "eom",
        allow_single_cluster: bool = False,
        store_centers: Literal["centroid", "medoid", "both"] | None = None,
        copy: bool = True,
    ) -> None:
        super().__init__(
            min_cluster_size=min_cluster_size,
            min_samples=min_samples,
            cluster_selection_epsilon=cluster_selection_epsilon,
            max_cluster_size=max_cluster_size,
            metric=metric,
            metric_params=metric_params,
            alpha=alpha,
            algorithm=algorithm,
            leaf_size=leaf_size,
            n_jobs=n_jobs,
            cluster_selection_method=cluster_selection_method,
            allow_single_cluster=allow_single_cluster,
            store_centers=store_centers,
            copy=copy,
        )

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n, d)
            One row per point, or the distances between rows if `metric` is "precomputed". It is
            never modified.
        y : None
            Ignored.

        Returns
        -------
        HDBSCAN
            The fitted estimator.
        """
        validate_parameters(self, SklearnHDBSCAN)
        self._validate_combinations()
        matrix, rows, outlier_labels = self._validate_input(X, reset=True)
        min_samples = self.min_cluster_size if self.min_samples is None else self.min_samples
        self._validate_fitted_rows(matrix, int(np.count_nonzero(outlier_labels == 0)), min_samples)

        metric = self.metric
        if isinstance(metric, str):
            metric = _METRIC_ALIASES.get(metric, metric)
        self._hierarchy = build_hierarchy(
            rows,
            min_samples,
            metric=metric,
            metric_params=self.metric_params,
            algorithm=translate_algorithm(self.algorithm),
            n_jobs=self.n_jobs,
            missing="noise",
        )
        self._result = result = self._hierarchy.extract_hdbscan(
            self.min_cluster_size,
            cluster_selection_method=self.cluster_selection_method,
            cluster_selection_epsilon=self.cluster_selection_epsilon,
            max_cluster_size=self.max_cluster_size,
            allow_single_cluster=self.allow_single_cluster,
        )
        self.labels_ = _copy_outlier_labels(result.labels, outlier_labels)
        self.probabilities_, self.outlier_scores_ = result.probabilities, result.outlier_scores
        self.probabilities_[outlier_labels == _MISSING_LABEL] = np.nan

        for name in ("centroids_", "medoids_"):
            self.__dict__.pop(name, None)
        if self.store_centers in ("centroid", "both"):
            self.centroids_ = compute_centroids(matrix, result)
        if self.store_centers in ("medoid", "both"):
            medoids = matrix[find_medoids(result)].astype(np.float64)
            self.medoids_ = medoids.toarray() if is_sparse(medoids) else medoids
        return self

    def predict(self, X: MatrixLike) -> Labels:
        """Give each new row the cluster that it would join.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (m, d)
            New rows, or their distances to the n fitted rows if `metric` is "precomputed".

        Returns
        -------
        int64 array of shape (m,)
            The labels, with negative values as in `labels_`.
        """
        check_is_fitted(self, "labels_")
        _, rows, outlier_labels = self._validate_input(X, reset=False)
        return _copy_outlier_labels(self._result.predict(rows), outlier_labels)

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Labels:
        """Cut the fitted hierarchy, which gives DBSCAN without borders.

        Parameters
        ----------
        cut_distance : float
            Rows at most this far apart are neighbours.
        min_cluster_size : int, default 5
            Clusters of fewer rows become noise.

        Returns
        -------
        int64 array of shape (n,)
            The labels, with negative values as in `labels_`.
        """
        check_is_fitted(self, "labels_")
        eps = math.ulp(0) if cut_distance == 0 else cut_distance
        result = self._hierarchy.extract_dbscan(eps, min_cluster_size=min_cluster_size)
        return _copy_outlier_labels(result.labels, self.labels_)

    def _validate_combinations(self) -> None:
        """Reject what scikit-learn rejects. Callers match its messages, so they are kept."""
        if self.alpha != 1:
            raise ArgumentValueError(
                t"{Argument('alpha')} must be 1, got {self.alpha}: "
                t"the levels of the hierarchy are values of DBSCAN's eps"
            )
        if self.metric == "precomputed" and self.store_centers is not None:
            raise ValueError("Cannot store centers when using a precomputed distance matrix.")
        if self.metric == BIT_HAMMING and self.store_centers is not None:
            raise ArgumentValueError(
                t"{Argument('store_centers')} cannot be combined with "
                t"{Argument('metric', BIT_HAMMING)}: use the representatives of "
                t"gridscan.cluster_hdbscan(...).summary()"
            )
        tree = _TREE_BY_ALGORITHM.get(self.algorithm)
        if tree is not None and self.metric not in tree.valid_metrics:
            raise ValueError(
                f"{self.metric} is not a valid metric for a {tree.__name__}-based algorithm. "
                "Please select a different metric."
            )

    def _validate_fitted_rows(self, X: Any, row_count: int, min_samples: int) -> None:
        """As `_validate_combinations`, for the `row_count` finite rows of `X`."""
        if row_count == 1:
            raise ValueError("n_samples=1 while HDBSCAN requires more than one sample")
        if min_samples > row_count:
            raise ValueError(
                f"min_samples ({min_samples}) must be at most the number of samples in X "
                f"({row_count})"
            )
        if is_sparse(X) and self.algorithm in _TREE_BY_ALGORITHM:
            raise ValueError("Sparse data matrices only support algorithm `brute`.")
        if self.metric == "precomputed":
            if X.shape[0] != X.shape[1]:
                raise ValueError(
                    f"The precomputed distance matrix must be square, but has shape {X.shape}"
                )
            if not _is_symmetric(X):
                raise ValueError(
                    "The precomputed distance matrix must be symmetric, but its values are not: "
                    "gridscan.cluster_hdbscan accepts asymmetric distances"
                )

    def _validate_input(self, data: Any, *, reset: bool) -> tuple[Any, Any, Labels]:
        """`data` as scikit-learn converts it, as it is clustered, and its labels -2, -3 or 0."""
        is_precomputed = self.metric == "precomputed"
        dtypes: list[type] = [np.float64, np.float32]  # any other is converted to the first
        if self.metric == BIT_HAMMING:
            dtypes += [np.uint8, np.uint16, np.uint32, np.uint64]
        elif not is_precomputed:
            dtypes += [np.float16, np.uint8, np.int8]
        X, rows = validate_input(
            self,
            data,
            skip_missing=True,
            dtype=dtypes,
            ensure_all_finite=is_precomputed and is_sparse(data),
            reset=reset,
        )
        if not is_precomputed:
            return X, rows, _label_non_finite_rows(X)
        if not is_sparse(X) and np.isnan(X.min()):
            raise ValueError("np.nan values found in precomputed-dense")
        return X, rows, np.zeros(X.shape[0], np.int64)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        validate_format_version(state.pop("_version"))
        super().__setstate__(state)


def _label_non_finite_rows(X: Any) -> Labels:
    labels, values = np.zeros(X.shape[0], np.int64), X.data if is_sparse(X) else X
    if not np.isfinite(values).all():
        for label, is_match in (
            (_INFINITE_LABEL, np.isinf(values)),
            (_MISSING_LABEL, np.isnan(values)),
        ):
            labels[get_entry_rows(X)[is_match] if is_sparse(X) else is_match.any(axis=1)] = label
    return labels


def _copy_outlier_labels(labels: Labels, outlier_labels: Labels) -> Labels:
    """Copy the labels -2 and -3 of `outlier_labels` into `labels`, and return it."""
    np.copyto(labels, outlier_labels, where=outlier_labels <= _INFINITE_LABEL)
    return labels


def _is_symmetric(matrix: Any) -> bool:
    """Compare within scikit-learn's tolerance, a dense matrix by blocks to keep memory linear."""
    is_close = partial(np.allclose, rtol=1e-7, atol=1e-9)
    if is_sparse(matrix):
        rows, columns = matrix.tocsr(copy=True), matrix.T.tocsr(copy=True)
        rows.sum_duplicates()
        columns.sum_duplicates()
        return (
            np.array_equal(rows.indptr, columns.indptr)
            and np.array_equal(rows.indices, columns.indices)
            and is_close(rows.data, columns.data)
        )
    starts = range(0, len(matrix), _SYMMETRY_BLOCK_ROWS)
    blocks = (slice(start, start + _SYMMETRY_BLOCK_ROWS) for start in starts)
    return all(is_close(matrix[block], matrix[:, block].T) for block in blocks)
