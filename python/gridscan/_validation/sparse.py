"""Conversion of SciPy sparse matrices to canonical CSR."""

from typing import Any

import numpy as np

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._types import Indices
from gridscan._validation.arrays import fits_float64, validate_row_count
from gridscan._validation.containers import is_sparse
from gridscan._validation.points import convert_to_points, validate_column_count


def convert_sparse_rows(name: str, matrix: Any) -> Any:
    """A float64 CSR copy of feature rows, with sorted indices and no stored zero."""
    from scipy.sparse import csr_matrix

    _validate_sparse(name, matrix)
    rows = csr_matrix(matrix, copy=True)
    rows.sum_duplicates()
    if rows.dtype.kind in "iu" and not fits_float64(rows.data):
        raise ArgumentValueError(
            t"{Argument(name)} has integers that float64 would round: use a coarser unit"
        )
    rows.data = rows.data.astype(np.float64, copy=False)
    rows.eliminate_zeros()
    return rows


def convert_sparse_queries(Y: Any, fitted_rows: Any, skip_missing: bool) -> Any:
    """The dense or sparse rows given to `predict`, in the form of `fitted_rows`."""
    if not is_sparse(Y):
        values = convert_to_points("Y", Y, skip_missing=skip_missing).values
        # SciPy's sparse matrices cannot hold float16.
        Y = type(fitted_rows)(values.astype(np.result_type(values, np.float32), copy=False))
    rows = convert_sparse_rows("Y", Y)
    validate_column_count("Y", rows.shape[1], fitted_rows.shape[1])
    return rows


def convert_sparse_distances(name: str, matrix: Any) -> Any:
    """Distances as CSR with sorted, distinct indices. Of a repeated entry it keeps the minimum."""
    _validate_sparse(name, matrix)
    if matrix.format == "csr" and matrix.has_canonical_format:
        return matrix
    entries = matrix.tocoo(copy=True)
    rows = entries.tocsr()
    if rows.nnz < entries.nnz:
        order = np.lexsort((entries.col, entries.row))
        is_first = np.append(True, np.diff(entries.row[order]) | np.diff(entries.col[order]))
        rows.data = np.minimum.reduceat(entries.data[order], np.flatnonzero(is_first))
    return rows


def get_entry_rows(rows: Any) -> Indices:
    """The row index of each stored value of a CSR matrix."""
    return np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))


def _validate_sparse(name: str, matrix: Any) -> None:
    if len(matrix.shape) != 2:
        raise ArgumentValueError(
            t"{Argument(name)} has shape {matrix.shape}: reshape it to two dimensions"
        )
    if matrix.dtype.kind not in "biuf":
        raise ArgumentTypeError(t"{Argument(name)} must hold real numbers, got {matrix.dtype}")
    validate_row_count(name, matrix.shape[0])
