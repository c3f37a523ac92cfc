"""Means of locations on the sphere. This module needs no extra."""

import numpy as np

from gridscan._types import Floats, Matrix


def to_unit_vectors(lat: Matrix, lon: Matrix) -> Floats:
    """Convert degrees to x, y and z, along a new first axis."""
    lat, lon = np.radians(lat), np.radians(lon)
    return np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def to_lat_lon(vectors: Floats) -> tuple[Floats, Floats]:
    """The inverse of `to_unit_vectors`, for vectors of any length."""
    x, y, z = vectors
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def align_longitudes(means: Floats, lowest: Floats, highest: Floats, half_turn: float) -> Floats:
    """Move each of `means` by whole turns into the range of the longitudes that it averages.

    That range is the turn around the multiple of `half_turn` that is nearest to their middle.
    """
    centers = np.round((lowest + highest) / 2 / half_turn) * half_turn
    aligned: Floats = means + 2 * half_turn * np.round((centers - means) / (2 * half_turn))
    return aligned
