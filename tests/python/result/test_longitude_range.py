"""Computed longitudes are in the range that the input uses."""

from itertools import pairwise

import numpy as np
import pytest
from matplotlib.figure import Figure

import gridscan

CASES = [
    ([300, 300.001], 300.0005),
    ([179.9995, 180.0015], 180.0005),
    ([359.998, 0.001], 359.9995),
    ([359.999, 0.002], 0.0005),
    ([-300, -300.001], -300.0005),
    ([179.9995, -179.9985], -179.9995),
    ([-0.002, 0.001], -0.0005),
]


def cluster_longitudes(lon):
    return gridscan.cluster_geo(lat=[10, 10], lon=lon, eps_m=1000, min_samples=2)


@pytest.mark.parametrize(("lon", "expected_mean"), CASES)
def test_mean_and_centroid_are_in_input_range(lon, expected_mean):
    result = cluster_longitudes(lon)
    assert result.summary()["lon_mean"] == pytest.approx([expected_mean], abs=1e-9)
    assert result.to_geodataframe("centroid").geometry.x[0] == pytest.approx(
        expected_mean, abs=1e-9
    )
    in_radians = gridscan.cluster(np.radians(np.c_[[10, 10], lon]), 0.001, 2, metric="haversine")
    assert np.degrees(in_radians.summary()["lon_mean"]) == pytest.approx([expected_mean], abs=1e-9)


@pytest.mark.parametrize("lon", [lon for lon, _ in CASES])
def test_ticks_are_in_input_range_and_do_not_overlap(lon):
    figure = Figure()
    ax = cluster_longitudes(lon).plot(figure.subplots())
    figure.draw_without_rendering()
    left, right = ax.get_xlim()
    assert right - left < 0.01
    labels = [label for label in ax.get_xticklabels() if left <= label.get_position()[0] <= right]
    assert len(labels) >= 2
    for label in labels:
        value = float(label.get_text().replace("\N{MINUS SIGN}", "-"))
        assert abs(value - np.array(lon)).min() < 0.01
    boxes = [label.get_window_extent() for label in labels]
    assert all(first.x1 < second.x0 for first, second in pairwise(boxes))
