"""The flags, the outputs and the process."""

import csv
import inspect
import math
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import gridscan
from support.cli import EPS_FLAGS, LABELS, TABLE, run_fixture  # noqa: F401

COMMAND = [sys.executable, "-m", "gridscan"]

requires_posix = pytest.mark.skipif(
    os.name != "posix", reason="needs POSIX signals, links or devices"
)

rng = np.random.default_rng(0)
POINTS = rng.uniform(0, 10, (400, 2))
WEIGHTS, GROUPS = rng.integers(0, 3, 400), rng.choice(["bus", "tram"], 400)
CONTENT = "a,b,w,g\n" + "".join(
    f"{a},{b},{w},{g}\n" for (a, b), w, g in zip(POINTS.tolist(), WEIGHTS, GROUPS, strict=True)
)


@contextmanager
def start_reading_fifo(signal_number, handler):
    """Start the command with `handler` set, and yield once it is copying its input, a FIFO."""
    os.mkfifo("t.csv")
    process = subprocess.Popen(
        [*COMMAND, "cluster", "t.csv", "--eps", "1", "-o", "out.csv"],
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": os.getcwd()},
        preexec_fn=lambda: signal.signal(signal_number, handler),
    )
    with open("t.csv", "w") as fifo:
        fifo.write(TABLE + "\n" * 2**17)  # more than a pipe buffers
        fifo.flush()
        yield process


def read_directory():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ("--min-samples 3", {"min_samples": 3}),
        ("--metric manhattan --algorithm tree --jobs 1", {"metric": "manhattan"}),
        ("--metric minkowski --p 3", {"metric": "minkowski", "p": 3}),
        ("--weight w", {"sample_weight": WEIGHTS}),
        ("--group g", {"groups": GROUPS}),
        ("--border noise", {"border": "noise"}),
        ("--min-cluster-size 12", {"min_cluster_size": 12}),
    ],
)
def test_flag_matches_api_argument(run, flags, arguments):
    labels = run(f"cluster t.csv --columns a,b --eps 0.55 {flags}", CONTENT).labels
    assert labels == gridscan.cluster(POINTS, 0.55, **arguments).labels.tolist()
    assert labels != gridscan.cluster(POINTS, 0.55).labels.tolist()


def test_lat_lon_flags_match_cluster_geo(run):
    expected = gridscan.cluster_geo(lat=POINTS[:, 1], lon=POINTS[:, 0], eps_m=60_000)
    result = run("cluster t.csv --lat b --lon a --eps-m 60000", CONTENT)
    assert result.labels == expected.labels.tolist()
    assert f"{expected.n_clusters} clusters of 400 points at eps 60000 m" in result.err


def test_missing_weight_or_group_is_a_missing_row(run):
    command_line = f"cluster t.csv {EPS_FLAGS} --weight w --group g"
    assert (
        "row 3 has no finite number"
        in run(command_line, "x,w,g\n0,1,a\n0,1,a\n0,,a\n0,1,\n").error_line
    )
    assert run(f"{command_line} --missing noise").labels == [0, 0, -1, -1]


@pytest.mark.parametrize("columns", ["lon,lat", "lat,lon", "1-2"])
@pytest.mark.parametrize("metric", ["geo --eps 5000", "Haversine --eps 0.05"])
def test_column_names_determine_lat_lon_order(run, columns, metric):
    """A degree of longitude is short near the pole, so only the first two rows are neighbours."""
    rows = np.array([[0, 89.5], [4, 89.5], [89.5, 0], [89.5, 4]])
    rows = rows if metric.startswith("geo") else np.radians(rows)
    content = "lon,lat\n" + "".join(f"{lon},{lat}\n" for lon, lat in rows)
    result = run(f"cluster t.csv --columns {columns} --metric {metric} --min-samples 2", content)
    assert result.labels == [0, 0, -1, -1]


@pytest.mark.parametrize("outputs", ["", "--summary s.csv"])
def test_lat_lon_flags_override_column_names(run, outputs):
    content = "x,y\n80,0\n80,1\n0,80\n1,80\n"
    result = run(f"cluster t.csv --lat x --lon y --eps-m 50000 --min-samples 2 {outputs}", content)
    assert result.labels == [0, 0, -1, -1]
    if outputs:
        (row,) = csv.DictReader(Path("s.csv").read_text().splitlines())
        assert (row["x_max"], row["y_max"]) == ("80", "1")


@pytest.mark.parametrize(
    "flags",
    ["--group a --group b", "--group a,b", "--group 2-3", "--group a,b --group A --min-samples 2"],
)
def test_several_group_columns_form_one_key(run, flags):
    content = "x,a,b\n0,p,r\n0,p,r\n0,q,r\n0,p,s\n0,q,s\n0,q,s\n"
    result = run(f"cluster t.csv {EPS_FLAGS} {flags} --summary s.csv", content)
    assert result.labels == [0, 0, -1, -1, 1, 1]
    rows = csv.DictReader(Path("s.csv").read_text().splitlines())
    assert [(row["group_a"], row["group_b"]) for row in rows] == [("p", "r"), ("q", "s")]


def test_group_name_with_comma_selects_one_column(run):
    content = 'x,"a,b"\n0,p\n0,p\n0,q\n'
    assert run(f"cluster t.csv {EPS_FLAGS} --group a,b", content).labels == [0, 0, -1]


def test_repeated_columns_flag_appends_coordinates(run):
    result = run(f"cluster t.csv {EPS_FLAGS} --columns a --columns b", "a,b\n0,0\n5,0\n0,5\n")
    assert result.labels == [-1, -1, -1]


def test_text_summary_escapes_formulas_and_other_outputs_do_not(run):
    keys = ["=2+2", "+A1", "-A1", "@SUM(A1)", "-5", "a=b"]
    content = "=x,g\n" + "".join(f"-1,{key}\n" for key in keys)
    command_line = "cluster t.csv --eps 1 --min-samples 1 --group g"
    result = run(f"{command_line} --summary s.csv", content)
    rows = list(csv.DictReader(Path("s.csv").read_text().splitlines()))
    assert [row["group"] for row in rows] == ["'=2+2", "'+A1", "'-A1", "'@SUM(A1)", "-5", "a=b"]
    assert rows[0]["'=x_mean"] == "-1"
    assert [row[1] for row in result.rows[1:]] == keys
    run(f"{command_line} --summary s.parquet")
    assert pq.read_table("s.parquet")["group"].to_pylist() == keys


def test_replace_drops_only_the_exact_match(run):
    result = run(f"cluster t.csv {EPS_FLAGS} --replace", "Cluster,cluster,x\na,b,1\n")
    assert result.out == "Cluster,x,cluster\na,1,-1\n"


def test_every_argument_of_cluster_is_passed(run, monkeypatch):
    spy = Mock(wraps=gridscan.cluster)
    _, _, *options = inspect.signature(gridscan.cluster).parameters
    monkeypatch.setattr(gridscan, "cluster", spy)
    assert run(f"cluster t.csv {EPS_FLAGS}", TABLE).labels == LABELS
    assert set(spy.call_args.kwargs) == set(options)


def test_eps_auto_uses_and_reports_suggested_eps(run):
    suggestion = gridscan.suggest_eps(POINTS, 4, groups=GROUPS)
    assert 0.1 < suggestion < 10
    scale = 10_000 if suggestion < 1 else 1000
    eps = math.ceil(suggestion * scale) / scale  # four significant digits
    flags = "t.csv --columns a,b --min-samples 4 --group g"
    assert run(f"eps {flags} --plot eps.svg", CONTENT).out == f"{eps}\n"
    assert "<svg" in Path("eps.svg").read_text()
    result = run(f"cluster {flags} --eps auto")
    assert f"eps {eps} (suggested)" in result.err
    assert result.labels == gridscan.cluster(POINTS, eps, 4, groups=GROUPS).labels.tolist()


def test_summary_and_plot(run):
    result = run(f"cluster t.csv {EPS_FLAGS} --summary s.csv --plot p.png -q", TABLE.upper())
    assert (result.labels, result.err) == (LABELS, "")
    rows = list(csv.DictReader(Path("s.csv").read_text().splitlines()))
    assert [(row["size"], row["X_mean"]) for row in rows] == [("2", "0.875"), ("2", "9.5")]
    with Image.open("p.png") as image:
        assert image.format == "PNG"


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("cluster t.csv", "--eps --eps-m is required"),
        ("cluster t.csv --eps 0", "above 0, or auto"),
        ("cluster t.csv --eps-m 5", "--eps-m requires --lat and --lon"),
        ("cluster t.csv --lat x --lon y --eps 5", "require --eps-m"),
        ("cluster t.csv --lat x --eps-m 5", "given together"),
        ("cluster t.csv --lat x --lon x --eps-m 5", "given twice"),
        ("cluster t.csv --lat x --lon y --metric l1 --eps-m 5", "cannot be combined"),
        ("cluster t.csv --eps 1 --weight x --weight y", "--weight: given twice"),
        ("cluster t.csv --eps 1 -o a.csv -o b.csv", "--output: given twice"),
        ("cluster t.csv --eps 1 --columns x,y --metric geo", "use --lat and --lon"),
        ("cluster t.csv --eps 1 --columns ''", "no column ''"),
        ("cluster t.csv --eps 1 --label-column x --replace -o t.csv", "delete the column 'x'"),
        ("cluster t.csv --eps 1 --label-column Y --replace -o t.csv", "delete the column 'y'"),
        ("cluster t.csv --eps 1 --weight y --label-column y --replace", "delete the column 'y'"),
        ("cluster t.csv --eps 1 --metric nope", "nope"),
        ("cluster t.csv --eps 1 --encoding nope", "name of an encoding"),
        ("cluster t.csv --eps 1 --invert", "for image files only"),
        ("cluster t.csv --eps 1 -o out.png", "use --plot"),
        ("cluster t.csv --eps 1 -o out.laz", "input is LAS"),
        ("cluster t.csv --eps 1 -o out.doc", "its extension must be"),
        ("cluster t.csv --eps 1 --plot p", "its extension must be"),
        ("cluster t.csv --eps 1 -o nowhere/out.csv", "cannot write nowhere/out.csv"),
        ("cluster t.csv --eps 1 -o a.csv --summary ./a.csv", "two outputs"),
        ("cluster t.csv --eps 1 --summary t.csv", "is the input"),
        ("cluster t.numbers --eps 1", "save the table as CSV"),
        *((f"eps no.{kind}", f"cannot read no.{kind}") for kind in ("csv", "pq", "laz", "png")),
    ],
)
def test_invalid_argument_prints_one_line_and_modifies_no_file(run, command_line, expected_message):
    Path("t.csv").write_bytes(TABLE.encode())
    assert expected_message in run(command_line).error_line
    assert read_directory() == {"t.csv": TABLE.encode()}


def test_api_errors_have_one_based_row_numbers(run):
    error_line = run("cluster t.csv --lat a --lon b --eps-m 5", "a,b\n1,1\n120,1\n").error_line
    assert "row 2" in error_line
    assert "swapped" in error_line


@pytest.mark.parametrize("output_path", ["o.csv", "o.parquet"])
def test_plain_csv_does_not_import_pandas(tmp_path, output_path):
    (tmp_path / "t.csv").write_text('x,y,name\n0,0.5,"a, b"\n1,0.5,é\n', "utf-8")
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "cluster", "t.csv", "--eps", "1"]
    result = subprocess.run(
        [*command, "-o", output_path], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    modules = {entry.rpartition("|")[2].strip() for entry in result.stderr.splitlines()}
    assert "pyarrow" in modules
    assert "pandas" not in modules


def test_a_missing_library_names_the_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    monkeypatch.delitem(sys.modules, "gridscan.cli.readers.las.reader", raising=False)
    assert "[cli]" in run("cluster t.laz --eps 1").error_line


def test_existing_label_column_requires_a_flag(run):
    command_line = f"cluster t.csv {EPS_FLAGS}"
    assert "already a column 'Cluster'" in run(command_line, "Cluster,x\nold,1\n").error_line
    assert run(f"{command_line} --label-column new").out == "Cluster,x,new\nold,1,-1\n"
    assert run(f"{command_line} --replace").out == "x,cluster\n1,-1\n"


@requires_posix
def test_in_place_output_follows_symlink_and_keeps_mode(run):
    expected = run(f"cluster t.csv {EPS_FLAGS}", TABLE).out
    os.chmod("t.csv", 0o640)
    os.symlink("t.csv", "link.csv")
    run(f"cluster t.csv {EPS_FLAGS} -o link.csv")
    assert Path("t.csv").read_text() == expected
    assert os.stat("t.csv").st_mode & 0o777 == 0o640


def test_lossy_in_place_output_is_rejected(run):
    Image.new("L", (2, 2)).save("t.png")
    assert "is the input" in run(f"cluster t.png {EPS_FLAGS} -o t.png").error_line
    assert (
        "is the input" in run(f"cluster t.csv {EPS_FLAGS} -o t.csv", "A title\n" + TABLE).error_line
    )


def test_interrupt_during_output_keeps_existing_files(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("gridscan.cli.writers.text._format_batch", interrupt)
    Path("out.csv").write_bytes(b"old")
    result = run(f"cluster t.csv {EPS_FLAGS} -o out.csv --plot p.svg", TABLE)
    assert (result.status, result.error_line) == (130, "gridscan: interrupted")
    assert read_directory() == {"t.csv": TABLE.encode(), "out.csv": b"old"}


@requires_posix
@pytest.mark.parametrize("target", ["out.csv", "out.parquet"])
def test_write_error_leaves_no_output(run, target):
    import resource

    Path("t.csv").write_text(CONTENT)
    result = subprocess.run(
        [*COMMAND, "cluster", "t.csv", "--columns", "a,b", "--eps", "1", "-o", target],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (
        1,
        f"gridscan: cannot write {target}: "
        "the disk is full, or a size limit is reached (File too large)\n",
    )
    assert list(read_directory()) == ["t.csv"]


@requires_posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])
def test_signal_removes_temporary_output_and_input_copy(run, name):
    signal_number = signal.Signals[name]
    with start_reading_fifo(signal_number, signal.SIG_DFL) as process:
        assert len(os.listdir()) == 3
        process.send_signal(signal_number)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + signal_number
    assert os.listdir() == ["t.csv"]


@requires_posix
def test_ignored_sighup_stays_ignored(run):
    with start_reading_fifo(signal.SIGHUP, signal.SIG_IGN) as process:
        process.send_signal(signal.SIGHUP)
    process.communicate()
    assert process.returncode == 0
    assert sorted(os.listdir()) == ["out.csv", "t.csv"]


def test_plot_ignores_unavailable_mplbackend(run):
    Path("t.csv").write_text(TABLE)
    command_line = [*COMMAND, "cluster", "t.csv", "--eps", "1", "--plot", "p.svg"]
    environment = os.environ | {"MPLBACKEND": "inline"}
    subprocess.run(command_line, env=environment, capture_output=True, check=True)
    assert "<svg" in Path("p.svg").read_text()


@requires_posix
def test_broken_pipe_exits_without_message(run):
    Path("t.csv").write_text(TABLE)
    reader, writer = os.pipe()
    os.close(reader)
    command_line = [*COMMAND, "cluster", "t.csv", "--eps", "1"]
    result = subprocess.run(command_line, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_help_shows_examples_and_loads_no_library():
    command_line = [sys.executable, "-X", "importtime", "-m", "gridscan", "--help"]
    result = subprocess.run(command_line, capture_output=True, text=True, check=True)
    assert "gridscan cluster scan.laz" in result.stdout
    loaded = {entry.rpartition("|")[2].strip() for entry in result.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"pyarrow", "sqlglot", "pandas", "matplotlib", "PIL", "laspy"}


def test_version(run, capsys):
    with pytest.raises(SystemExit):
        run("--version")
    assert capsys.readouterr().out == f"gridscan {gridscan.__version__}\n"
