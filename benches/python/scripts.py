"""The baselines that a user would write in numpy and SciPy. Distances default to Euclidean."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from os import process_cpu_count
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from threadpoolctl import ThreadpoolController

from workloads import Points

type Pairs = tuple[Points, Points]  # row indices, with first < second

BLOCK_ROWS, TILE_COLUMNS = 512, 4096
CELL_BLOCK_ROWS = 128  # a cell has hundreds of rows, so larger blocks would repeat most pairs
_get_threadpools = cache(ThreadpoolController)


def find_tree_pairs(
    X: Points, eps: float, p: float = 2, boxsize: Any = None, time: Any = None, eps_time: float = 0
) -> Pairs:
    """With `time`, `p` must be 2."""
    if time is None:
        tree = cKDTree(X, balanced_tree=False, compact_nodes=False, boxsize=boxsize)
        first, second = tree.query_pairs(eps, p, output_type="ndarray").T
        return first, second
    space_time = np.column_stack([X, time * (eps / eps_time)])
    tree = cKDTree(space_time, balanced_tree=False, compact_nodes=False)
    first, second = tree.query_pairs(eps * (1 + 1e-9), p=np.inf, output_type="ndarray").T
    offsets = X.take(first, axis=0) - X.take(second, axis=0)
    is_pair = np.einsum("ij,ij->i", offsets, offsets) <= eps**2
    is_pair &= abs(time[first] - time[second]) <= eps_time
    return first[is_pair], second[is_pair]


def _map_in_threads[Item, T](function: Callable[[Item], T], items: list[Item]) -> list[T]:
    """Run one item a thread, so that the passes after the matrix product are parallel too."""
    if len(items) == 1:
        return [function(items[0])]
    with _get_threadpools().limit(limits=1), ThreadPoolExecutor(process_cpu_count()) as pool:
        return list(pool.map(function, items))


def _map_blocks[T](function: Callable[[slice], T], row_count: int) -> list[T]:
    starts = range(0, row_count, BLOCK_ROWS)
    return _map_in_threads(function, [slice(start, start + BLOCK_ROWS) for start in starts])


def _factor_distances(X: Points, dtype: Any) -> tuple[Points, Points]:
    """Two matrices such that `left @ right.T` is half the squared distances."""
    left, right = np.ones((2, len(X), X.shape[1] + 2), dtype)
    centered = np.subtract(X, X[::16].mean(axis=0).round(), out=left[:, :-2])
    np.negative(centered, out=right[:, :-2])
    left[:, -1] = right[:, -2] = np.einsum("ij,ij->i", centered, centered) / 2
    return left, right


def _convert_to_distances(half_squares: Points) -> Points:
    return np.sqrt(2 * np.maximum(half_squares, 0))


def find_gram_pairs(X: Points, eps: float, dtype: Any = np.float32) -> Pairs:
    def find_block_pairs(rows: slice) -> Points:
        tile_pairs = []
        for start in range(rows.start, len(X), TILE_COLUMNS):
            tile = left[rows] @ right[start : start + TILE_COLUMNS].T
            first, second = np.divmod(np.flatnonzero(tile <= eps**2 / 2), tile.shape[1])
            tile_pairs.append(np.array([first + rows.start, second + start], np.int32))
        pairs = np.hstack(tile_pairs)
        return pairs.compress(pairs[0] < pairs[1], axis=1)

    left, right = _factor_distances(X, dtype)
    first, second = np.hstack(_map_blocks(find_block_pairs, len(X)))
    return first, second


def compute_gram_k_distances(X: Points, min_samples: int) -> Points:
    def select_in_block(rows: slice) -> Points:
        block = left[rows] @ right.T
        block.partition(min_samples - 1)
        return block[:, min_samples - 1].copy()

    left, right = _factor_distances(X, np.float32)
    return _convert_to_distances(np.concatenate(_map_blocks(select_in_block, len(X))))


def prepare_gram_query(fitted: Points, k: int) -> Callable[[Points], Points]:
    """The function that finds the `k` nearest of the rows `fitted`, for each new row."""

    def select_in_block(block: Points) -> Points:
        scores = block @ fitted.T
        np.subtract(half_norms, scores, out=scores)
        return scores.argmin(axis=1) if k == 1 else scores.argpartition(k - 1)[:, :k].copy()

    half_norms = np.einsum("ij,ij->i", fitted, fitted) / 2
    return lambda X: np.concatenate(_map_blocks(lambda rows: select_in_block(X[rows]), len(X)))


def find_gram_nearest(
    X: Points, reference: Points, eps: float, has_unit_rows: bool = False
) -> tuple[Points, Points]:
    """The index of each row's nearest row of `reference` within `eps`, or -1, and its distance."""

    def find_block_nearest(rows: slice) -> tuple[Points, Points]:
        block = left[rows]
        indices, best_scores = np.zeros(len(block), int), np.full(len(block), -np.inf, X.dtype)
        for start in range(0, len(right), TILE_COLUMNS):
            tile = block @ right[start : start + TILE_COLUMNS].T
            columns = tile.argmax(axis=1)
            scores = tile[np.arange(len(block)), columns]
            np.copyto(indices, columns + start, where=scores > best_scores)
            np.maximum(best_scores, scores, out=best_scores)
        return indices, np.linalg.norm(X[rows] - reference[indices], axis=1)

    left, right = X, reference
    if not has_unit_rows:
        half_norms = np.einsum("ij,ij->i", reference, reference) / 2
        left = np.column_stack([X, np.ones(len(X), X.dtype)])
        right = np.column_stack([reference, -half_norms])
    blocks = _map_blocks(find_block_nearest, len(X))
    indices, distances = map(np.concatenate, zip(*blocks, strict=True))
    return np.where(distances <= eps, indices, -1), np.where(distances <= eps, distances, np.inf)


def find_cell_pairs(X: Points, eps: float, centroids: Points) -> Pairs:
    """The pairs of unit rows that share one of their two nearest `centroids`; some occur twice."""

    def find_nearest_cells(rows: slice) -> Points:
        scores = X[rows] @ centroids.T
        nearest = scores.argmax(axis=1)
        scores[np.arange(len(scores)), nearest] = -np.inf
        return np.column_stack([nearest, scores.argmax(axis=1)])

    def find_pairs_in_cell(rows: Points) -> Points:
        members, block_pairs = X[rows], [np.empty((2, 0), int)]
        for start in range(0, len(rows), CELL_BLOCK_ROWS):
            tile = members[start : start + CELL_BLOCK_ROWS] @ members[start:].T
            pairs = np.array(np.divmod(np.flatnonzero(tile >= 1 - eps**2 / 2), tile.shape[1]))
            block_pairs.append(rows[start + pairs.compress(pairs[0] < pairs[1], axis=1)])
        return np.hstack(block_pairs)

    cells = np.concatenate(_map_blocks(find_nearest_cells, len(X))).ravel()
    rows_by_cell = np.split(cells.argsort(kind="stable") // 2, np.bincount(cells).cumsum()[:-1])
    first, second = np.hstack(_map_in_threads(find_pairs_in_cell, rows_by_cell))
    return first, second


def build_prim_tree(X: Points, min_samples: int, dtype: Any = np.float32) -> tuple[Points, Points]:
    """The weights and edges of a path with the components of the mutual reachability tree."""

    def fill_block(rows: slice) -> None:
        np.matmul(left[rows], right[rows.start :].T, out=matrix[rows, rows.start :])
        for start in range(rows.stop, len(X), BLOCK_ROWS):
            matrix[start : start + BLOCK_ROWS, rows] = matrix[rows, start : start + BLOCK_ROWS].T

    def select_in_block(rows: slice) -> list[float]:
        return [np.partition(row, min_samples - 1)[min_samples - 1] for row in matrix[rows]]

    left, right = _factor_distances(X, dtype)
    matrix = np.empty((len(X), len(X)), dtype)
    _map_blocks(fill_block, len(X))
    core_distances = np.concatenate(_map_blocks(select_in_block, len(X)))
    best, order, weights = np.full(len(X), np.inf, dtype), [0], []
    for _ in range(len(X) - 1):
        row = matrix[current := order[-1]]
        row.clip(core_distances[current], np.inf, out=row)
        core_distances[current] = best[current] = np.inf  # excludes the row from later steps
        np.minimum(best, np.maximum(row, core_distances, out=row), out=best)
        order.append(best.argmin())
        weights.append(best[order[-1]])
    return _convert_to_distances(np.array(weights)), np.column_stack([order[:-1], order[1:]])


def _build_graph(first: Points, second: Points, row_count: int) -> csr_array:
    return csr_array((np.ones(len(first), bool), (first, second)), (row_count, row_count))


def label_pairs(pairs: Pairs, row_count: int, min_samples: int, weights: Any = None) -> Points:
    """scikit-learn's DBSCAN labels."""
    first, second = pairs
    if weights is None:
        totals = 1 + sum(np.bincount(rows, minlength=row_count) for rows in pairs)
    else:
        totals = weights + np.bincount(first, weights[second], row_count)
        totals += np.bincount(second, weights[first], row_count)
    is_core = totals >= min_samples
    first_is_core, second_is_core = is_core[first], is_core[second]
    is_edge = first_is_core & second_is_core
    graph = _build_graph(first[is_edge], second[is_edge], row_count)
    core_components = connected_components(graph, directed=False)[1][is_core]
    labels = np.full(row_count, row_count)
    labels[is_core] = (np.cumsum(np.bincount(core_components) > 0) - 1)[core_components]
    for cores, borders, mask in (
        (first, second, first_is_core > second_is_core),
        (second, first, second_is_core > first_is_core),
    ):
        np.minimum.at(labels, borders[mask], labels[cores[mask]])
    return np.where(labels < row_count, labels, -1)


def cut_spanning_tree(edges: Points, levels: Points, eps: float, row_count: int) -> Points:
    """The components of the edges up to `eps`, whose `levels` ascend."""
    first, second = edges[: np.searchsorted(levels, eps, "right")].T
    return connected_components(_build_graph(first, second, row_count), directed=False)[1]


def deduplicate_pairs(pairs: Pairs, row_count: int) -> Points:
    """The mask of the rows that have no earlier kept neighbor."""
    graph, keep = _build_graph(*pairs, row_count), np.ones(row_count, bool)
    offsets = graph.indptr.tolist()
    for row in np.flatnonzero(np.diff(graph.indptr)).tolist():
        if keep[row]:
            keep[graph.indices[offsets[row] : offsets[row + 1]]] = False
    return keep
