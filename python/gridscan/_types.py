"""Type aliases: those of the public arguments, then those of internal arrays."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, Protocol, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import geopandas
    import matplotlib.axes
    import PIL.Image

type Algorithm = Literal["auto", "grid", "tree", "brute", "queue"]
type EstimatorAlgorithm = Algorithm | Literal["kd_tree", "ball_tree"]
type Border = Literal["first", "nearest", "noise"]
type MissingPolicy = Literal["raise", "noise"]
type SelectionMethod = Literal["eom", "leaf"]
type Shape = Literal["hull", "concave", "box", "centroid"]
type NativeMetricName = Literal[
    "euclidean",
    "manhattan",
    "chebyshev",
    "minkowski",
    "cosine",
    "haversine",
    "geo",
    "cityblock",
    "euclid",
    "infinity",
    "l1",
    "l2",
]
type ScipyMetricName = Literal[
    "braycurtis",
    "canberra",
    "correlation",
    "dice",
    "hamming",
    "jaccard",
    "mahalanobis",
    "nan_euclidean",
    "rogerstanimoto",
    "russellrao",
    "seuclidean",
    "sokalmichener",
    "sokalsneath",
    "sqeuclidean",
    "yule",
]
type MetricLike = (
    NativeMetricName
    | ScipyMetricName
    | Literal["bit_hamming", "precomputed"]
    | Callable[..., SupportsFloat]
)


class SupportsArray(Protocol):
    """An array, tensor, column or frame of any library."""

    def __array__(self) -> Any: ...


class SupportsColumns(Protocol):
    """A frame of any library."""

    @property
    def columns(self) -> Any: ...


class SparseMatrix(Protocol):
    """A SciPy sparse matrix or array."""

    def tocsr(self) -> Any: ...


type ColumnLike = SupportsArray | SupportsColumns | Sequence[object]  # one value per row
type MatrixLike = ColumnLike | SparseMatrix  # one point per row
type WeightsLike = ColumnLike | float | timedelta
type BoxsizeLike = ArrayLike
type TimeWindowLike = float | str | timedelta | np.timedelta64 | np.number[Any]
type ProgressCallback = Callable[[float], object]

# An alias is evaluated lazily, so `inspect.signature` does not need these optional packages.
type Axes = matplotlib.axes.Axes
type ImageLike = PIL.Image.Image | SupportsArray | Sequence[object]
type GeoDataFrame = geopandas.GeoDataFrame
type GeometryLike = geopandas.GeoSeries | geopandas.GeoDataFrame | geopandas.array.GeometryArray

type Floats = NDArray[np.float64]
type Matrix = NDArray[Any]  # float64 or float32; from 4 columns on also float16, uint8 or int8
type Indices = NDArray[np.intp]
type Labels = NDArray[np.int64]
type Mask = NDArray[np.bool_]
type GroupIds = NDArray[np.uint32]
type Columns = dict[str, NDArray[Any]]
