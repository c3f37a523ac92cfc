"""GeoPackage, GeoJSON and Shapefile output, through GDAL."""

import os
import shutil
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from gridscan.cli import _formats
from gridscan.cli._atomic_files import AtomicFiles
from gridscan.cli._errors import CliError, format_names, quote_text
from gridscan.cli._formats import Format
from gridscan.cli.writers.feature_table import Features, find_unused_name
from gridscan.cli.writers.gis_attributes import convert_attributes

_MAX_SHAPEFILE_NAME_SIZE = 10  # bytes
_SHAPEFILE_SIDECARS = (".shx", ".dbf", ".cpg", ".prj", ".qpj", ".qix", ".sbn", ".sbx")
# GDAL reports an altered value only as a warning. These warnings lose no value.
_HARMLESS_WARNINGS = "Normalized/laundered field name|.*created as String field"


def write_layer(files: AtomicFiles, path: str, features: Features) -> None:
    """Write `features` as a layer of `path`. A GeoPackage keeps its other layers."""
    output_format = _formats.get_output_format(path)
    if output_format is Format.GEOJSON and not (features.crs and features.crs.to_authority()):
        raise CliError(
            f"cannot write {path}: GeoJSON needs a coordinate reference system with a code: "
            "pass --crs, or write a .gpkg"
        )
    # GDAL needs a path with the format's extension, and writes a Shapefile as several files.
    with TemporaryDirectory(prefix="gridscan-") as directory:
        staged_path = Path(directory, f"layer{_formats.get_extension(path)}")
        with files.open(path) as file:
            if output_format is Format.GEOPACKAGE:
                _copy_existing_layers(path, staged_path)
            _write_with_gdal(staged_path, output_format, features)
            with staged_path.open("rb") as staged_file:
                shutil.copyfileobj(staged_file, file)
        if output_format is Format.SHAPEFILE:
            _warn_of_long_names(path, features)
            _stage_sidecars(files, path, staged_path)


def _copy_existing_layers(path: str, staged_path: Path) -> None:
    if not os.path.isfile(path) or not os.path.getsize(path):
        return
    if any(os.path.exists(os.path.realpath(path) + suffix) for suffix in ("-wal", "-journal")):
        raise ValueError("it is open in another program: close it, or use another path")
    shutil.copyfile(path, staged_path)
    try:
        pyogrio.list_layers(staged_path)
    except DataSourceError:
        # pyogrio would delete the file, which may hold rasters.
        raise ValueError("it exists and has no readable vector layer: use another path") from None


def _write_with_gdal(path: Path, output_format: Format, features: Features) -> None:
    table = convert_attributes(features.attributes, output_format)
    # GDAL would silently merge the columns.
    for index, name in enumerate(table.column_names):
        if not name or find_unused_name(name, table.column_names[:index]) != name:
            raise ValueError(f"the column name {quote_text(name)} is empty or repeated")
    types = features.list_geometry_types()
    is_polygonal = types == ["Polygon", "MultiPolygon"] and output_format is Format.SHAPEFILE
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        warnings.filterwarnings("ignore", "'crs' was not provided")
        warnings.filterwarnings("ignore", _HARMLESS_WARNINGS)
        try:
            pyogrio.write_arrow(
                table.append_column(features.geometry_name, features.encode_wkb()),
                path,
                layer=None if output_format is Format.SHAPEFILE else features.layer,
                driver=output_format.value.gdal_driver,
                geometry_name=features.geometry_name,
                geometry_type=types[0] if len(types) == 1 or is_polygonal else "Unknown",
                crs=None if features.crs is None else features.crs.to_wkt(),
                layer_options=_choose_layer_options(output_format, features),
            )
        except (DataSourceError, DataLayerError) as error:
            raise ValueError(f"{error}: write a .geoparquet") from error
    for warning in caught:
        if warning.category is RuntimeWarning:
            raise ValueError(f"{str(warning.message).partition('\n')[0]} (write a .geoparquet)")


def _choose_layer_options(output_format: Format, features: Features) -> dict[str, str]:
    match output_format:
        case Format.GEOPACKAGE:
            # GDAL takes an attribute with the name of the primary key as that key.
            unused_name = find_unused_name("fid", features.attributes.column_names)
            return {"FID": features.id_name or unused_name, "GEOMETRY_NAME": features.geometry_name}
        case Format.GEOJSON:
            id_option = {"ID_FIELD": features.id_name} if features.id_name else {}
            return {"SIGNIFICANT_FIGURES": "17", "AUTODETECT_JSON_STRINGS": "NO", **id_option}
    return {"ENCODING": "UTF-8"}


def _warn_of_long_names(path: str, features: Features) -> None:
    names = features.attributes.column_names
    long_names = [name for name in names if len(name.encode()) > _MAX_SHAPEFILE_NAME_SIZE]
    if long_names:
        message = f"{path} has shortened column names for {format_names(long_names)}"
        warnings.warn(message, stacklevel=1)


def _stage_sidecars(files: AtomicFiles, path: str, staged_path: Path) -> None:
    """Replace the other files of a Shapefile, and remove a stale index or projection."""
    for suffix in _SHAPEFILE_SIDECARS:
        stem, extension = os.path.splitext(path)
        sidecar_path = stem + (suffix.upper() if extension.isupper() else suffix)
        if not staged_path.with_suffix(suffix).exists():
            files.remove_on_commit(sidecar_path)
            continue
        files.reserve(sidecar_path)
        with files.open(sidecar_path) as file, staged_path.with_suffix(suffix).open("rb") as source:
            shutil.copyfileobj(source, file)
