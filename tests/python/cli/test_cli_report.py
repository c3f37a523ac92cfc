"""What the command shows: the run report, the progress bar and the help."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import gridscan
from support.cli import EPS_FLAGS, LABELS, TABLE, run_fixture  # noqa: F401

LOCATIONS = "lat,lng\n10,20\n10,20.0001\n11,21\n"


@pytest.fixture
def attach_terminal(monkeypatch):
    return lambda name: monkeypatch.setattr(getattr(sys, name), "isatty", lambda: True)


@pytest.mark.parametrize("command", ["cluster --eps 1", "hdbscan", "duplicates --eps 1"])
def test_progress_bar_covers_reading_and_writing(run, attach_terminal, monkeypatch, command):
    attach_terminal("stderr")
    monkeypatch.setattr("gridscan.cli._progress_bar._REDRAW_INTERVAL_SECONDS", 0)
    Path("t.csv").write_text("x,name\n" + "".join(f"{x},{'a' * 999}\n" for x in range(4000)))
    updates = re.findall(r"(\d+)% [\d.]+ s (\w+)", run(f"{command} t.csv -o out.csv").err)
    percentages = [int(percentage) for percentage, _ in updates]
    assert percentages == sorted(percentages)
    assert updates[percentages.index(100) :] == [("100", "done")]
    for stage in "reading", "writing":
        assert len({update for update in updates if update[1] == stage}) > 2


def test_error_starts_a_line_below_an_incomplete_progress_bar(run, attach_terminal):
    attach_terminal("stderr")
    bar, message, _ = run(f"cluster t.csv {EPS_FLAGS}", "x,y\n1,1\n1,\n").err.split("\n")
    assert "100%" not in bar
    assert message.startswith("gridscan: row 2")


@pytest.mark.parametrize(
    "flags",
    ["cluster --eps 1 --summary s.csv", "cluster --eps 1 --plot p.svg", "hdbscan --scores s.csv"],
)
def test_table_is_omitted_only_on_a_terminal_beside_another_output(run, attach_terminal, flags):
    Path("t.csv").write_text(TABLE)
    assert len(run(f"{flags} t.csv").labels) == len(LABELS)
    Path(flags.split()[-1]).unlink()
    attach_terminal("stdout")
    result = run(f"{flags} t.csv")
    assert (result.status, result.out) == (0, "")
    assert "pass -o FILE" in result.err
    assert Path(flags.split()[-1]).stat().st_size > 0
    assert len(run(f"{flags} t.csv -o -").labels) == len(LABELS)
    assert run(f"cluster t.csv {EPS_FLAGS}").labels == LABELS


@pytest.mark.parametrize("flags", [f"cluster {EPS_FLAGS}", "hdbscan --min-cluster-size 2"])
def test_report_has_the_share_of_the_largest_cluster(run, flags):
    Path("t.csv").write_text("x\n" + "5\n" * 2 + "50\n" * 6 + "-1\n")
    assert "Largest cluster: 6 points (75.0%)." in run(f"{flags} t.csv --where 'x > 0'").err


@pytest.mark.parametrize(
    ("suggestion", "expected"), [(1148.0460235102994, "1149"), (2**0.5, "1.415"), (0.25, "0.25")]
)
def test_suggestion_is_printed_and_used_in_one_short_form(run, monkeypatch, suggestion, expected):
    monkeypatch.setattr(gridscan, "suggest_eps", lambda *_, **__: suggestion)
    result = run("eps t.csv", TABLE)
    assert result.out == f"{expected}\n"
    assert f"At 1.00 x the suggestion, eps {expected}: " in result.err
    assert f"Try --eps {expected} " in result.err
    assert not re.search(r"\d\.:|\d{5}", result.err)
    assert f"eps {expected} (suggested)" in run("cluster t.csv --eps auto").err


def test_bare_command_prints_the_help(run, capsys):
    with pytest.raises(SystemExit) as exit_info:
        run("")
    assert exit_info.value.code == 0
    assert capsys.readouterr().out.startswith("usage: gridscan")


@pytest.mark.parametrize(
    ("lat", "lon"), [("lng", "lat"), ("pickupLongitude", "b"), ("a", "LAT_DEG")]
)
def test_lat_lon_flags_that_contradict_the_names_are_rejected(run, lat, lon):
    content = f"{lat},{lon}\n80,0\n80,1\n"
    command_line = "cluster t.csv --eps-m 50000 --min-samples 2"
    result = run(f"{command_line} --lat {lat} --lon {lon}", content)
    assert result.status == 2
    assert "pass --lat 1 --lon 2" in result.error_line
    assert run(f"{command_line} --lat 1 --lon 2").labels == [0, 0]


def test_report_names_the_flags_for_degrees_that_are_measured_on_a_plane(run):
    report = run("cluster t.csv --columns lat,lng --eps 100", LOCATIONS).err
    assert "pass --lat lat --lon lng with --eps-m." in report
    assert "pass --lat lat --lon lng." in run("hdbscan t.csv --columns lng,lat").err
    assert "on a plane" not in run("cluster t.csv --lat lat --lon lng --eps-m 100").err


def test_compound_lat_lon_names_are_not_inferred_as_planar_coordinates(run):
    result = run("cluster t.csv --eps 100", LOCATIONS.replace("lat,lng", "stop_lat,stop_lon"))
    assert "--lat and --lon" in result.error_line


@pytest.mark.parametrize("summary", ["s.csv", "s.parquet", "s.feather", "s.xlsx", "s.gpkg"])
@pytest.mark.parametrize("fraction", ["", ".250"])
def test_durations_of_a_summary_are_weights_in_seconds(run, summary, fraction):
    rows = [(0, "00:00"), (0, "15:20"), (50, "20:00"), (50, "21:10")]
    content = "x,y,t\n" + "".join(f"{x},0,2024-01-31 08:{time}{fraction}\n" for x, time in rows)
    stops = f"cluster t.csv {EPS_FLAGS} --time t --eps-time 1h --crs EPSG:27700 --summary {summary}"
    assert run(stops, content).status == 0
    flags = f"{summary} --columns x_mean,y_mean --label-column place"
    for min_samples, expected in (70, ["0", "1"]), (920, ["0", "-1"]), (921, ["-1", "-1"]):
        result = run(f"cluster {flags} --eps 1 --weight duration --min-samples {min_samples}")
        assert [row[-1] for row in result.rows[1:]] == expected
    result = run(f"duplicates {flags} --eps 99 --priority duration")
    assert [row[-1] for row in result.rows[1:]] == ["-1", "0"]


def test_weight_with_another_unit_is_not_a_duration(run):
    result = run(f"cluster t.csv {EPS_FLAGS} --weight w", "x,y,w\n0,0,5 m\n")
    assert "'5 m' in the column 'w', which is not a number" in result.error_line


def test_timedelta_field_of_an_array_is_a_weight_in_seconds(run):
    np.save(
        "t.npy", np.array([(0, 0, 2000), (5, 0, 1999)], [("x", "f8"), ("y", "f8"), ("w", "m8[ms]")])
    )
    assert run(f"cluster t.npy {EPS_FLAGS} --weight w").labels == [0, -1]
