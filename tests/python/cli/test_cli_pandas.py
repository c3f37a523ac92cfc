"""Parquet and Feather files that pandas writes and reads."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from support.cli import EPS_FLAGS, LABELS, POSITIONS, XY, run_fixture  # noqa: F401

both_formats = pytest.mark.parametrize("extension", ["parquet", "feather"])


def relabel_frame(run, frame, extension, flags=""):
    """Write `frame` with pandas, cluster it in place, and read it with pandas."""
    path = f"t.{extension}"
    getattr(frame, f"to_{extension}")(path)
    result = run(f"cluster {path} {EPS_FLAGS} {flags} -o {path}")
    assert result.status == 0, result.err
    return getattr(pd, f"read_{extension}")(path)


@both_formats
@pytest.mark.parametrize(
    "names",
    [
        pd.RangeIndex(2),
        pd.Index([0.5, 1.5]),
        pd.date_range("2020-01-01", periods=2),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]),
    ],
    ids=lambda names: type(names).__name__,
)
def test_output_opens_with_non_string_column_names(run, extension, names):
    output = relabel_frame(run, pd.DataFrame(XY, columns=names), extension, "--columns 1-2")
    np.testing.assert_array_equal(output.iloc[:, :2], XY)
    assert output["cluster"].tolist() == LABELS


@both_formats
@pytest.mark.parametrize("dtype", ["str", "string", "category"])
@pytest.mark.parametrize("is_index", [False, True])
def test_replaced_text_column_is_read_as_integers(run, extension, dtype, is_index):
    frame = pd.DataFrame({"x": POSITIONS, "cluster": pd.Series(list("abcde"), dtype=dtype)})
    output = relabel_frame(
        run, frame.set_index("cluster") if is_index else frame, extension, "--replace"
    )
    assert output["cluster"].dtype.kind == "i"
    assert output["cluster"].tolist() == LABELS


@both_formats
def test_index_and_dtypes_are_preserved_and_not_inferred_as_coordinates(run, extension):
    columns = {
        "east": POSITIONS,
        "month": pd.period_range("2020-01", periods=5, freq="2M"),
        "zoned": pd.date_range("2020-01-01", periods=5, tz="Europe/Paris"),
        "kind": pd.Categorical(list("babab"), list("bac"), ordered=True),
        "range": pd.interval_range(0, 5),
    }
    frame = pd.DataFrame(columns, pd.Index([70, 10, 50, 30, 90], name="station"))
    frame.attrs["origin"] = "survey"
    output = relabel_frame(run, frame, extension)
    pd.testing.assert_frame_equal(output, frame.assign(cluster=LABELS))
    assert output.attrs == frame.attrs


@pytest.mark.parametrize("in_subprocess", [False, True])  # where pandas' types are unregistered
def test_periods_are_written_as_text_that_pandas_parses(run, in_subprocess):
    frequencies = [
        "Y",
        "Y-JUN",
        "Q",
        "Q-MAR",
        "M",
        "3M",
        "W",
        "W-MON",
        "W-SAT",
        "D",
        "h",
        "min",
        "s",
        "ms",
        "ns",
    ]
    dates = ["2020-01-15", "1969-12-31", "1970-01-01", "1901-07-04", None]
    frame = pd.DataFrame({name: pd.PeriodIndex(dates, freq=name) for name in frequencies})
    frame.assign(x=POSITIONS).to_parquet("t.parquet")
    command = f"cluster t.parquet {EPS_FLAGS} --columns x -o out.csv"
    if in_subprocess:
        subprocess.run([sys.executable, "-m", "gridscan", *command.split()], check=True)
    else:
        run(command)
    output = pd.read_csv("out.csv", dtype=str)
    assert output["M"][0] == "2020-01"
    for name in frequencies:
        assert [pd.Period(text, name) for text in output[name][:4]] == frame[name][:4].tolist(), (
            name
        )
        assert pd.isna(output[name][4])
