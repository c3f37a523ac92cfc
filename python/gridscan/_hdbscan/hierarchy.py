"""The result of `build_hierarchy`."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from gridscan import _native
from gridscan._dataset import Dataset
from gridscan._hdbscan.result import HdbscanClustering
from gridscan._result import Clustering
from gridscan._serialization import State, deserialize_dataset, serialize_dataset
from gridscan._text import format_count
from gridscan._types import (
    Axes,
    Columns,
    Floats,
    SelectionMethod,
)
from gridscan._validation.parameters import Settings, validate_count, validate_positive
from gridscan._validation.selection import validate_selection


class Hierarchy:
    """The DBSCAN clusters of some rows, without borders, for every `eps`."""

    def __init__(self, dataset: Dataset, settings: Settings, native: _native.Hierarchy) -> None:
        self._dataset = dataset
        self._settings = settings
        self._native = native

    @property
    def params(self) -> Mapping[str, Any]:
        """A read-only mapping of the arguments of `build_hierarchy`, without the per-row arrays."""
        return MappingProxyType(self._dataset.get_params(self._settings))

    def extract_hdbscan(
        self,
        min_cluster_size: int = 5,
        *,
        cluster_selection_method: SelectionMethod = "eom",
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        allow_single_cluster: bool = False,
    ) -> HdbscanClustering:
        """Select HDBSCAN's clusters.

        Parameters
        ----------
        min_cluster_size : int, default 5
            The least number of rows, or sum of weights, of a cluster.
        cluster_selection_method : {"eom", "leaf"}, default "eom"
            Select the most stable clusters of the condensed tree, or its leaves.
        cluster_selection_epsilon : float, default 0.0
            Clusters that separate below this distance are not split.
        max_cluster_size : int, optional
            "eom" selects no larger cluster.
        allow_single_cluster : bool, default False
            Whether all rows, or a whole group, may be selected as one cluster.

        Returns
        -------
        HdbscanClustering
            The result of `cluster_hdbscan` with these arguments and the hierarchy's.

        Examples
        --------
        >>> import gridscan
        >>> hierarchy = gridscan.build_hierarchy([0, 1, 2, 100, 110, 120, 500], min_samples=2)
        >>> hierarchy.extract_hdbscan(min_cluster_size=3).labels
        array([ 0,  0,  0,  1,  1,  1, -1])
        """
        selection = validate_selection(
            min_cluster_size,
            cluster_selection_method,
            cluster_selection_epsilon,
            max_cluster_size,
            allow_single_cluster,
        )
        extraction = self._native.extract_hdbscan(selection, self._settings.n_jobs)
        return HdbscanClustering(
            self._dataset, self._settings, selection, self._core_distances, extraction
        )

    def extract_dbscan(self, eps: float, *, min_cluster_size: int = 1) -> Clustering:
        """Cut the hierarchy at `eps`.

        Parameters
        ----------
        eps : float
            Rows at most this far apart are neighbours.
        min_cluster_size : int, default 1
            Clusters of fewer rows become noise.

        Returns
        -------
        Clustering
            The result of `cluster` with these arguments, the hierarchy's and ``border="noise"``.

        Examples
        --------
        >>> import gridscan
        >>> hierarchy = gridscan.build_hierarchy([0, 1, 2, 100, 110, 120, 500], min_samples=2)
        >>> hierarchy.extract_dbscan(eps=1).labels
        array([ 0,  0,  0, -1, -1, -1, -1])
        """
        settings = self._settings._replace(eps=validate_positive("eps", eps))
        min_cluster_size = validate_count("min_cluster_size", min_cluster_size)
        if (points := self._dataset.backend.points) is not None:
            points.validate_rounding_error("X", settings.eps)
        clusters = self._native.extract_dbscan(settings.eps, settings.n_jobs)
        return Clustering(self._dataset, settings, clusters, min_cluster_size)

    def to_linkage(self) -> Floats:
        """The linkage matrix of `scipy.cluster.hierarchy`.

        Its distances are mutual reachabilities, and its counts are of rows, not weights. Groups,
        disconnected parts and missing rows merge at infinity.

        Returns
        -------
        float64 array of shape (n - 1, 4)
            For each merge: the two clusters, their distance and their row count.

        Examples
        --------
        >>> import gridscan
        >>> gridscan.build_hierarchy([0, 1, 5], min_samples=1).to_linkage()[:, 2:]
        array([[1., 2.],
               [4., 3.]])
        """
        return self._native.to_linkage(self._settings.n_jobs).reshape(-1, 4)

    def to_condensed_tree(
        self,
        min_cluster_size: int = 5,
        *,
        cluster_selection_method: SelectionMethod = "eom",
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        allow_single_cluster: bool = False,
    ) -> Columns:
        """The tree from which `extract_hdbscan` selects, as a dict of columns.

        Entry i describes node i. The first n nodes are the rows. The clusters follow in order of
        birth, so each comes after its parent.

        Parameters
        ----------
        min_cluster_size : int, default 5
            The least number of rows, or sum of weights, of a cluster.
        cluster_selection_method : {"eom", "leaf"}, default "eom"
            Select the most stable clusters of the condensed tree, or its leaves.
        cluster_selection_epsilon : float, default 0.0
            Clusters that separate below this distance are not split.
        max_cluster_size : int, optional
            "eom" selects no larger cluster.
        allow_single_cluster : bool, default False
            Whether all rows, or a whole group, may be selected as one cluster.

        Returns
        -------
        dict of arrays
            ``parent`` is the cluster that the node ``child`` leaves at ``lambda`` (1 / eps). It is
            -1, at lambda 0, for a root and for a row in no cluster. ``size`` is the node's number
            of rows, or sum of weights. ``is_selected`` marks the clusters that get a label.

        Examples
        --------
        >>> import gridscan
        >>> hierarchy = gridscan.build_hierarchy([0, 1, 5, 7], min_samples=1)
        >>> tree = hierarchy.to_condensed_tree(min_cluster_size=2)
        >>> tree["parent"], tree["child"][tree["is_selected"]]
        (array([ 5,  5,  6,  6, -1,  4,  4]), array([5, 6]))
        >>> tree["lambda"].tolist()
        [1.0, 1.0, 0.5, 0.5, 0.0, 0.25, 0.25]
        """
        selection = validate_selection(
            min_cluster_size,
            cluster_selection_method,
            cluster_selection_epsilon,
            max_cluster_size,
            allow_single_cluster,
        )
        tree = self._native.extract_cluster_tree(selection, self._settings.n_jobs)
        row_count, weights = self._dataset.backend.row_count, self._dataset.attributes.weights
        parents = np.append(tree["row_cluster"], tree["parent"])
        if weights is None:
            sizes = np.append(np.ones(row_count, np.int64), tree["size"].astype(np.int64))
        else:
            sizes = np.append(weights, tree["size"])
        return {
            "parent": np.where(parents < 0, -1, parents + row_count),
            "child": np.arange(len(parents), dtype=np.int64),
            "lambda": np.append(tree["row_lambda"], tree["birth_lambda"]),
            "size": sizes,
            "is_selected": np.append(np.zeros(row_count, bool), tree["label"] >= 0),
        }

    def plot(
        self,
        min_cluster_size: int = 5,
        ax: Axes | None = None,
        *,
        cluster_selection_method: SelectionMethod = "eom",
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        allow_single_cluster: bool = False,
    ) -> Axes:
        """Draw the condensed tree on `ax`, or on a new figure, and return the Axes.

        A cluster is a box as wide as its size at birth, over the range of `eps` in which it exists.
        Those that `extract_hdbscan` selects with these arguments are coloured. Needs matplotlib.

        Parameters
        ----------
        min_cluster_size : int, default 5
            The least number of rows, or sum of weights, of a cluster.
        ax : matplotlib.axes.Axes, optional
            The Axes to draw on. By default that of a new figure.
        cluster_selection_method : {"eom", "leaf"}, default "eom"
            Select the most stable clusters of the condensed tree, or its leaves.
        cluster_selection_epsilon : float, default 0.0
            Clusters that separate below this distance are not split.
        max_cluster_size : int, optional
            "eom" selects no larger cluster.
        allow_single_cluster : bool, default False
            Whether all rows, or a whole group, may be selected as one cluster.

        Returns
        -------
        matplotlib.axes.Axes
            `ax`, or that of a new figure.

        Examples
        --------
        >>> import gridscan
        >>> hierarchy = gridscan.build_hierarchy([0, 1, 2, 100, 110, 120, 500], min_samples=2)
        >>> hierarchy.plot(min_cluster_size=3).get_title()
        '2 selected of 3 in the condensed tree'
        """
        from gridscan._plotting.condensed_tree import plot_condensed_tree

        selection = validate_selection(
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

    def _repr_html_(self) -> str:
        from gridscan._html.notebook import render_display

        return render_display(self, self.params)

    def __repr__(self) -> str:
        row_count, min_samples = self._dataset.backend.row_count, self._settings.min_samples
        return f"<Hierarchy of {format_count(row_count, 'row')}, {min_samples=}>"
