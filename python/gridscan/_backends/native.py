"""Dense and sparse rows whose distances the engine computes."""

from typing import Any

import numpy as np

from gridscan import _native
from gridscan._backends.protocol import Backend, BackendState, Queries
from gridscan._errors import Argument, ArgumentValueError
from gridscan._validation.attributes import Attributes
from gridscan._validation.metric import Metric
from gridscan._validation.parameters import Settings
from gridscan._validation.points import Points, convert_query_coordinates
from gridscan._validation.sparse import convert_sparse_queries, convert_sparse_rows


class DenseBackend(Backend):
    """Borrows the caller's array until `detach`."""

    points: Points

    def __init__(self, points: Points, metric: Metric, skip_missing: bool) -> None:
        self.points = points
        self.metric = metric
        self.row_count = len(points.values)
        self._skip_missing = skip_missing

    def create_dataset(
        self, attributes: Attributes, eps: float, n_jobs: int | None
    ) -> _native.Dataset:
        name, p = self.metric
        return _native.Dataset(
            self.points.values, name, p, attributes.to_native(), self._skip_missing, self.periods
        )

    def convert_queries(self, Y: Any, settings: Settings) -> Queries:
        points = convert_query_coordinates(
            Y, self.points, self.metric, self._skip_missing, settings.n_jobs
        )
        points.validate_rounding_error("Y", settings.eps)
        return Queries(points.values, len(points.values), points=points)

    def export_state(self) -> BackendState:
        name, p = self.metric
        return self.points.values, name, {} if p is None else {"p": p}

    def detach(self, n_jobs: int | None, *, copy: bool) -> None:
        points = self.points
        if copy and not points.is_owned:
            self.points = Points(_native.copy(points.values, n_jobs), True, *points[2:])


class SparseBackend(Backend):
    """Holds a CSR copy of the rows."""

    def __init__(self, X: Any, metric: Metric, skip_missing: bool) -> None:
        if metric.name not in _native.SPARSE_METRICS:
            raise ArgumentValueError(
                t"{Argument('X')} is sparse, which metric {metric.name!r} does not support: use "
                t"{Argument('X')}.toarray(), a callable, or one of "
                t"{', '.join(_native.SPARSE_METRICS)}"
            )
        self._rows = convert_sparse_rows("X", X)
        self.metric = metric
        self.row_count = self._rows.shape[0]
        self._skip_missing = skip_missing

    def create_dataset(
        self, attributes: Attributes, eps: float, n_jobs: int | None
    ) -> _native.Dataset:
        return _native.Dataset.from_sparse(
            _unpack_csr(self._rows), self.metric.name, attributes.to_native(), self._skip_missing
        )

    def convert_queries(self, Y: Any, settings: Settings) -> Queries:
        rows = convert_sparse_queries(Y, self._rows, self._skip_missing)
        return Queries(_unpack_csr(rows), rows.shape[0])

    def export_state(self) -> BackendState:
        return self._rows, self.metric.name, {}


def _unpack_csr(rows: Any) -> tuple[Any, Any, Any, int]:
    return rows.indptr.astype(np.uintp), rows.indices.astype(np.uintp), rows.data, rows.shape[1]
