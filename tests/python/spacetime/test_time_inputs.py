"""The types of `time` and `eps_time`, in `cluster`, `predict`, `summary` and pickles."""

import pickle
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gridscan
from gridscan._validation.time_columns import convert_exactly

ZONE = "Europe/Zurich"
# Gaps of exactly one hour, then one of an hour and a second. The clocks go back at 01:00 UTC.
SECONDS = np.array([0, 3600, 7200, 10_801, 14_401, 30_000])
INSTANTS = np.datetime64("2026-10-25T00:30:00") + SECONDS.astype("m8[s]")
LABELS = [0, 0, 0, 1, 1, -1]
ZONED = pd.Series(INSTANTS).dt.tz_localize("UTC").dt.tz_convert(ZONE)

NAIVE_COLUMNS = {
    **{f"numpy {unit}": INSTANTS.astype(f"M8[{unit}]") for unit in ("s", "ms", "us", "ns")},
    "big-endian": INSTANTS.astype(">M8[s]"),
    "strided": INSTANTS.repeat(2)[::2],
    "one-column matrix": INSTANTS[:, None],
    "pandas": pd.Series(INSTANTS),
    "pandas frame": pd.DataFrame({"t": INSTANTS}),
    "pandas categorical": pd.Series(INSTANTS, dtype="category"),
    "polars": pl.Series(INSTANTS.astype("M8[ns]")),
    "arrow": pa.array(INSTANTS),
    "python": INSTANTS.tolist(),
    "mixed units": [INSTANTS[0].astype("M8[m]"), *INSTANTS[1:].astype("M8[ns]")],
}
ZONED_COLUMNS = {
    "pandas": ZONED,
    "pandas index": pd.DatetimeIndex(ZONED).as_unit("ns"),
    "pandas arrow": ZONED.astype(pd.ArrowDtype(pa.timestamp("ms", ZONE))),
    "pandas categorical": ZONED.astype("category"),
    "pandas objects": ZONED.tolist(),
    "polars": pl.Series(ZONED.dt.as_unit("ms")),
    "arrow": pa.array(ZONED),
    "arrow chunks": pa.chunked_array([pa.array(ZONED[:2]), pa.array(ZONED[2:])]),
    "arrow dictionary": pa.array(ZONED).dictionary_encode(),
    "python": [time.replace(tzinfo=UTC).astimezone(ZoneInfo(ZONE)) for time in INSTANTS.tolist()],
}
DURATION_COLUMNS = {
    "numpy": SECONDS.astype("m8[s]"),
    "pandas": pd.to_timedelta(SECONDS, "s"),
    "polars": pl.Series((SECONDS * 1000).astype("m8[ms]")),
    "arrow": pa.array(SECONDS, pa.duration("s")),
    "python": SECONDS.astype("m8[s]").tolist(),
}


def cluster_times(time, eps_time, **options):
    return gridscan.cluster(np.zeros(len(time)), 1, 2, time=time, eps_time=eps_time, **options)


def predict_times(result, time):
    return result.predict(np.zeros(len(time)), time=time).tolist()


@pytest.mark.parametrize("name", NAIVE_COLUMNS)
def test_naive_datetimes_give_equal_labels_and_summary(name):
    result = cluster_times(NAIVE_COLUMNS[name], "1h")
    assert result.labels.tolist() == predict_times(result, INSTANTS) == LABELS
    summary = result.summary()
    np.testing.assert_array_equal(summary["time_min"], INSTANTS[[0, 3]])
    np.testing.assert_array_equal(summary["time_max"], INSTANTS[[2, 4]])
    np.testing.assert_array_equal(summary["duration"], np.array([2, 1], "m8[h]"))


@pytest.mark.parametrize("name", ZONED_COLUMNS)
def test_zoned_datetimes_are_instants_and_keep_their_zone(name):
    result = pickle.loads(pickle.dumps(cluster_times(ZONED_COLUMNS[name], "1h")))
    assert result.labels.tolist() == LABELS
    assert predict_times(result, ZONED.dt.tz_convert("Asia/Kolkata")) == LABELS
    create_table = {"polars": pl.DataFrame, "arrow": pa.table}.get(name.split()[0], pd.DataFrame)
    first_times = pa.table(create_table(result.summary()))["time_min"].to_pylist()
    expected = ["2026-10-25T02:30:00+02:00", "2026-10-25T04:30:01+01:00"]
    assert [time.isoformat() for time in first_times] == expected


@pytest.mark.parametrize("name", DURATION_COLUMNS)
def test_durations_are_times(name):
    result = cluster_times(DURATION_COLUMNS[name], "1h")
    assert result.labels.tolist() == LABELS
    np.testing.assert_array_equal(result.summary()["time_max"], np.array([7200, 14_401], "m8[s]"))


@pytest.mark.parametrize("convert", [list, pd.Series, pl.Series, pa.array])
def test_dates_are_whole_days(convert):
    dates = convert([date(2024, 2, 28), date(2024, 2, 29), date(2024, 3, 2)])
    assert cluster_times(dates, "47h").labels.tolist() == [0, 0, -1]
    summary = cluster_times(dates, "48h").summary()
    assert summary["time_max"].tolist() == [date(2024, 3, 2)]
    assert pd.DataFrame(summary)["duration"].tolist() == [timedelta(days=3)]
    assert pl.DataFrame(summary)["duration"].to_list() == [timedelta(days=3)]


@pytest.mark.parametrize("unit", ["W", "h", "s", "10s", "ns", "ps"])
def test_summary_keeps_the_unit(unit):
    time = np.array([1, 3], f"M8[{unit}]")
    summary = cluster_times(time, "2w").summary()
    np.testing.assert_array_equal(summary["time_max"], time[1:], strict=True)
    np.testing.assert_array_equal(summary["duration"], np.diff(time), strict=True)


def test_months_start_at_their_first_day():
    months = np.array(["2023-02", "2023-03", "2023-04"], "M8[M]")
    assert cluster_times(months, "30d").labels.tolist() == [0, 0, -1]


@pytest.mark.parametrize(
    "eps_time",
    [
        *("60min", "1 hour", " 0.5h 30m ", "3600.999s", "3600000ms", "59min60s"),
        timedelta(hours=1),
        np.timedelta64(6, "10m"),
        pd.Timedelta(3601, "s") - pd.Timedelta(1, "ns"),
        pa.scalar(3600, pa.duration("s")),
    ],
    ids=str,
)
def test_eps_time_takes_every_duration(eps_time):
    assert cluster_times(INSTANTS, eps_time).labels.tolist() == LABELS


@pytest.mark.parametrize("convert", [np.asarray, lambda times: pd.Series(times).tolist()])
def test_nanoseconds_are_exact(convert):
    time = convert(np.datetime64("2026-01-01", "ns") + np.array([0, 100, 201], "m8[ns]"))
    for eps_time in "0.1us", pd.Timedelta(100, "ns"):
        assert cluster_times(time, eps_time).labels.tolist() == [0, 0, -1]


@pytest.mark.parametrize("origin", [-(2**63), 2**63 - 6, 2**63 - 2, 2**64 - 6])
@pytest.mark.parametrize("eps_time", [2, 2.9, Fraction(5, 2), Decimal(2), np.float32(2)])
def test_large_integers_are_exact(origin, eps_time):
    time = [origin, origin + 2, origin + 5]
    for column in time, np.array(time, np.int64 if origin + 5 < 2**63 else np.uint64):
        result = cluster_times(column, eps_time)
        assert result.labels.tolist() == [0, 0, -1]
        assert result.summary()["time_max"].tolist() == [origin + 2]
        assert predict_times(result, [origin + 4, origin + 5]) == [0, -1]


@pytest.mark.parametrize(
    ("time", "eps_time", "expected"),
    [
        (np.array([-100, 100], np.int8), 200, 200),
        (np.array([-(2**63), 2**63 - 1]), np.inf, 2**64 - 1),
        (np.array([0.5, 2], np.float32), 10**400, 1.5),
        (np.array(["1700", "2100"], "M8[ns]"), timedelta.max, timedelta(days=146_097)),
    ],
)
def test_duration_does_not_overflow(time, eps_time, expected):
    summary = cluster_times(time, eps_time).summary()
    assert summary["duration"].tolist() == [expected]
    assert summary["time_min"].dtype == time.dtype


def test_coordinate_named_time_does_not_replace_the_time_columns():
    result = gridscan.cluster(pd.DataFrame({"time": [7, 8]}), 1, 2, time=[0, 1], eps_time=1)
    summary = result.summary()
    assert (summary["time_min"].tolist(), summary["time_0_min"].tolist()) == ([0], [7])


def test_floats_are_compared_in_float64():
    assert cluster_times(0.1 * np.arange(5), 0.1).labels.tolist() == [0, 0, 0, 1, 1]


LARGE = [2**60, None, 2**60 + 1, 2**60 + 3]
DATETIMES = [datetime(1970, 1, 1), None, datetime(1970, 1, 1, 1), datetime(1970, 1, 2)]


@pytest.mark.parametrize(
    ("time", "eps_time"),
    [
        *((time, "1h") for time in (DATETIMES, pl.Series(DATETIMES), pa.array(DATETIMES))),
        (np.array(DATETIMES, "M8[s]"), "1h"),
        (pd.Series(DATETIMES).dt.tz_localize(ZONE), "1h"),
        (pd.Series(DATETIMES).tolist(), "1h"),
        *(
            (time, 1)
            for time in (LARGE, pl.Series(LARGE), pa.array(LARGE), pd.array(LARGE, "Int64"))
        ),
        (pd.Series(LARGE, dtype="int64[pyarrow]"), 1),
        (np.ma.masked_equal([0, -1, 1, 3], -1), 1),
        ([0, np.nan, 1, 3], 1),
        (np.array([0, np.inf, 1, 3]), 1),
    ],
)
def test_missing_time_is_an_error_or_noise(time, eps_time):
    with pytest.raises(ValueError, match="missing='noise'") as error:
        cluster_times(time, eps_time)
    assert (error.value.argument, error.value.row) == ("time", 1)
    result = pickle.loads(pickle.dumps(cluster_times(time, eps_time, missing="noise")))
    assert result.labels.tolist() == predict_times(result, time) == [0, -1, 0, -1]
    assert predict_times(result, [None]) == [-1]


@pytest.mark.parametrize("eps_time", [1, "1s"])
@pytest.mark.parametrize("time", [[], [None, None], [pd.NaT]])
def test_column_without_values_has_no_clusters(time, eps_time):
    result = cluster_times(time, eps_time, missing="noise")
    assert result.labels.tolist() == [-1] * len(time)
    assert len(result.summary()["duration"]) == 0


def test_result_does_not_reference_the_time_array():
    time = SECONDS.copy()
    result = cluster_times(time, 3600)
    time[:] = 0
    assert result.summary()["duration"].tolist() == [7200, 3600]


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_predict_compares_finer_times_exactly(metric):
    result = cluster_times(np.array([10, 11], "M8[s]"), "1.5s", metric=metric)
    nanoseconds = [8_499_999_999, 8_500_000_000, 12_500_000_000, 12_500_000_001]
    assert predict_times(result, np.array(nanoseconds, "M8[ns]")) == [-1, 0, 0, -1]
    assert predict_times(result, np.array([12, 13], "M8[s]")) == [0, -1]
    integers = cluster_times([10, 11], 1.5, metric=metric)
    assert predict_times(integers, [8.25, 8.5, 12.5, 12.75]) == [-1, 0, 0, -1]


def test_predict_compares_signed_with_unsigned_times():
    result = cluster_times(np.array([0, 1], np.uint64), 1)
    assert predict_times(result, [-1, -2]) == [0, -1]


@pytest.mark.parametrize(
    ("fitted", "time", "message"),
    [
        (INSTANTS, None, "pass time="),
        (None, INSTANTS[:1], "without times"),
        (INSTANTS, ZONED[:1], "with a time zone.*without a time zone"),
        (INSTANTS, [5], "holds numbers"),
        (
            INSTANTS.astype("M8[ns]") + np.timedelta64(1, "ns"),
            np.array(["3000"], "M8[s]"),
            "neither type",
        ),
    ],
)
def test_predict_rejects_incomparable_times(fitted, time, message):
    result = cluster_times(fitted, "1h") if fitted is not None else gridscan.cluster([0], 1)
    with pytest.raises(ValueError, match=message):
        result.predict([0], time=time)


@pytest.mark.parametrize(
    ("time", "eps_time"),
    [(INSTANTS, 60), (SECONDS, "1h"), (SECONDS, timedelta(1)), (SECONDS, None), (None, 60)],
)
def test_mismatch_names_both_arguments(time, eps_time):
    with pytest.raises(ValueError, match=r"(?=.*\beps_time\b)(?=.*\btime\b)"):
        gridscan.cluster(np.zeros(6), 1, time=time, eps_time=eps_time)


@pytest.mark.parametrize(
    "eps_time",
    [
        *("", "5", "1M", "1 month", "-5min", "5min!", -1, np.nan, True, [1], pd.NaT),
        timedelta(-1),
        np.timedelta64(1, "M"),
        np.timedelta64("NaT", "s"),
    ],
    ids=repr,
)
def test_invalid_eps_time_is_rejected(eps_time):
    with pytest.raises((ValueError, TypeError), match="eps_time must") as error:
        cluster_times(INSTANTS, eps_time)
    assert error.value.argument == "eps_time"


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (["2026-01-01", "2026-01-02"], "parse text"),
        (np.array([True, False]), "row 0 has True"),
        ([datetime(2026, 1, 1), datetime(2026, 1, 1, tzinfo=timezone.min)], "time zone in row 1"),
        ([0, datetime(2026, 1, 1)], "after a number"),
        ([[0], [1]], "row 0 has"),
        (np.zeros((2, 2)), "one column"),
        (5, "must be an array"),
        ([0, 1, 2], r"shape \(3,\)"),
        ([-1, 2**63], "exactly"),
        ([0.5, 2**60 + 1], "exactly"),
        ([np.datetime64("3000-01-01"), np.datetime64(1, "ns")], "outside the range"),
        (np.array([1, 2], "m8[M]"), "no fixed length"),
    ],
)
def test_invalid_time_is_rejected(time, message):
    with pytest.raises((ValueError, TypeError), match=message) as error:
        gridscan.cluster([0, 0], 1, time=time, eps_time=1)
    assert error.value.argument == "time"


def test_column_name_as_time_is_rejected():
    with pytest.raises(TypeError, match="the string 'timestamp': pass the column, not its name"):
        gridscan.cluster([0, 1], 1, time="timestamp", eps_time=1)


def test_suggest_eps_error_names_eps_time_if_no_row_can_be_a_core():
    with pytest.raises(ValueError, match="lower min_samples, or raise eps_time"):
        gridscan.suggest_eps([0, 1, 2], 2, time=[0, 10, 20], eps_time=1)


def test_repeated_predict_in_finer_unit_does_not_convert_fitted_times(monkeypatch):
    time = np.arange(50).astype("datetime64[s]")
    result = gridscan.cluster(np.zeros((50, 1)), 1, 2, time=time, eps_time="1s")
    new_time = time[-1] + np.array([999, 1001], "timedelta64[ms]")
    assert result.predict([[0], [0]], time=new_time).tolist() == [0, -1]

    converted_lengths = []

    def record_conversion(values, dtype):
        converted_lengths.append(len(values))
        return convert_exactly(values, dtype)

    monkeypatch.setattr("gridscan._validation.times.convert_exactly", record_conversion)
    assert result.predict([[0], [0]], time=new_time).tolist() == [0, -1]
    assert set(converted_lengths) == {2}
