"""Conversion of the rows of the metric "bit_hamming" to a matrix of unsigned integers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridscan._errors import SKIP_MISSING, Argument, ArgumentValueError, Row
from gridscan._types import Mask
from gridscan._validation.arrays import ColumnBlock, convert_to_column_blocks
from gridscan._validation.containers import MAX_EXACT_INTEGER, is_sparse

BIT_HAMMING = "bit_hamming"

_METRIC = Argument("metric", BIT_HAMMING)


class BitRows(NamedTuple):
    """A C-contiguous, aligned matrix of unsigned integers in native byte order."""

    words: NDArray[np.unsignedinteger[Any]]  # arbitrary in a missing row
    is_missing: Mask
    names: list[str] | None


def convert_to_bit_rows(name: str, data: Any, skip_missing: bool) -> BitRows:
    """Convert the argument `name`, which may hold non-negative integers in any dtype."""
    if is_sparse(data):
        raise ArgumentValueError(
            t"{Argument(name)} is sparse, which {_METRIC} does not support: "
            t"use {Argument(name)}.toarray()"
        )
    blocks, names = convert_to_column_blocks(name, data, masked_as_nan=skip_missing)
    is_missing = np.zeros(len(blocks[0]), bool)
    blocks = [_convert_to_words(name, block, is_missing) for block in blocks]
    if is_missing.any() and not skip_missing:
        raise ArgumentValueError(
            t"{Argument(name)} has NaN or infinity in row {Row(int(is_missing.argmax()))}: "
            t"drop such rows, or pass {SKIP_MISSING}"
        )
    words = np.hstack(blocks) if len(blocks) > 1 else blocks[0]
    if words.shape[1] == 0:
        if len(words):
            raise ArgumentValueError(t"{Argument(name)} has no columns")
        words = words.reshape(0, 1)
    return BitRows(np.require(words, requirements=["C", "A"]), is_missing, names)


def _convert_to_words(name: str, block: ColumnBlock, is_missing: Mask) -> ColumnBlock:
    """`block` as unsigned integers. Sets `is_missing` in each row that has a non-finite value."""
    if block.dtype.kind in "bu":
        return block.astype(f"u{block.itemsize}", copy=False)
    if block.dtype.kind == "i":
        advice = "reinterpret signed hashes as unsigned, as with numpy's view('uint64')"
        _reject_values(name, block, block < 0, advice)
        return block.astype(f"u{block.itemsize}")
    is_finite = np.isfinite(block.astype(np.float64, copy=False))
    is_missing |= ~is_finite.all(axis=1)
    block = np.where(is_finite, block, 0)
    _reject_values(name, block, (block < 0) | (block % 1 != 0), "use numpy.packbits for bits")
    if block.dtype.kind == "f":
        limit = min(2 ** (np.finfo(block.dtype).nmant + 1), MAX_EXACT_INTEGER)
        advice = f"{block.dtype} may have rounded it, so store it as uint64"
    else:
        limit, advice = 2**64, "split it into columns of 64 bits"
    _reject_values(name, block, block >= limit, advice)
    return block.astype(f"u{min(block.itemsize, 8)}")


def _reject_values(name: str, block: ColumnBlock, is_invalid: Mask, advice: str) -> None:
    if is_invalid.any():
        row, column = np.unravel_index(is_invalid.argmax(), block.shape)
        raise ArgumentValueError(
            t"{_METRIC} takes unsigned integers, but {Argument(name)} has {block[row, column]!s} "
            t"in row {Row(int(row))}: {advice}"
        )
