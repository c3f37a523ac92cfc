"""The parsed command line."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Final, Literal

AUTO: Final = "auto"


@dataclass(frozen=True, kw_only=True)
class Options:
    """One field for each flag. A flag that is absent, or not of this command, has its default."""

    command: str
    input: str

    # Points. Each item of `columns` and `group` is the value of one occurrence of the flag.
    columns: Sequence[str] = ()
    lat: str | None = None
    lon: str | None = None
    group: Sequence[str] = ()
    weight: str | None = None  # also the column of `--priority`
    time: str | None = None
    eps_time: str | Decimal | None = None  # a duration, or a number in the unit of `time`
    time_format: str | None = None
    boxsize: float | list[float] | None = None
    where: str | None = None
    missing: str = "raise"
    min_samples: int = 5
    metric: str = "euclidean"
    p: float | None = None
    metric_params: dict[str, Any] | None = None
    has_lat_lon: bool = False  # from `lat` and `lon` or from geometry; distances are then metres
    has_file_units: bool = False  # whether a flag rules out `has_lat_lon`

    # Clusters
    eps: float | Literal["auto"] = AUTO  # in metres if `has_lat_lon`
    border: str = "first"
    min_cluster_size: int = 1
    cluster_selection_method: str = "eom"
    cluster_selection_epsilon: float = 0.0
    max_cluster_size: int | None = None
    allow_single_cluster: bool = False

    # Output
    output: str = "-"
    omits_table: bool = False  # whether the labelled table would only flood a terminal
    summary: str | None = None
    scores: str | None = None
    plot: str | None = None
    plot_tree: str | None = None
    plot_columns: Sequence[str] = ()
    basemap: bool = False
    label_column: str = "cluster"
    replace: bool = False
    labels_only: bool = False
    shape: str | None = None

    # Execution
    algorithm: str = "auto"
    jobs: int | None = None
    quiet: bool = False

    # Text input. None means that the value is detected.
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    units_row: bool | None = None
    row_names: bool | None = None
    quotes: bool | None = None
    skip_rows: int | None = None
    encoding: str | None = None

    # Workbook and GIS input
    sheet: str | None = None
    layer: str | None = None
    crs: str | None = None

    # Image input
    threshold: float | None = None
    invert: bool | None = None

    @property
    def output_paths(self) -> list[str]:
        """The paths of all files that the command writes."""
        return [self.output, *filter(None, (self.summary, self.scores, self.plot, self.plot_tree))]

    @property
    def is_spherical(self) -> bool:
        """Whether the coordinates are latitude and longitude, in degrees or radians."""
        return self.metric.lower() in ("geo", "haversine")
