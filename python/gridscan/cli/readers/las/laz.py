"""LASzip compression of point records. `parameters` is the payload of the LASzip VLR."""

import io
import struct
from collections.abc import Iterable
from typing import BinaryIO

import laspy
import lazrs
import numpy as np
from numpy.typing import NDArray

# lazrs can alter the wave packets of these formats if the scanner channel varies.
_LAYERED_WAVEFORM_FORMATS = (9, 10)

_APPENDED_RECORD_COUNT = struct.Struct("<16xq")
_TABLE_OFFSET = struct.Struct("<q")
_CHUNK_COUNT = struct.Struct("<4xI")
_UNCHUNKED_COMPRESSOR = b"\1\0"
_CHUNKED_COMPRESSOR = b"\2\0"
_LAYERED_COMPRESSOR = b"\3\0"
_ITEM_COUNT = struct.Struct("<32xH")
_ITEM = struct.Struct("<HH2x")  # item type and size
# The item types are point, RGB, RGB with NIR, and wave packet. Each extra byte is one layer.
_LAYER_COUNT_BY_ITEM_TYPE = {10: 9, 11: 1, 12: 2, 13: 1}


def create_parameters(point_format_id: int, point_size: int) -> bytes:
    """Return the parameters for points of `point_size` bytes, extra bytes included."""
    extra_byte_count = point_size - laspy.PointFormat(point_format_id).size
    return bytes(lazrs.LazVlr.new_for_compression(point_format_id, extra_byte_count).record_data())


def has_appended_index(parameters: bytes) -> bool:
    """Whether a LAX spatial index follows the compressed points."""
    return bool(_APPENDED_RECORD_COUNT.unpack_from(parameters)[0] > 0)


def compress_points(
    file: BinaryIO, parameters: bytes, point_chunks: Iterable[NDArray[np.uint8]]
) -> None:
    """Write the compressed points and their chunk table, and seek to the end."""
    compressor = lazrs.ParLasZipCompressor(file, lazrs.LazVlr(parameters))
    compressor.reserve_offset_to_chunk_table()
    for chunk in point_chunks:
        compressor.compress_many(chunk.ravel())
    compressor.done()
    file.seek(0, io.SEEK_END)


def validate_round_trip(points: NDArray[np.uint8], point_format_id: int) -> None:
    """Raise `ValueError` if compression would alter `points`."""
    if point_format_id not in _LAYERED_WAVEFORM_FORMATS:
        return
    parameters = create_parameters(point_format_id, points.shape[1])
    file = io.BytesIO()
    compress_points(file, parameters, [points])
    if (decompress_points(file.getvalue(), 0, parameters, points.shape) != points).any():
        raise ValueError("LAZ compression would alter the wave packets: write a .las")


def decompress_points(
    content: bytes, offset: int, parameters: bytes, shape: tuple[int, int]
) -> NDArray[np.uint8]:
    """Decode `shape`, a point count and a point size, from byte `offset` of `content`."""
    point_count, point_size = shape
    vlr = lazrs.LazVlr(parameters)
    if vlr.item_size() != point_size:
        raise ValueError(f"its points have {point_size} bytes, but decompress to {vlr.item_size()}")
    if point_count == 0:
        return np.empty(shape, np.uint8)
    if parameters.startswith(_UNCHUNKED_COMPRESSOR):
        # lazrs does not read the streams of LASzip 1.x, which are identical to a single chunk.
        parameters = _CHUNKED_COMPRESSOR + parameters[2:]
        chunks = [(point_count, len(content) - offset)]
    else:
        chunks = _truncate_chunk_table(_read_chunk_table(content, offset, vlr), point_count)
        offset += _TABLE_OFFSET.size
    stream_size = sum(size for _, size in chunks)
    if offset + stream_size > len(content):
        raise ValueError("its compressed points extend past the end of the file")
    stream = memoryview(content)[offset : offset + stream_size]
    if parameters.startswith(_LAYERED_COMPRESSOR):
        _validate_layer_sizes(stream, parameters, chunks, point_size)
    points = np.empty(shape, np.uint8)
    lazrs.decompress_points_with_chunk_table(stream, parameters, points.ravel(), chunks)
    return points


def _validate_layer_sizes(
    stream: memoryview, parameters: bytes, chunks: list[tuple[int, int]], point_size: int
) -> None:
    """Reject a layer that exceeds its chunk: lazrs would first allocate and zero up to 4 GB."""
    (item_count,) = _ITEM_COUNT.unpack_from(parameters)
    items = _ITEM.iter_unpack(parameters[_ITEM_COUNT.size :][: item_count * _ITEM.size])
    layer_count = sum(_LAYER_COUNT_BY_ITEM_TYPE.get(item_type, size) for item_type, size in items)
    # A chunk starts with one uncompressed point, the point count, and the size of each layer.
    header = struct.Struct(f"<{point_size}x4x{layer_count}I")
    offset = 0
    for point_count, size in chunks:
        if point_count and header.size + sum(header.unpack_from(stream, offset)) > size:
            raise ValueError(f"a chunk of {size:,} bytes declares layers that exceed it")
        offset += size


def _read_chunk_table(content: bytes, offset: int, vlr: lazrs.LazVlr) -> list[tuple[int, int]]:
    """Return the point capacity and the byte size of each chunk."""
    (table_offset,) = _TABLE_OFFSET.unpack_from(content, offset)
    if table_offset <= offset:  # A writer that cannot seek stores the offset last.
        (table_offset,) = _TABLE_OFFSET.unpack_from(content, -_TABLE_OFFSET.size)
    # lazrs aborts the process if it cannot allocate a table of the stored length.
    is_in_file = offset < table_offset < len(content)
    if not is_in_file or _CHUNK_COUNT.unpack_from(content, table_offset)[0] > len(content):
        raise ValueError("its chunk table is missing or invalid")
    file = io.BytesIO(content)
    file.seek(offset)
    return list(lazrs.read_chunk_table(file, vlr))


def _truncate_chunk_table(chunks: list[tuple[int, int]], point_count: int) -> list[tuple[int, int]]:
    """Reduce the point counts of `chunks` to a total of `point_count`: the last may be partial."""
    truncated_chunks, remaining_count = [], point_count
    for capacity, size in chunks:
        if remaining_count:
            truncated_chunks.append((min(capacity, remaining_count), size))
            remaining_count -= truncated_chunks[-1][0]
    if remaining_count:
        raise ValueError(f"its header declares {point_count:,} points, more than its chunks hold")
    return truncated_chunks
