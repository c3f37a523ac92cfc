"""The vertices of a PLY file."""

from typing import BinaryIO

import numpy as np
import plyfile

from gridscan.cli import _formats
from gridscan.cli._errors import CliError, format_names, translate_read_errors
from gridscan.cli._formats import Format
from gridscan.cli._options import Options
from gridscan.cli.readers.base import LabelledRows
from gridscan.cli.readers.point_cloud import PointCloudReader
from gridscan.cli.writers.ply import VERTEX, write_ply


class PlyReader(PointCloudReader):
    """The columns are the vertex properties. PLY output keeps the other elements."""

    def __init__(self, options: Options) -> None:
        with translate_read_errors(options.input, plyfile.PlyParseError, ValueError, OverflowError):
            self._ply = ply = plyfile.PlyData.read(options.input)
        if VERTEX not in ply or not ply[VERTEX].properties:
            names = format_names([element.name for element in ply]) or "none"
            raise CliError(f"{options.input} has no vertex properties; its elements are {names}")
        for element in ply:
            element.data = np.array(element.data)  # A mapped file cannot be replaced on Windows.
        vertices = ply[VERTEX].data
        super().__init__(options, {name: vertices[name] for name in vertices.dtype.names})
        self.is_rewrite_lossless = not ply.text  # Text may have more digits than its declared type.

    def write_labelled(self, file: BinaryIO, path: str, result: LabelledRows) -> None:
        if _formats.get_output_format(path) is not Format.PLY:
            return super().write_labelled(file, path, result)
        write_ply(file, self.get_labelled_fields(result.labels), self._ply)
