"""The bytes of a text table: decompression, decoding and temporary copies."""

import codecs
import mmap
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import BinaryIO, TextIO

from gridscan.cli._compression import get_compression_suffix, open_codec
from gridscan.cli._errors import CliError, translate_read_errors
from gridscan.cli._formats import STANDARD_STREAM, validate_text_content

_HEAD_LINE_COUNT = 200
_HEAD_CHARACTER_COUNT = 2**18
_BLOCK_SIZE = 2**18  # bytes
_DETECTED_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_UTF_16_BY_BYTE_ORDER_MARK = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class TextFile:
    """An uncompressed UTF-8 file that can be read repeatedly: the input itself, or a copy."""

    def __init__(self, path: str, encoding: str | None, cleanup: ExitStack) -> None:
        is_piped = path == STANDARD_STREAM
        self.name = "standard input" if is_piped else path
        self.path = path
        self._cleanup = cleanup
        with translate_read_errors(self.name):
            if is_piped or get_compression_suffix(path) or not os.path.isfile(path):
                with self._replace_with_copy() as copy:
                    copy.writelines(self._read_decompressed_blocks(path))
                validate_text_content(self.name, self.path)
            self.encoding = codecs.lookup(encoding or self._detect_encoding()).name
            # These codecs preserve the byte-order mark and the byte order for the output.
            if self.encoding == "utf-16":
                self.encoding = _UTF_16_BY_BYTE_ORDER_MARK.get(self._read_prefix(2), "utf-16")
            elif self.encoding == "utf-8-sig":
                self.encoding = "utf-8"
            if self.encoding != "utf-8":
                with self.open_lines(self.encoding) as text, self._replace_with_copy() as copy:
                    copy.writelines(map(str.encode, iter(lambda: text.read(_BLOCK_SIZE), "")))
            self.has_byte_order_mark = self._read_prefix(3) == codecs.BOM_UTF8

    def read_head(self, skipped_line_count: int) -> list[str]:
        """Read the skipped lines, and enough further lines to detect the layout."""
        with self.open_lines() as file:
            lines = list(islice(file, min(skipped_line_count, sys.maxsize)))
            character_count = 0
            for line_count, line in enumerate(islice(file, _HEAD_LINE_COUNT), 1):
                lines.append(line)
                character_count += len(line)
                if line_count > 5 and character_count > _HEAD_CHARACTER_COUNT:
                    break
        if lines and "\0" in lines[0]:  # UTF-16 without a byte-order mark, or binary data
            raise self.create_encoding_error()
        return lines

    def get_byte_offset(self, line_index: int) -> int:
        """Return the offset of a line's first byte, which is after any byte-order mark."""
        if line_index == 0:
            return len(codecs.BOM_UTF8) if self.has_byte_order_mark else 0
        with open(self.path, encoding="latin-1", newline="") as file:  # one character per byte
            return sum(map(len, islice(file, line_index)))

    @contextmanager
    def open_lines(self, encoding: str = "utf-8-sig") -> Iterator[TextIO]:
        """Open the file for reading, with its line terminators unchanged."""
        try:
            with (
                translate_read_errors(self.name),
                open(self.path, encoding=encoding, newline="") as file,
            ):
                yield file
        except UnicodeError:
            raise self.create_encoding_error() from None

    def map_bytes(self) -> mmap.mmap:
        """Map the file into memory, until the last reference to the result is dropped."""
        with open(self.path, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def replace_lines(self, lines: Iterable[bytes]) -> None:
        """Read from a temporary file with these `lines` from now on."""
        with self._replace_with_copy() as copy:
            copy.write(codecs.BOM_UTF8 if self.has_byte_order_mark else b"")
            copy.writelines(lines)

    def create_encoding_error(self) -> CliError:
        """Create the error for bytes that cannot be decoded."""
        return CliError(
            f"cannot decode {self.name}: if it is a text table in one encoding, "
            "name that, as in --encoding cp1251 or --encoding utf-16-le"
        )

    def _read_decompressed_blocks(self, path: str) -> Iterator[bytes]:
        with (
            translate_read_errors(self.name, Exception),  # Each codec has its own error class.
            sys.stdin.buffer if path == STANDARD_STREAM else open(path, "rb") as file,
            open_codec(file, path, "rb") as content,
        ):
            yield from iter(lambda: content.read(_BLOCK_SIZE), b"")

    def _detect_encoding(self) -> str:
        """Detect the encoding from the first block of lines that is not ASCII."""
        with open(self.path, "rb") as file:
            blocks = iter(lambda: file.read(_BLOCK_SIZE) + file.readline(), b"")
            sample = next((block for block in blocks if not block.isascii()), None)
        if sample is None:
            return "utf-8"
        import charset_normalizer

        sample += b"\n" * (len(sample) % 2)  # completes a UTF-16 code unit
        for encoding in _DETECTED_ENCODINGS:
            if charset_normalizer.from_bytes(sample, cp_isolation=[encoding]):
                return encoding
        raise self.create_encoding_error()

    def _read_prefix(self, size: int) -> bytes:
        with open(self.path, "rb") as file:
            return file.read(size)

    @contextmanager
    def _replace_with_copy(self) -> Iterator[BinaryIO]:
        """Open a temporary file for writing, which then becomes `path`."""
        path = os.path.join(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "table")
        try:
            with open(path, "wb") as file:
                yield file
        except OSError as error:
            raise CliError(
                f"cannot write a copy of {self.name} in {tempfile.gettempdir()}: {error.strerror}"
            ) from None
        self.path = path
