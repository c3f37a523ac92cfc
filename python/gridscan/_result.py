"""The result of `cluster`."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from gridscan import _native
from gridscan._dataset import Clusters, Dataset, Predictor
from gridscan._errors import Argument, ArgumentValueError
from gridscan._geo import SHAPES
from gridscan._optional import import_optional
from gridscan._serialization import State, deserialize_result, serialize_result
from gridscan._summary import build_summary, unwrap_coordinates
from gridscan._text import format_count
from gridscan._types import (
    Axes,
    ColumnLike,
    Columns,
    Floats,
    GeoDataFrame,
    Labels,
    Matrix,
    MatrixLike,
    Shape,
)
from gridscan._validation.parameters import Settings, validate_choice, validate_positive


@Sequence.register  # polars accepts an object as a column only if it is a Sequence
class Clustering(NDArrayOperatorsMixin):
    """The clusters of some rows. As an array or a sequence it is its `labels`.

    Attributes
    ----------
    labels : int64 array of shape (n,)
        Each row's cluster, from 0 up, or -1 for noise.
    is_core : bool array of shape (n,)
        Whether each row is a core of its cluster.
    n_clusters : int
        The number of clusters.

    Notes
    -----
    Modifying the arrays does not affect the methods, which read a private copy.

    Examples
    --------
    >>> import gridscan
    >>> result = gridscan.cluster([0, 1, 2, 10, 11, 50], eps=1, min_samples=2)
    >>> result
    <Clustering of 6 rows, 2 clusters, 16.7% noise, 50.0% in the largest>
    >>> result == -1
    array([False, False, False, False, False,  True])
    """

    __hash__ = object.__hash__  # `==` is element-wise

    def __init__(
        self, dataset: Dataset, settings: Settings, clusters: Clusters, min_cluster_size: int
    ) -> None:
        labels, is_core, n_clusters = clusters
        self._dataset = dataset
        self._settings = settings
        self._min_cluster_size = min_cluster_size
        self._predictor: Predictor | None = None
        # `predict` needs the dropped clusters too, or their borders would join other clusters.
        self._unfiltered = _native.copy_clusters(labels, is_core, n_clusters, settings.n_jobs)
        self._label_map: Labels | None = None
        if min_cluster_size > 1:
            sizes = _count_labels(labels, n_clusters)[1:]
            self._label_map = np.append(_native.build_label_map(sizes, min_cluster_size), -1)
            clusters = self._get_clusters()
        self.labels, self.is_core, self.n_clusters = clusters

    @property
    def params(self) -> Mapping[str, Any]:
        """A read-only mapping of the arguments that gave this result, without the per-row arrays.

        Examples
        --------
        >>> import gridscan
        >>> result = gridscan.cluster([0, 1, 5], eps=1, min_samples=2, metric="l1")
        >>> result.params["eps"], result.params["metric"]
        (1.0, 'manhattan')
        >>> gridscan.cluster([7, 8], **result.params).labels
        array([0, 0])
        """
        return MappingProxyType(self._get_own_params() | self._dataset.get_params(self._settings))

    def predict(
        self, Y: MatrixLike, groups: ColumnLike | None = None, time: ColumnLike | None = None
    ) -> Labels:
        """Give each new row the cluster that it would be a border of, or -1.

        A row that equals a core, or is at distance 0 from it, takes its label. Any other follows
        the `border` rule. The first call indexes the cores. The clusters never change.

        Parameters
        ----------
        Y : array, list, frame or sparse matrix of shape (m, d)
            New rows with the columns of `X`, or their distances to the n clustered rows if `metric`
            was "precomputed".
        groups : array or frame of shape (m,), optional
            Their keys. Required if the clustered rows had groups.
        time : array of shape (m,), optional
            Their times. Required if the clustered rows had times.

        Returns
        -------
        int64 array of shape (m,)
            The labels.

        Examples
        --------
        >>> import gridscan
        >>> result = gridscan.cluster([0, 1, 2, 10, 11, 50], eps=1, min_samples=2)
        >>> result.predict([2.5, 6, 9])
        array([ 0, -1,  1])
        """
        if self._predictor is None:
            self._predictor = self._create_predictor()
        labels = self._predictor(Y, groups, time)
        return labels if self._label_map is None else self._label_map[labels]

    def assign_noise(self, max_distance: float = math.inf) -> Labels:
        """Return the labels, with each noise row in the cluster of the nearest clustered row.

        That row is in the same group and time window, and on a tie it is the earliest. Missing rows
        stay -1. The result itself does not change.

        Parameters
        ----------
        max_distance : float, default inf
            A noise row with no clustered row within this distance stays -1.

        Returns
        -------
        int64 array of shape (n,)
            The new labels.

        Examples
        --------
        >>> import gridscan
        >>> result = gridscan.cluster([0, 1, 4, 10, 11, 50], eps=1, min_samples=2)
        >>> result.assign_noise(max_distance=5)
        array([ 0,  0,  0,  1,  1, -1])
        """
        settings = self._settings._replace(eps=validate_positive("max_distance", max_distance))
        if self._dataset.backend.metric.name == "precomputed":
            raise ArgumentValueError(
                t"{Argument('metric', 'precomputed')} cannot be combined with assign_noise, "
                t"because a result does not keep the distances"
            )
        labels = self._get_clusters()[0]
        nearest = self._dataset.find_nearest_rows(labels < 0, labels >= 0, settings)
        return np.where(nearest >= 0, labels[nearest], labels)

    def indices(self) -> list[Labels]:
        """List the rows of each cluster.

        Returns
        -------
        list of int64 arrays
            For each cluster, the indices of its rows, ascending.

        Examples
        --------
        >>> import gridscan
        >>> result = gridscan.cluster([0, 1, 2, 10, 11, 50], eps=1, min_samples=2)
        >>> result.indices()
        [array([0, 1, 2]), array([3, 4])]
        """
        labels, _, n_clusters = self._get_clusters()
        rows, ends = _native.rows_by_cluster(labels, n_clusters)
        bounds = [0, *ends.tolist()]
        return [rows[bounds[i] : bounds[i + 1]] for i in range(n_clusters)]

    def summary(self) -> Columns:
        """One row per cluster, as a dict of columns that pandas and polars take as it is.

        The columns are ``cluster``, ``group`` (if given), ``size``, ``cores``, ``weight`` (if
        given), ``representative`` (the index of the row nearest the centre), ``radius`` (from
        that row to the farthest member), and ``{axis}_mean``, ``{axis}_min`` and ``{axis}_max``.
        The axes are a frame's column names, else lat and lon on a sphere, else x0, x1 and so on.
        Longitudes run from the western edge to the eastern, also across the date line.

        With `time` there are also ``time_min``, ``time_max`` and ``duration``. With `boxsize`,
        ``{axis}_spans_box`` marks a cluster that wraps all the way around; any other is unwrapped.

        For HDBSCAN, the last column is the ``stability`` by which "eom" compares clusters.

        Sparse rows have no axes here, and precomputed distances no representative or radius either.

        Returns
        -------
        dict of arrays
            Each has one value per cluster.

        Examples
        --------
        >>> import gridscan
        >>> summary = gridscan.cluster([0, 1, 2, 10, 11, 50], eps=1, min_samples=2).summary()
        >>> summary["size"], summary["x0_mean"]
        (array([3, 2]), array([ 1. , 10.5]))
        """
        columns = build_summary(
            self._dataset, self._get_clusters(), self._get_max_gap(), self._settings.n_jobs
        )
        return columns | self._get_own_columns()

    def to_geodataframe(self, geometry: Shape = "hull") -> GeoDataFrame:
        """Return `summary` with a shape for each cluster. Needs the extra `geo`.

        All but centroids are polygons, even of collinear points, and a cluster across the
        antimeridian has two parts. Durations are float seconds and tuple keys are text, so that GIS
        formats can store them.

        Parameters
        ----------
        geometry : {"hull", "concave", "box", "centroid"}, default "hull"
            The convex hull, a concave hull, the bounding box or the mean position.

        Returns
        -------
        geopandas.GeoDataFrame
            One row per cluster, in the input's coordinate reference system.

        Examples
        --------
        >>> import gridscan
        >>> result = gridscan.cluster([[0, 0], [1, 0], [0, 1], [9, 9]], eps=1, min_samples=2)
        >>> result.to_geodataframe().area.tolist()
        [0.5]
        """
        validate_choice("geometry", geometry, SHAPES)
        points, metric = self._dataset.backend.points, self._dataset.backend.metric
        if points is None or points.values.shape[1] not in (2, 3):
            raise ArgumentValueError(t"{Argument('X')} must have 2 or 3 dense columns for shapes")
        import_optional("geopandas", "geo")
        from gridscan._geo.frame import build_geodataframe

        coordinates = points.values + np.array(points.shift or 0, np.float64)
        labels, summary = self._get_clusters()[0], self.summary()
        if periods := self._dataset.backend.periods:
            coordinates = unwrap_coordinates(coordinates, labels, summary, periods)
        times = self._dataset.attributes.times
        if times is not None and (zone := times.column.zone):
            summary |= {
                name: zone.convert_to_pandas(summary[name]) for name in ("time_min", "time_max")
            }
        return build_geodataframe(
            geometry, summary, labels, coordinates, metric.name, points.geometry
        )

    def plot(
        self,
        ax: Axes | None = None,
        *,
        columns: Sequence[str | int] | None = None,
        clusters: int | Iterable[int] | None = None,
        coordinates: ColumnLike | None = None,
    ) -> Axes:
        """Draw the rows on `ax`, or on a new figure, and return the Axes. Needs matplotlib.

        Cores are solid, borders pale and noise grey. The largest clusters are marked with their
        label and size. Far outliers are left outside the view, and counted.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The Axes to draw on. By default that of a new figure.
        columns : two column names or indices, optional
            The x and y axes. "time" selects the times, if the rows were clustered with them. By
            default, wide rows are projected on the plane of greatest variance.
        clusters : label or iterable of labels, optional
            The clusters to zoom to and to colour. The other rows are grey.
        coordinates : array or frame of shape (n, 2), optional
            Your own position for each row, such as a UMAP layout, in place of `columns`.

        Returns
        -------
        matplotlib.axes.Axes
            `ax`, or that of a new figure.

        Examples
        --------
        >>> import gridscan
        >>> result = gridscan.cluster([[0, 0], [1, 0], [0, 1], [9, 9]], eps=1, min_samples=2)
        >>> result.plot(columns=(1, 0)).get_xlabel()
        'column 1'
        """
        from gridscan._plotting.clusters import plot_clusters

        return plot_clusters(
            self._dataset, self._get_clusters(), ax, columns, coordinates, clusters
        )

    def write_html(
        self,
        path: str | os.PathLike[str],
        *,
        basemap: bool = False,
        columns: Sequence[str | int] | None = None,
        coordinates: ColumnLike | None = None,
        hover: ColumnLike | None = None,
        title: str | None = None,
    ) -> None:
        """Write one self-contained page to zoom, pan, and hover for summaries. Needs plotly.

        Three columns are drawn in 3-D. Above 200,000 rows the page has a sample, and says so.

        Parameters
        ----------
        path : str or path
            The file to write. An existing one is replaced only by a complete page.
        basemap : bool, default False
            Draw locations on a street map, whose tiles the page then requests from OpenFreeMap.
            Otherwise the page requests nothing.
        columns : two or three column names or indices, optional
            The axes, as in `plot`.
        coordinates : array or frame of shape (n, 2) or (n, 3), optional
            Your own position for each row, such as a UMAP layout, in place of `columns`.
        hover : array or frame of shape (n,) or (n, k), optional
            A column, or a frame of columns, whose values are shown as text for the hovered row.
        title : str, optional
            The heading of the page. By default the numbers of clusters and rows.

        Examples
        --------
        >>> import gridscan
        >>> result = gridscan.cluster([[0, 0], [1, 0], [0, 1], [9, 9]], eps=1, min_samples=2)
        >>> result.write_html("clusters.html")
        """
        from gridscan._html.page import write_page

        page = self._render_html(
            basemap=basemap, columns=columns, coordinates=coordinates, hover=hover, title=title
        )
        write_page(path, page)

    def colours(self) -> NDArray[np.uint8]:
        """Return the colours of `plot`, to index with `labels`.

        Returns
        -------
        uint8 array of shape (n_clusters + 1, 3)
            An RGB row from 0 to 255 for each cluster, and a last one for noise.

        Examples
        --------
        >>> import gridscan
        >>> import matplotlib.pyplot as plt
        >>> result = gridscan.cluster([[0, 0], [1, 0], [0, 1], [9, 9]], eps=1, min_samples=2)
        >>> colours = result.colours()[result.labels] / 255  # matplotlib takes 0 to 1
        >>> points = plt.scatter([0, 1, 0, 9], [0, 0, 1, 9], c=colours)
        """
        from gridscan._plotting.colors import compute_label_colors

        labels, _, n_clusters = self._get_clusters()
        return compute_label_colors(self._dataset, labels, n_clusters)

    def _render_html(self, **options: Any) -> bytes:
        """The page of `write_html`, for the fields of `PageOptions`."""
        from gridscan._html.data import PageOptions, build_page_data
        from gridscan._html.page import read_plotly_script, render_page

        plotly_script = read_plotly_script()
        clusters, summary = self._get_clusters(), self.summary()
        data = build_page_data(self._dataset, clusters, summary, PageOptions(**options))
        return render_page(data, plotly_script)

    def _get_own_params(self) -> dict[str, Any]:
        """The arguments that only this algorithm takes."""
        eps, border = self._settings.eps, self._settings.border
        return {"eps": eps, "border": border, "min_cluster_size": self._min_cluster_size}

    def _get_own_columns(self) -> Columns:
        """The columns of `summary` that only this algorithm has."""
        return {}

    def _create_predictor(self) -> Predictor:
        labels, is_core = self._unfiltered
        return self._dataset.create_predictor(labels.astype(np.int64), is_core, self._settings)

    def _get_max_gap(self) -> float | Floats:
        """The largest gap in a cluster that spans a periodic box, for all clusters or for each."""
        return self._settings.eps

    def _get_clusters(self) -> Clusters:
        """The labels, the core mask and the number of clusters, without the dropped ones."""
        labels, is_core = self._unfiltered
        if self._label_map is None:
            return labels.astype(np.int64), is_core, int(labels.max(initial=-1)) + 1
        labels = self._label_map[labels]
        return labels, is_core & (labels >= 0), int(self._label_map.max()) + 1

    def _get_coordinates(self) -> Matrix | None:
        """The stored copy of the rows, if they are dense."""
        points = self._dataset.backend.points
        return None if points is None else points.values

    def __getstate__(self) -> State:
        public = self.labels, self.is_core
        return serialize_result(
            self._dataset, self._settings, self._min_cluster_size, self._unfiltered, public
        )

    def __setstate__(self, state: State) -> None:
        arguments, public = deserialize_result(state)
        Clustering.__init__(self, *arguments)
        self.labels, self.is_core = public

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        labels = np.asarray(self.labels, dtype)
        return labels.copy() if copy else labels

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        def unwrap_labels(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(
                value.labels if isinstance(value, Clustering) else value for value in values
            )

        if "out" in options:
            options["out"] = unwrap_labels(options["out"])
        return getattr(ufunc, method)(*unwrap_labels(inputs), **options)

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[np.int64]:
        return iter(self.labels)

    def __getitem__(self, key: Any) -> Any:
        return self.labels[key]

    def _repr_html_(self) -> str:
        from gridscan._html.notebook import render_display, render_size_table

        labels = self._get_clusters()[0]
        table = render_size_table("cluster", labels[labels >= 0], len(labels))
        return render_display(self, self.params, table)

    def __repr__(self) -> str:
        labels, _, n_clusters = self._get_clusters()
        row_count = len(labels)
        text = f"{format_count(row_count, 'row')}, {format_count(n_clusters, 'cluster')}"
        fractions = _count_labels(labels, n_clusters) / max(row_count, 1)
        if row_count:
            text += f", {fractions[0]:.1%} noise"
        if n_clusters:
            text += f", {fractions[1:].max():.1%} in the largest"
        return f"<Clustering of {text}>"


def _count_labels(labels: Labels, n_clusters: int) -> NDArray[np.int64]:
    """The number of rows of noise, then of each cluster."""
    return np.bincount(labels + 1, minlength=n_clusters + 1).astype(np.int64)
