"""gridscan's clusters and condensed tree, in the form that the `hdbscan` package reads."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridscan._hdbscan.hierarchy import Hierarchy
from gridscan._hdbscan.result import HdbscanClustering
from gridscan._types import Columns, Floats, Labels
from gridscan._validation.selection import Selection

_TREE_DTYPE = np.dtype(
    [("parent", np.intp), ("child", np.intp), ("lambda_val", np.float64), ("child_size", np.intp)]
)


def select_clusters(
    hierarchy: Hierarchy, selection: Selection
) -> tuple[Labels, Floats, Floats, NDArray[Any]]:
    """The labels, probabilities, persistences and condensed tree of a hierarchy with one root."""
    result = hierarchy.extract_hdbscan(**selection.to_arguments())
    row_count = len(result)
    tree = _convert_tree(hierarchy.to_condensed_tree(selection.min_cluster_size), row_count)

    # The package's prediction identifies a cluster by the lowest parent of its rows, and assumes
    # that the labels ascend with those nodes. The last entry is for noise.
    nodes = np.full(result.n_clusters + 1, np.iinfo(np.intp).max)
    np.minimum.at(nodes, result.labels, tree["parent"][-row_count:])
    order = nodes[:-1].argsort()
    labels = np.append(order.argsort(), -1)[result.labels]

    stabilities = _compute_stabilities(hierarchy, selection, result)[order]
    scales = np.bincount(labels + 1)[1:] * tree["lambda_val"].max()
    persistences = np.divide(stabilities, scales, out=np.ones(len(order)), where=scales > 0)
    return labels, result.probabilities, persistences, tree


def _compute_stabilities(
    hierarchy: Hierarchy, selection: Selection, result: HdbscanClustering
) -> Floats:
    """Under "eom", the package gives a cluster the total of those that `epsilon` merged into it."""
    if selection.method != "eom" or not selection.epsilon:
        return result._stabilities
    parts = hierarchy.extract_hdbscan(**selection._replace(epsilon=0.0).to_arguments())
    label_by_part = np.full(parts.n_clusters + 1, -1)  # the last entry is for noise
    np.maximum.at(label_by_part, parts.labels, result.labels)
    totals = np.bincount(label_by_part[:-1] + 1, parts._stabilities, result.n_clusters + 1)
    return totals[1:].astype(np.float64)


def _convert_tree(columns: Columns, row_count: int) -> NDArray[Any]:
    """The entries of the clusters below the root, each after its parent, then those of the rows."""
    # Here the clusters are numbered from 0, which is the root.
    parents, lambdas, sizes = _binarize_splits(
        columns["parent"][row_count:] - row_count,
        columns["lambda"][row_count:],
        columns["size"][row_count:],
    )
    order = np.argsort(-sizes, kind="stable")  # a cluster is smaller than its parent
    nodes, children = row_count + order.argsort(), order[1:]
    # A row that is infinitely far from itself is in no cluster.
    row_parents = (columns["parent"][:row_count] - row_count).clip(min=0)

    tree = np.empty(len(children) + row_count, _TREE_DTYPE)
    tree["parent"] = nodes[np.append(parents[children], row_parents)]
    tree["child"] = np.append(nodes[children], np.arange(row_count))
    tree["lambda_val"] = np.append(lambdas[children], columns["lambda"][:row_count])
    tree["child_size"] = np.append(sizes[children], columns["size"][:row_count])
    return tree


def _binarize_splits(
    parents: Labels, lambdas: Floats, sizes: Labels
) -> tuple[Labels, Floats, Labels]:
    """Append clusters of zero lifetime until each split has two children, as the package needs.

    The new subtrees are balanced, because the package recurses on the depth.
    """
    child_counts = np.bincount(parents[1:])
    children_by_parent, ends = 1 + parents[1:].argsort(kind="stable"), child_counts.cumsum()
    new_parents, new_lambdas, new_sizes = parents.tolist(), lambdas.tolist(), sizes.tolist()
    for parent in np.flatnonzero(child_counts > 2).tolist():
        children = deque(children_by_parent[ends[parent] - child_counts[parent] : ends[parent]])
        while len(children) > 2:
            left, right, merged = children.popleft(), children.popleft(), len(new_parents)
            new_parents[left] = new_parents[right] = merged
            new_parents.append(parent)
            new_lambdas.append(new_lambdas[left])
            new_sizes.append(new_sizes[left] + new_sizes[right])
            children.append(merged)
    return np.array(new_parents), np.array(new_lambdas), np.array(new_sizes)
