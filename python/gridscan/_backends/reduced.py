"""A SciPy metric that the engine computes through an exact reduction."""

from collections.abc import Mapping
from typing import Any, cast

from gridscan import _native
from gridscan._backends.adapter import DatasetAdapter
from gridscan._backends.native import DenseBackend
from gridscan._backends.protocol import Backend, BackendState, Queries
from gridscan._backends.reductions import REDUCIBLE_METRICS, Reduction, create_reduction
from gridscan._backends.scales import IdentityScale
from gridscan._backends.scipy_metrics import create_scipy_backend
from gridscan._types import Columns, Matrix
from gridscan._validation.attributes import Attributes
from gridscan._validation.containers import is_sparse
from gridscan._validation.metric import Metric
from gridscan._validation.metric_params import convert_metric_params
from gridscan._validation.parameters import Settings
from gridscan._validation.points import Points, convert_coordinates, convert_query_coordinates


def create_reduced_backend(
    X: Any, metric: Metric, given_params: Mapping[str, Any], skip_missing: bool
) -> ReducedBackend | None:
    """The backend for `X`, if `metric` has a reduction that holds on all its rows."""
    if metric.name not in REDUCIBLE_METRICS or is_sparse(X):
        return None
    points = convert_coordinates(X, metric, skip_missing)
    params = convert_metric_params(metric.name, given_params, points.values.shape[1])
    reduction = create_reduction(metric.name, params, points.values)
    if reduction is None or (rows := _transform_points(reduction, points)) is None:
        return None
    return ReducedBackend(points, metric, skip_missing, params, reduction, rows)


class ReducedBackend(DenseBackend):
    """New rows on which the reduction fails are compared with the clustered ones by SciPy."""

    def __init__(
        self,
        points: Points,
        metric: Metric,
        skip_missing: bool,
        params: dict[str, Any],
        reduction: Reduction,
        rows: Matrix,
    ) -> None:
        super().__init__(points, metric, skip_missing)
        self._params, self._reduction = params, reduction
        self._rows: Matrix | None = rows  # the transformed points, until `detach`
        self._fallback: Backend | None = None

    def create_dataset(
        self, attributes: Attributes, eps: float, n_jobs: int | None
    ) -> _native.Dataset:
        reduction = self._reduction
        rows = reduction.transform(self.points.values) if self._rows is None else self._rows
        assert rows is not None
        backend = DenseBackend(Points(rows), reduction.metric, self._skip_missing)
        adapter = DatasetAdapter(
            backend.create_dataset(attributes, eps, n_jobs),
            reduction.scale or IdentityScale(),
            attributes,
            lambda: self._get_fallback().create_dataset(attributes, eps, n_jobs),
        )
        return cast(_native.Dataset, adapter)

    def convert_queries(self, Y: Any, settings: Settings) -> Queries:
        points = convert_query_coordinates(Y, self.points, self.metric, self._skip_missing)
        if (rows := _transform_points(self._reduction, points)) is not None:
            return Queries(rows, len(rows))
        return self._get_fallback().convert_queries(Y, settings)._replace(compute_keys=None)

    def export_state(self) -> BackendState:
        return self.points.values, self.metric.name, self._params

    def detach(self, n_jobs: int | None, *, copy: bool) -> None:
        self._rows = None
        super().detach(n_jobs, copy=copy)

    def compute_statistics(self, *arguments: Any) -> Columns:
        if (scale := self._reduction.scale) is None:  # the statistics are of untransformed rows
            return self._get_fallback().compute_statistics(*arguments)
        euclidean = DenseBackend(self.points, self._reduction.metric, self._skip_missing)
        statistics = euclidean.compute_statistics(*arguments)
        return statistics | {"radius": scale.from_engine(statistics["radius"])}

    def _get_fallback(self) -> Backend:
        if self._fallback is None:
            values, skip_missing = self.points.values, self._skip_missing
            backend = create_scipy_backend(values, self.metric, self._params, skip_missing)
            backend.points = self.points._replace(values=backend.float_rows)
            self._fallback = backend
        return self._fallback


def _transform_points(reduction: Reduction, points: Points) -> Matrix | None:
    return None if points.rounding_error else reduction.transform(points.values)
