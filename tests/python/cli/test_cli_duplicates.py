"""The command `duplicates`."""

from pathlib import Path

import laspy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gridscan
from support.cli import run_fixture  # noqa: F401

TABLE = "name,x,y,score,site\na,0,0,1,n\nb,1,0,5,n\nc,2,0,2,s\nd,9,9,0,s\n"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--eps 1", [-1, 0, -1, -1]),
        ("--eps 1 --priority score", [1, -1, 1, -1]),
        ("--eps 1 --priority score --group site", [1, -1, -1, -1]),
        ("--eps 1 --where 'x > 0'", [-1, -1, 1, -1]),
        ("--eps 2 --metric manhattan", [-1, 0, 0, -1]),
        ("--eps 1 --time score --eps-time 3", [-1, -1, 1, -1]),
        ("--eps 1.5 --boxsize 10", [-1, 0, -1, 0]),
        ("--lat y --lon x --eps-m 112000", [-1, 0, -1, -1]),
    ],
)
def test_flags_select_the_kept_rows(run, flags, expected):
    header, *rows = run(f"duplicates in.csv {flags}", TABLE).rows
    assert header == ["name", "x", "y", "score", "site", "duplicate_of"]
    assert [int(row[-1]) for row in rows] == expected


def test_report_counts_duplicates(run):
    report = run("duplicates in.csv --eps 1 -o out.csv", TABLE).err
    assert report.splitlines()[-1] == "1 duplicate among 4 points at eps 1: 3 kept."


def test_row_without_priority_is_an_error_or_kept(run):
    command, table = "duplicates in.csv --eps 1 --priority score", TABLE.replace(",5,", ",,")
    assert "row 2 has no finite number in the column 'score'" in run(command, table).error_line
    assert [row[-1] for row in run(f"{command} --missing noise").rows[1:]] == ["-1"] * 4


def test_large_integer_priorities_are_not_rounded(run):
    table = f"x,y,ns\n0,0,{2**60}\n0,0,{2**60 + 1}\n"
    rows = run("duplicates in.csv --eps 1 --priority ns", table).rows
    assert [row[-1] for row in rows[1:]] == ["1", "-1"]


def test_latest_row_is_kept_with_dates_as_priority(run):
    command = "duplicates in.csv --eps 1 --columns x --priority day"
    table = "x,day\n0,02/01/2026\n0,01/02/2026\n"
    assert "could be swapped" in run(command, table).error_line
    run(f"{command} --time-format %d/%m/%Y -o out.parquet")
    assert pq.read_table("out.parquet")["duplicate_of"].to_pylist() == [1, -1]
    assert "must hold numbers or times" in run(command, "x,day\n0,a\n0,b\n").error_line


def test_eps_in_metres_without_lat_and_lon_names_the_candidates(run):
    error_line = run("duplicates in.csv --eps-m 1", "Longitude,Latitude\n1,2\n").error_line
    assert "--lat Latitude --lon Longitude" in error_line


def test_vector_column_matches_api(run):
    X = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
    pq.write_table(pa.table({"vector": list(X)}), "in.parquet")
    run("duplicates in.parquet --columns vector --metric cosine --eps 0.1 -o out.parquet")
    expected = gridscan.find_duplicates(X, 0.1, metric="cosine")
    actual = pq.read_table("out.parquet")["duplicate_of"].to_numpy()
    assert actual.tolist() == np.where(expected.keep, -1, expected.duplicate_of).tolist()


def test_point_cloud_gets_an_attribute(run):
    cloud = laspy.create()
    cloud.x, cloud.y, cloud.z = np.arange(3.0), np.zeros(3), np.zeros(3)
    cloud.write("in.las")
    assert run("duplicates in.las --eps 1.5 -o out.las").status == 0
    output = laspy.read("out.las")
    assert output["duplicate_of"].tolist() == [-1, 0, -1]
    assert "-1 if kept" in output.point_format.dimension_by_name("duplicate_of").description


@pytest.mark.parametrize(
    "flags", ["--eps auto", "--eps 1 --weight score", "--eps 1 --summary s.csv", "--eps 1 -o a.png"]
)
def test_flag_of_clustering_is_a_usage_error(run, flags):
    assert run(f"duplicates in.csv {flags}", TABLE).status == 2
    assert [path.name for path in Path().iterdir()] == ["in.csv"]
