"""Any text file is labelled without loss, or rejected with a `CliError`.

After `pip install atheris`: `python fuzz/text_layout.py CORPUS_DIRECTORY -max_len=300`.
"""

import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["gridscan.cli"]):
    import gridscan.cli.readers.text.reader  # noqa: F401 (the command imports it on demand)
    from gridscan.cli._commands import COMMANDS
    from gridscan.cli._errors import CliError
    from gridscan.cli._parser import parse_options

FLAGS = [
    *[""] * 6,
    *("--header", "--no-header", "--units-row", "--no-units-row", "--row-names", "--no-row-names"),
    *("--quotes", "--no-quotes", "--skip-rows 1", "--skip-rows 3", "--missing noise"),
    *("--separator space", "--separator tab", "--separator ;", "--decimal comma"),
    *("--columns x,y", "--columns 2", "--group name", "--encoding cp1252"),
]
SEED_TABLES = [
    "name,x,y\na,0.5,0.25\nb,1.25,\nc,-5.5,5e3\n",
    'Title;;\r\n\r\nname;x;y\r\n;[m];[m]\r\n"a;""b""\n";0,5;1.000,5\r\nTotal;0,5;1\r\n',
    '# x y\n 1.5  2\n3\t4 \n"" 5\n',
    '"x", "y"\n"1", 2.5, 3\n"2", NA, 4\n',
    "\ufeffx\ty\t\n1 000\t2 °C\t\n\t\t\n3\t4\t\n",
    "1|2\r3|4\r5|6",
]


def check_file(directory: Path, data: bytes) -> None:
    """The first two bytes select the flags, and the rest is the file."""
    flags, content = " ".join(FLAGS[byte % len(FLAGS)] for byte in data[:2]).split(), data[2:]
    input_path, output_path = directory / "input.csv", directory / "output.csv"
    input_path.write_bytes(content)
    output_path.unlink(missing_ok=True)
    argv = ["cluster", str(input_path), "--eps", "1", "-o", str(output_path), *flags]
    with contextlib.redirect_stderr(io.StringIO()) as report:
        try:
            options = parse_options(argv)
            COMMANDS[options.command].run(options)
        except CliError:
            return
    if "above the table" not in report.getvalue():
        output = iter(output_path.read_bytes())
        is_preserved = all(byte in output for byte in re.sub(rb"\W", b"", content))
        assert is_preserved, f"the output lacks letters or digits of {content!r}, with {flags}"


if __name__ == "__main__":
    corpus_directory = Path(sys.argv[1])
    if corpus_directory.is_dir():
        for index, table in enumerate(SEED_TABLES):
            (corpus_directory / f"seed-{index}").write_bytes(b"\0\0" + table.encode())
    with tempfile.TemporaryDirectory() as directory:
        atheris.Setup(sys.argv, lambda data: check_file(Path(directory), data))
        atheris.Fuzz()
