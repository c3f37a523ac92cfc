"""The class `HDBSCAN` of the `hdbscan` package."""

from itertools import compress
from typing import Any, Self

import hdbscan as package
import numpy as np
from hdbscan.hdbscan_ import (
    BALLTREE_VALID_METRICS,
    get_finite_row_indices,
    is_finite,
    remap_condensed_tree,
    remap_single_linkage_tree,
)
from sklearn.utils import check_array

from gridscan._serialization import FORMAT_VERSION, State, validate_format_version
from gridscan._types import Indices, MatrixLike
from gridscan.compat.hdbscan._function import MINKOWSKI_NAMES, hdbscan

# The attributes that hold a spatial index, which is built on first use and never pickled.
_INDEX_NAMES = ("_prediction_data", "_branch_detection_data")


class HDBSCAN(package.HDBSCAN):  # type: ignore[misc]
    """The package's `HDBSCAN`, fitted by gridscan.

    It has the package's parameters, attributes and methods, and every function of the package
    accepts it. `hdbscan` describes the parameters that `fit` reads.

    Examples
    --------
    >>> from gridscan.compat import hdbscan
    >>> X = [[0], [1], [2], [100], [110], [120], [500]]
    >>> model = hdbscan.HDBSCAN(min_cluster_size=3, min_samples=1, prediction_data=True).fit(X)
    >>> model.labels_
    array([ 0,  0,  0,  1,  1,  1, -1])
    >>> hdbscan.approximate_predict(model, [[105], [900]])[0].tolist()
    [1, -1]
    """

    _deferred_indexes: tuple[str, ...] = ()  # those of `_INDEX_NAMES` that were requested
    _metric_kwargs: dict[str, Any]
    _prediction_data: Any
    _branch_detection_data: Any

    def fit(self, X: MatrixLike, y: object = None) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n, d)
            One row per point, or the distances between rows if `metric` is "precomputed". A point
            with NaN or infinity is noise.
        y : None
            Ignored.

        Returns
        -------
        HDBSCAN
            This estimator.
        """
        options = self._metric_kwargs | self.get_params()
        requests = options.pop("prediction_data"), options.pop("branch_detection_data")
        options["gen_min_span_tree"] = self.gen_min_span_tree or self.branch_detection_data

        rows = raw_data = finite_rows = None
        if self.metric != "precomputed":
            # A deferred index must not see later changes to the caller's array.
            raw_data = rows = check_array(
                X, accept_sparse="csr", ensure_all_finite=False, copy=any(requests)
            )
            if not is_finite(raw_data):
                finite_rows = get_finite_row_indices(raw_data)
                rows = raw_data[finite_rows]
        (
            self.labels_,
            self.probabilities_,
            self.cluster_persistence_,
            self._condensed_tree,
            self._single_linkage_tree,
            self._min_spanning_tree,
        ) = hdbscan(X if rows is None else rows, **options)
        self._raw_data = raw_data
        if raw_data is not None and finite_rows is not None:
            self._insert_non_finite_rows(finite_rows, raw_data.shape[0])

        self._outlier_scores = self._relative_validity = None
        self._prediction_data = self._branch_detection_data = None
        # The package passes only these keywords to its indexes, which would ignore `p`.
        self._metric_kwargs.pop("p", None)
        if self.metric in MINKOWSKI_NAMES and self.p is not None:
            self._metric_kwargs["p"] = self.p
        self._deferred_indexes = tuple(compress(_INDEX_NAMES, requests))
        if self.metric not in BALLTREE_VALID_METRICS:
            for name in self._deferred_indexes:
                self._build_deferred_index(name)  # warns that the metric has no index
            self._deferred_indexes = ()
        return self

    @property
    def prediction_data_(self) -> Any:
        """The data that `approximate_predict` and the membership vectors need."""
        self._build_deferred_index("_prediction_data")
        return super().prediction_data_

    @prediction_data_.setter
    def prediction_data_(self, value: Any) -> None:
        self._prediction_data = value

    @property
    def branch_detection_data_(self) -> Any:
        """The data that `BranchDetector` needs."""
        self._build_deferred_index("_branch_detection_data")
        return super().branch_detection_data_

    @branch_detection_data_.setter
    def branch_detection_data_(self, value: Any) -> None:
        self._branch_detection_data = value

    def _build_deferred_index(self, name: str) -> None:
        if name in self._deferred_indexes and getattr(self, name) is None:
            getattr(self, f"generate{name}")()

    def _insert_non_finite_rows(self, finite_rows: Indices, row_count: int) -> None:
        """Extend the results for `finite_rows` to all rows, the others being noise."""
        labels, probabilities = np.full(row_count, -1), np.zeros(row_count)
        labels[finite_rows], probabilities[finite_rows] = self.labels_, self.probabilities_
        self.labels_, self.probabilities_ = labels, probabilities
        mapping = dict(enumerate(finite_rows)), np.setdiff1d(np.arange(row_count), finite_rows)
        self._condensed_tree = remap_condensed_tree(self._condensed_tree, *mapping)
        self._single_linkage_tree = remap_single_linkage_tree(self._single_linkage_tree, *mapping)

    def __getstate__(self) -> State:
        state: State = super().__getstate__()
        deferred_indexes = tuple(
            name
            for name in _INDEX_NAMES
            if name in self._deferred_indexes or state[name] is not None
        )
        return state | {
            **dict.fromkeys(_INDEX_NAMES),
            "_deferred_indexes": deferred_indexes,
            "_version": FORMAT_VERSION,
        }

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        validate_format_version(state.pop("_version"))
        super().__setstate__(state)
