"""The sections of a LAS file: header, variable-length records (VLRs), points and trailer."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO, Self

import numpy as np
from numpy.typing import NDArray

from gridscan.cli.readers.las import laz

type RecordKey = tuple[bytes, int]  # user ID and record ID

_LASZIP_KEY = (b"laszip encoded", 22204)
_COPC_USER_ID = b"copc"
_COMPRESSED_BIT = 0x80
_POINT_FORMAT_MASK = 0x3F
_MIN_HEADER_SIZE = 227
_MAX_UINT16 = 2**16 - 1

# Reserved field, user ID, record ID, payload size, description.
_VLR_HEADER = struct.Struct("<H16sHH32s")
_EVLR_HEADER = struct.Struct("<H16sHQ32s")

# The header fields in use: byte offset, struct format, and the first minor version to have them.
_HEADER_FIELDS = {
    "minor_version": (25, "B", 0),
    "header_size": (94, "<H", 0),
    "points_offset": (96, "<I", 0),
    "vlr_count": (100, "<I", 0),
    "point_format": (104, "B", 0),
    "point_size": (105, "<H", 0),
    "legacy_point_count": (107, "<I", 0),
    "waveform_offset": (227, "<Q", 3),
    "evlr_offset": (235, "<Q", 4),
    "evlr_count": (243, "<I", 4),
    "point_count": (247, "<Q", 4),
}


class Header:
    """The public header block. A field that its version lacks reads as 0 and is never written."""

    def __init__(self, content: bytes | bytearray) -> None:
        self.content = bytearray(content)

    def __getitem__(self, name: str) -> int:
        offset, field_format, _ = _HEADER_FIELDS[name]
        return (
            struct.unpack_from(field_format, self.content, offset)[0]
            if self._has_field(name)
            else 0
        )

    def __setitem__(self, name: str, value: int) -> None:
        offset, field_format, _ = _HEADER_FIELDS[name]
        if self._has_field(name):
            struct.pack_into(field_format, self.content, offset, value)

    def get_scales_and_offsets(self) -> NDArray[np.float64]:
        """Return the scales of x, y and z in row 0, and their offsets in row 1."""
        return np.array(struct.unpack_from("<6d", self.content, 131)).reshape(2, 3)

    def _has_field(self, name: str) -> bool:
        first_version = _HEADER_FIELDS[name][2]
        return first_version == 0 or self["minor_version"] >= first_version


@dataclass(frozen=True)
class VariableLengthRecord:
    """A VLR or an extended VLR (EVLR)."""

    key: RecordKey
    header: bytes
    payload: bytes | memoryview

    @classmethod
    def create_vlr(cls, key: RecordKey, description: bytes, payload: bytes) -> Self:
        """Build a VLR."""
        if len(payload) > _MAX_UINT16:
            raise ValueError(f"a LAS record has at most {_MAX_UINT16:,} bytes")
        return cls(key, _VLR_HEADER.pack(0, *key, len(payload), description), payload)

    @property
    def size(self) -> int:
        """The number of bytes in the file."""
        return len(self.header) + len(self.payload)

    @property
    def is_copc_index(self) -> bool:
        """Whether this is part of a COPC index, whose byte offsets a rewrite invalidates."""
        return self.key[0] == _COPC_USER_ID


class LasFile:
    """A parsed file. Raises `ValueError` or `struct.error` if `content` is malformed."""

    def __init__(self, content: bytes) -> None:
        if not content.startswith(b"LASF") or len(content) < _MIN_HEADER_SIZE:
            raise ValueError("it has no LAS header")
        self._content = memoryview(content)
        header_size = Header(content[:_MIN_HEADER_SIZE])["header_size"]
        self.header = header = Header(content[:header_size])
        self.point_format_id = header["point_format"] & _POINT_FORMAT_MASK
        self.vlrs = self._parse_records(_VLR_HEADER, header_size, header["vlr_count"])
        self.evlrs = self._parse_records(_EVLR_HEADER, header["evlr_offset"], header["evlr_count"])
        padding_offset = header_size + sum(record.size for record in self.vlrs)
        if not padding_offset <= header["points_offset"] <= len(content):
            raise ValueError(f"its points cannot start at byte {header['points_offset']:,}")
        self._padding = content[padding_offset : header["points_offset"]]
        self.has_spatial_index = any(record.is_copc_index for record in self.vlrs)

        shape = (header["point_count"] or header["legacy_point_count"], header["point_size"])
        # The trailer is everything after the points: waveforms, EVLRs and unreferenced bytes.
        section_offsets = [header["waveform_offset"], header["evlr_offset"] if self.evlrs else 0]
        self._trailer_offset = min(
            offset
            for offset in [*section_offsets, len(content)]
            if offset >= header["points_offset"]
        )
        if header["point_format"] & _COMPRESSED_BIT:
            self.points = self._decompress_points(content, shape)
        else:
            self.points = self._view_points(shape)
            self._trailer_offset = header["points_offset"] + self.points.size

    def write(
        self,
        file: BinaryIO,
        point_chunks: Iterable[NDArray[np.uint8]],
        *,
        point_size: int,
        new_vlr: VariableLengthRecord,
        compress: bool,
    ) -> None:
        """Write a copy with new point records, and `new_vlr` in place of the records of its key."""

        def is_stale(record: VariableLengthRecord) -> bool:
            return record.key in (new_vlr.key, _LASZIP_KEY) or record.is_copc_index

        if point_size > _MAX_UINT16:
            raise ValueError(f"a LAS point has at most {_MAX_UINT16:,} bytes")
        vlrs = [*(record for record in self.vlrs if not is_stale(record)), new_vlr]
        if compress:
            laz.validate_round_trip(self.points, self.point_format_id)
            parameters = laz.create_parameters(self.point_format_id, point_size)
            vlrs.append(
                VariableLengthRecord.create_vlr(_LASZIP_KEY, b"LASzip compression", parameters)
            )
        header = Header(self.header.content)
        header["point_format"] = self.point_format_id | (_COMPRESSED_BIT if compress else 0)
        header["point_size"] = point_size
        header["vlr_count"] = len(vlrs)
        vlr_bytes = b"".join(record.header + record.payload for record in vlrs) + self._padding
        header["points_offset"] = len(header.content) + len(vlr_bytes)

        file.write(header.content + vlr_bytes)
        if compress:
            laz.compress_points(file, parameters, point_chunks)
        else:
            file.writelines(chunk.data for chunk in point_chunks)
        self._write_trailer(file, header, [is_stale(record) for record in self.evlrs])
        file.seek(0)
        file.write(header.content)

    def _write_trailer(self, file: BinaryIO, header: Header, is_omitted: list[bool]) -> None:
        """Copy the trailer without the EVLRs that `is_omitted` marks, and update `header`."""
        evlr_offset = self.header["evlr_offset"] if self.evlrs else len(self._content)
        kept_ranges = [range(self._trailer_offset, evlr_offset)]
        for record, omit in zip(self.evlrs, is_omitted, strict=True):
            if not omit:
                kept_ranges.append(range(evlr_offset, evlr_offset + record.size))
            evlr_offset += record.size
        kept_ranges.append(range(evlr_offset, len(self._content)))

        header["evlr_count"] = is_omitted.count(False)
        header["evlr_offset"] = file.tell() + len(kept_ranges[0]) if header["evlr_count"] else 0
        for byte_range in kept_ranges:
            if self.header["waveform_offset"] in byte_range:
                header["waveform_offset"] = file.tell() + byte_range.index(
                    self.header["waveform_offset"]
                )
            file.write(self._content[byte_range.start : byte_range.stop])

    def _parse_records(
        self, layout: struct.Struct, offset: int, count: int
    ) -> list[VariableLengthRecord]:
        records = []
        for _ in range(count):
            start = offset + layout.size
            _, user_id, record_id, size, _ = layout.unpack_from(self._content, offset)
            if start + size > len(self._content):
                raise ValueError(f"it ends inside the record at byte {offset:,}")
            key = (user_id.partition(b"\0")[0], record_id)
            header = bytes(self._content[offset:start])
            records.append(VariableLengthRecord(key, header, self._content[start : start + size]))
            offset = start + size
        return records

    def _view_points(self, shape: tuple[int, int]) -> NDArray[np.uint8]:
        point_count, point_size = shape
        section = np.frombuffer(
            self._content[self.header["points_offset"] : self._trailer_offset], np.uint8
        )
        trailing_bytes = section[point_count * point_size :]
        # A writer that was interrupted leaves whole points that the header does not count.
        has_uncounted_points = (
            point_size and trailing_bytes.size % point_size == 0 and trailing_bytes.any()
        )
        if section.size < point_count * point_size or has_uncounted_points:
            raise ValueError(
                f"its header declares {point_count:,} points, "
                f"but it has {section.size // point_size:,}"
            )
        return section[: point_count * point_size].reshape(shape)

    def _decompress_points(self, content: bytes, shape: tuple[int, int]) -> NDArray[np.uint8]:
        parameters = next((bytes(vlr.payload) for vlr in self.vlrs if vlr.key == _LASZIP_KEY), None)
        if parameters is None:
            raise ValueError("its points are compressed, but it has no LASzip record")
        self.has_spatial_index |= laz.has_appended_index(parameters)
        return laz.decompress_points(content, self.header["points_offset"], parameters, shape)
