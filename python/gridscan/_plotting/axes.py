"""The matplotlib helpers that all plots share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gridscan._dataset import Dataset
from gridscan._errors import Argument, ArgumentTypeError
from gridscan._optional import import_optional

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

LEGEND_MARGIN = 0.1  # above the data, as a fraction of its height


def validate_axes(ax: object) -> None:
    """Validate `ax` and import matplotlib, before any costly work."""
    axes = import_optional("matplotlib.axes", "plot")
    if ax is not None and not isinstance(ax, axes.Axes):
        raise ArgumentTypeError(
            t"{Argument('ax')} must be a matplotlib Axes or None, got {type(ax).__name__}"
        )


def create_axes() -> Axes:
    """The Axes of a new pyplot figure."""
    ax: Axes = import_optional("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    return ax


def add_top_legend(ax: Axes, lines: Sequence[Line2D]) -> None:
    """A legend in one row, for which the caller has left `LEGEND_MARGIN`."""
    ax.legend(
        handles=lines,
        loc="upper center",
        ncols=len(lines),
        facecolor=ax.get_facecolor(),
        edgecolor="none",
        framealpha=0.85,
        fontsize="small",
        borderaxespad=0.1,
        columnspacing=1,
        handlelength=1.2,
        handletextpad=0.4,
    )


def format_eps_title(dataset: Dataset, unit_suffix: str) -> str:
    """The title of an axis of `eps`, with its unit if the metric has one."""
    title = f"eps{unit_suffix}"
    return f"{title} (m)" if dataset.backend.metric.name == "geo" else title


def format_log_axis(axis: Any, ratio: float) -> None:
    """Tick a logarithmic axis at 1, 2 and 5, or only at 1 if the `ratio` of its ends is large."""
    from matplotlib.ticker import LogLocator, NullFormatter

    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio < 100 else (1,)))
    axis.set_major_formatter("{x:,g}")
    axis.set_minor_formatter(NullFormatter())
