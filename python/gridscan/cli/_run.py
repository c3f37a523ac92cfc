"""The steps that all commands share: validation, input, side outputs and the run report."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gridscan._text import format_count
from gridscan.cli import _formats
from gridscan.cli._atomic_files import AtomicFiles, is_same_file, reserve_files
from gridscan.cli._columns import find_by_name, suggest_lat_lon_flags
from gridscan.cli._errors import CliError, format_names, format_number, print_message, quote_text
from gridscan.cli._format_rules import validate_formats
from gridscan.cli._formats import STANDARD_STREAM, Format
from gridscan.cli._options import Options
from gridscan.cli._progress_bar import ProgressBar, open_progress_bar
from gridscan.cli.readers import open_reader
from gridscan.cli.readers.base import AddedColumns, Array, InputPoints, NamedColumns, Reader
from gridscan.cli.readers.points import read_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gridscan import Clustering

_LAT_LON_AXES = ("latitude", "longitude")


@dataclass(frozen=True)
class Run:
    """The open input and the reserved outputs of one command."""

    options: Options
    reader: Reader
    points: InputPoints
    files: AtomicFiles
    progress_bar: ProgressBar

    @property
    def progress(self) -> Callable[[float], None] | bool:
        """The argument `progress` of the API."""
        return self.progress_bar.update_stage if self.progress_bar.is_visible else False

    def get_coordinates(self) -> Array | NamedColumns:
        """Return the argument `X`, with column names wherever the API uses them."""
        options, points = self.options, self.points
        if options.has_lat_lon:
            # The flags determine the order, whatever the names in the file are.
            return points.to_frame(_LAT_LON_AXES)
        uses_names = options.summary or options.plot or options.is_spherical
        return points.to_frame(points.axes) if uses_names else points.X

    def get_api_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments that every API call on the points accepts."""
        options = self.options
        return {
            "min_samples": options.min_samples,
            "metric": options.metric,
            "p": options.p,
            "metric_params": options.metric_params,
            "sample_weight": self.points.weights,
            "groups": self.points.groups,
            "time": self.points.times,
            "eps_time": self.points.eps_time,
            "boxsize": options.boxsize,
            # The API labels masked rows as noise only under this policy.
            "missing": options.missing if self.reader.excluded_rows is None else "noise",
            "algorithm": options.algorithm,
            "n_jobs": options.jobs,
        }

    def write_labelled(self, *columns: Array, clustering: Clustering | None = None) -> None:
        """Write the input to `--output`, followed by one column for each of `added_names`."""
        path = self.options.output
        added = AddedColumns(dict(zip(self.options.added_names, columns, strict=True)), clustering)
        if self.options.omits_table:
            self.reader.notes.append("The labelled table was not written: pass -o FILE, or -o -.")
            return
        if path == STANDARD_STREAM:
            if sys.stdout.isatty():
                self.progress_bar.close(is_complete=True)
            self.files.commit()  # The other outputs must survive a pipe that closes early.
        if self.options.labels_only:
            self._write_labels(path, added.arrays)
        elif self._converts_geometry(path):
            from gridscan.cli._features import build_labelled_features
            from gridscan.cli.writers.features import write_features

            features = build_labelled_features(self.reader, self.points, path, added)
            write_features(self.files, path, features)
        else:
            with self.files.open(path) as file:
                self.reader.write_labelled(file, path, added)

    def write_summary(self, path: str, result: Clustering) -> None:
        """Write the table of `Clustering.summary`, with shapes if the format or a flag asks."""
        from gridscan.cli.writers import write_table
        from gridscan.cli.writers.summary import create_summary_batch

        summary = result.summary()
        axis_names = {}
        if self.options.has_lat_lon:
            axis_names = dict(zip(_LAT_LON_AXES, self.points.axes, strict=True))
        renamed = {
            axis_names.get(axis, axis) + separator + statistic: column
            for name, column in summary.items()
            for axis, separator, statistic in [name.partition("_")]
        }
        group_names = self.points.groups.columns if self.points.groups else []
        batch = create_summary_batch(path, renamed, group_names)
        is_geoparquet = (
            self.reader.uses_geometry and _formats.get_output_format(path) is Format.PARQUET
        )
        if self.options.shape or is_geoparquet or _formats.requires_geometry(path):
            from gridscan.cli._features import build_cluster_features
            from gridscan.cli.writers.features import write_features

            shapes = build_cluster_features(self.reader, self.points, batch, result.labels, summary)
            write_features(self.files, path, shapes)
        else:
            with self.files.open(path) as file:
                write_table(file, path, iter([batch]))

    def write_columns(self, path: str, names: list[str], columns: list[Array]) -> None:
        """Write a table of `columns` alone."""
        from gridscan.cli.writers import write_table
        from gridscan.cli.writers.batches import create_batch

        with self.files.open(path) as file:
            write_table(file, path, iter([create_batch(names, columns)]))

    def write_plot(self, path: str, draw: Callable[[Axes], object]) -> None:
        """Write a figure with one pair of axes, on which `draw` is called."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(8, 6), dpi=150, layout="constrained")
        draw(figure.subplots())
        with self.files.open(path) as file:
            figure.savefig(file, format=_formats.get_plot_format(path))

    def format_eps(self, eps: float) -> str:
        """Format `eps` with its name, and with its unit if that is known."""
        return f"eps {format_number(eps)}{' m' if self.options.has_lat_lon else ''}"

    def format_shares(self, labels: Array) -> str:
        """Format the noise and the largest cluster as shares of the rows that were not excluded."""
        mask = self.reader.excluded_rows
        excluded_count = 0 if mask is None else int(np.count_nonzero(mask))
        included_count = max(len(labels) - excluded_count, 1)
        sizes = np.bincount(labels + 1, minlength=1)
        noise_count, largest_size = int(sizes[0]) - excluded_count, int(sizes[1:].max(initial=0))
        text = f"{noise_count:,} noise ({noise_count / included_count:.1%})"
        text += f", {excluded_count:,} excluded." if excluded_count else "."
        if largest_size:
            size = format_count(largest_size, "point")
            text += f" Largest cluster: {size} ({largest_size / included_count:.1%})."
        return text

    def print_report(self, *result_lines: str) -> None:
        """Print how the input was read, followed by `result_lines`."""
        if self.options.quiet:
            return
        lines = [
            *dict.fromkeys(self.reader.notes),
            f"Coordinates: {format_names(self.points.axes)}.",
        ]
        if not self.options.is_spherical and (flags := suggest_lat_lon_flags(self.points.axes)):
            eps_flag = " with --eps-m" if self.options.command in ("cluster", "duplicates") else ""
            lines.append(
                f"Distances are in degrees on a plane. For metres, pass {flags}{eps_flag}."
            )
        for line in (*lines, *result_lines):
            print_message(line)

    def _write_labels(self, path: str, columns: dict[str, Array]) -> None:
        if _formats.get_output_format(path) is Format.NPY and len(columns) == 1:
            with self.files.open(path) as file:
                np.save(file, columns[self.options.label_column])
        else:
            self.write_columns(path, list(columns), list(columns.values()))

    def _converts_geometry(self, path: str) -> bool:
        """Whether the labelled output needs geometry in another form than the reader has."""
        if self.reader.copies_geometry(path):
            return False
        arrow_formats = (Format.PARQUET, Format.FEATHER)
        input_format = _formats.detect_input_format(self.options.input)
        if input_format in arrow_formats and _formats.get_output_format(path) in arrow_formats:
            return self.reader.geometry is None and _formats.requires_geometry(path)
        return (
            self.reader.uses_geometry
            or _formats.requires_geometry(path)
            or (self.reader.geometry is not None and input_format in _formats.GIS_FORMATS)
        )


@contextmanager
def open_run(options: Options, *, writes_labels: bool) -> Iterator[Run]:
    """Reserve the outputs and read the points. Commit the outputs if the block succeeds."""
    validate_formats(options)
    paths = options.output_paths
    with (
        open_progress_bar(is_visible=sys.stderr.isatty() and not options.quiet) as progress_bar,
        reserve_files(paths) as files,
        ExitStack() as cleanup,
    ):
        reader = open_reader(options, cleanup)
        reader.report_progress = progress_bar.update_stage
        if reader.uses_geometry and (options.metric.lower() == "geo" or not options.has_file_units):
            options = reader.options = replace(options, metric="geo", has_lat_lon=True)
        if writes_labels and not (options.labels_only or options.omits_table):
            _validate_added_names(reader)
        for path in paths:
            is_lossless = (
                path == options.output and reader.is_rewrite_lossless and not options.labels_only
            )
            if not is_lossless and is_same_file(path, options.input):
                raise CliError(
                    f"{path} is the input, and overwriting it would lose data: use another path"
                )
        points = read_points(reader)
        progress_bar.start_stage("clustering")
        yield Run(options, reader, points, files, progress_bar)


def _validate_added_names(reader: Reader) -> None:
    for name, flag in reader.options.added_names.items():
        if (replaced := find_by_name(reader.names, name)) and not reader.options.replace:
            raise CliError(
                f"there is already a column {quote_text(reader.names[replaced[0]])}: "
                f"name the new one with {flag}, or pass --replace"
            )
