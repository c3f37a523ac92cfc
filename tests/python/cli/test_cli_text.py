"""Text tables as people save them: the clean file's result, or a message that names the cause."""

import io
import re
from compression import bz2, gzip, lzma, zstd
from pathlib import Path

import numpy as np
import pytest

from support.cli import EPS_FLAGS, LABELS, TABLE, run_fixture  # noqa: F401

BODY = TABLE.partition("\n")[2]
NUMBERS = re.sub("(?m)^[a-e],", "", BODY)
SEMICOLONS = TABLE.replace(",", ";")

VARIANTS = {
    "clean": TABLE,
    "byte-order mark": "\ufeffx,y\n" + NUMBERS,
    "crlf": TABLE.replace("\n", "\r\n"),
    "cr": TABLE.replace("\n", "\r"),
    "mixed line ends": TABLE.replace("\n", "\r\n", 2),
    "no last line end": TABLE.strip(),
    "tabs": TABLE.replace(",", "\t"),
    "pipes": TABLE.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas in quotes": re.sub(r"(-?\d)\.(\d+)", r'"\1,\2"', TABLE),
    "single spaces": TABLE.replace(",", " "),
    "aligned": "".join(f"  {line} \n" for line in TABLE.replace(",", "   ").splitlines()),
    "quotes between spaces": TABLE.replace(",", "  ").replace("a ", '"a 1" '),
    "savetxt": "# x y\n" + NUMBERS.replace(",", " "),
    "savetxt with commas": "# x,y\n" + NUMBERS,
    "padded": TABLE.replace(",", ", "),
    "padded quotes": "x, y, name\n" + NUMBERS.replace(",", ", ").replace("\n", ', "a, b"\n'),
    "title": "Survey, May\n\n" + TABLE,
    "title as a spreadsheet saves it": "Survey,,\nRows,5,\n,,\n" + TABLE,
    "title over decimal commas": "Messung\n" + SEMICOLONS.replace(".", ","),
    "titles with commas over decimal commas": "Oslo, May\nSite, 2\n" + SEMICOLONS.replace(".", ","),
    "semicolons in a cell of each row": re.sub("(?m)^([a-e]),", r"\1;1;2;3,", TABLE),
    "commas in a cell between spaces": TABLE.replace(",", " ").replace("e 9", "e,f 9"),
    "UTF-8 that is mostly symbols": re.sub("(?m)^[a-e]", "±§¶©®™→★", TABLE),
    "title with a comma over spaces": "Survey, May\n" + TABLE.replace(",", " "),
    "comments": "# a, b\n" * 60 + TABLE,
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": TABLE.replace("\nb", "\n\n  \n,,\nb") + ",,\n\n",
    "trailing separator": TABLE.replace("\n", ",\n"),
    "case and spaces": "Name, X ,Y \n" + BODY,
    "accents": TABLE.replace("name", "Größe").replace("a,", "Zoë,"),
    "inches": TABLE.replace("b,", '5" pipe,'),
    "line break in a cell": TABLE.replace("b,", '"b\nb",'),
    "hash in a cell": TABLE.replace("a,", "#1,"),
    "typographic minus": TABLE.replace("-", "\N{MINUS SIGN}"),
    "trailing minus": TABLE.replace("-5.5", "5.5-"),
    "fullwidth digits": TABLE.translate({code: code + 0xFEE0 for code in b"0123456789.-"}),
    "pandas index": re.sub("(?m)^[a-e]", lambda name: str(ord(name[0])), ",x,y\n" + BODY),
    "cp1252": TABLE.replace("a,", "Zoë €,").encode("cp1252"),
    "utf-16": TABLE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + TABLE).encode("utf-16-be"),
    "most rows lack trailing cells": TABLE.replace("y\n", "y,note\n").replace("5.5\n", "5.5,n\n"),
    "all rows lack trailing cells": TABLE.replace("y\n", "y,note,more\n").strip(),
    "one row lacks trailing cells": TABLE.replace("\n", ",n\n").replace("0.25,n", "0.25", 1),
    "trailing separator on data rows": "name,x,y\n" + BODY.replace("\n", ",\n"),
    "trailing separator on header": "name,x,y,\n" + BODY,
    "R row names": '"x" "y"\n' + re.sub("(?m)^(.),", r'"\1 1",', BODY).replace(",", " "),
    "R row numbers": "x,y\n" + re.sub("(?m)^[a-e]", lambda name: str(ord(name[0]) - 96), BODY),
    "units": TABLE.replace("y\n", "y\n-,m,m\n"),
    "units below an unnamed column": ",x,y\nid,km/h,°C\n" + BODY,
    "units in brackets": TABLE.replace("y\n", "y\n,[parsec],[parsec]\n"),
    "3 MB cell": TABLE.replace("b,", "b" * 3_000_000 + ","),
    "3 MB quoted cell": TABLE.replace("b,", '"' + "b, " * 1_000_000 + '",'),
    "tsv with an unclosed quote": TABLE.replace(",", "\t").replace("b\t", '"b\t'),
    "tsv with a quoted tab": TABLE.replace(",", "\t").replace("b\t", '"b\tb"\t'),
    "quote in a title": '"Oslo" survey\n' + TABLE,
    "line break and commas in a cell": TABLE.replace("b,", '"b, c, d\nb",'),
}


@pytest.mark.parametrize("columns", ["", "--columns x,y"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_gives_labels_of_clean_file(run, variant, columns):
    assert run(f"cluster t.csv {EPS_FLAGS} {columns}", VARIANTS[variant]).labels == LABELS


@pytest.mark.parametrize(
    "content",
    [
        NUMBERS,
        "\ufeff" + NUMBERS,
        "# made by numpy\n" + NUMBERS.replace(",", "\t"),
        NUMBERS.replace(",", ";").replace(".", ","),
        "0.5 0.25\n1 0\n5 5\n9 9\n9 10\n",
        "1\n0\n5\n9\n10\n",
    ],
)
def test_numeric_first_row_is_a_point(run, content):
    result = run(f"cluster t.txt {EPS_FLAGS}", content)
    assert result.labels == LABELS
    assert len(result.rows) == len(LABELS)
    assert "No header" in result.err


@pytest.mark.parametrize(
    ("content", "expected_message", "resolving_flags"),
    [
        ('x,y\n"1,000",0\n"1,001",0\n5,5\n9,9\n9,10\n', "'1,000' may have", "--decimal point"),
        ("x;y\n1.000;0\n1.001;0\n5;5\n9;9\n9;10\n", "'1.000' may have", "--decimal comma"),
        ("x;y\n1.000;0,5\n1.001;0,5\n5;5\n9;9\n9;10\n", "'1.000'", "--decimal comma"),
        (
            "x;y\n1.000;2.000\n1.001;2.000\n5.000;2.400\n9.000;2.000\n9.001;2.000\n",
            "may have",
            "--decimal comma",
        ),
        ("x\ty\n999\t0\n1.000\t0\n5\t5\n9\t9\n9\t10\n", "'1.000' may have", "--decimal comma"),
        (
            TABLE.replace("a,", "Москва Тверь,").encode("cp1251"),
            "cannot decode",
            "--encoding cp1251",
        ),
        (TABLE.encode("utf-16-le"), "cannot decode", "--encoding utf-16-le"),
        ("east,2020\n" + NUMBERS, "line 1, 'east 2020', may be column names", "--header"),
        ("0,1\n" + NUMBERS, "line 1, '0 1', may be column names", "--header"),
        ("0\n1\n5\n9\n10\n", "line 1, '0', may be column names", "--no-header"),
        (",0,1\n" + BODY, "may be column names", "--header"),
        ("name,0,1\n" + BODY, "may be column names", "--header"),
        (TABLE.replace("y\n", "y\n-,-,-\n"), "row 1 has '-'", "--units-row"),
        (TABLE.replace("y\n", "y\n,ell,ell\n"), "row 1 has 'ell'", "--units-row"),
        (TABLE.replace("b,", '"Joe" said hi,'), 'line 3, \'"Joe" said hi', "--no-quotes"),
        (re.sub("[bd],", '",', TABLE), "line 3, '\",1.25,0.25', has a quote", "--no-quotes"),
        ("Site,Oslo\nx,y\n" + NUMBERS, "row 1 has 'x'", "--skip-rows 1"),
        ("5\n" + NUMBERS, "line 1, '5'", "--skip-rows 1"),
        ("x\n0,5\n1,25\n5,5\n9,25\n9,75\n", "name the coordinates", "--columns x --separator ;"),
        (TABLE.replace(",", " ").replace(".", ","), "name the coordinates", "--separator space"),
        ("z,1\n" + BODY, "line 1, 'z 1'", "--skip-rows 1 --columns 2-3"),
        (BODY, "name the coordinates", "--columns 2-3"),
    ],
)
def test_ambiguous_file_error_names_the_resolving_flag(
    run, content, expected_message, resolving_flags
):
    error_line = run(f"cluster t.csv {EPS_FLAGS}", content).error_line
    assert expected_message in error_line
    assert resolving_flags.split()[0] in error_line
    assert run(f"cluster t.csv {EPS_FLAGS} {resolving_flags}").labels == LABELS


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "t.csv is empty"),
        (TABLE.replace("-5.5", "west"), "row 3 has 'west' in the column 'x'"),
        (TABLE.replace("-5.5", "0x10"), "row 3 has '0x10'"),
        (TABLE.replace("-5.5", "10²"), "row 3 has '10²'"),
        (TABLE.replace("-5.5", ""), "row 3 has no finite number in the column 'x'"),
        (TABLE.replace("-5.5", "n/a"), "--missing noise"),
        (TABLE.replace("0.5,0.25", "none yet,none yet"), "row 1 has 'none yet'"),
        ("name,x,y,note\na,1,2,\nb,1,234,5,\nc,1,2,\n", "row 2, 'b,1,234,5,', has 5 cells"),
        ("x y z\n1 2 3\n1 3\n1 2 3\n", "row 2, '1 3', has 2 cells"),
        ("name,x,y\na,1,2,3\nb,4,5,6\n", "pass --row-names"),
        (TABLE[:-6], "row 5, 'e,9.5', has 2 cells instead of 3: is the file truncated"),
        (TABLE.replace("c,", "c,c,"), "row 3, 'c,c,-5.5,5.5', has 4 cells"),
        ('x,y,name\n1,1,a\n2,2,"b\n3,3,c\n4,4,d\n', "line 3, '2,2,\"b', has a quote that is not"),
        (TABLE + "Total,15.25,25\n", "row 6 holds the totals"),
        ("x,y,x\n1,2,3\n", "several columns are named 'x': give a number, 1 or 3"),
        ("a,y\n1,2\n", "no column 'x'; the columns are 'a', 'y'"),
        ((TABLE + "é,1,1\n" * 50_000).encode() + "é,1,1\n".encode("cp1252"), "--encoding"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_malformed_file_prints_one_line_and_writes_no_output(run, content, expected_message):
    assert (
        expected_message
        in run(f"cluster t.csv {EPS_FLAGS} --columns x,y -o out.csv", content).error_line
    )
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


@pytest.mark.parametrize(
    ("content", "expected_names"),
    [
        ("id,east,north\n7,0.5,0.5\n", "'east', 'north'"),
        ("Y,speed,X,z\n1,2,3,4\n", "'X', 'Y', 'z'"),
        ("a,b,c\n1.5,2.5,3.5\n", "'a', 'b', 'c'"),
        ("name,height\nAl,1.5\n", "'height'"),
    ],
)
def test_inferred_coordinates_are_reported(run, content, expected_names):
    assert f"Coordinates: {expected_names}." in run(f"cluster t.csv {EPS_FLAGS}", content).err


@pytest.mark.parametrize(
    "content",
    [
        "a,b,c,d\n1,2,3,4\n",
        "lat,lon\n1.5,2.5\n",
        "CustomerID,age,income\n70,31,200\n12,45,300\n",
        "serial,a,b\n70,0.5,0.5\n12,1.5,0.5\n",
        "1 5 5\n2 7 5\n3 5 6\n4 8 8\n",
        "1,0.5\n2,0.7\n3,0.1\n4,0.2\n",
        "name,town\nAl,Oslo\n",
    ],
)
def test_ambiguous_coordinates_require_columns_flag(run, content):
    assert "--columns; the columns are" in run(f"cluster t.csv {EPS_FLAGS}", content).error_line


@pytest.mark.parametrize("cell", ["(5.0)", "5.0 m", "$5.50", "5%", "-"])
def test_inference_does_not_omit_a_column_of_annotated_numbers(run, cell):
    content = f"east,north\n0.5,1.5\n0.5,{cell}\n0.5,{cell}\n"
    error_line = run(f"cluster t.csv {EPS_FLAGS}", content).error_line
    assert f"row 2 has {cell!r} in the column 'north'" in error_line


def test_an_xyz_file_is_clustered_on_its_first_three_columns(run):
    result = run(f"cluster t.xyz {EPS_FLAGS} -o out.xyz", "0 0 0 255\n0 0 1 9\n")
    assert result.status == 0
    assert Path("out.xyz").read_text() == "0 0 0 255 0\n0 0 1 9 0\n"


@pytest.mark.parametrize(("separator", "fraction"), [(",", "1.5"), (";", "1,5")])
def test_fraction_after_a_block_of_integers_is_not_rounded(run, separator, fraction):
    padding = "p" * 100  # so that the fraction comes in a later block
    cells = ["x", "0", *(str(10 * i) for i in range(1, 50_000)), fraction]
    content = "".join(f"{cell}{separator}{padding}\n" for cell in cells)
    assert run("cluster t.csv --columns x --eps 1.5 --min-samples 2", content).labels[-1] == 0
    assert run("cluster t.csv --columns x --eps 1.4 --min-samples 2").labels[-1] == -1


@pytest.mark.parametrize("missing_row", ["", ",0\n"])
def test_nanosecond_timestamps_lose_no_digit(run, missing_row):
    rows = "".join(f"{1_700_000_000_000_000_000 + step},0\n" for step in (0, 1, 5, 9, 10))
    result = run(f"cluster t.csv {EPS_FLAGS} --missing noise", "x,y\n" + rows + missing_row)
    assert result.labels == LABELS + [-1] * bool(missing_row)


def test_output_preserves_cell_text(run):
    lines = [
        'code,"a,b", note ,note,x',
        '007,1.10,"say ""hi""",01/02/2024,1.50',
        ',NA,"two\nlines", é ,1e0',
    ]
    result = run(f"cluster t.csv {EPS_FLAGS} --columns x", "\n".join(lines))
    assert result.out == f"{lines[0]},cluster\n{lines[1]},0\n{lines[2]},0\n"


@pytest.mark.parametrize(("name", "separator"), [("t.csv", ";"), ("t.txt", "\t"), ("t.xyz", " ")])
def test_in_place_output_preserves_separator(run, name, separator):
    run(f"cluster {name} {EPS_FLAGS} -o {name}", f"x{separator}y\n0.5{separator}1\n")
    assert Path(name).read_text() == "x,y,cluster\n0.5,1,-1\n".replace(",", separator)


def test_output_preserves_decimal_commas(run):
    assert run(f"cluster t.csv {EPS_FLAGS}", "x;y\n0,5;1\n").out == "x;y;cluster\n0,5;1;-1\n"


def test_missing_noise_keeps_every_row(run):
    content = TABLE.replace("-5.5", "NA") + ",,\n"
    assert run(f"cluster t.csv {EPS_FLAGS} --missing noise", content).labels == [*LABELS, -1]


@pytest.mark.parametrize("first", [",7,", "z,NA,NA"])
def test_first_row_with_missing_value_is_not_a_header(run, first):
    result = run(f"cluster t.csv {EPS_FLAGS} --columns 2,3 --missing noise", f"{first}\n{BODY}")
    assert result.labels == [-1, *LABELS]


def test_padded_title_is_not_a_header(run):
    result = run(f"cluster t.csv {EPS_FLAGS} --columns 2,3", "Survey,,\n,,\n" + BODY)
    assert [row[0] for row in result.rows] == list("abcde")


def test_selector_above_column_count_is_a_name(run):
    assert (
        run(f"cluster t.csv {EPS_FLAGS} --columns 2019,2020", "n,2019,2020\n" + BODY).labels
        == LABELS
    )


def test_table_without_rows_outputs_its_header(run):
    assert run(f"cluster t.csv {EPS_FLAGS}", "x,y\n").out == "x,y,cluster\n"


def test_special_characters_in_column_names_are_literal(run):
    content = '"a,b",$\\nope$;--\n' + NUMBERS
    result = run(
        f"""cluster t.csv {EPS_FLAGS} --columns '"a,b",$\\nope$;--' --plot p.png""", content
    )
    assert result.status == 0
    assert result.out.startswith('"a,b",$\\nope$;--,cluster\n0.5,0.25,0\n')


def test_group_keys_are_trimmed_and_unicode_normalized(run):
    content = "x,who\n0,Zoë\n0,Zoe\u0308 \n0,Al\n"
    assert run(f"cluster t.csv {EPS_FLAGS} --group who", content).labels == [0, 0, -1]


@pytest.mark.parametrize(
    ("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstd)]
)
def test_compressed_input_and_output(run, suffix, codec):
    compressed = codec.compress(TABLE.encode("utf-16"))
    run(f"cluster t.CSV.{suffix} {EPS_FLAGS} -o out.tsv.{suffix}", compressed)
    output = codec.decompress(Path(f"out.tsv.{suffix}").read_bytes())
    assert output.startswith(b"name\tx\ty\tcluster\na\t")
    for damaged in (compressed[:-12], TABLE.encode()):
        assert "truncated" in run(f"cluster t.csv.{suffix} {EPS_FLAGS}", damaged).error_line


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("t.csv", "\ufeffx,y<,cluster>\r\n0.5,1<,-1>\r\n"),
        ("t.csv", "\ufeff0.5,1<,-1>\r"),
        ("t.csv", "n|x<|cluster>\na,b|1<|-1>\n"),
        ("t.csv", "x\ty<\tcluster>\n0.5\t1<\t-1>\n"),
        ("t.txt", "x,y<,cluster>\n0.5,1<,-1>\n"),
        ("t.txt", '"x" "y"< cluster>\n"1" 0.5 1< -1>\n'),
        ("t.csv", '"id","x"<,cluster>\n"007","1"<,-1>\n"say ""hi""",5<,-1>\n'),
        ("t.csv", 'n,x<,cluster>\r\n"a,\nb",1<,-1>\r\n'),
        ("t.csv", "x,y<,cluster>\nm,m<,>\n0.5,1<,-1>\n"),
        ("t.tsv", 'n\tx<\tcluster>\n"Joe" said hi\t1<\t-1>\n'),
        ("t.tsv", 'n\tx<\tcluster>\n"Joe"\t1<\t-1>\n6 ft 2"\t5<\t-1>\n'),
    ],
)
def test_in_place_output_only_appends_the_label_column(run, name, expected):
    """The appended text is between angle brackets in `expected`."""
    result = run(f"cluster {name} {EPS_FLAGS} -o {name}", re.sub("<.*?>", "", expected))
    assert result.status == 0, result.err
    assert Path(name).read_bytes().decode() == re.sub("[<>]", "", expected)


@pytest.mark.parametrize(
    ("encoding", "prefix", "flags"),
    [
        ("cp1252", "", ""),
        ("utf-16-le", "\ufeff", ""),
        ("utf-16-be", "\ufeff", ""),
        ("utf-16-be", "\ufeff", "--encoding utf-16"),
        ("utf-8", "", "--encoding utf-8-sig"),
        ("mac-roman", "", "--encoding mac-roman"),
    ],
)
def test_encoding_is_preserved_only_for_the_same_extension(run, encoding, prefix, flags):
    command_line = f"cluster t.csv {EPS_FLAGS} {flags}"
    run(f"{command_line} -o out.csv", f"{prefix}name,x\r\nZoë,1\r\n".encode(encoding))
    expected = f"{prefix}name,x,cluster\r\nZoë,1,-1\r\n"
    assert Path("out.csv").read_bytes() == expected.encode(encoding)
    assert run(command_line).out == "name,x,cluster\nZoë,1,-1\n"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_encoding_is_detected_from_a_late_character(run, encoding):
    content = "name,x\n" + f"{'a' * 999},0\n" * 300 + "Zoë,0\n"
    assert run(f"cluster t.csv {EPS_FLAGS}", content.encode(encoding)).rows[-1][0] == "Zoë"


def test_output_preserves_the_comment_prefix_of_the_header(run):
    run(f"cluster t.txt {EPS_FLAGS} --columns x,y -o t.txt", "# x y\n0.5 1\n")
    assert Path("t.txt").read_text() == "# x y cluster\n0.5 1 -1\n"


@pytest.mark.parametrize("cell", ["b" * 3_000_000, '"' + "b\n" * 1_500_000 + '"'], ids=len)
def test_large_cell_after_the_layout_sample(run, cell):
    content = "x,name\n" + "0,a\n" * 300 + f"9,{cell}\n0,c\n"
    assert run(f"cluster t.csv {EPS_FLAGS}", content).labels == [0] * 300 + [-1, 0]


def test_tsv_quotes_that_span_rows_require_a_flag(run):
    content = 't\tx\ty\n"open\t1\t0\nb\t2\t0\n6 ft 2"\t9\t9\n'
    error_line = run(f"cluster t.tsv {EPS_FLAGS}", content).error_line
    assert "line 2" in error_line
    assert "--quotes or --no-quotes" in error_line
    rows = run(f"cluster t.tsv {EPS_FLAGS} --no-quotes").rows[1:]
    assert [(row[0], row[-1]) for row in rows] == [('"open', "0"), ("b", "0"), ('6 ft 2"', "-1")]
    assert run(f"cluster t.tsv {EPS_FLAGS} --quotes").labels == [-1]


def test_tsv_quotes_that_span_cells_require_a_flag(run):
    content = 'a\tb\tx\ty\n"open\t2"\t1\t0\n'
    assert "--no-quotes" in run(f"cluster t.tsv {EPS_FLAGS} --missing noise", content).error_line


@pytest.mark.parametrize(
    ("cell", "separator"),
    [
        ("1\N{NO-BREAK SPACE}233,68", ";"),
        ("1\N{NARROW NO-BREAK SPACE}233,68", "\t"),
        ("1 233,68", ";"),
        ("1'233.68", ";"),
        ("1.233,68", ";"),
        ('"1,233.68"', ","),
    ],
)
def test_unambiguous_thousands_separators(run, cell, separator):
    content = f"x{separator}y\n{cell}{separator}0\n"
    run(f"cluster t.csv {EPS_FLAGS} -o out.npy", content)
    assert np.load("out.npy").tolist() == [[1233.68, 0, -1]]


@pytest.mark.parametrize("cell", ["#DIV/0!", "#VALUE!", "#REF!", "#N/A", "<NA>"])
def test_spreadsheet_error_is_a_missing_value(run, cell):
    result = run(f"cluster t.csv {EPS_FLAGS} --missing noise", f"{cell},{cell}\n{NUMBERS}")
    assert result.labels == [-1, *LABELS]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (",x,y\nn0,-,-\n" + BODY, "row 1 has '-'"),
        (",x,y\nn0,unknown,unknown\n" + BODY, "row 1 has 'unknown'"),
        ("n0,-,-\n" + BODY, "--no-header"),
        ("n0,,\n" + BODY, "--skip-rows 0"),
        ("n0\n" + BODY, "--skip-rows 0"),
    ],
)
def test_leading_row_with_placeholders_is_never_dropped(run, content, expected_message):
    result = run(f"cluster t.csv {EPS_FLAGS} --columns 2,3 --missing noise", content)
    assert expected_message in result.error_line


@pytest.mark.parametrize(("first_row", "flags"), [("n0,,", "--skip-rows 0"), (",,", "")])
def test_leading_row_without_coordinates_is_noise(run, first_row, flags):
    command_line = f"cluster t.csv {EPS_FLAGS} --columns 2,3 --missing noise {flags}"
    assert run(command_line, f"{first_row}\n{BODY}").labels == [-1, *LABELS]


def test_only_an_empty_group_cell_is_missing(run):
    content = "x,country\n0,NA\n0,NA\n0,null\n0,null\n0,\n0,\n"
    result = run(f"cluster t.csv {EPS_FLAGS} --group country --missing noise", content)
    assert result.labels == [0, 0, 1, 1, -1, -1]


def test_row_names_flag_shifts_the_header(run):
    assert run(f"cluster t.csv {EPS_FLAGS} --row-names", "x,y\n" + BODY).labels == LABELS


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TABLE.encode())))
    assert run(f"cluster - {EPS_FLAGS}").labels == LABELS


def test_space_separated_output_quotes_spaces_and_empty_cells(run):
    run(f"cluster t.csv {EPS_FLAGS} -o out.txt", "name,x\nNew York,0\n,1\n")
    assert Path("out.txt").read_text() == 'name x cluster\n"New York" 0 0\n"" 1 0\n'


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x,y\nm,km,approximate\n0.5,1.5\n", "m,km,approximate,"),
        ("x,y\nm,km,,\n0.5,1.5\n", "m,km,"),
        ("x,y\nm\n0.5,1.5\n", "m,,"),
        ("# x y\n# m km\n0.5 1.5\n2.5 3.5\n", '# m km ""'),
    ],
)
def test_output_keeps_every_cell_of_the_units_row(run, content, expected):
    assert run(f"cluster t.csv {EPS_FLAGS} --columns x,y -o out.csv", content).status == 0
    assert Path("out.csv").read_text().splitlines()[1] == expected
