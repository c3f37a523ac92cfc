"""The output of `--plot` for a clustering: an image or an interactive page."""

from typing import TYPE_CHECKING

from gridscan.cli import _formats
from gridscan.cli._columns import find_by_name, resolve_column, split_selectors
from gridscan.cli._errors import CliError, UsageError
from gridscan.cli._formats import Format
from gridscan.cli._run import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gridscan import Clustering

_LAT_LON = ("lat", "lon")  # the names of these axes in `Clustering.plot`


def resolve_plot_columns(run: Run) -> list[int | str] | None:
    """Convert `--plot-columns` to the argument `columns`, before any costly work."""
    options, names = run.options, run.points.axes
    if not options.plot or not options.plot_columns:
        return None

    def resolve_selector(selector: str) -> int | str:
        if find_by_name(["time", options.time or "time"], selector) and not find_by_name(
            names, selector
        ):
            return "time"
        if options.has_lat_lon and selector in _LAT_LON and not find_by_name(names, selector):
            return _LAT_LON.index(selector)
        try:
            return resolve_column(names, selector)
        except CliError as error:
            raise CliError(f"--plot-columns selects among the coordinates: {error}") from error

    columns = list(map(resolve_selector, split_selectors(options.plot_columns, names)))
    if len(columns) not in ((2, 3) if _formats.get_plot_format(options.plot) == "html" else (2,)):
        raise UsageError(
            f"--plot-columns must select 2 columns, or 3 for an .html page, got {len(columns)}"
        )
    return columns


def write_cluster_plot(
    run: Run, path: str, result: Clustering, columns: list[int | str] | None
) -> None:
    """Write the plot in the format of the extension of `path`."""
    is_image = _formats.detect_input_format(run.options.input) is Format.IMAGE
    invert_y = is_image and (columns is None or columns[1] == 1)  # pixel rows count downward

    def draw_clusters(ax: Axes) -> None:
        ax.yaxis.set_inverted(invert_y)
        result.plot(ax, columns=columns)

    if _formats.get_plot_format(path) != "html":
        run.write_plot(path, draw_clusters)
        return
    page = result._render_html(columns=columns, basemap=run.options.basemap, invert_y=invert_y)
    with run.files.open(path) as file:
        file.write(page)
