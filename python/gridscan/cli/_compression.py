"""Compression of text tables, selected by the last suffix of the path."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import PurePath
from typing import Any, BinaryIO, Literal

_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")


def get_compression_suffix(path: str) -> str:
    """Return the compression suffix of `path` in lower case, or "" if it has none."""
    suffix = PurePath(path).suffix.lower()
    return suffix if suffix in _SUFFIXES else ""


def open_codec(file: BinaryIO, path: str, mode: Literal["rb", "wb"]) -> AbstractContextManager[Any]:
    """Wrap `file` in the codec that `path` names, if any. Exiting leaves `file` open."""
    match get_compression_suffix(path):
        case ".gz":
            from compression import gzip

            return gzip.GzipFile("", mode, compresslevel=3, fileobj=file, mtime=0)
        case ".bz2":
            from compression import bz2

            return bz2.BZ2File(file, mode)
        case ".xz":
            from compression import lzma

            return lzma.LZMAFile(file, mode, preset=1 if mode == "wb" else None)
        case ".zst":
            from compression import zstd

            return zstd.ZstdFile(file, mode)
    return nullcontext(file)


def get_codec_errors(path: str) -> tuple[type[Exception], ...]:
    """Return the errors, besides `OSError`, that the codec of `path` raises for corrupt data."""
    match get_compression_suffix(path):
        case ".xz":
            from compression.lzma import LZMAError as CodecError
        case ".zst":
            from compression.zstd import ZstdError as CodecError  # type: ignore[assignment]
        case _:
            from zlib import error as CodecError  # type: ignore[assignment]
    return EOFError, CodecError
