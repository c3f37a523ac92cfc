"""Output of a table with geometry, in any format."""

import io

import pyarrow as pa
import shapely

from gridscan.cli import _formats
from gridscan.cli._atomic_files import AtomicFiles
from gridscan.cli._formats import Format
from gridscan.cli._geometry_column import GEO_KEY
from gridscan.cli.writers import write_table
from gridscan.cli.writers.feature_table import Features, find_unused_name
from gridscan.cli.writers.metadata import SPARK_KEY


def write_features(files: AtomicFiles, path: str, features: Features) -> None:
    """Write a GIS layer, GeoParquet or its Feather equivalent, or else a table with WKT."""
    output_format = _formats.get_output_format(path)
    table = features.attributes
    name = find_unused_name(features.geometry_name, table.column_names)
    if output_format is Format.GEOJSON:
        from gridscan.cli.writers import geojson

        with files.open(path) as file:
            return geojson.write_feature_table(file, path, features)
    if output_format.value.is_gis:
        from gridscan.cli.writers.gis import write_layer

        return write_layer(files, path, features._replace(geometry_name=name))
    index = table.num_columns - features.added_column_count
    if output_format in (Format.PARQUET, Format.FEATHER):
        geometry_table = _encode_geoparquet(features, name)
        metadata = (table.schema.metadata or {}) | {
            GEO_KEY: geometry_table.schema.metadata[GEO_KEY]
        }
        metadata.pop(SPARK_KEY, None)  # Spark would read only the columns that it lists.
        table = table.add_column(index, name, geometry_table[name].cast(pa.binary()))
        table = table.replace_schema_metadata(metadata)
    else:
        text = shapely.to_wkt(features.geometries, rounding_precision=-1)
        table = table.add_column(index, name, pa.array(text, pa.string()))
    empty_batch = pa.RecordBatch.from_pylist([], table.schema)
    with files.open(path) as file:
        write_table(file, path, iter(table.to_batches() or [empty_batch]))


def _encode_geoparquet(features: Features, geometry_name: str) -> pa.Table:
    """Let geopandas encode the geometry alone: pandas would change the types of the attributes."""
    import geopandas

    frame = geopandas.GeoDataFrame(
        {geometry_name: features.geometries}, geometry=geometry_name, crs=features.crs
    )
    file = io.BytesIO()
    frame.to_feather(file, index=False, compression="uncompressed", schema_version="1.1.0")
    return pa.ipc.open_file(file.getbuffer()).read_all()
