"""A Shapefile, as separate files or in a ZIP archive."""

import codecs
import re
import shutil
import struct
import warnings
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import pyarrow as pa

from gridscan.cli import _columns, _formats
from gridscan.cli._errors import CliError, UsageError, translate_read_errors
from gridscan.cli._formats import Format
from gridscan.cli._options import Options
from gridscan.cli.readers.gis.reader import GisReader, Layer, read_layer, validate_signature

_DECODING_WARNINGS = "Recode from|One or several characters"  # GDAL then omits or garbles text
_PART_SUFFIXES = (".shp", ".shx", ".dbf", ".prj", ".cpg")
_SHP_HEADER = struct.Struct(">24xI")  # the file size in 16-bit words
_DBF_HEADER = struct.Struct("<4xIHH17xB")  # row count, header size, row size and code page
_UNSPECIFIED_CODE_PAGES = (0x00, 0x57)  # none, and "that of the writer's system"


class ShapefileReader(GisReader):
    """Text is in `--encoding`, else in the encoding that the file declares, else in UTF-8."""

    def load_layer(self, options: Options) -> Layer:
        if _formats.get_extension(options.input) != ".zip":
            path = Path(options.input)
            _columns.resolve_part([path.stem], options.layer or "1", "layer", options.input)
            return _read_shapefile(path, options)
        with TemporaryDirectory(prefix="gridscan-") as directory:
            return _read_shapefile(_extract_shapefile(options, Path(directory)), options)


def _extract_shapefile(options: Options, directory: Path) -> Path:
    """Extract one layer: GDAL would not search subdirectories, or detect a truncated part."""
    with (
        translate_read_errors(options.input, zipfile.BadZipFile, zlib.error, EOFError),
        zipfile.ZipFile(options.input) as archive,
    ):
        members = {name.lower(): name for name in archive.namelist()}
        layer_names = [
            name[: -len(".shp")]
            for lower_name, name in members.items()
            if lower_name.endswith(".shp") and not PurePosixPath(name).name.startswith("._")
        ]
        if not layer_names:
            raise UsageError(f"cannot read {options.input}, an archive with no .shp: extract it")
        selector = options.layer or ("1" if len(layer_names) == 1 else None)
        layer_name = _columns.resolve_part(layer_names, selector, "layer", options.input)
        for suffix in _PART_SUFFIXES:
            if member := members.get(layer_name.lower() + suffix):
                with (
                    archive.open(member) as source,
                    open(directory / f"layer{suffix}", "wb") as file,
                ):
                    shutil.copyfileobj(source, file)
    return directory / "layer.shp"


def _read_shapefile(path: Path, options: Options) -> Layer:
    validate_signature(path, Format.SHAPEFILE)
    (word_count,) = _read_header(path, _SHP_HEADER)
    _validate_size(path, 2 * word_count)
    declares_encoding = _find_part(path, ".cpg") is not None
    if table_path := _find_part(path, ".dbf"):
        row_count, header_size, row_size, code_page = _read_header(table_path, _DBF_HEADER)
        _validate_size(table_path, header_size + row_count * row_size)
        declares_encoding |= code_page not in _UNSPECIFIED_CODE_PAGES
    encoding = None if declares_encoding else "UTF-8"
    if options.encoding:
        encoding = codecs.lookup(options.encoding).name.upper()
    message = (
        f"cannot decode the text of {options.input} as {encoding or 'its declared encoding'}: "
        "pass --encoding, such as cp1252 or cp1251"
    )
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", _DECODING_WARNINGS)
            layer = read_layer(path, encoding=encoding)
    except (UnicodeDecodeError, pa.ArrowInvalid) as error:
        raise CliError(message) from error
    for warning in caught:
        if re.match(_DECODING_WARNINGS, str(warning.message)):
            raise CliError(message)
        warnings.warn(warning.message, stacklevel=1)
    return layer


def _find_part(path: Path, suffix: str) -> Path | None:
    return next(filter(Path.exists, map(path.with_suffix, (suffix, suffix.upper()))), None)


def _read_header(path: Path, header: struct.Struct) -> tuple[int, ...]:
    with path.open("rb") as file:
        return header.unpack(file.read(header.size))


def _validate_size(path: Path, expected_size: int) -> None:
    """GDAL would read a truncated file as missing values."""
    if (size := path.stat().st_size) < expected_size:
        raise ValueError(f"its {path.suffix} has {size:,} bytes, expected {expected_size:,}")
