"""Output files that are written completely or not at all."""

import errno
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Buffer, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from gridscan.cli._errors import CliError, UsageError
from gridscan.cli._formats import STANDARD_STREAM

_NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _CheckedFile(io.FileIO):
    """A file whose write errors no library can lose.

    Given a descriptor, Pillow's encoders ignore a short write. lazrs discards the errno.
    """

    write_error: OSError | None = None

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")

    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.write_error = error
            raise

    def sync(self) -> None:
        """Flush to the device: a network file system reports a full disk only then."""
        os.fsync(super().fileno())


class AtomicFiles:
    """The files of one run. Each is written to a temporary file, which `commit` renames."""

    def __init__(self) -> None:
        self._temporary_paths: dict[str, str] = {}
        self._obsolete_paths: list[str] = []

    def reserve(self, path: str) -> None:
        """Create the temporary file, so that an unwritable `path` fails before clustering."""
        with _translate_write_errors(path):
            if os.path.isdir(path):
                raise CliError(f"cannot write {path}: it is a directory")
            if path == STANDARD_STREAM or (os.path.exists(path) and not os.path.isfile(path)):
                return  # A pipe or a device is written to, never replaced.
            if os.path.exists(path) and not os.access(path, os.W_OK):
                raise CliError(f"cannot write {path}: it is read-only")
            directory = os.path.dirname(os.path.realpath(path))
            temporary_path = os.path.join(directory, f".gridscan-{os.urandom(6).hex()}")
            self._temporary_paths[path] = temporary_path
            open(temporary_path, "xb").close()
            if os.path.exists(path):
                shutil.copymode(path, temporary_path)

    @contextmanager
    def open(self, path: str) -> Iterator[BinaryIO]:
        """Open the file that receives the contents of a reserved `path`."""
        if path == STANDARD_STREAM:
            with _translate_write_errors(path):
                yield sys.stdout.buffer
                sys.stdout.buffer.flush()
            return
        with (
            _translate_write_errors(path),
            _CheckedFile(self._temporary_paths.get(path, path), "w") as raw_file,
            io.BufferedWriter(raw_file) as file,
        ):
            try:
                yield file
            except OSError as error:
                if raw_file.write_error is None and error.errno in _NO_SPACE_ERRNOS:
                    error.strerror = f"{error.strerror} in {tempfile.gettempdir()}, see TMPDIR"
                raise
            finally:
                if raw_file.write_error is not None:
                    raise raw_file.write_error
            file.flush()
            if path in self._temporary_paths:
                raw_file.sync()

    def remove_on_commit(self, path: str) -> None:
        """Schedule the removal of `path`, which would contradict the new files if it exists."""
        self._obsolete_paths.append(path)

    def commit(self) -> None:
        """Rename every temporary file to its destination."""
        for path, temporary_path in list(self._temporary_paths.items()):
            with _translate_write_errors(path):
                os.replace(temporary_path, os.path.realpath(path))
            del self._temporary_paths[path]
        for path in self._obsolete_paths:
            with _translate_write_errors(path), suppress(FileNotFoundError):
                os.remove(path)

    def discard(self) -> None:
        """Remove the temporary files that were not committed."""
        for temporary_path in self._temporary_paths.values():
            with suppress(OSError):
                os.remove(temporary_path)


@contextmanager
def reserve_files(paths: Iterable[str]) -> Iterator[AtomicFiles]:
    """Reserve `paths`, and commit them if the block succeeds."""
    files = AtomicFiles()
    reserved_paths: list[str] = []
    try:
        for path in paths:
            if path in reserved_paths or any(is_same_file(path, other) for other in reserved_paths):
                raise UsageError(
                    f"two outputs are written to {_get_display_name(path)}: give each its own file"
                )
            reserved_paths.append(path)
            files.reserve(path)
        yield files
        files.commit()
    finally:
        files.discard()


def is_same_file(first: str, second: str) -> bool:
    """Whether two paths, which need not exist yet, refer to the same file."""
    if STANDARD_STREAM in (first, second):
        return False
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


@contextmanager
def _translate_write_errors(path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except (OSError, RuntimeError, ValueError) as error:  # Writers raise the last two.
        cause = getattr(error, "strerror", None) or error
        if getattr(error, "errno", None) in _NO_SPACE_ERRNOS:
            cause = f"the disk is full, or a size limit is reached ({cause})"
        raise CliError(f"cannot write {_get_display_name(path)}: {cause}") from error


def _get_display_name(path: str) -> str:
    return "standard output" if path == STANDARD_STREAM else path
