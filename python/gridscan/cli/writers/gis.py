"""GeoPackage and Shapefile output, through GDAL.

GDAL ignores some write errors, and alters some values with at most a warning. Each layer is
therefore written to a temporary directory, and compared with its source before it is copied.
"""

import os
import shutil
import warnings
from pathlib import Path, PurePath

import numpy as np
import pyarrow as pa
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from gridscan.cli import _formats, _geopackage
from gridscan.cli._atomic_files import AtomicFiles
from gridscan.cli._errors import format_names
from gridscan.cli._formats import Format
from gridscan.cli._gdal import get_gdal_path, stage_file, use_writable_path, validate_free_space
from gridscan.cli.writers.feature_table import Features, find_unused_name, validate_column_names
from gridscan.cli.writers.gis_attributes import convert_attributes, validate_stored_column

_MAX_SHAPEFILE_NAME_SIZE = 10  # bytes
_SHAPEFILE_SIDECARS = (".shx", ".dbf", ".cpg", ".prj", ".qpj", ".qix", ".sbn", ".sbx")


def write_layer(files: AtomicFiles, path: str, features: Features) -> None:
    """Write `features` as a layer that is named after `path`. A GeoPackage keeps its others."""
    output_format = _formats.get_output_format(path)
    is_shapefile = output_format is Format.SHAPEFILE
    layer_name = None if is_shapefile else PurePath(path).stem
    with files.open(path) as file, stage_file(file, _formats.get_extension(path)) as staged_path:
        validate_column_names(features.attributes.column_names)
        attributes = convert_attributes(features.attributes, output_format)
        features = features._replace(attributes=attributes)
        with warnings.catch_warnings(action="ignore"):
            if not is_shapefile:
                _copy_existing_layers(path, staged_path)
            try:
                _write_with_gdal(staged_path, layer_name, features)
                validate_free_space(staged_path.parent)
                _validate_stored_layer(staged_path, layer_name, features)
            except (DataSourceError, DataLayerError) as error:
                raise ValueError(f"{error}: write a .geoparquet") from error
        if is_shapefile:
            _stage_sidecars(files, path, staged_path)
    if is_shapefile:
        _warn_of_long_names(path, features)


def _copy_existing_layers(path: str, staged_path: Path) -> None:
    if not os.path.isfile(path) or not os.path.getsize(path):
        return
    _geopackage.copy_database(path, staged_path)
    try:
        pyogrio.list_layers(get_gdal_path(staged_path))
    except DataSourceError:
        # pyogrio would delete the file, which may hold rasters.
        raise ValueError("it exists and has no readable vector layer: use another path") from None


def _write_with_gdal(path: Path, layer_name: str | None, features: Features) -> None:
    """Write the GeoPackage layer `layer_name`, or a Shapefile if it is None."""
    layer_options = {"ENCODING": "UTF-8"}
    if layer_name is not None:
        # GDAL takes an attribute with the name of the primary key as that key.
        key_name = features.id_name or find_unused_name("fid", features.attributes.column_names)
        layer_options = {"FID": key_name, "GEOMETRY_NAME": features.geometry_name}
    wkb = pa.array(shapely.to_wkb(features.geometries, flavor="iso"), pa.binary())
    # A rollback would free the space whose lack `validate_free_space` detects.
    pyogrio.set_gdal_config_options({"OGR_SQLITE_JOURNAL": "OFF"})
    try:
        with use_writable_path(path) as gdal_path:
            pyogrio.write_arrow(
                features.attributes.append_column(features.geometry_name, wkb),
                gdal_path,
                layer=layer_name,
                geometry_name=features.geometry_name,
                geometry_type=_get_geometry_type(features),
                crs=None if features.crs is None else features.crs.to_wkt(),
                layer_options=layer_options,
            )
    finally:
        pyogrio.set_gdal_config_options({"OGR_SQLITE_JOURNAL": None})


def _get_geometry_type(features: Features) -> str:
    """Return pyogrio's name of the type that all geometries have, else "Unknown"."""
    geometries = features.geometries[shapely.is_geometry(features.geometries)]
    if len(np.unique(shapely.get_type_id(geometries))) != 1:
        return "Unknown"
    name: str = geometries[0].geom_type
    has_z, has_m = shapely.has_z(geometries).any(), shapely.has_m(geometries).any()
    if not has_m:
        return f"{name} Z" if has_z else name
    if has_z:
        return f"Measured 3D {name}"
    return "PointM" if name == "Point" else f"Measured {name}"


def _validate_stored_layer(path: Path, layer_name: str | None, features: Features) -> None:
    """Raise `ValueError` if the layer at `path` differs from `features`."""
    has_key = layer_name is not None and features.id_name is not None
    metadata, stored = pyogrio.read_arrow(
        get_gdal_path(path), layer=layer_name, return_fids=has_key, datetime_as_string=True
    )
    expected = features.attributes
    if len(stored) != len(expected):
        raise ValueError(f"GDAL wrote {len(stored):,} of {len(expected):,} rows")
    if features.crs is not None and metadata["crs"] is None:
        raise ValueError(f"the format cannot hold {features.crs.name}: write a .geoparquet")
    if has_key:  # GDAL reads in the order of the key.
        expected = expected.sort_by(features.id_name)
        geometries = features.geometries[np.argsort(features.attributes[features.id_name])]
    else:
        geometries = features.geometries
    # By index, because a Shapefile has shortened names.
    for index, name in enumerate(expected.column_names):
        validate_stored_column(name, expected.column(index), stored.column(index))
    stored_geometries = shapely.from_wkb(stored.columns[-1].cast(pa.binary()).to_numpy())
    value_counts, stored_value_counts = (
        shapely.get_num_coordinates(array) * shapely.get_coordinate_dimension(array)
        for array in (geometries, stored_geometries)
    )
    if (is_changed := value_counts != stored_value_counts).any():
        row = int(is_changed.argmax())
        raise ValueError(
            f"the format would add or omit coordinates, such as z or M values, in row {row + 1}: "
            "write a .geoparquet"
        )


def _warn_of_long_names(path: str, features: Features) -> None:
    names = features.attributes.column_names
    long_names = [name for name in names if len(name.encode()) > _MAX_SHAPEFILE_NAME_SIZE]
    if long_names:
        message = f"{path} has shortened column names for {format_names(long_names)}"
        warnings.warn(message, stacklevel=1)


def _stage_sidecars(files: AtomicFiles, path: str, staged_path: Path) -> None:
    """Replace the other files of a Shapefile, and remove a stale index or projection."""
    stem, extension = os.path.splitext(path)
    for suffix in _SHAPEFILE_SIDECARS:
        sidecar_path = stem + (suffix.upper() if extension.isupper() else suffix)
        if not staged_path.with_suffix(suffix).exists():
            files.remove_on_commit(sidecar_path)
            continue
        files.reserve(sidecar_path)
        with files.open(sidecar_path) as file, staged_path.with_suffix(suffix).open("rb") as source:
            shutil.copyfileobj(source, file)
