"""Global labels from the regions' local clusters. These tasks receive no coordinates."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridscan._types import Labels
from gridscan.distributed import _engine
from gridscan.distributed._labels import Records, create_records

type RowIds = NDArray[np.int64]  # global identifiers that increase with the input order


class BoundaryCores(NamedTuple):
    """The cores of a region that another region can also contain."""

    row_ids: RowIds  # ascending
    local_labels: NDArray[np.int32]


class ClusterEdges(NamedTuple):
    """The pairs of local clusters, from two regions, that share a core."""

    regions: tuple[int, int]
    local_labels: NDArray[np.int64]  # shape (2, edge_count)


class ClusterSizes(NamedTuple):
    """The row count of each cluster."""

    labels: Labels
    row_counts: NDArray[np.int64]


def match_boundary_cores(
    regions: tuple[int, ...], cores: BoundaryCores, *adjacent_cores: BoundaryCores
) -> list[ClusterEdges]:
    """Return the edges from `regions[0]`, which has `cores`, to each of `regions[1:]`."""
    edges = []
    for region, other in zip(regions[1:], adjacent_cores, strict=True):
        _, left, right = np.intersect1d(cores.row_ids, other.row_ids, return_indices=True)
        pairs = cores.local_labels[left].astype(np.int64) << 32 | other.local_labels[right]
        label_pairs = np.array(np.divmod(np.unique(pairs), 2**32))
        edges.append(ClusterEdges((regions[0], region), label_pairs))
    return edges


def assign_global_labels(
    first_core_ids: list[RowIds], edges_by_region: list[list[ClusterEdges]]
) -> list[Labels]:
    """For each region, map local labels to global ones: the rank of the cluster's first core."""
    offsets = np.cumsum([0, *map(len, first_core_ids)])
    edge_arrays = [
        edges.local_labels + offsets[list(edges.regions), None]
        for region_edges in edges_by_region
        for edges in region_edges
    ]
    all_edges = np.hstack([np.empty((2, 0), np.intp), *edge_arrays])
    roots = _engine.find_connected_components(offsets[-1], all_edges)
    min_core_ids = np.concatenate(first_core_ids)
    np.minimum.at(min_core_ids, roots, min_core_ids.copy())
    return np.split(np.unique(min_core_ids[roots], return_inverse=True)[1], offsets[1:-1])


def count_cluster_sizes(records: Records) -> ClusterSizes:
    """Return the cluster sizes within one chunk."""
    labels = records["label"]
    return ClusterSizes(*np.unique(labels[labels >= 0], return_counts=True))


def merge_cluster_sizes(*partial_sizes: ClusterSizes) -> ClusterSizes:
    """Return the sum of `partial_sizes`."""
    labels, row_counts = map(np.concatenate, zip(*partial_sizes, strict=True))
    labels, inverse = np.unique(labels, return_inverse=True)
    return ClusterSizes(labels, np.bincount(inverse, row_counts).astype(np.int64))


def build_size_filter(sizes: ClusterSizes, min_cluster_size: int) -> Labels:
    """Return a label map that drops small clusters. Its last entry maps -1 to -1."""
    return np.append(_engine.build_label_map(sizes.row_counts, min_cluster_size), -1)


def apply_label_map(label_map: Labels, records: Records) -> Records:
    """Return `records` with each label replaced by its entry in `label_map`."""
    return create_records(records["key"], label_map[records["label"]])
