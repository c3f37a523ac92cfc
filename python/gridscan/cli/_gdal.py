"""File access for GDAL, which misreads some paths and ignores some write errors."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import BinaryIO

from pyogrio.util import vsi_path

_PROBE_SIZE = 2**16  # bytes: the largest page of SQLite


def get_gdal_path(path: str | Path) -> str:
    """Return the name by which pyogrio opens the local file `path`."""
    absolute_path = os.path.abspath(path)  # pyogrio interprets some relative paths as URLs.
    # It also splits a path at "!" and ";", unless the path is in a virtual file system.
    is_literal = vsi_path(absolute_path) == absolute_path
    return absolute_path if is_literal else f"/vsisubfile/0,{absolute_path}"


@contextmanager
def use_writable_path(staged_path: Path) -> Iterator[str]:
    """Yield a name by which pyogrio can create `staged_path`, which /vsisubfile cannot."""
    if get_gdal_path(staged_path) == str(staged_path):
        yield str(staged_path)
    else:
        with chdir(staged_path.parent):
            yield staged_path.name


@contextmanager
def stage_file(file: BinaryIO, extension: str) -> Iterator[Path]:
    """Yield a path in a temporary directory, then copy the file at that path to `file`."""
    with tempfile.TemporaryDirectory(prefix="gridscan-") as directory:
        staged_path = Path(directory, f"layer{extension}")
        try:
            yield staged_path
        except Exception:
            validate_free_space(staged_path.parent)  # GDAL reports a full disk as other errors.
            raise
        with staged_path.open("rb") as staged_file:
            shutil.copyfileobj(staged_file, file)


def validate_free_space(directory: Path) -> None:
    """Raise `OSError` if a file in `directory` cannot grow, since a write to it may have failed."""
    for path in directory.iterdir():
        with path.open("ab") as file:
            size = file.tell()
            file.write(bytes(_PROBE_SIZE))
            file.truncate(size)
