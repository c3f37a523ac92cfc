"""The flags. Each is one field of `Options`, from which the parser and the help are built."""

# ruff: noqa: RUF009 (`_declare_flag` returns a `dataclasses.field`)

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from decimal import Decimal
from typing import Any, Literal

from gridscan._geo import SHAPES
from gridscan._types import Border
from gridscan._validation.parameters import ALGORITHMS, BORDERS, MISSING_POLICIES
from gridscan._validation.selection import SELECTION_METHODS
from gridscan.cli import _flag_values as values
from gridscan.cli._flag_values import AUTO
from gridscan.cli._formats import STANDARD_STREAM


class Section(enum.Enum):
    """Flags that a command has together. The value is their heading in the help."""

    RADIUS = "radius"
    CLUSTERS = "clusters"
    DBSCAN = "DBSCAN"
    HDBSCAN = "HDBSCAN"
    DUPLICATES = "duplicates"
    NEAREST = "reference"
    DENSITY = "density"
    OUTPUT = "output"
    PLOT = "plot"
    CLUSTER_PLOT = "plot of clusters"
    POINTS = "points"
    EXECUTION = "execution"
    TEXT = "text tables (rarely needed)"
    CONTAINERS = "workbooks and GIS files"
    IMAGES = "images"


def _declare_flag(
    section: Section, metavar: str | None, help_text: str, default: Any = None, **settings: Any
) -> Any:
    """Declare a field as a flag. `settings` are those of argparse, `alias` and `is_output`.

    The field's type gives the action: `bool` is a switch, `bool | None` also has a `--no-` form,
    and `Sequence[str]` has one item for each occurrence.
    """
    settings.update(section=section, help=help_text)
    if metavar is not None:
        settings["metavar"] = metavar
    return field(default=default, metadata=settings)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The parsed command line. A flag that is absent, or not of this command, has its default."""

    command: str
    input: str
    has_lat_lon: bool = False  # from `lat` and `lon` or from geometry; distances are then metres
    has_file_units: bool = False  # whether a flag rules out `has_lat_lon`
    omits_table: bool = False  # whether standard output is a terminal, and there are other outputs

    # `eps` also holds the value of `--eps-m`.
    eps: float | Literal["auto"] = _declare_flag(
        Section.RADIUS,
        None,
        "the neighbourhood radius in the file's units, or auto",
        AUTO,
        type=values.parse_eps,
    )
    eps_m: float | Literal["auto"] | None = _declare_flag(
        Section.RADIUS, "METRES", "the same on the globe", type=values.parse_eps
    )

    border: Border = _declare_flag(
        Section.DBSCAN, None, "how border points are assigned", "first", choices=BORDERS
    )

    cluster_selection_method: str = _declare_flag(
        Section.HDBSCAN,
        None,
        "select the most stable clusters, or the finest",
        "eom",
        choices=SELECTION_METHODS,
    )
    cluster_selection_epsilon: float = _declare_flag(
        Section.HDBSCAN,
        "EPS",
        "clusters that separate below this distance are not split; metres on the globe",
        0.0,
        type=values.parse_non_negative,
    )
    max_cluster_size: int | None = _declare_flag(
        Section.HDBSCAN, "N", "eom selects no larger cluster", type=values.parse_positive_integer
    )
    allow_single_cluster: bool = _declare_flag(
        Section.HDBSCAN, None, "all points may form one cluster", False
    )
    scores: str | None = _declare_flag(
        Section.HDBSCAN, "FILE", "probabilities and outlier scores", is_output=True
    )
    plot_tree: str | None = _declare_flag(
        Section.HDBSCAN, "FILE", "a plot of the condensed tree", is_output=True
    )

    priority: str | None = _declare_flag(
        Section.DUPLICATES,
        "COLUMN",
        "numbers or times: the highest is kept, instead of the earliest row",
    )

    reference: str = _declare_flag(
        Section.NEAREST, "FILE", "the points to search, in any input format", "", required=True
    )
    reference_columns: Sequence[str] = _declare_flag(
        Section.NEAREST, "A,B", "its coordinates, if they differ from the input's", ()
    )
    reference_where: str | None = _declare_flag(
        Section.NEAREST, "CONDITION", "an SQL condition that selects its rows"
    )
    reference_sheet: str | None = _declare_flag(Section.NEAREST, "SHEET", "its sheet")
    reference_layer: str | None = _declare_flag(Section.NEAREST, "LAYER", "its layer")
    reference_crs: str | None = _declare_flag(
        Section.NEAREST, "CRS", "its coordinate reference system"
    )
    distance_column: str = _declare_flag(
        Section.NEAREST, "NAME", "the name of the new column of distances", "distance"
    )

    min_samples: int = _declare_flag(
        Section.DENSITY, "N", "neighbour count of a core", 5, type=values.parse_positive_integer
    )
    weight: str | None = _declare_flag(
        Section.DENSITY, "COLUMN", "how much each row counts toward --min-samples"
    )

    min_cluster_size: int = _declare_flag(
        Section.CLUSTERS, "N", "the least size of a cluster", 1, type=values.parse_positive_integer
    )
    summary: str | None = _declare_flag(
        Section.CLUSTERS, "FILE", "a table with one row per cluster", is_output=True
    )
    shape: str | None = _declare_flag(
        Section.CLUSTERS, None, "the geometry of each cluster in --summary (hull)", choices=SHAPES
    )

    output: str = _declare_flag(
        Section.OUTPUT,
        "FILE",
        "the labelled input, in the format of the extension; - is CSV on standard output",
        STANDARD_STREAM,
        alias="-o",
        is_output=True,
    )
    labels_only: bool = _declare_flag(Section.OUTPUT, None, "write the label column alone", False)
    label_column: str = _declare_flag(
        Section.OUTPUT, "NAME", "the name of the new column", "cluster"
    )
    replace: bool = _declare_flag(
        Section.OUTPUT, None, "drop an existing column of that name", False
    )

    plot: str | None = _declare_flag(
        Section.PLOT, "FILE", "an image, or an interactive .html page", is_output=True
    )
    plot_columns: Sequence[str] = _declare_flag(
        Section.CLUSTER_PLOT, "A,B", "the coordinates on the axes of --plot, or time", ()
    )
    basemap: bool = _declare_flag(
        Section.CLUSTER_PLOT, None, "a street map in the .html page, loaded online", False
    )

    columns: Sequence[str] = _declare_flag(
        Section.POINTS, "A,B", "the coordinates: names, or numbers such as 2-4", ()
    )
    lat: str | None = _declare_flag(Section.POINTS, "COLUMN", "latitude in degrees")
    lon: str | None = _declare_flag(Section.POINTS, "COLUMN", "longitude in degrees")
    group: Sequence[str] = _declare_flag(
        Section.POINTS, "A,B", "rows that differ here are not neighbours", ()
    )
    time: str | None = _declare_flag(Section.POINTS, "COLUMN", "datetimes, dates or numbers")
    eps_time: str | Decimal | None = _declare_flag(
        Section.POINTS,
        "DURATION",
        "the largest time between neighbours: such as 5min, or a number if --time has numbers",
        type=values.parse_eps_time,
    )
    time_format: str | None = _declare_flag(
        Section.POINTS, "FORMAT", "the format of times in text, such as '%%d/%%m/%%Y %%H:%%M'"
    )
    boxsize: float | list[float] | None = _declare_flag(
        Section.POINTS,
        "L[,L]",
        "the side of a periodic box, or one for each coordinate with 0 for an open axis",
        type=values.parse_boxsize,
    )
    where: str | None = _declare_flag(
        Section.POINTS,
        "CONDITION",
        "an SQL condition that selects the rows to cluster; the others get -1",
    )
    missing: str = _declare_flag(
        Section.POINTS,
        None,
        "how rows with a missing value are handled",
        "raise",
        choices=MISSING_POLICIES,
    )
    metric: str = _declare_flag(
        Section.POINTS,
        "NAME",
        "manhattan, chebyshev, minkowski, cosine, bit_hamming, ...",
        "euclidean",
    )
    p: float | None = _declare_flag(
        Section.POINTS, None, "the power of minkowski", type=values.parse_positive
    )
    metric_params: dict[str, Any] | None = _declare_flag(
        Section.POINTS, "JSON", "parameters of the metric", type=values.parse_json_object
    )

    algorithm: str = _declare_flag(
        Section.EXECUTION, None, "changes the speed only", "auto", choices=ALGORITHMS
    )
    jobs: int | None = _declare_flag(
        Section.EXECUTION, "N", "thread count (all cores)", type=values.parse_jobs
    )
    quiet: bool = _declare_flag(
        Section.EXECUTION, None, "no run report and no progress bar", False, alias="-q"
    )

    # For text tables, None means that the value is detected.
    separator: str | None = _declare_flag(
        Section.TEXT, "CHAR", "one character, tab or space", type=values.parse_separator
    )
    decimal: str | None = _declare_flag(
        Section.TEXT, None, "the other one then separates thousands", choices=("point", "comma")
    )
    header: bool | None = _declare_flag(
        Section.TEXT, None, "whether the first row holds column names"
    )
    units_row: bool | None = _declare_flag(
        Section.TEXT, None, "whether the row below the header holds units"
    )
    row_names: bool | None = _declare_flag(
        Section.TEXT, None, "whether the header omits the first column"
    )
    quotes: bool | None = _declare_flag(Section.TEXT, None, "whether double quotes enclose cells")
    skip_rows: int | None = _declare_flag(
        Section.TEXT, "N", "lines above the table", type=values.parse_line_count
    )
    encoding: str | None = _declare_flag(
        Section.TEXT, "NAME", "such as cp1251; also of a Shapefile", type=values.parse_encoding
    )

    sheet: str | None = _declare_flag(
        Section.CONTAINERS, "SHEET", "the sheet, if there are several"
    )
    layer: str | None = _declare_flag(
        Section.CONTAINERS, "LAYER", "the layer, if there are several"
    )
    crs: str | None = _declare_flag(
        Section.CONTAINERS, None, "the coordinate reference system of the input, such as EPSG:27700"
    )

    threshold: float | None = _declare_flag(
        Section.IMAGES, "N", "lighter pixels are background (235)", type=values.parse_threshold
    )
    invert: bool | None = _declare_flag(
        Section.IMAGES, None, "for a light foreground on a dark background", action="store_true"
    )

    @property
    def output_paths(self) -> list[str]:
        """The paths of all files that the command writes."""
        paths = (getattr(self, flag.name) for flag in fields(self) if "is_output" in flag.metadata)
        return list(filter(None, paths))

    @property
    def added_names(self) -> dict[str, str]:
        """The name of each column that the command adds, and the flag that sets it."""
        names = {self.label_column: "--label-column"}
        return names | {self.distance_column: "--distance-column"} if self.reference else names

    @property
    def is_spherical(self) -> bool:
        """Whether the coordinates are latitude and longitude, in degrees or radians."""
        return self.metric.lower() in ("geo", "haversine")

    def create_reference_options(self) -> Options:
        """Return the options by which `--reference` is read as an input."""
        return replace(
            self,
            input=self.reference,
            columns=self.reference_columns or self.columns,
            where=self.reference_where,
            sheet=self.reference_sheet,
            layer=self.reference_layer,
            crs=self.reference_crs,
            replace=False,
        )
