"""A layer of a GeoPackage, which can be labelled in place."""

from typing import BinaryIO

import numpy as np

from gridscan.cli import _geopackage
from gridscan.cli._atomic_files import is_same_file
from gridscan.cli._gdal import stage_file
from gridscan.cli._options import Options
from gridscan.cli.readers.base import AddedColumns
from gridscan.cli.readers.gis.reader import GisReader, Layer


class GeoPackageReader(GisReader):
    """The primary key is a column, unless it is the default one and only numbers the rows."""

    is_rewrite_lossless = True

    def load_layer(self, options: Options) -> Layer:
        layer = super().load_layer(options)
        self._ids = ids = layer.ids.to_numpy()
        if layer.id_name == "fid" and np.array_equal(ids, np.arange(1, len(ids) + 1)):
            return layer
        self.id_name = layer.id_name
        return layer._replace(attributes=layer.attributes.add_column(0, layer.id_name, layer.ids))

    def copies_geometry(self, path: str) -> bool:
        return is_same_file(path, self.options.input)

    def write_labelled(self, file: BinaryIO, path: str, added: AddedColumns) -> None:
        if not self.copies_geometry(path):
            return super().write_labelled(file, path, added)
        with stage_file(file, ".gpkg") as staged_path:
            _geopackage.copy_database(path, staged_path)
            _geopackage.write_columns(
                staged_path,
                self.layer_name,
                added.arrays,
                self._ids,
                replaced_names=[self.names[index] for index in self.find_replaced_columns()],
            )
