"""Values near the limits of float64 are drawn without an error or a warning."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import gridscan

pytestmark = pytest.mark.filterwarnings("error")
POINTS = np.random.default_rng(0).normal(size=(40, 4)) + np.arange(40)[:, None] % 2 * 20
MAX_FLOAT = np.finfo(float).max


def render(plot):
    ax = Figure().subplots()
    plot(ax)
    ax.figure.savefig(io.BytesIO())
    return ax


@pytest.mark.parametrize(
    ("column_count", "metric"), [(1, "l2"), (2, "l2"), (4, "l2"), (4, "cosine"), (2, "geo")]
)
@pytest.mark.parametrize("sentinels", [[-MAX_FLOAT], [MAX_FLOAT, -MAX_FLOAT, MAX_FLOAT]])
def test_rows_with_sentinels_do_not_flatten_view(column_count, metric, sentinels):
    X = POINTS[:, :column_count].copy()
    X[: len(sentinels), -1] = sentinels
    ax = render(gridscan.cluster(X, 3, metric=metric).plot)
    xy = np.vstack([line.get_xydata() for line in ax.lines])
    assert len(xy) == len(X)
    assert sum(ax.viewLim.contains(*point) for point in xy) >= len(X) - len(sentinels)
    assert 1 < ax.viewLim.width < 1000  # cosine draws unit vectors
    render(lambda ax: gridscan.plot_eps(X, metric=metric, ax=ax))


@pytest.mark.parametrize(("scale", "unit"), [(1e-300, "1e-299"), (1e300, "1e301")])
def test_axis_label_states_unit_of_rescaled_values(scale, unit):
    ax = render(gridscan.cluster(POINTS[:, :2] * scale, 3 * scale).plot)
    assert ax.get_xlabel() == f"column 0 / {unit}"
    assert 1 < ax.viewLim.width < 10
    render(lambda ax: gridscan.plot_eps(POINTS * scale, ax=ax))
