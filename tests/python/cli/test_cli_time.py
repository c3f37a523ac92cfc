"""`--time`, `--eps-time`, `--time-format` and `--boxsize`."""

import csv
from datetime import datetime, time, timedelta
from pathlib import Path

import laspy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
import xlsxwriter

import gridscan
from support.cli import EPS_FLAGS, run_fixture  # noqa: F401

# One gap of exactly 5 minutes across midnight, one of 6 minutes, and a return a month later.
TIMES = [datetime(2026, 1, 31, 23, 55) + timedelta(minutes=it) for it in (0, 5, 11, 40_320, 40_321)]
LABELS = [0, 0, -1, 1, 1]
FLAGS = f"{EPS_FLAGS} --time t --eps-time 5min"


def create_table(cells, separator=","):
    rows = [f'0.5{separator}"{cell}"\n' for cell in cells]
    return "".join([f"x{separator}t\n", *rows])


def format_times(time_format):
    return [it.strftime(time_format) for it in TIMES]


def read_summary():
    return list(csv.DictReader(Path("s.csv").read_text().splitlines()))


@pytest.mark.parametrize(
    "time_format",
    [
        *("%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y/%m/%d %H:%M:%S.%f", "%Y-%m-%d %H:%M:%S,250"),
        *(
            "%Y-%m-%dT%H:%M:%SZ",
            "%Y-%m-%d %H:%M:%S UTC",
            "%Y-%m-%d %H:%M +0530",
            " %Y.%m.%d %H:%M ",
        ),
        *("%d/%m/%Y %H:%M", "%d.%m.%Y, %H:%M:%S", "%m/%d/%Y %I:%M\N{NARROW NO-BREAK SPACE}%p"),
        *("%d %B %Y %H:%M", "%d-%b-%Y %H:%M", "%b %d, %Y %I:%M:%S %p"),
    ],
)
def test_unambiguous_spellings_need_no_format(run, time_format):
    assert run(f"cluster a.csv {FLAGS}", create_table(format_times(time_format))).labels == LABELS


def test_rows_may_omit_midnight_and_seconds(run):
    cells = ["2026-01-31 23:55:00.0", "2026-02-01", "2026-02-01 00:05:01", "2026-03-01 1:00"]
    assert run(f"cluster a.csv {FLAGS}", create_table(cells)).labels == [0, 0, -1, -1]


def test_offsets_are_applied_and_the_summary_is_in_utc(run):
    cells = ["2026-10-25T02:58:00+02:00", "2026-10-25T02:03:00+01:00", "2026-10-25T02:58:00+01:00"]
    assert run(f"cluster a.csv {FLAGS} --summary s.csv", create_table(cells)).labels == [0, 0, -1]
    (row,) = read_summary()
    assert datetime.fromisoformat(row["time_max"]) == datetime.fromisoformat(cells[1])
    assert row["duration"] == "300s"


def test_nanoseconds_are_kept(run):
    cells = [f"2026-01-01 00:00:00.{it:09}" for it in (1, 3, 6)]
    flags = f"{EPS_FLAGS} --time t --eps-time 2ns"
    assert run(f"cluster a.csv {flags}", create_table(cells)).labels == [0, 0, -1]
    cells.append("1500-01-01 00:00:00")
    assert "row 4" in run(f"cluster a.csv {flags}", create_table(cells)).error_line


@pytest.mark.parametrize("separator", "/.-")
def test_swappable_day_and_month_require_a_format(run, separator):
    table = create_table(
        it.replace("/", separator) for it in ["01/02/2026 0:00", "02/02/2026 0:00"]
    )
    command = f"cluster a.csv {EPS_FLAGS} --time t --eps-time 1d"
    message = run(command, table).error_line
    assert "row 1" in message
    assert "--time-format" in message
    day_first, month_first = message.split("'")[-4::2]
    assert run(f"{command} --time-format '{day_first}'").labels == [0, 0]
    assert run(f"{command} --time-format '{month_first}'").labels == [-1, -1]


@pytest.mark.parametrize(
    "time_format", ["%d/%m/%y %H:%M", "%Y%m%d%H%M", "%y-%m-%d %H:%M:%S.%f", "%d%b%Y:%H:%M:%S,%f"]
)
def test_other_spellings_require_a_format(run, time_format):
    table = create_table(format_times(time_format))
    assert "--time-format" in run(f"cluster a.csv {FLAGS}", table).error_line
    assert run(f"cluster a.csv {FLAGS} --time-format '{time_format}'").labels == LABELS


@pytest.mark.parametrize(
    "cells",
    [
        ["13/01/2026", "01/13/2026"],
        ["2026-01-02", "13/01/2026"],
        ["2026-01-02", "2026-02-30"],
        ["13/01/2026", "13/01/26"],
        ["2026-01-02 10:00", "2026-01-02 10:00Z"],
        ["2026-01-02 10:00+01:00", "2026-01-02 10:00"],
        ["2026-01-02 10:00", "2026-01-02 10:00 CET"],
    ],
)
def test_inconsistent_cell_is_named(run, cells):
    message = run(f"cluster a.csv {FLAGS}", create_table(cells)).error_line
    assert f"row 2 has '{cells[1]}'" in message


@pytest.mark.parametrize("time_format", ["%d/%m/%Y %H:%M", "%Q", "%H", "%Z", "%S%f", "%", ""])
def test_wrong_format_is_named(run, time_format):
    table = create_table(format_times("%d/%m/%y %H:%M"))
    result = run(f"cluster a.csv {FLAGS} --time-format '{time_format}'", table)
    assert "--time-format" in result.error_line


@pytest.mark.parametrize(("cell", "eps_time"), [("2026-01-02", "1d"), (2**60, 1)])
def test_missing_time_is_an_error_or_noise(run, cell, eps_time):
    command = f"cluster a.csv {EPS_FLAGS} --time t --eps-time {eps_time}"
    table = create_table([cell, "", cell, "NA"])
    assert "row 2 has no time in the column 't'" in run(command, table).error_line
    assert run(f"{command} --missing noise").labels == [0, -1, 0, -1]
    assert run(f"{command} --where 'x > 1'").labels == [-1] * 4
    assert run(command, "x,y,t\n").labels == []


def test_numbers_take_a_number_and_are_not_a_coordinate(run):
    table = "position,t\n" + "".join(f"0.5,{2**60 + it}\n" for it in (0, 2, 5))
    assert run(f"cluster a.csv {EPS_FLAGS} --time t --eps-time 2", table).labels == [0, 0, -1]
    table = "x;t\n0,5;1,5\n0,5;1,75\n0,5;2,25\n"
    assert run(f"cluster a.csv {EPS_FLAGS} --time 2 --eps-time 0.25", table).labels == [0, 0, -1]


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_unix_time_takes_a_duration_with_a_format(run, dtype):
    seconds = np.array(TIMES, "M8[s]").astype(np.int64).astype(dtype)
    pq.write_table(pa.table({"x": np.zeros(5), "t": seconds}), "a.parquet")
    assert "holds numbers" in run(f"cluster a.parquet {FLAGS}").error_line
    assert run(f"cluster a.parquet {FLAGS} --time-format %s").labels == LABELS


@pytest.mark.parametrize(
    "column",
    [
        pa.array(TIMES, pa.timestamp("ms", "Asia/Tokyo")),
        pa.array(TIMES, pa.timestamp("ns")),
        pa.array([it - TIMES[0] for it in TIMES]),
        pa.array([time(0, it) for it in (0, 5, 11, 30, 31)]),
        pa.array([TIMES[it].date() for it in (0, 0, 1, 3, 3)]),
        pa.array(format_times("%Y-%m-%d %H:%M")).dictionary_encode(),
    ],
    ids=lambda column: str(column.type),
)
@pytest.mark.parametrize("summary", ["s.csv", "s.parquet", "s.xlsx", "s.gpkg"])
def test_typed_columns_are_clustered_and_summarized(run, column, summary):
    pq.write_table(pa.table({"x": np.zeros(5), "y": np.zeros(5), "t": column}), "a.parquet")
    assert run(f"cluster a.parquet {FLAGS} --summary {summary}").labels == LABELS
    assert Path(summary).stat().st_size


def test_workbook_dates_are_times(run):
    with xlsxwriter.Workbook("a.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([("x", "t"), *((0.5, it) for it in TIMES)]):
            sheet.write_row(index, 0, row)
    assert run(f"cluster a.xlsx {FLAGS}").labels == LABELS


def test_npy_datetime_field_is_a_time(run):
    np.save("a.npy", np.array([(0, it) for it in TIMES], [("x", float), ("t", "M8[s]")]))
    assert run(f"cluster a.npy {FLAGS}").labels == LABELS


@pytest.mark.parametrize("eps_time", ["250ms", "0.25"])
def test_las_gps_time_is_in_seconds(run, eps_time):
    las = laspy.create(point_format=6)
    las.x = las.y = las.z = np.zeros(3)
    las.gps_time = 3e8 + np.array([0, 0.25, 0.75])
    las.write("a.las")
    result = run(f"cluster a.las {EPS_FLAGS} --time gps_time --eps-time {eps_time}")
    assert result.labels == [0, 0, -1]


def test_eps_command_uses_time_and_boxsize(run):
    x, t = np.random.default_rng(0).uniform(0, 10, (2, 60))
    table = "x,t\n" + "".join(f"{a},{b}\n" for a, b in zip(x, t, strict=True))
    expected = gridscan.suggest_eps(x, time=t, eps_time=1, boxsize=3)
    printed = float(run("eps a.csv --time t --eps-time 1 --boxsize 3", table).out)
    assert printed == np.ceil(expected * 1000) / 1000  # four significant digits
    assert printed != pytest.approx(gridscan.suggest_eps(x, time=t, eps_time=1), rel=0.01)
    assert printed != pytest.approx(gridscan.suggest_eps(x, boxsize=3), rel=0.01)


def test_duplicates_command_uses_time_and_boxsize(run):
    table = "x,t\n0.5,0\n9.5,1\n0.5,2\n"
    result = run("duplicates a.csv --eps 1 --time t --eps-time 1 --boxsize 10", table)
    assert [row[-1] for row in result.rows[1:]] == ["-1", "0", "-1"]


@pytest.mark.parametrize(("boxsize", "expected"), [("10", [0, 0, 0]), ("10,0", [0, 0, -1])])
def test_boxsize_wraps_the_selected_axes(run, boxsize, expected):
    table = "x,y\n0.5,0.5\n9.5,0.5\n0.5,9.5\n"
    assert run(f"cluster a.csv {EPS_FLAGS} --boxsize {boxsize}", table).labels == expected


def test_summary_and_shapes_are_unwrapped(run):
    table = "x,y\n0.5,1\n9.5,1\n0.5,2\n"
    assert run(f"cluster a.csv {EPS_FLAGS} --boxsize 10 --summary s.csv --shape hull", table).labels
    (row,) = read_summary()
    assert (row["x_min"], row["x_max"], row["x_spans_box"]) == ("-0.5", "0.5", "false")
    assert shapely.from_wkt(row["geometry"]).bounds == (-0.5, 1, 0.5, 2)


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("--time t", ["--time", "--eps-time"]),
        ("--eps-time 1", ["--time", "--eps-time"]),
        ("--time t --eps-time 300", ["--time", "--eps-time"]),
        ("--time t --eps-time 1month", ["--eps-time"]),
        ("--time t --eps-time nan", ["--eps-time"]),
        ("--time t --eps-time 1 --time-format %s", ["--time-format", "--eps-time"]),
        ("--time t --eps-time 1s --label-column t --replace", ["--replace", "times"]),
        ("--boxsize 1 --metric cosine", ["--boxsize", "--metric cosine"]),
        ("--boxsize 1,2", ["--boxsize", "2 lengths"]),
        ("--boxsize inf", ["--boxsize"]),
    ],
)
def test_invalid_flags_are_named(run, flags, names):
    message = run(f"cluster a.csv {EPS_FLAGS} {flags}", create_table(TIMES)).error_line
    assert [name for name in names if name not in message] == []
