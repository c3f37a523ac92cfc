"""Compression of text tables, selected by the last suffix of the path."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import PurePath
from typing import Any, BinaryIO, Literal

_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_COMPRESSION_LEVEL = 2  # Higher levels take longer than the clustering.


def get_compression_suffix(path: str) -> str:
    """Return the compression suffix of `path` in lower case, or "" if it has none."""
    suffix = PurePath(path).suffix.lower()
    return suffix if suffix in _SUFFIXES else ""


def open_codec(file: BinaryIO, path: str, mode: Literal["rb", "wb"]) -> AbstractContextManager[Any]:
    """Wrap `file` in the codec that `path` names, if any. Exiting leaves `file` open."""
    if not (suffix := get_compression_suffix(path)):
        return nullcontext(file)
    from xopen import xopen

    # With threads, xopen would start a subprocess.
    return xopen(file, mode, _COMPRESSION_LEVEL, threads=0, format=suffix.removeprefix("."))
