"""The engine. Every array that goes in is C-contiguous and aligned.

Invalid data raises `ArgumentValueError`, with the argument (`X`, `Y`, `sample_weight`, ...) and the
row as fields. An exception raised by a callback propagates unchanged.
"""

from collections.abc import Callable
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

__version__: str
MAX_ROWS: int
NO_GROUP: int  # the group id of an excluded row
ALGORITHMS: tuple[str, ...]
BORDERS: tuple[str, ...]
SELECTION_METHODS: tuple[str, ...]
METRICS: tuple[str, ...]  # of coordinates; `Dataset` also takes "bit_hamming" on rows of uint8
SPARSE_METRICS: tuple[str, ...]

type _Floats = NDArray[np.floating[Any]]  # float32 or float64
type _Points = NDArray[Any]  # float64, float32, float16, uint8 or int8
type _Integers = NDArray[np.int64]
type _Mask = NDArray[np.bool_]
type _Progress = Callable[[float], object]

# (indptr, indices, data, column_count). The indices of a row ascend strictly; zeros may be stored.
type _SparseRows = tuple[NDArray[np.uintp], NDArray[np.uintp], NDArray[np.float64], int]

# A matrix, or CSR (indptr, indices, data) with one-dimensional data and no index twice in a row.
type _DistanceBlock = _Floats | tuple[_Integers, NDArray[np.uint32], _Floats]

@final
class RowAttributes:
    """The per-row data other than coordinates. A row whose group is `NO_GROUP` is excluded.

    `times` is int64 with a non-negative int `eps_time`, or float64 with a float. A row with a
    missing time must be excluded. New rows must have the type and `eps_time` of the fitted ones.
    """

    def __new__(
        cls,
        weights: NDArray[np.float64] | None = None,
        groups: NDArray[np.uint32] | None = None,
        times: _Integers | NDArray[np.float64] | None = None,
        eps_time: int | float | None = None,
    ) -> RowAttributes: ...

@final
class DistanceCallback:
    """Distances from `row_count` query rows to the rows of a dataset, computed in Python.

    The function runs on the calling thread. NaN is within no `eps`, and float32 distances are
    compared with `eps` in float32. The engine discards pairs of different groups, and never
    queries an excluded row. The garbage collector does not traverse this object or a `Dataset`
    that holds it, so create both for one call.
    """

    @staticmethod
    def from_blocks(
        compute_block: Callable[[_Integers], _DistanceBlock], row_count: int, block_row_count: int
    ) -> DistanceCallback:
        """`compute_block(rows)` returns the distances from `rows` to all rows of the dataset.

        It gets up to `block_row_count` ascending indices, each at most once in a pass.
        `build_hierarchy` makes two passes, the second over some or all rows of the first; every
        other call makes one. An absent CSR entry is not a neighbor, except on the diagonal of the
        dataset, where it is 0. `cluster`, `find_duplicates` and DBSCAN's `predict` need only the
        distances within `eps`.
        """

    @staticmethod
    def from_pairs(
        compute_pairs: Callable[[int, _Integers], _Floats], row_count: int
    ) -> DistanceCallback:
        """`compute_pairs(row, targets)` returns the distance from `row` to each of `targets`.

        Only pairs that can change the result are requested: those of one group and time window; in
        DBSCAN's `predict`, only cores; in `cluster`, labeled rows only until `row` is proved a
        core. `build_hierarchy` may request a pair twice. `targets` is not empty.
        """

@final
class Dataset:
    """Rows, their distances and their attributes. It borrows the arrays and stores no index.

    `algorithm` applies to dense rows only, and `n_jobs` does not apply to a callback. `progress`
    gets increasing fractions below 1 (every 50 ms, or before each callback), then 1.
    """

    def __new__(
        cls,
        points: _Points,
        metric: str,
        p: float | None,
        attributes: RowAttributes,
        skip_missing: bool,
        periods: list[float] | None = None,
    ) -> Dataset:
        """`periods` has one value for each column, and 0 for an open axis."""

    @staticmethod
    def from_sparse(
        rows: _SparseRows, metric: str, attributes: RowAttributes, skip_missing: bool
    ) -> Dataset:
        """Sparse rows under one of `SPARSE_METRICS`, with the distances of the same rows dense.

        The engine normalizes for cosine, finds missing rows, and rejects a row whose largest
        magnitude is outside 1e-140 to 1e140 (1e-280 to 1e280 for Manhattan).
        """

    @staticmethod
    def from_callback(
        distances: DistanceCallback, attributes: RowAttributes, zero_diagonal: bool
    ) -> Dataset:
        """Distances that need not be symmetric. Missing rows must have the group `NO_GROUP`.

        With `zero_diagonal`, a row is at distance 0 from itself whatever the callback returns.
        """

    def validate(self, n_jobs: int | None) -> None:
        """Raise the error that `cluster` would raise for the data. No callback runs."""

    def cluster(
        self,
        eps: float,
        min_samples: int,
        algorithm: str,
        border: str,
        n_jobs: int | None,
        progress: _Progress | None = None,
        core_eligibility_mask: _Mask | None = None,
    ) -> tuple[_Integers, _Mask, int]:
        """The labels, the core mask and the number of clusters."""

    def k_distances(
        self,
        min_samples: int,
        algorithm: str,
        n_jobs: int | None,
        progress: _Progress | None = None,
        query_mask: _Mask | None = None,
    ) -> NDArray[np.float64]:
        """For each row, the least `eps` that makes it a core: infinity if none, NaN if excluded.

        A row outside `query_mask` may get 0 in place of a finite distance.
        """

    def predictor(
        self,
        labels: _Integers,
        is_core: _Mask,
        eps: float,
        algorithm: str,
        border: str,
        n_jobs: int | None,
    ) -> Predictor:
        """Index the cores. The result references none of the dataset's arrays or callbacks."""

    def build_hierarchy(
        self,
        min_samples: int,
        algorithm: str,
        n_jobs: int | None,
        progress: _Progress | None = None,
    ) -> Hierarchy: ...
    def hdbscan_predictor(
        self,
        core_distances: NDArray[np.float64],
        labels: _Integers,
        reachability_thresholds: NDArray[np.float64],
        min_samples: int,
        algorithm: str,
        n_jobs: int | None,
    ) -> Predictor:
        """Index all rows, with the arrays of their hierarchy and of one extraction from it."""

    def find_duplicates(
        self,
        eps: float,
        visit_order: NDArray[np.uint32] | None,
        algorithm: str,
        n_jobs: int | None,
        progress: _Progress | None = None,
    ) -> tuple[_Integers, NDArray[np.float64]]:
        """Each row's nearest earlier kept row and its distance; for a kept row, itself and 0.

        `visit_order` is a permutation of the rows. Missing and excluded rows are kept.
        """

    def find_nearest(
        self,
        rows: _Points | _SparseRows | DistanceCallback,
        attributes: RowAttributes,
        eps: float,
        algorithm: str,
        n_jobs: int | None,
        progress: _Progress | None = None,
    ) -> tuple[_Integers, NDArray[np.float64]]:
        """For each of `rows`, the nearest row of the dataset and its distance, or -1 and infinity.

        `rows` and `attributes` are as for `Predictor.predict`, and an error in them names `Y`.
        """

    def summary(
        self,
        labels: _Integers,
        is_core: _Mask,
        n_clusters: int,
        n_jobs: int | None,
        eps: float | NDArray[np.float64] | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Per-cluster statistics.

        Every dataset has "size", "cores" and "weight". Sparse and dense rows add "representative"
        and "radius". Dense rows add "mean", "min" and "max", flattened from (cluster, column).

        Dense rows with `periods` add the mask "spans_box", flattened likewise. It is true on a
        periodic axis where no gap between members exceeds `eps` (one value, or one per cluster;
        0 by default). On any other periodic axis the cluster is unwrapped at its largest gap:
        "mean" is in the box, and "min" <= "mean" <= "max", so one of those two may be outside it.
        """

    def embedded(self, n_jobs: int | None) -> NDArray[np.float64]:
        """Dense rows in the space where the metric is a norm: unit vectors for cosine and geo."""

# min_cluster_size, "eom" or "leaf", cluster_selection_epsilon, max_cluster_size,
# allow_single_cluster
type _Selection = tuple[int, str, float, int | None, bool]

@final
class Hierarchy:
    """The DBSCAN clusters for every `eps`. It owns its arrays."""

    def __new__(
        cls,
        core_distances: NDArray[np.float64],
        edge_rows: NDArray[np.uint32],
        edge_levels: NDArray[np.float64],
        attributes: RowAttributes,
        n_jobs: int | None,
    ) -> Hierarchy:
        """Rebuild a hierarchy from `get_core_distances` and `get_edges`."""

    def get_core_distances(self) -> NDArray[np.float64]: ...
    def get_edges(self) -> tuple[NDArray[np.uint32], NDArray[np.float64]]:
        """The spanning forest's rows, flattened from (edge, 2), and its ascending finite levels."""

    def extract_hdbscan(
        self, selection: _Selection, n_jobs: int | None
    ) -> tuple[
        _Integers,
        NDArray[np.float64],
        NDArray[np.float64],
        NDArray[np.float64],
        NDArray[np.float64],
    ]:
        """Labels, probabilities, outlier scores, and each cluster's threshold and stability."""

    def extract_cluster_tree(
        self, selection: _Selection, n_jobs: int | None
    ) -> dict[str, NDArray[Any]]:
        """The condensed tree, in which a cluster follows its parent.

        The keys are "parent" (-1 for a root), "birth_lambda", "death_lambda", "size", "stability"
        and "label" (-1 if not selected). For each row, "row_cluster" is its last cluster (-1 if it
        has none), and "row_lambda" is the lambda at which it leaves that cluster.
        """

    def extract_dbscan(self, eps: float, n_jobs: int | None) -> tuple[_Integers, _Mask, int]: ...
    def to_linkage(self, n_jobs: int | None) -> NDArray[np.float64]: ...

@final
class Predictor:
    """An index of labeled rows: the cores for DBSCAN, and all rows for HDBSCAN."""

    def predict(
        self,
        rows: _Points | _SparseRows | DistanceCallback,
        attributes: RowAttributes,
        n_jobs: int | None,
        equal_cores: _Integers | None = None,
    ) -> _Integers:
        """The labels of new `rows`, which have the form of the dataset's. Weights are ignored.

        `equal_cores` is for a callback under which equal rows need not be at distance 0. For each
        new row it holds the index of an equal core of the same group, or -1. Such a row takes that
        core's label, and its distances are not requested. For HDBSCAN it may name any fitted row.
        With times, an equal row must have an equal time.
        """

def max_axis_offset(metric: str, p: float | None, eps: float) -> float:
    """An upper bound on the difference between neighbors on any axis of `Dataset.embedded`."""

def build_label_map(sizes: _Integers, min_cluster_size: int) -> _Integers:
    """Each cluster's label after those below `min_cluster_size` are dropped, or -1."""

def rows_by_cluster(labels: _Integers, n_clusters: int) -> tuple[_Integers, _Integers]:
    """The clustered rows sorted by cluster, and the end offset of each cluster among them."""

def find_components(node_count: int, sources: _Integers, targets: _Integers) -> _Integers:
    """The lowest node of each node's component, for undirected edges `sources[i]`, `targets[i]`."""

def get_thread_count(n_jobs: int | None) -> int:
    """The number of threads that the engine uses for `n_jobs`."""

def copy(points: _Points, n_jobs: int | None) -> _Points:
    """Copy a matrix in parallel."""

def copy_clusters(
    labels: NDArray[np.int64], is_core: NDArray[np.bool_], n_clusters: int, n_jobs: int | None
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Copy both in parallel, the labels to the narrowest signed type that holds them."""

def concatenate_blocks(blocks: list[NDArray[Any]], is_float32: bool, n_jobs: int | None) -> _Floats:
    """The columns of aligned integer or float matrices, of any strides, in one float matrix."""

def concatenate_packed_blocks(blocks: list[NDArray[Any]], n_jobs: int | None) -> _Points:
    """The same without a conversion, for matrices that are all float16, all uint8 or all int8."""

def argsort_descending(keys: NDArray[np.int64], n_jobs: int | None) -> NDArray[np.uint32]:
    """The indices by descending key, and among equal keys in ascending order."""

def list_simd_levels() -> list[str]:
    """The SIMD levels that this processor supports, fastest first."""

def set_simd_level(name: str) -> bool:
    """Select a SIMD level for the process, for tests and benchmarks. False if it is unavailable."""
