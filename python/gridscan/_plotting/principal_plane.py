"""The plane of greatest variance of wide rows, fitted to a sample without its far outliers."""

from typing import NamedTuple

import numpy as np

from gridscan._sampling import sample_rows
from gridscan._types import Floats, Labels, Matrix

_SAMPLE_SIZE = 500  # rows drawn from all rows, and again from the clustered rows
# A sampled row is an outlier if it is this many times farther from the median than 90% of them.
_MAX_RADIUS_RATIO = 5
# Two columns replace the principal plane if they hold this fraction of its variance.
_MIN_VARIANCE_RATIO = 0.9
_CHUNK_VALUES = 2**20  # values projected at a time


class PrincipalPlane(NamedTuple):
    """Two orthonormal directions through `center`."""

    center: Floats
    directions: Floats
    variance_fractions: Floats
    normalize: bool  # whether rows are scaled to unit length first
    equivalent_columns: list[int] | None  # two columns that hold nearly as much variance

    def project(self, values: Matrix) -> Floats:
        """The two coordinates of each row, of shape (2, n). They are NaN for a missing row."""
        coordinates = np.empty((2, len(values)))
        step = max(_CHUNK_VALUES // values.shape[1], 1)
        for start in range(0, len(values), step):
            block = values[start : start + step]
            with np.errstate(over="ignore", invalid="ignore"):
                projected = self.directions @ (_convert_rows(block, self.normalize) - self.center).T
            rows = np.flatnonzero(~np.isfinite(projected).all(axis=0))
            is_overflow = np.isfinite(block[rows]).all(axis=1)
            projected[:, rows] = np.where(is_overflow, np.finfo(np.float64).max, np.nan)
            coordinates[:, start : start + step] = projected
        return coordinates


def fit_principal_plane(values: Matrix, labels: Labels, *, normalize: bool) -> PrincipalPlane:
    """Fit the plane. Clustered rows are oversampled, so that it separates rare clusters too."""
    column_count = values.shape[1]
    populations = np.arange(len(labels)), np.flatnonzero(labels >= 0)
    sample = values[np.union1d(*(sample_rows(rows, _SAMPLE_SIZE) for rows in populations))]
    sample = _convert_rows(sample[np.isfinite(sample).all(axis=1)], normalize)
    if len(sample) < 2:
        return PrincipalPlane(
            np.zeros(column_count), np.eye(2, column_count), np.zeros(2), normalize, [0, 1]
        )

    median = np.quantile(sample, 0.5, axis=0, method="lower")
    offsets = sample / 2 - median / 2  # halved, so that they cannot overflow
    radii = abs(offsets).max(axis=1)
    if radius := np.quantile(radii, 0.9, method="higher"):
        offsets = offsets[radii / _MAX_RADIUS_RATIO <= radius]
    scale = abs(offsets).max() or 1
    offsets /= scale
    mean = offsets.mean(axis=0)
    offsets -= mean

    _, singular_values, directions = np.linalg.svd(offsets, full_matrices=False)
    # The sign of a direction is arbitrary: make its largest component positive.
    signs = np.sign(directions[[0, 1], abs(directions[:2]).argmax(axis=1)])
    plane_variances, column_variances = singular_values[:2] ** 2, (offsets**2).sum(axis=0)
    columns = np.sort(np.argsort(-column_variances, kind="stable")[:2])
    is_equivalent = column_variances[columns].sum() >= _MIN_VARIANCE_RATIO * plane_variances.sum()
    return PrincipalPlane(
        (median / 2 + mean * scale) * 2,
        directions[:2] * signs[:, None],
        plane_variances / (column_variances.sum() or 1),
        normalize,
        columns.tolist() if is_equivalent and not normalize else None,
    )


def _convert_rows(rows: Matrix, normalize: bool) -> Floats:
    block = rows.astype(np.float64)
    if normalize:
        block = np.ldexp(block, -np.frexp(abs(block).max(axis=1, keepdims=True))[1])
        lengths = np.linalg.norm(block, axis=1, keepdims=True)
        np.divide(block, lengths, out=block, where=lengths > 0)
    return block
