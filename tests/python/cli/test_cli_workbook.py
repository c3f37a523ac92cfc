"""Workbooks as input and output."""

import io
import zipfile
from datetime import date, datetime, time
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from msoffcrypto.format.ooxml import OOXMLFile

from support.cli import EPS_FLAGS, LABELS, TABLE, run_fixture  # noqa: F401

HEADER = ["name", "x", "y"]
ROWS = [["a", 0.5, 0.25], ["b", 1.25, 0.25], ["c", -5.5, 5.5], ["d", 9.5, 9.25], ["e", 9.5, 9.75]]


def write_sheets(path="t.xlsx", **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)


def read_rows(path):
    return [list(row) for row in openpyxl.load_workbook(path).active.values]


def convert_to_text(rows, decimal_separator):
    return [[str(cell).replace(".", decimal_separator) for cell in row] for row in rows]


@pytest.mark.parametrize(
    "rows",
    [
        [HEADER, *ROWS],
        [["Survey of 2024"], [], ["Exported", date(2024, 1, 2)], HEADER, *ROWS],
        [HEADER, [], *ROWS[:2], [None, " "], *ROWS[2:], [], [" "]],
        [[], [None, "Survey"], *([None, *row] for row in [HEADER, *ROWS])],
        [HEADER, [None, "m", "m"], *ROWS],
        [HEADER, *convert_to_text(ROWS, ".")],
        [HEADER, *convert_to_text(ROWS, ",")],
        [HEADER, *ROWS[:3], *convert_to_text(ROWS[3:], ",")],
    ],
    ids=["clean", "title", "empty rows", "offset", "units", "text", "commas", "mixed"],
)
def test_layout_does_not_change_the_values(run, rows):
    write_sheets(points=rows)
    assert run(f"cluster t.xlsx {EPS_FLAGS} -o out.parquet").status == 0
    output = pd.read_parquet("out.parquet")
    assert output.columns.tolist() == [*HEADER, "cluster"]
    assert output.values.tolist() == [[*row, n] for row, n in zip(ROWS, LABELS, strict=True)]


def test_decimal_flag_applies_to_text_cells_only(run):
    write_sheets(points=[["x", "y"], [1.234, 0], ["1.234", 0], ["1,5", 0]])
    assert run(f"cluster t.xlsx {EPS_FLAGS} --decimal comma").labels == [0, -1, 0]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (["f", date(2024, 5, 1), 0], "row 6 has '2024-05-01' in the column 'x'"),
        (["f", "1,234", 0], "pass --decimal"),
        (["f", "#DIV/0!", 0], "row 6 has no finite number"),
        (["Source: a survey"], "row 6 has no finite number"),
        (["Total", 15.25, 25], "row 6 holds the totals"),
        (HEADER, "row 6 has 'x'"),
    ],
)
def test_row_that_is_not_a_point_is_reported(run, row, expected):
    write_sheets(points=[HEADER, *ROWS, row])
    assert expected in run(f"cluster t.xlsx {EPS_FLAGS}").error_line


def test_sheet_selection(run):
    command = f"cluster t.xlsx {EPS_FLAGS}"
    write_sheets(empty=[], notes=[["text"]], points=[HEADER, *ROWS])
    assert run(command).labels == LABELS
    assert "is empty" in run(f"{command} --sheet empty").error_line
    write_sheets(notes=[["text", 1]], points=[HEADER, *ROWS])
    assert "'notes', 'points': select one with --sheet" in run(command).error_line
    assert run(f"{command} --sheet Points").labels == run(f"{command} --sheet 2").labels == LABELS
    assert "has no sheet 'other'" in run(f"{command} --sheet other").error_line


def test_cells_keep_their_types(run):
    cells = ["007", 7, True, datetime(2024, 1, 2, 3, 4, 5), time(6, 7), None, 2.5]
    rows = [[cell, index, 0] for index, cell in enumerate(cells)]
    write_sheets(points=[HEADER, *rows])
    assert run(f"cluster t.xlsx {EPS_FLAGS} -o out.xlsx").status == 0
    assert read_rows("out.xlsx") == [[*HEADER, "cluster"], *([*row, 0] for row in rows)]


def test_text_and_numbers_are_written_exactly(run):
    texts = ["=1+1", "{=A1}", "<r>a & b</r>", "mailto:a", "007", " padded "]
    frame = pd.DataFrame({"=name": texts, "x": 0.1 + 0.2, "y": 0.0, "id": 2**62 + 1})
    frame["time"] = pd.Timestamp("2024-01-02 03:04:05", tz="UTC")
    frame.to_parquet("t.parquet")
    command = "cluster t.parquet --eps 1 --min-samples 1 --group =name -o out.xlsx --summary s.xlsx"
    assert run(command).status == 0
    for path, column in ("out.xlsx", "A"), ("s.xlsx", "B"):
        cells = openpyxl.load_workbook(path).active[column]
        assert [cell.value for cell in cells[1:]] == (
            texts if column == "A" else [text.strip() for text in texts]
        )
        assert {cell.data_type for cell in cells} == {"s"}
    assert read_rows("out.xlsx")[1][1:5] == [
        0.1 + 0.2,
        0,
        str(2**62 + 1),
        "2024-01-02 03:04:05.000000Z",
    ]


def test_output_that_would_lose_data_is_rejected(run):
    write_sheets("out.xlsx", first=[["a"]], second=[["b"]])
    content = Path("out.xlsx").read_bytes()
    result = run(f"cluster t.csv {EPS_FLAGS} -o out.xlsx", TABLE)
    assert "would lose its sheets 'first', 'second'" in result.error_line
    assert Path("out.xlsx").read_bytes() == content
    write_sheets(points=[HEADER, *ROWS])
    assert "would lose data" in run(f"cluster t.xlsx {EPS_FLAGS} -o t.xlsx").error_line
    result = run(
        f"cluster t.csv {EPS_FLAGS} -o new.xlsx", TABLE.replace("\na", "\n" + "a" * 40_000)
    )
    assert "at most 32,767 characters" in result.error_line
    assert not Path("new.xlsx").exists()


def test_truncated_workbook_is_reported(run):
    write_sheets(points=[HEADER, *ROWS])
    content = Path("t.xlsx").read_bytes()
    for size in 0, 20, len(content) // 2:
        assert (
            "t.xlsx is truncated" in run(f"cluster t.xlsx {EPS_FLAGS}", content[:size]).error_line
        )


def test_text_below_the_header_suggests_units_row(run):
    write_sheets(points=[HEADER, ["-", "-", "-"], *ROWS])
    assert "pass --units-row" in run(f"cluster t.xlsx {EPS_FLAGS}").error_line
    assert run(f"cluster t.xlsx {EPS_FLAGS} --units-row").labels == LABELS


@pytest.mark.parametrize("columns", ["x,y", "x,double"])
def test_formula_without_a_value_is_reported(run, columns):
    rows = [["x", "y", "double"], [1, 0, 2], [2, 0, "=2*A3"]]
    write_sheets(notes=[["=1+1"]], points=rows, plain=[HEADER, *ROWS])
    result = run(f"cluster t.xlsx {EPS_FLAGS} --sheet points --columns {columns} --missing noise")
    assert "cell C3 of the sheet 'points' has a formula with no computed" in result.error_line
    assert run(f"cluster t.xlsx {EPS_FLAGS} --sheet plain").labels == LABELS


def test_placeholder_zero_of_a_formula_is_reported_but_a_computed_value_is_read(run):
    with xlsxwriter.Workbook("t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["x", "y", "note"])
        sheet.write_formula("A2", "=1+1", value=2)
        sheet.write_formula("B2", "=1-1")
        sheet.write_formula("C2", '=""', value="EMPTY")
    assert "cell B2" in run(f"cluster t.xlsx {EPS_FLAGS}").error_line
    # An application that has computed the formulas removes the request to do so.
    with zipfile.ZipFile("t.xlsx") as source, zipfile.ZipFile("saved.xlsx", "w") as saved:
        for name in source.namelist():
            content = source.read(name).replace(b' fullCalcOnLoad="1"', b"")
            saved.writestr(name, content.replace(b"EMPTY", b""))
    assert run(f"cluster saved.xlsx {EPS_FLAGS}").rows[1] == ["2", "0", "", "-1"]


def test_password_protected_workbook_is_reported(run):
    write_sheets(points=[HEADER, *ROWS])
    with open("locked.xlsx", "wb") as file:
        OOXMLFile(io.BytesIO(Path("t.xlsx").read_bytes())).encrypt("secret", file)
    assert "is password-protected" in run(f"cluster locked.xlsx {EPS_FLAGS}").error_line
