"""Serialisation of arrays for Dask's shuffle.

The shuffle sorts the rows of a frame several times. Each row of these frames is therefore a whole
*block*: the bytes of all rows that one sender has for one receiver.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gridscan._types import Columns, Indices
from gridscan.distributed._graph import Graph, Stage

type Schema = Columns  # zero-length arrays that give each column's dtype and row shape


class Runs(NamedTuple):
    """Consecutive runs of rows, one per block."""

    peers: Indices  # each block's receiver when packing, and its sender after unpacking
    end_offsets: Indices
    checksums: NDArray[np.int64]  # the order checksum of the chunk that each block's rows are from

    @classmethod
    def from_offsets(cls, peers: Indices, end_offsets: Indices, checksum: int = 0) -> Runs:
        """Create runs that share one `checksum`."""
        return cls(peers, end_offsets, np.full(len(peers), checksum, np.int64))


def pack_blocks(sender: int, runs: Runs, columns: Columns) -> pd.DataFrame:
    """Serialise each non-empty run of `columns` as one block."""
    is_nonempty = np.diff(runs.end_offsets, prepend=0) > 0
    row_offsets = np.append(0, runs.end_offsets[is_nonempty]).astype(np.int64)
    block_count = len(row_offsets) - 1
    frame: dict[str, Any] = {
        "receiver": runs.peers[is_nonempty].astype(np.int64),
        "sender": np.full(block_count, sender, np.int64),
        "checksum": runs.checksums[is_nonempty],
    }
    for name, column in columns.items():
        byte_offsets = row_offsets * _get_row_dtype(column).itemsize
        buffers = [None, pa.py_buffer(byte_offsets), pa.py_buffer(column.reshape(-1))]
        blocks = pa.Array.from_buffers(pa.large_binary(), block_count, buffers)
        frame[name] = pd.arrays.ArrowExtensionArray(blocks)
    return pd.DataFrame(frame, copy=False)


def shuffle_blocks(graph: Graph, frames: Stage, schema: Schema, receiver_count: int) -> Stage:
    """Add one task per receiver, which returns the blocks of `frames` addressed to it."""
    if min(len(frames), receiver_count) == 1:  # planning Dask's shuffle would take 20 ms
        return graph.add_stage(
            _select_blocks, [(receiver, *frames) for receiver in range(receiver_count)]
        )
    meta = pack_blocks(0, Runs.from_offsets(np.arange(0), np.arange(0)), schema)
    return graph.shuffle(frames, meta, "receiver", receiver_count)


def unpack_blocks(frame: pd.DataFrame, schema: Schema) -> tuple[Runs, Columns]:
    """Concatenate the blocks in ascending order of sender, regardless of arrival order."""
    if not frame["sender"].is_monotonic_increasing:
        frame = frame.sort_values("sender")
    columns, end_offsets = dict(schema), np.arange(0)
    if not len(frame):
        return Runs.from_offsets(np.arange(0), end_offsets), columns
    for name, template in schema.items():
        blocks, row_dtype = pa.array(frame[name]), _get_row_dtype(template)
        if isinstance(blocks, pa.ChunkedArray):
            blocks = blocks.combine_chunks()
        _, offset_buffer, data = blocks.buffers()
        byte_offsets = np.frombuffer(offset_buffer, np.int64, len(blocks) + 1, 8 * blocks.offset)
        end_offsets = (byte_offsets[1:] - byte_offsets[0]) // row_dtype.itemsize
        columns[name] = np.frombuffer(data, row_dtype, end_offsets[-1], byte_offsets[0])
    return Runs(frame["sender"].to_numpy(), end_offsets, frame["checksum"].to_numpy()), columns


def _select_blocks(receiver: int, *frames: pd.DataFrame) -> pd.DataFrame:
    frame = pd.concat(frames)
    return frame[frame["receiver"].to_numpy() == receiver]


def _get_row_dtype(column: NDArray[Any]) -> np.dtype[Any]:
    return np.dtype((column.dtype, column.shape[1:]))
