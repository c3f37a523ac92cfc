"""One reader for each input format. Each module imports the library of its own format."""

import pkgutil
from contextlib import ExitStack

from gridscan.cli import _formats
from gridscan.cli._formats import Format
from gridscan.cli._options import Options
from gridscan.cli.readers.base import Reader


def open_reader(options: Options, cleanup: ExitStack) -> Reader:
    """Open `options.input`. `cleanup` closes its files and removes its temporary copies."""
    input_format = _formats.detect_input_format(options.input)
    reader_class = pkgutil.resolve_name(f"{__name__}.{input_format.value.reader}")
    arguments = (options, cleanup) if input_format is Format.TEXT else (options,)
    reader: Reader = reader_class(*arguments)
    return reader
