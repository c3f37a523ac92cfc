"""A check of DBSCAN's invariants, on SciPy's k-d tree, for inputs too large for the reference."""

import numpy as np
from numpy.testing import assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}
BLOCK = 1 << 16


def assert_invariants(X, eps, min_samples, labels, is_core, metric="euclidean"):
    """Assert that `labels` and `is_core` are the exact DBSCAN result."""
    X = np.asarray(X, float)

    def find_nearest(tree, rows, k):
        """For blocks of `rows`, their `k` nearest in `tree`, with -1 for those beyond eps."""
        for block in np.array_split(rows, len(rows) // BLOCK + 1):
            bound, ranks = eps * (1 + 1e-9), range(1, k + 1)
            lengths, neighbors = tree.query(X[block], ranks, 0, POWERS[metric], bound, workers=-1)
            yield block, np.where(lengths <= eps, neighbors, -1)

    tree = KDTree(X, balanced_tree=False)
    for rows, neighbors in find_nearest(tree, tree.indices, min_samples):
        assert_array_equal(is_core[rows], neighbors[:, -1] >= 0, "cores")

    cores = tree.indices[is_core[tree.indices]]
    tree = KDTree(X[cores], balanced_tree=False)
    components = _find_components(X, cores, tree, find_nearest)
    first_rows = np.full(len(X), len(X))
    np.minimum.at(first_rows, components, cores)
    ranks_by_core = np.unique(first_rows[components], return_inverse=True)[1]
    assert_array_equal(labels[cores], ranks_by_core, "clusters of the cores")

    for rows, neighbors in find_nearest(tree, np.flatnonzero(~is_core), min_samples):
        lowest = np.append(ranks_by_core, len(X))[neighbors].min(axis=1)
        assert_array_equal(labels[rows], np.where(lowest < len(X), lowest, -1), "borders")


def _find_components(X, cores, tree, find_nearest):
    """The connected component of each core."""
    components = np.arange(len(cores))
    if not len(cores):
        return components

    def merge_components(sources, targets):
        graph = coo_array(
            (np.ones(len(sources), bool), (components[sources], components[targets])), (len(X),) * 2
        )
        return connected_components(graph, directed=False)[1][components]

    neighbors = np.concatenate([neighbors for _, neighbors in find_nearest(tree, cores, 16)])
    sources, ranks = np.nonzero(neighbors >= 0)
    components = merge_components(sources, neighbors[sources, ranks])

    # Only links between two cores with full lists can be missing. Any two components differ in some
    # bit of their numbers, so a search across each bit finds one if there is one.
    saturated, count = np.flatnonzero(neighbors[:, -1] >= 0), 0
    while count != (count := len(np.unique(components[saturated]))):
        ranks_by_core = np.unique(components[saturated], return_inverse=True)[1]
        for bit in range((count - 1).bit_length()):
            sources, targets = (saturated[ranks_by_core >> bit & 1 == side] for side in (0, 1))
            tree = KDTree(X[cores[targets]], balanced_tree=False)
            neighbors = np.concatenate(
                [neighbors[:, 0] for _, neighbors in find_nearest(tree, cores[sources], 1)]
            )
            components = merge_components(
                sources[neighbors >= 0], targets[neighbors[neighbors >= 0]]
            )
    return components
