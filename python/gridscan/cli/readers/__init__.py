"""One reader for each input format. Each module imports the library of its own format."""

from contextlib import ExitStack

from gridscan.cli import _formats
from gridscan.cli._formats import Format
from gridscan.cli._options import Options
from gridscan.cli.readers.base import Reader


def open_reader(options: Options, cleanup: ExitStack) -> Reader:
    """Open `options.input`. `cleanup` closes its files and removes its temporary copies."""
    match _formats.detect_input_format(options.input):
        case Format.TEXT:
            from gridscan.cli.readers.text.reader import TextReader

            return TextReader(options, cleanup)
        case Format.WORKBOOK:
            from gridscan.cli.readers.workbook.reader import WorkbookReader

            return WorkbookReader(options)
        case Format.PARQUET:
            from gridscan.cli.readers.parquet.reader import ParquetReader

            return ParquetReader(options)
        case Format.FEATHER:
            from gridscan.cli.readers.feather import FeatherReader

            return FeatherReader(options)
        case Format.NPY:
            from gridscan.cli.readers.npy import NpyReader

            return NpyReader(options)
        case Format.GEOPACKAGE | Format.GEOJSON | Format.SHAPEFILE:
            from gridscan.cli.readers.gis import GisReader

            return GisReader(options)
        case Format.LAS:
            from gridscan.cli.readers.las.reader import LasReader

            return LasReader(options)
        case Format.PLY:
            from gridscan.cli.readers.ply import PlyReader

            return PlyReader(options)
        case Format.PCD:
            from gridscan.cli.readers.pcd import PcdReader

            return PcdReader(options)
        case Format.KITTI:
            from gridscan.cli.readers.kitti import KittiReader

            return KittiReader(options)
        case Format.IMAGE:
            from gridscan.cli.readers.image import ImageReader

            return ImageReader(options)
