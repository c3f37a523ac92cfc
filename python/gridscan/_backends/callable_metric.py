"""A Python function as the metric. It need not be symmetric, so no index applies."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import repeat
from typing import Any

import numpy as np

from gridscan import _native
from gridscan._backends.blocks import NEGATIVE_TOLERANCE
from gridscan._backends.pairwise import PairwiseBackend, compute_row_keys
from gridscan._backends.protocol import BackendState, Queries
from gridscan._errors import Argument, ArgumentTypeError
from gridscan._types import Floats, Indices
from gridscan._validation.arrays import convert_to_exact_rows, is_real_type
from gridscan._validation.attributes import Attributes
from gridscan._validation.containers import export_tensors
from gridscan._validation.metric import Metric
from gridscan._validation.parameters import Settings


class CallableBackend(PairwiseBackend):
    """The function gets float64 vectors, exact integer vectors, or sparse matrices of one row."""

    def __init__(
        self, X: Any, function: Callable[..., float], params: dict[str, Any], skip_missing: bool
    ) -> None:
        super().__init__(X, Metric("callable"), skip_missing)
        if self.points is not None:
            self.exact_rows = convert_to_exact_rows("X", X, None)
        self.rows = self.float_rows if self.exact_rows is None else self.exact_rows
        self.params = params
        self._function = function

    def create_dataset(
        self, attributes: Attributes, eps: float, n_jobs: int | None
    ) -> _native.Dataset:
        callback = _native.DistanceCallback.from_pairs(self.compute_distances_from, self.row_count)
        return _native.Dataset.from_callback(callback, attributes.to_native(self.is_missing), False)

    def convert_queries(self, Y: Any, settings: Settings) -> Queries:
        rows, is_missing = self.convert_float_queries(Y, settings.eps)
        exact_rows = None if self.points is None else convert_to_exact_rows("Y", Y, self.exact_rows)
        rows = rows if exact_rows is None else exact_rows

        def compute_pairs(row: int, cores: Indices) -> Floats:
            # From the core to the new row, which is the direction in which clusters expand.
            return self._compute_paired_distances(self._row_objects[cores], repeat(rows[row]))

        callback = _native.DistanceCallback.from_pairs(compute_pairs, len(is_missing))
        return Queries(callback, len(is_missing), is_missing, partial(compute_row_keys, rows))

    def compute_distances_from(self, row: int, targets: Indices) -> Floats:
        return self._compute_paired_distances(
            repeat(self._row_objects[row]), self._row_objects[targets]
        )

    def export_state(self) -> BackendState:
        return super().export_state()[0], self._function, self.params

    def detach(self, n_jobs: int | None, *, copy: bool) -> None:
        vars(self).pop("_row_objects", None)

    @cached_property
    def _row_objects(self) -> Any:
        """One object per row, from a copy, because the function may modify its arguments."""
        return np.fromiter(self.rows.copy(), object, self.row_count)

    def _compute_paired_distances(self, sources: Iterable[Any], targets: Iterable[Any]) -> Floats:
        function = partial(self._function, **self.params) if self.params else self._function
        values = list(map(function, sources, targets, strict=False))
        if not all(map(is_real_type, set(map(type, values)))):
            values = list(map(_convert_distance, values))
        distances = np.array(values, np.float64)
        distances[(distances < 0) & (distances >= -NEGATIVE_TOLERANCE)] = 0
        return distances


def _convert_distance(value: Any) -> float:
    value = export_tensors(value)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.flat[0]
    has_invalid_dtype = isinstance(value, np.generic) and value.dtype.kind not in "biuf"
    if has_invalid_dtype or not hasattr(value, "__float__") or np.size(value) != 1:
        raise ArgumentTypeError(t"{Argument('metric')} must return one real number, got {value!r}")
    return float(value)
