"""A GeoPackage that is labelled in place."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from support.cli import run_fixture  # noqa: F401
from support.geo import EPS_M, EXPECTED_LABELS, MIN_SAMPLES, create_points

COMMAND = f"cluster t.gpkg --layer 1 --eps-m {EPS_M} --min-samples {MIN_SAMPLES} -o t.gpkg"
LAYER = 'my "shops"'
TABLE = '"my ""shops"""'


def execute_sql(statement):
    with closing(sqlite3.connect("t.gpkg", autocommit=True)) as database:
        return database.execute(statement).fetchall()


def test_only_the_label_column_changes(run):
    create_points(name=["a"] * 200).to_file(
        "t.gpkg",
        layer=LAYER,
        layer_options={"IDENTIFIER": "Shops", "DESCRIPTION": "Open in May"},
        layer_metadata={"source": "survey"},
    )
    execute_sql("CREATE TABLE edits (row_count INTEGER)")
    execute_sql(f"CREATE INDEX by_name ON {TABLE} (name)")
    execute_sql(
        f"CREATE TRIGGER log AFTER UPDATE ON {TABLE} BEGIN INSERT INTO edits VALUES (1); END"
    )
    queries = [
        "SELECT name, iif(type = 'table', '', sql) FROM sqlite_schema",
        "SELECT identifier, description, min_x FROM gpkg_contents",
        "SELECT * FROM gpkg_metadata, gpkg_metadata_reference",
        "SELECT * FROM edits",
        f"SELECT fid, geom, name FROM {TABLE}",
    ]
    expected = list(map(execute_sql, queries))
    assert run(COMMAND).status == 0
    assert list(map(execute_sql, queries)) == expected
    assert execute_sql(f"SELECT cluster FROM {TABLE}") == [(label,) for label in EXPECTED_LABELS]


@pytest.mark.parametrize("old_column", [{"cluster": 7}, {"cluster": "old"}, {"Cluster": 0.5}])
def test_label_column_is_replaced(run, old_column):
    columns = {name: [value] * 200 for name, value in old_column.items()}
    create_points(**columns).to_file("t.gpkg", layer=LAYER)
    assert run(f"{COMMAND} --replace").status == 0
    assert [row[2:] for row in execute_sql(f"SELECT * FROM {TABLE}")] == [
        (label,) for label in EXPECTED_LABELS
    ]


def test_primary_key_is_not_replaced(run):
    create_points().to_file("t.gpkg")
    content = Path("t.gpkg").read_bytes()
    assert "duplicate column name" in run(f"{COMMAND} --label-column fid").error_line
    assert Path("t.gpkg").read_bytes() == content
