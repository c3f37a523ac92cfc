"""Conversions between the distances of a reduced metric and those that the engine computes."""

from typing import NamedTuple

import numpy as np

from gridscan._types import Floats


class IdentityScale:
    """The engine's distance is the metric's."""

    def convert_eps(self, eps: float) -> float:
        return eps

    def to_engine(self, values: Floats) -> Floats:
        return values

    def from_engine(self, distances: Floats) -> Floats:
        return distances


class MismatchScale(NamedTuple):
    """The engine's distance is Euclidean on bits: the square root of the mismatch count."""

    distance_by_count: Floats  # strictly increasing from 0

    def convert_eps(self, eps: float) -> float:
        """A Euclidean radius with the same neighbors. It is between two counts, so no pair ties."""
        return float(np.sqrt(self.distance_by_count.searchsorted(eps, "right") - 0.5))

    def to_engine(self, values: Floats) -> Floats:
        """Values that compare with each Euclidean distance as `values` do with the metric's."""
        table = self.distance_by_count
        counts = (table.searchsorted(values, "left") + table.searchsorted(values, "right") - 1) / 2
        return np.where(np.isfinite(values), np.sqrt(counts), values)

    def from_engine(self, distances: Floats) -> Floats:
        """The metric's distances. NaN and infinity are preserved."""
        is_finite = np.isfinite(distances)
        counts = np.rint(np.where(is_finite, distances, 0) ** 2).astype(np.intp)
        return np.where(is_finite, self.distance_by_count[counts], distances)
