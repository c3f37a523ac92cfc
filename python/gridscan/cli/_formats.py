"""The supported file formats, and their identification by extension and signature."""

import enum
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath

from gridscan.cli._compression import get_compression_suffix
from gridscan.cli._errors import UsageError
from gridscan.cli._unsupported_formats import describe_unsupported_format

STANDARD_STREAM = "-"
SPACES = " "  # as a separator: any run of spaces and tabs


@dataclass(frozen=True, kw_only=True)
class FormatSpec:
    """The properties of a format. `reader` and `writer` are names, so that they load lazily."""

    extensions: str = ""  # of input and output, separated by spaces
    input_extensions: str = ""  # of input only
    signature: bytes | None = None  # a regular expression for the start of a file
    reader: str  # "module:class" in the package `readers`
    writer: str | None = None  # "module:function" in `writers`, for a binary table format
    is_gis: bool = False  # whether a file is a set of layers with geometry
    flags: str = ""  # the format-specific fields of `Options` that apply to this format
    is_table: bool = True  # False for images and point clouds, which cannot hold a summary


class Format(enum.Enum):
    """The supported formats."""

    _value_: FormatSpec

    TEXT = FormatSpec(
        extensions=".csv .tsv .txt .xyz",
        reader="text.reader:TextReader",
        flags="separator row_names quotes encoding header units_row skip_rows",
    )
    WORKBOOK = FormatSpec(
        extensions=".xlsx",
        input_extensions=".xlsm .xlsb .xls .ods",
        reader="workbook.reader:WorkbookReader",
        writer="workbook:write_batches",
        flags="header units_row skip_rows sheet",
    )
    PARQUET = FormatSpec(
        extensions=".parquet .pq .geoparquet",
        signature=rb"PAR1[\x00-\x08\x15-\x19]",
        reader="parquet.reader:ParquetReader",
        writer="parquet:write_parquet",
    )
    FEATHER = FormatSpec(
        extensions=".feather .arrow .ipc",
        signature=rb"ARROW1\x00|FEA1\x00|\xff\xff\xff\xff",
        reader="feather:FeatherReader",
        writer="feather:write_feather",
    )
    NPY = FormatSpec(
        extensions=".npy", signature=rb"\x93NUMPY", reader="npy:NpyReader", writer="npy:write_npy"
    )
    GEOPACKAGE = FormatSpec(
        extensions=".gpkg",
        signature=rb"SQLite format 3\x00",
        reader="gis.geopackage:GeoPackageReader",
        is_gis=True,
        flags="layer",
    )
    GEOJSON = FormatSpec(
        extensions=".geojson",
        input_extensions=".json",
        reader="gis.geojson:GeoJsonReader",
        is_gis=True,
    )
    SHAPEFILE = FormatSpec(
        extensions=".shp",
        input_extensions=".zip",
        signature=rb"\x00\x00\x27\x0a",
        reader="gis.shapefile:ShapefileReader",
        is_gis=True,
        flags="encoding layer",
    )
    FLATGEOBUF = FormatSpec(
        input_extensions=".fgb", signature=rb"fgb", reader="gis.reader:GisReader", is_gis=True
    )
    GPX = FormatSpec(
        input_extensions=".gpx",
        signature=rb".*<gpx\b",
        reader="gis.reader:GpxReader",
        is_gis=True,
        flags="layer",
    )
    KML = FormatSpec(
        input_extensions=".kml .kmz",
        signature=rb".*<(\w+:)?kml\b|PK\x03\x04",
        reader="gis.reader:GisReader",
        is_gis=True,
        flags="layer",
    )
    LAS = FormatSpec(
        extensions=".las .laz",
        signature=rb"LASF.{20}\x01",
        reader="las.reader:LasReader",
        is_table=False,
    )
    PLY = FormatSpec(
        extensions=".ply",
        signature=rb"ply\r?\nformat ",
        reader="ply:PlyReader",
        writer="ply:write_batches",
        is_table=False,
    )
    PCD = FormatSpec(
        extensions=".pcd",
        signature=rb"# \.PCD v|VERSION 0?\.7\r?\nFIELDS ",
        reader="pcd:PcdReader",
        writer="pcd:write_batches",
        is_table=False,
    )
    KITTI = FormatSpec(input_extensions=".bin", reader="kitti:KittiReader")
    IMAGE = FormatSpec(
        extensions=".png .jpg .jpeg .jfif .jpe .tif .tiff .bmp .gif .webp .avif .jp2 "
        ".ppm .pgm .pnm",
        input_extensions=".pbm",
        signature=rb"\x89PNG|\xff\xd8\xff|II[*+]\x00|MM\x00[*+]|GIF8[79]a|RIFF....WEBP",
        reader="image:ImageReader",
        flags="threshold invert",
        is_table=False,
    )


GIS_FORMATS = tuple(file_format for file_format in Format if file_format.value.is_gis)

_OUTPUT_FORMATS = {
    extension: file_format
    for file_format in Format
    for extension in file_format.value.extensions.split()
}
_INPUT_FORMATS = _OUTPUT_FORMATS | {
    extension: file_format
    for file_format in Format
    for extension in file_format.value.input_extensions.split()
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
    extension_format = _INPUT_FORMATS.get(get_extension(path), Format.TEXT)
    # KITTI has no signature, and other formats use its extension too.
    first_bytes = _read_signature(path) if extension_format in (Format.TEXT, Format.KITTI) else b""
    if extension_format is Format.TEXT:
        _validate_supported(path, get_extension(path), first_bytes)
    elif re.fullmatch(rb"[\t\r\n -~]+", first_bytes):
        extension_format = Format.TEXT  # a .bin file of printable ASCII
    if os.path.isdir(path):
        return Format.PARQUET
    return _validate_compression(path, _match_signature(first_bytes) or extension_format)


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
    extension = get_extension(path) or ".csv"
    if extension == ".pbm":
        raise UsageError(f"cannot write {path}: PBM has no colours: write a .png")
    if extension not in _OUTPUT_FORMATS:
        extensions = ", ".join(_OUTPUT_FORMATS)
        raise UsageError(f"cannot write {path}: its extension must be one of {extensions}")
    return _validate_compression(path, _OUTPUT_FORMATS[extension])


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
    for file_format in Format:
        signature = file_format.value.signature
        # A GIS format is identified by extension only: other formats share its signature.
        if signature and file_format not in GIS_FORMATS and re.match(signature, first_bytes, re.S):
            return file_format
    return None


def _validate_supported(input_name: str, extension: str, first_bytes: bytes) -> None:
    if description := describe_unsupported_format(extension, first_bytes):
        raise UsageError(
            f"cannot read {input_name}, {description}: save the table as CSV or Parquet"
        )


def _validate_compression(path: str, file_format: Format) -> Format:
    if get_compression_suffix(path) and file_format is not Format.TEXT:
        raise UsageError(f"{path}: only text tables may have a compression suffix")
    return file_format
