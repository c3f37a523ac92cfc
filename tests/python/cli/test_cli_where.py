"""Row selection with --where, and labels-only output."""

import shlex
from pathlib import Path

import laspy
import numpy as np
import pandas as pd
import pytest

import gridscan
from support.cli import EPS_FLAGS, LABELS, TABLE, run_fixture  # noqa: F401


@pytest.mark.parametrize("path", ["t.csv", "t.parquet", "t.feather", "t.xlsx", "t.npy", "t.las"])
def test_labels_equal_those_of_the_selected_rows_alone(run, path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 40, (300, 3)) / 4, columns=["x", "y", "z"])
    frame["classification"] = rng.integers(1, 4, 300)
    if path == "t.las":
        cloud = laspy.LasData(laspy.LasHeader(point_format=6))
        for name in frame:
            setattr(cloud, name, frame[name].to_numpy())
        cloud.write(path)
    elif path == "t.npy":
        np.save(path, frame.to_records(index=False))
    elif path == "t.feather":
        frame.to_feather(path)
    else:
        writers = {"t.csv": frame.to_csv, "t.parquet": frame.to_parquet, "t.xlsx": frame.to_excel}
        writers[path](path, index=False)
    is_selected = (frame.classification != 2) & (frame.z > 0.3)
    expected = np.full(300, -1)
    expected[is_selected] = gridscan.cluster(frame[is_selected][["x", "y", "z"]], 1.1, 2).labels
    result = run(
        f"cluster {path} --eps 1.1 --min-samples 2 --where 'classification != 2 and z > 0.3'"
    )
    assert result.labels == expected.tolist()
    assert f"--where selects {is_selected.sum()} of 300 rows." in result.err


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("kind = 'b'", [1]),
        ("kind == 'b' or KIND is null", [1, 3]),
        ("kind in ('a', 'c')", [0, 2]),
        ("not kind like 'a%'", [1, 2]),
        ('"max speed" > 2', [1, 2]),
        ('"max speed" between 1 and 3', [0, 1]),
        ("x > avg(x)", [2, 3]),
        ("id = 9007199254740993", [1]),
        ("day >= '2024-02-01'", [2, 3]),
        ("x > 100", []),
    ],
)
def test_condition_selects_rows_of_a_text_table(run, condition, expected):
    content = (
        "x;y;kind;max speed;id;day\n0;0;a;1,5;9007199254740992;2024-01-01\n"
        "5;0; b;2,5;9007199254740993;2024-01-31\n10;0;c;10;1;2024-02-01\n15;0;;NaN;2;2025-01-01\n"
    )
    quoted = condition.replace('"', '\\"')
    labels = run(f'cluster t.csv --eps 1 --min-samples 1 --where "{quoted}"', content).labels
    assert np.flatnonzero(np.array(labels) >= 0).tolist() == expected


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("day >= '2024-02-01'", [1, 2]),
        ("DAY in ('2024-01-31', '2024-02-02') and x > 0", [2]),
        ("naive between '2024-01-31' and '2024-02-01 10:00'", [0, 1]),
        ("zoned > '2024-02-01 09:30'", [1, 2]),
        ("zoned > '2024-02-01T09:30:00Z'", [2]),
        ("naive = max(naive)", [2]),
    ],
)
def test_condition_compares_temporal_columns_with_strings(run, condition, expected):
    naive = pd.Series(pd.date_range("2024-01-31 10:00", periods=3))
    times = {"day": naive.dt.date, "naive": naive, "zoned": naive.dt.tz_localize("Europe/Paris")}
    pd.DataFrame({"x": [0.0, 5.0, 10.0], "y": 0.0, **times}).to_parquet("t.parquet")
    labels = run(f'cluster t.parquet --eps 1 --min-samples 1 --where "{condition}"').labels
    assert np.flatnonzero(np.array(labels) >= 0).tolist() == expected


@pytest.mark.parametrize(
    "clause",
    [
        "x > (select max(x) from read_csv('other.csv'))",
        "x in (select x from read_csv('other.csv'))",
        "x > any (select x from read_csv('other.csv'))",
        "exists (select x from read_csv('other.csv'))",
        "case when exists (select x from read_csv('other.csv')) then true else false end",
    ],
)
def test_subquery_is_rejected_beside_a_temporal_column(run, clause):
    Path("other.csv").write_text("x\n1\n")
    pd.DataFrame({"x": [1], "y": 0, "day": pd.Timestamp("2024-02-01")}).to_parquet("t.parquet")
    command = f"cluster t.parquet --eps 1 --where \"day > '2024-01-01' and {clause}\""
    assert "subqueries are not supported" in run(command).error_line


def test_unsigned_arithmetic_does_not_wrap(run):
    pd.DataFrame({"x": [0.0, 5.0], "y": 0.0, "level": np.uint8([1, 200])}).to_parquet("t.parquet")
    result = run("cluster t.parquet --eps 1 --min-samples 1 --where 'level - 10 < 0'")
    assert result.labels == [0, -1]


def test_only_a_selected_row_needs_coordinates(run):
    command = "cluster t.csv --eps 1 --min-samples 1 --where"
    assert run(f"{command} 'ok = 1'", "x,y,ok\n,0,0\n1,0,1\n").labels == [-1, 0]
    assert "row 1 has no finite number" in run(f"{command} 'ok = 0'").error_line


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("x >", "is invalid"),
        ("x > 1 y", "is invalid"),
        ("x + 1", "must be true or false"),
        ("1 = 1", "names no column"),
        ("height > 1", "there is no column 'height'"),
        ("name > 1", "'name' is String"),
        ("open('created', 'w')", "is invalid"),
        ("x in (select x from read_csv('t.csv'))", "--where"),
    ],
)
def test_invalid_condition_is_reported(run, condition, expected):
    assert expected in run(f'cluster t.csv {EPS_FLAGS} --where "{condition}"', TABLE).error_line
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_labels_only(run):
    command = f"cluster t.csv {EPS_FLAGS} --labels-only"
    assert run(command, TABLE.replace("name", "cluster")).out == "cluster\n0\n0\n-1\n1\n1\n"
    assert run(f"{command} -o labels.npy").status == 0
    assert np.load("labels.npy").tolist() == LABELS
    assert run(f"{command} -o labels.parquet --label-column n").status == 0
    assert pd.read_parquet("labels.parquet").to_dict("list") == {"n": LABELS}
    assert "would lose data" in run(f"{command} -o t.csv").error_line
    assert "writes a table" in run(f"{command} -o labels.gpkg").error_line


def run_condition(run, condition, cells, flags="", path="t.csv"):
    """Apply `condition` to a table with the row numbers `x` and the text `cells` as `c`."""
    frame = pd.DataFrame({"x": range(len(cells)), "y": 0, "c": cells})
    writers = {"t.csv": frame.to_csv, "t.parquet": frame.to_parquet, "t.xlsx": frame.to_excel}
    writers[path](path, index=False)
    return run(f"cluster {path} --eps 0.1 --min-samples 1 {flags} --where {shlex.quote(condition)}")


def get_selected_rows(result):
    return np.flatnonzero(np.array(result.labels) >= 0).tolist()


DAYS = ["31/01/2024", "05/02/2024", "", "01/02/2024"]
ISO_TIMES = ["2024-02-01T08:00:00", "2024-02-01T10:00:00", "2024-02-02T09:00:00"]
OFFSET_TIMES = ["2024-02-01T10:30:00+01:00", "2024-02-01T09:30:00-01:00"]
CODES = ["01234", "1234", "01999", "20000"]


@pytest.mark.parametrize("path", ["t.csv", "t.parquet", "t.xlsx"])
@pytest.mark.parametrize(
    ("condition", "cells", "expected"),
    [
        ("c >= '2024-02-01'", DAYS, [1, 3]),
        ("'2024-02-01' > (C)", DAYS, [0]),
        ("c in ('2024-01-31', '2024-02-05')", DAYS, [0, 1]),
        ("c between '2024-01-01' and '2024-02-01' and x > avg(x)", DAYS, [3]),
        ("c = max(c)", DAYS, [1]),
        ("c > min(c) + interval '2 days'", DAYS, [1]),
        ("c >= date '2024-02-01'", DAYS, [1, 3]),
        ("extract(month from c) = 1", DAYS, [0]),
        ("c = '05/02/2024' or c is null", DAYS, [1, 2]),
        ("c like '%/02/%' and c > '2024-02-01'", DAYS, [1]),
        ("strptime(c, '%d/%m/%Y') < '2024-02-01'", DAYS, [0]),
        ("date_part('month', c) = 1 or x = 1", DAYS, [0, 1]),
        ("c >= '2024-02-01'", ["9 Jan 2024", "10 Feb 2024"], [1]),
        ("c >= '2024-02-01 10:00'", ISO_TIMES, [1, 2]),
        ("c > '2024-02-01 9:00'", ISO_TIMES, [1, 2]),
        ("c::time < '09:30'", ISO_TIMES, [0, 2]),
        ("c > '2024-02-01 10:00Z'", OFFSET_TIMES, [1]),
        ("c > '2024-02-01 10:00'", ["2024-02-01T09:00Z", "2024-02-01T11:00Z"], [1]),
        ("c >= '10:00'", ["9:30", "10:00", "23:59:59"], [1, 2]),
        ("c < '9:45'", ["9:30 AM", "9:30 PM"], [0]),
        ("c >= '2024-02-01'", ["", "NA"], []),
        ("c = '01234'", CODES, [0]),
        ("c = 1234", CODES, [0, 1]),
        ("c in ('01234', '20000')", CODES, [0, 3]),
        ("c like '01%'", CODES, [0, 2]),
        ("c not like '01%' and c > 2000", CODES, [3]),
        ("cast(c as text) = '01234'", CODES, [0]),
        ("c::varchar between '01' and '02'", CODES, [0, 2]),
        ("left(c, 2) = '01' or length(c) = 4", CODES, [0, 1, 2]),
        ("substr(c, 1, 1) = '0' and starts_with(c, '012') and c ~ '^0'", CODES, [0]),
        ("c = 9007199254740993", ["9007199254740992", "", "9007199254740993"], [2]),
        ("c > 600", ["920s", "70s", "1500ms"], [0]),
        ("c < 'b'", ["a", "b"], [0]),
        ("(x > 0) & (`x` // 3 < 1)", CODES, [1, 2]),
        ("x & 1 = 1", CODES, [1, 3]),
        ("(x > 0) = (x > 2)", CODES, [0, 3]),
    ],
)
def test_text_column_has_the_type_that_the_condition_needs(run, path, condition, cells, expected):
    assert get_selected_rows(run_condition(run, condition, cells, path=path)) == expected


@pytest.mark.parametrize(
    ("condition", "cells", "expected"),
    [
        ("0.3 < x < 2", CODES, "write 0.3 < x AND x < 2"),
        ("y = x = 0", CODES, "write y = x AND x = 0"),
        ("x > 0 & y < 3", CODES, "write x > 0 AND y < 3"),
        ("x == 1 | x == 2", CODES, "write x = 1 OR x = 2"),
        ("x = 1 | 2", CODES, "& and | apply before a comparison"),
        ("x > 1 xor x < 3", CODES, "unexpected 'xor'"),
        ("x != null", CODES, "IS NOT NULL"),
        ("c > '5'", CODES, "without quotes"),
        ("c > '600s'", ["920s", "70s"], "without quotes"),
        ("c in (1, 2)", ["1", "b"], "is compared with a number"),
        ("c >= 2024-02-01", DAYS, "single quotes"),
        ("c >= '01/02/2024'", DAYS, "write them as '2024-02-01'"),
        ("c >= '2024-02-01'", ["01/02/2024", "03/02/2024"], "could be swapped"),
        ("c >= '2024-02-01'", ["31/01/24"], "--time-format"),
        ("c >= '2024-02-01'", ["2024-01-31", "unknown"], "row 2 has 'unknown'"),
        ("c >= '2024-02-30'", DAYS, "is not comparable"),
        ("c >= '10:00'", ISO_TIMES, "is not comparable"),
        ("c >= '2024-02-01 10:00'", OFFSET_TIMES, "has UTC offsets"),
        ("c >= '2024-02-01 10:00+01:00'", ISO_TIMES, "has a UTC offset"),
    ],
)
def test_condition_that_would_select_other_rows_is_rejected(run, condition, cells, expected):
    assert expected in run_condition(run, condition, cells).error_line


@pytest.mark.parametrize(
    ("time_format", "cells"),
    [("%d/%m/%y", ["02/01/24", "01/02/24"]), ("%Y%m%d", ["20240102", "20240201"])],
)
def test_time_format_applies_to_the_condition(run, time_format, cells):
    result = run_condition(run, "c >= '2024-02-01'", cells, f"--time-format {time_format}")
    assert get_selected_rows(result) == [1]


def test_time_format_does_not_turn_numbers_into_times(run):
    flags = "--time c --eps-time 1h --time-format %s"
    result = run_condition(run, "x > 0 and c < 1700000002", range(1700000000, 1700000003), flags)
    assert get_selected_rows(result) == [1]


@pytest.mark.parametrize("name", ["comment", "load", "from", "desc", "left", "date", "show"])
def test_keyword_is_a_column_name_without_quotes(run, name):
    condition = f"{name} = 'b' and left({name}, 1) != '{name}'"
    content = f"x,y,{name}\n0,0,a\n5,0,b\n"
    result = run(f'cluster t.csv --eps 1 --min-samples 1 --where "{condition}"', content)
    assert result.labels == [-1, 0]


def test_condition_reads_a_field_of_a_struct(run):
    result = run_condition(run, "c.level > 1", [{"level": 1}, {"level": 2}], path="t.parquet")
    assert get_selected_rows(result) == [1]


def test_two_text_columns_are_compared_as_times(run):
    content = "x,y,a,b\n0,0,31/01/2024,13/02/2024\n5,0,13/02/2024,31/01/2024\n"
    assert run("cluster t.csv --eps 1 --min-samples 1 --where 'a < b'", content).labels == [0, -1]


def test_stored_times_are_compared_with_numbers_only_as_durations(run):
    durations = pd.to_timedelta([920, 70], unit="s").as_unit("ms")
    assert get_selected_rows(run_condition(run, "c > 600", durations, path="t.parquet")) == [0]
    days = pd.date_range("2024-01-31", periods=2).date
    result = run_condition(run, "c >= 2024-02-01", days, path="t.parquet")
    assert "single quotes" in result.error_line


def test_condition_does_not_change_a_workbook_column(run):
    result = run_condition(run, "c > 5", ["007", 3], path="t.xlsx")
    assert [row[2:] for row in result.rows[1:]] == [["007", "0"], ["3", "-1"]]


@pytest.mark.parametrize("cells", [[], ["2024-02-01"]])
def test_condition_on_a_table_of_at_most_one_row(run, cells):
    result = run_condition(run, "c >= '2024-02-01'", cells)
    assert result.labels == [0] * len(cells)
