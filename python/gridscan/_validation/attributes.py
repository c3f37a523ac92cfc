"""The per-row arguments other than `X`. A new one is read here and passed on in `to_native`."""

from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from gridscan._errors import ArgumentError, ArgumentTypeError
from gridscan._native import NO_GROUP, RowAttributes
from gridscan._types import Floats, Mask
from gridscan._validation.containers import export_scalar, validate_length
from gridscan._validation.durations import get_tick_seconds
from gridscan._validation.groups import Groups, convert_groups, encode_new_groups
from gridscan._validation.points import convert_to_points
from gridscan._validation.time_columns import convert_time_column
from gridscan._validation.times import (
    DtypePredicate,
    Times,
    convert_query_times,
    convert_time_arguments,
)

_NO_ATTRIBUTES = RowAttributes()


class Attributes(NamedTuple):
    """The weights, groups and times of the rows."""

    weights: Floats | None
    groups: Groups | None
    skip_missing: bool
    times: Times | None = None
    is_excluded: Mask | None = None

    def to_native(self, is_excluded: Mask | None = None) -> RowAttributes:
        """The engine's form, in which a row that `is_excluded` or lacks a value has no group."""
        weights, ids = self.weights, None if self.groups is None else self.groups.ids
        if self.is_excluded is not None:
            is_excluded = self.is_excluded | (False if is_excluded is None else is_excluded)
        if weights is not None and self.skip_missing:
            is_missing = ~np.isfinite(weights)
            weights = np.where(is_missing, 0, weights) if is_missing.any() else weights
            is_excluded = is_missing if is_excluded is None else is_missing | is_excluded
        if (times := self.times) is not None:
            is_missing = times.column.is_missing
            is_excluded = is_missing if is_excluded is None else is_missing | is_excluded
        if is_excluded is not None and is_excluded.any():
            ids = np.where(is_excluded, np.uint32(NO_GROUP), 0 if ids is None else ids)
        if times is not None:
            return RowAttributes(weights, ids, *times.to_native())
        if weights is None and ids is None:
            return _NO_ATTRIBUTES
        return RowAttributes(weights, ids)

    def convert_query_attributes(
        self, groups: Any, time: Any, row_count: int, is_exact_dtype: DtypePredicate | None = None
    ) -> Attributes:
        """The attributes of the rows given to `predict`, with the group ids of these rows.

        The result is comparable with `self.convert_times(result.time_dtype)`. A caller with many
        queries passes a cached `is_exact_time_dtype` as `is_exact_dtype`.
        """
        ids = encode_new_groups(self.groups, groups, row_count, self.skip_missing)
        new_groups = None if ids is None else self.groups and Groups(ids, self.groups.keys)
        is_exact_dtype = is_exact_dtype or self.is_exact_time_dtype
        times = convert_query_times(self.times, time, row_count, self.skip_missing, is_exact_dtype)
        return Attributes(None, new_groups, self.skip_missing, times)

    @property
    def time_dtype(self) -> np.dtype[Any] | None:
        """The type in which the times are compared, if there are any."""
        return None if self.times is None else self.times.dtype

    def is_exact_time_dtype(self, dtype: np.dtype[Any]) -> bool:
        """Whether `dtype` holds all times exactly. This takes linear time."""
        return self.times is None or self.times.convert_to(dtype) is not None

    def convert_times(self, dtype: np.dtype[Any] | None) -> Attributes:
        """The same attributes with times of `dtype`, which must hold them exactly."""
        if self.times is None or dtype is None:
            return self
        times = self.times.convert_to(dtype)
        assert times is not None
        return self._replace(times=times)


_EMPTY_ATTRIBUTES = {flag: Attributes(None, None, flag) for flag in (False, True)}


def convert_attributes(
    sample_weight: Any, groups: Any, time: Any, eps_time: Any, row_count: int, skip_missing: bool
) -> Attributes:
    """Validate and convert the arguments of the same names."""
    has_times = time is not None or eps_time is not None
    if sample_weight is None and groups is None and not has_times:
        return _EMPTY_ATTRIBUTES[skip_missing]
    return Attributes(
        None if sample_weight is None else convert_weights(sample_weight, row_count, skip_missing),
        None if groups is None else convert_groups(groups, row_count, skip_missing=skip_missing),
        skip_missing,
        convert_time_arguments(time, eps_time, row_count, skip_missing) if has_times else None,
    )


def convert_weights(sample_weight: Any, row_count: int, skip_missing: bool) -> Floats:
    """A new array with one weight per row. A scalar applies to every row. Durations are seconds."""
    sample_weight = export_scalar(sample_weight)
    if isinstance(sample_weight, timedelta):
        sample_weight = convert_time_column([sample_weight]).values[0]
    if np.isscalar(sample_weight):
        sample_weight = np.full(row_count, sample_weight)
    try:
        weights = convert_to_points(
            "sample_weight", sample_weight, skip_missing=skip_missing
        ).values
    except ArgumentTypeError:
        if (weights := _try_converting_durations(sample_weight)) is None:
            raise
    validate_length("sample_weight", weights.shape, row_count)
    return weights.ravel().astype(np.float64)


def _try_converting_durations(data: Any) -> Any:
    """Durations as float seconds, with NaN for a missing one. None for any other `data`."""
    try:
        column = convert_time_column(data)
    except ArgumentError:
        return None
    if column.kind != "durations":
        return None
    tick_seconds = get_tick_seconds(column.values.dtype) or 1
    ticks = np.where(column.is_missing, np.nan, column.values.astype(np.float64))
    return ticks * tick_seconds.numerator / tick_seconds.denominator
