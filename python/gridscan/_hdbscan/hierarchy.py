"""The result of `build_hierarchy`."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gridscan import _native
from gridscan._dataset import Dataset
from gridscan._hdbscan.result import HdbscanClustering
from gridscan._result import Clustering
from gridscan._serialization import State, deserialize_dataset, serialize_dataset
from gridscan._text import format_count
from gridscan._types import Floats
from gridscan._validation.parameters import Settings, validate_count, validate_positive
from gridscan._validation.selection import read_selection

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Hierarchy:
    """The DBSCAN clusters of some rows, without borders, for every `eps`."""

    __module__ = "gridscan"

    def __init__(self, dataset: Dataset, settings: Settings, native: _native.Hierarchy) -> None:
        self._dataset = dataset
        self._settings = settings
        self._native = native

    def extract_hdbscan(
        self,
        min_cluster_size: int = 5,
        *,
        cluster_selection_method: str = "eom",
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        allow_single_cluster: bool = False,
    ) -> HdbscanClustering:
        """The result of `cluster_hdbscan` with these arguments and the hierarchy's."""
        selection = read_selection(
            min_cluster_size,
            cluster_selection_method,
            cluster_selection_epsilon,
            max_cluster_size,
            allow_single_cluster,
        )
        extraction = self._native.extract_hdbscan(selection, self._settings.n_jobs)
        return HdbscanClustering(self._dataset, self._settings, self._core_distances, extraction)

    def extract_dbscan(self, eps: float, *, min_cluster_size: int = 1) -> Clustering:
        """The result of `cluster` with these arguments, the hierarchy's and ``border="noise"``."""
        settings = self._settings._replace(eps=validate_positive("eps", eps))
        min_cluster_size = validate_count("min_cluster_size", min_cluster_size)
        if (points := self._dataset.backend.points) is not None:
            points.check_rounding_error("X", settings.eps)
        clusters = self._native.extract_dbscan(settings.eps, settings.n_jobs)
        return Clustering(self._dataset, settings, clusters, min_cluster_size)

    def to_linkage(self) -> Floats:
        """The linkage matrix of `scipy.cluster.hierarchy`, of shape (n - 1, 4).

        Its distances are mutual reachabilities, and its counts are of rows, not weights. Groups,
        disconnected parts and missing rows merge at infinity.
        """
        return self._native.to_linkage(self._settings.n_jobs).reshape(-1, 4)

    def plot(
        self,
        min_cluster_size: int = 5,
        ax: Axes | None = None,
        *,
        cluster_selection_method: str = "eom",
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        allow_single_cluster: bool = False,
    ) -> Axes:
        """Draw the condensed tree on `ax`, or on a new figure, and return the Axes.

        A cluster is a box as wide as its size at birth, over the range of `eps` in which it exists.
        Those that `extract_hdbscan` selects with these arguments are coloured. Needs matplotlib.
        """
        from gridscan._plotting.condensed_tree import plot_condensed_tree

        selection = read_selection(
            min_cluster_size,
            cluster_selection_method,
            cluster_selection_epsilon,
            max_cluster_size,
            allow_single_cluster,
        )
        tree = self._native.extract_cluster_tree(selection, self._settings.n_jobs)
        labels = self._native.extract_hdbscan(selection, self._settings.n_jobs)[0]
        return plot_condensed_tree(tree, self._dataset, labels, ax)

    @cached_property
    def _core_distances(self) -> Floats:
        """One array, which all extractions share."""
        return self._native.get_core_distances()

    def __getstate__(self) -> State:
        edge_rows, edge_levels = self._native.get_edges()
        return serialize_dataset(self._dataset, self._settings) | {
            "core_distances": self._core_distances,
            "edge_rows": edge_rows,
            "edge_levels": edge_levels,
        }

    def __setstate__(self, state: State) -> None:
        self._dataset, self._settings = deserialize_dataset(state)
        self._native = _native.Hierarchy(
            state["core_distances"].astype(np.float64),
            state["edge_rows"].astype(np.uint32),
            state["edge_levels"].astype(np.float64),
            self._dataset.attributes.to_native(),
            self._settings.n_jobs,
        )

    def __repr__(self) -> str:
        row_count, min_samples = self._dataset.backend.row_count, self._settings.min_samples
        return f"<Hierarchy of {format_count(row_count, 'row')}, {min_samples=}>"
