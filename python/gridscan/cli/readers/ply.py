"""The vertices of a PLY file."""

import io
import re
from typing import BinaryIO

import numpy as np
import plyfile

from gridscan.cli import _formats
from gridscan.cli._errors import CliError, format_names, translate_read_errors
from gridscan.cli._formats import Format
from gridscan.cli._options import Options
from gridscan.cli.readers.base import AddedColumns
from gridscan.cli.readers.point_cloud import PointCloudReader, narrow_to_float32
from gridscan.cli.writers.ply import VERTEX, write_ply

_HEADER_SIZE = 2**16  # bytes to search for the header
_FLOAT32_PROPERTY = re.compile(rb"(?<=[\r\n])property\s+float(?:32)?\s+(\S+)")


class PlyReader(PointCloudReader):
    """The columns are the vertex properties. PLY output keeps the other elements."""

    def __init__(self, options: Options) -> None:
        with translate_read_errors(options.input, plyfile.PlyParseError, ValueError, OverflowError):
            self._ply = ply = _read_ply(options.input)
        if VERTEX not in ply or not ply[VERTEX].properties:
            names = format_names([element.name for element in ply]) or "none"
            raise CliError(f"{options.input} has no vertex properties; its elements are {names}")
        for element in ply:
            element.data = np.array(element.data)  # A mapped file cannot be replaced on Windows.
        vertices = ply[VERTEX].data
        super().__init__(options, {name: vertices[name] for name in vertices.dtype.names})
        self.is_rewrite_lossless = not ply.text  # The output is always binary.

    def write_labelled(self, file: BinaryIO, path: str, added: AddedColumns) -> None:
        if _formats.get_output_format(path) is not Format.PLY:
            return super().write_labelled(file, path, added)
        write_ply(file, self.get_labelled_fields(added), self._ply)


def _read_ply(path: str) -> plyfile.PlyData:
    with open(path, "rb") as file:
        header, terminator, _ = file.read(_HEADER_SIZE).partition(b"end_header")
        if terminator and (not header.isascii() or re.match(rb"ply[ \t]", header)):
            raise CliError(
                f"cannot read {path}, since plyfile supports neither non-ASCII characters in the "
                "header nor a space after 'ply': remove them"
            )
        if not re.search(rb"[\r\n]format\s+ascii\s", header):
            return plyfile.PlyData.read(path)
        file.seek(len(header))
        # plyfile would round the text to the declared type.
        widened_header = _FLOAT32_PROPERTY.sub(rb"property double \1", header)
        ply = plyfile.PlyData.read(io.BytesIO(widened_header + file.read()))
    float32_names = {name.decode() for name in _FLOAT32_PROPERTY.findall(header)}
    for element in ply:
        columns = {name: element[name] for name in element.data.dtype.names or ()}
        for name in float32_names & columns.keys():
            if columns[name].dtype == np.float64:
                columns[name] = narrow_to_float32(columns[name])
                element.ply_property(name).val_dtype = columns[name].dtype.str[1:]
        element.data = element.data.astype([(name, array.dtype) for name, array in columns.items()])
    return ply
