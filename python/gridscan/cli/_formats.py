"""Identification of file formats by extension and signature."""

import enum
import os
import re
from contextlib import suppress
from pathlib import PurePath

from gridscan.cli._compression import get_compression_suffix
from gridscan.cli._errors import UsageError
from gridscan.cli._unsupported_formats import describe_unsupported_format

STANDARD_STREAM = "-"
SPACES = " "  # as a separator: any run of spaces and tabs


class Format(enum.Enum):
    """The supported formats, each with its extensions."""

    TEXT = (".csv", ".tsv", ".txt", ".xyz")
    WORKBOOK = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
    PARQUET = (".parquet", ".pq", ".geoparquet")
    FEATHER = (".feather", ".arrow", ".ipc")
    NPY = (".npy",)
    GEOPACKAGE = (".gpkg",)
    GEOJSON = (".geojson",)
    SHAPEFILE = (".shp",)
    LAS = (".las", ".laz")
    PLY = (".ply",)
    PCD = (".pcd",)
    KITTI = (".bin",)
    IMAGE = (
        ".png", ".jpg", ".jpeg", ".jfif", ".jpe", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif",
        ".jp2", ".ppm", ".pgm", ".pbm", ".pnm",
    )  # fmt: skip


GIS_FORMATS = (Format.GEOPACKAGE, Format.GEOJSON, Format.SHAPEFILE)

_FORMAT_BY_EXTENSION = {
    extension: file_format for file_format in Format for extension in file_format.value
}
_READ_ONLY_EXTENSIONS = (".xlsm", ".xlsb", ".xls", ".ods", ".bin")
_SIGNATURES = {
    Format.PARQUET: rb"PAR1[\x00-\x08\x15-\x19]",
    Format.FEATHER: rb"ARROW1\x00|FEA1\x00|\xff\xff\xff\xff",
    Format.NPY: rb"\x93NUMPY",
    Format.LAS: rb"LASF.{20}\x01",
    Format.PLY: rb"ply\r?\nformat ",
    Format.PCD: rb"# \.PCD v|VERSION 0?\.7\r?\nFIELDS ",
    Format.IMAGE: rb"\x89PNG|\xff\xd8\xff|II[*+]\x00|MM\x00[*+]|GIF8[79]a|RIFF....WEBP",
}
_SIGNATURE_SIZE = 32  # bytes
_PLOT_EXTENSIONS = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".html")


def get_extension(path: str) -> str:
    """Return the last suffix before any compression suffix, in lower case."""
    return PurePath(path.lower().removesuffix(get_compression_suffix(path))).suffix


def detect_input_format(path: str) -> Format:
    """Identify the format by a binary format's extension, else by signature, else as text."""
    if path == STANDARD_STREAM:
        return Format.TEXT
    named_format = _FORMAT_BY_EXTENSION.get(get_extension(path), Format.TEXT)
    # KITTI has no signature, and other formats use its extension too.
    first_bytes = _read_signature(path) if named_format in (Format.TEXT, Format.KITTI) else b""
    if named_format is Format.TEXT:
        _validate_supported(path, get_extension(path), first_bytes)
    elif re.fullmatch(rb"[\t\r\n -~]+", first_bytes):
        named_format = Format.TEXT
    if os.path.isdir(path):
        return Format.PARQUET
    return _validate_compression(path, _match_signature(first_bytes) or named_format)


def validate_text_content(input_name: str, copy_path: str) -> None:
    """Raise `UsageError` if the copy of a piped or compressed input has a binary signature."""
    first_bytes = _read_signature(copy_path)
    _validate_supported(input_name, "", first_bytes)
    if detected := _match_signature(first_bytes):
        raise UsageError(
            f"{input_name} has {detected.name.lower()} data, but only text tables may be piped "
            "or compressed: pass the path of an uncompressed file"
        )


def get_output_format(path: str) -> Format:
    """Return the format of the extension, or text if there is none."""
    file_format = _FORMAT_BY_EXTENSION.get(get_extension(path) or ".csv")
    if file_format is None or get_extension(path) in _READ_ONLY_EXTENSIONS:
        extensions = ", ".join(it for it in _FORMAT_BY_EXTENSION if it not in _READ_ONLY_EXTENSIONS)
        raise UsageError(f"cannot write {path}: its extension must be one of {extensions}")
    if get_extension(path) == ".pbm":
        raise UsageError(f"cannot write {path}: PBM has no colours: write a .png")
    return _validate_compression(path, file_format)


def requires_geometry(path: str) -> bool:
    """Whether the output format of `path` must have a geometry column."""
    return get_output_format(path) in GIS_FORMATS or get_extension(path) == ".geoparquet"


def get_plot_format(path: str) -> str:
    """Return "html", or matplotlib's name for the format of the extension."""
    if not path.lower().endswith(_PLOT_EXTENSIONS):
        extensions = ", ".join(_PLOT_EXTENSIONS)
        raise UsageError(f"cannot plot to {path}: its extension must be one of {extensions}")
    return path.rpartition(".")[2].lower()


def _read_signature(path: str) -> bytes:
    """Return the first bytes of a regular file. The reader reports a file that cannot be opened."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(_SIGNATURE_SIZE)
    return b""


def _match_signature(first_bytes: bytes) -> Format | None:
    matches = (
        file_format
        for file_format, regex in _SIGNATURES.items()
        if re.match(regex, first_bytes, re.S)
    )
    return next(matches, None)


def _validate_supported(input_name: str, extension: str, first_bytes: bytes) -> None:
    if description := describe_unsupported_format(extension, first_bytes):
        raise UsageError(
            f"cannot read {input_name}, {description}: save the table as CSV or Parquet"
        )


def _validate_compression(path: str, file_format: Format) -> Format:
    if get_compression_suffix(path) and file_format is not Format.TEXT:
        raise UsageError(f"{path}: only text tables may have a compression suffix")
    return file_format
