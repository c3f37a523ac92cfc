"""Rows of unsigned integers, whose differing bits the engine counts."""

from typing import Any

import numpy as np

from gridscan import _native
from gridscan._backends.protocol import Backend, BackendState, Queries
from gridscan._errors import Argument, ArgumentValueError, Row
from gridscan._validation.attributes import Attributes
from gridscan._validation.bits import BIT_HAMMING, convert_to_bit_rows
from gridscan._validation.metric import Metric
from gridscan._validation.parameters import Settings
from gridscan._validation.points import validate_column_count, validate_column_names


class BitBackend(Backend):
    """Borrows the caller's array until `detach`. It has no `points`: a hash is no coordinate."""

    metric = Metric(BIT_HAMMING)

    def __init__(self, X: Any, skip_missing: bool) -> None:
        self._words, self._is_missing, self._names = convert_to_bit_rows("X", X, skip_missing)
        self.row_count = len(self._words)
        self._skip_missing = skip_missing

    def create_dataset(
        self, attributes: Attributes, eps: float, n_jobs: int | None
    ) -> _native.Dataset:
        rows, native_attributes = self._words.view(np.uint8), attributes.to_native(self._is_missing)
        return _native.Dataset(rows, BIT_HAMMING, None, native_attributes, self._skip_missing)

    def convert_queries(self, Y: Any, settings: Settings) -> Queries:
        words, is_missing, names = convert_to_bit_rows("Y", Y, self._skip_missing)
        if len(words):
            validate_column_count("Y", words.shape[1], self._words.shape[1])
            validate_column_names("Y", names, self._names)
        converted = words.astype(self._words.dtype, copy=False)
        if (is_truncated := (converted != words).any(axis=1)).any():
            raise ArgumentValueError(
                t"{Argument('Y')} has a value in row {Row(int(is_truncated.argmax()))} with more "
                t"bits than the {converted.dtype} of {Argument('X')}: give both the same dtype"
            )
        return Queries(converted.view(np.uint8), len(words), is_missing)

    def export_state(self) -> BackendState:
        if not self._is_missing.any():
            return self._words, BIT_HAMMING, {}
        rows = self._words.astype(object)
        rows[self._is_missing] = None
        return rows, BIT_HAMMING, {}

    def detach(self, n_jobs: int | None, *, copy: bool) -> None:
        if copy:
            self._words = self._words.copy()
