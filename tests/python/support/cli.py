"""Fixtures and constants for the tests of the command line."""

import csv
import io
import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from gridscan.cli import main

# At eps 1 and min-samples 2: a cluster, a noise point, and another cluster.
TABLE = "name,x,y\na,0.5,0.25\nb,1.25,0.25\nc,-5.5,5.5\nd,9.5,9.25\ne,9.5,9.75\n"
LABELS = [0, 0, -1, 1, 1]
POSITIONS = [0, 1, 5, 9, 10]  # points on a line with the same labels
XY = np.column_stack([POSITIONS, np.zeros(5)])
EPS_FLAGS = "--eps 1 --min-samples 2"


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        separator = ";" if ";" in self.out.partition("\n")[0] else ","
        return list(csv.reader(io.StringIO(self.out, newline=""), delimiter=separator))

    @property
    def labels(self):
        return [int(row[-1]) for row in self.rows if row[-1] != "cluster"]

    @property
    def error_line(self):
        assert self.status != 0
        assert self.out == ""
        (line,) = self.err.splitlines()
        return line


@pytest.fixture(name="run")
def run_fixture(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty directory, after writing `content` to its input file."""
    monkeypatch.chdir(tmp_path)

    def run(command_line, content=None):
        argv = shlex.split(command_line)
        if content is not None:
            Path(argv[1]).write_bytes(content.encode() if isinstance(content, str) else content)
        return CommandResult(main(argv), *capsys.readouterr())

    return run
