"""Row selection with --where, and labels-only output."""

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
