"""The flags of each command, and their validation."""

import argparse
import json
import math
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

from gridscan import __version__
from gridscan._geo import SHAPES
from gridscan._validation.durations import read_time_window
from gridscan._validation.parameters import ALGORITHMS, BORDERS, MISSING_POLICIES
from gridscan._validation.selection import SELECTION_METHODS
from gridscan.cli._errors import UsageError
from gridscan.cli._formats import SPACES, STANDARD_STREAM
from gridscan.cli._options import AUTO, Options

_CLUSTER_EXAMPLES = """\
  gridscan cluster stops.csv --lat latitude --lon longitude --eps-m 15 -o out.csv --plot map.png
  gridscan cluster gps.csv --lat lat --lon lon --eps-m 15 --time t --eps-time 5min -o out.csv
  gridscan cluster table.parquet --columns x,y,z --eps 0.5 -o out.parquet --summary clusters.csv
  gridscan cluster shops.gpkg --eps-m 200 -o labelled.gpkg --summary hulls.gpkg
  gridscan cluster scan.laz --eps 5 --where "classification != 2" -o labelled.laz
  gridscan cluster page.png --eps 3 -o coloured.png
  cat points.txt | gridscan cluster - --eps auto > labelled.csv
"""
_HDBSCAN_EXAMPLES = """\
  gridscan hdbscan towns.csv --lat lat --lon lon --min-cluster-size 50 -o out.csv --plot map.png
"""
_EPS_EXAMPLES = """\
  gridscan eps table.csv --columns x,y --plot eps.png
"""
_DUPLICATES_EXAMPLES = """\
  gridscan duplicates texts.parquet --columns vector --metric cosine --eps 0.1 -o out.parquet
"""
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES}


class _StoreOnce(argparse.Action):
    """Stores a column or a path. Rejects a second one, which would silently replace the first."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if getattr(namespace, self.dest, values) != values:
            raise argparse.ArgumentError(self, "given twice, with different values")
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def __init__(self, *, examples: str, **settings: Any) -> None:
        super().__init__(
            epilog=f"examples:\n{examples}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,  # The defaults are those of `Options`.
            **settings,
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def parse_options(argv: Sequence[str] | None) -> Options:
    """Parse `argv`, and validate the flags against each other."""
    arguments = sys.argv[1:] if argv is None else argv
    flags = vars(_create_parser().parse_args(arguments or ["--help"]))
    if ("lat" in flags) != ("lon" in flags):
        raise UsageError("--lat and --lon must be given together")
    if "lat" in flags:
        if "columns" in flags or "metric" in flags:
            raise UsageError("--lat and --lon cannot be combined with --columns or --metric")
        if "eps" in flags:
            raise UsageError("--lat and --lon require --eps-m, in metres, instead of --eps")
    elif "eps_m" in flags and ("columns" in flags or "metric" in flags):
        raise UsageError("--eps-m requires --lat and --lon; for other coordinates use --eps")
    if "lat" in flags or "eps_m" in flags:
        flags.update(metric="geo", has_lat_lon=True)
    else:
        flags["has_file_units"] = not flags.keys().isdisjoint(
            ("eps", "columns", "metric", "boxsize")
        )
    if ("time" in flags) != ("eps_time" in flags):
        raise UsageError("--time and --eps-time must be given together")
    has_priority = flags["command"] == "duplicates" and "weight" in flags
    if "time_format" in flags and not (
        has_priority or "where" in flags or isinstance(flags.get("eps_time"), str)
    ):
        raise UsageError(
            "--time-format requires --where, or --time and --eps-time with a unit, such as 5min"
        )
    if "boxsize" in flags and flags.get("has_lat_lon"):
        raise UsageError("--boxsize cannot be combined with --lat, --lon or --eps-m")
    if "shape" in flags and "summary" not in flags:
        raise UsageError("--shape requires --summary")
    if "plot_columns" in flags and "plot" not in flags:
        raise UsageError("--plot-columns requires --plot")
    if flags["command"] == "hdbscan":
        flags.setdefault("min_samples", flags["min_cluster_size"])
    if "eps_m" in flags:
        flags["eps"] = flags.pop("eps_m")
    # As a path, /dev/stdout would replace a file that the shell opened for appending.
    if flags.get("output") == "/dev/stdout":
        flags["output"] = STANDARD_STREAM
    has_other_output = not flags.keys().isdisjoint(("summary", "plot", "scores", "plot_tree"))
    flags["omits_table"] = has_other_output and "output" not in flags and sys.stdout.isatty()
    return Options(**flags)


def _create_parser() -> _Parser:
    parser = _Parser(
        prog="gridscan",
        description="Exact DBSCAN and HDBSCAN on a table, a GIS layer, a point cloud or an image.",
        examples=_CLUSTER_EXAMPLES + _HDBSCAN_EXAMPLES + _EPS_EXAMPLES + _DUPLICATES_EXAMPLES,
    )
    parser.add_argument("--version", action="version", version=f"gridscan {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)

    def add_command(
        name: str, description: str, examples: str, *flag_groups: Callable[[_Parser], None]
    ) -> None:
        command = subparsers.add_parser(
            name,
            prog=f"gridscan {name}",
            usage="%(prog)s FILE [options]",
            help=description,
            description=description,
            examples=examples,
        )
        for add_flags in (*flag_groups, _add_point_flags, _add_execution_flags, _add_input_flags):
            add_flags(command)

    add_command(
        "cluster",
        "label each point with its cluster, or -1",
        _CLUSTER_EXAMPLES,
        _add_dbscan_flags,
        _add_density_flags,
        _add_output_flags,
        _add_cluster_output_flags,
    )
    add_command(
        "hdbscan",
        "the same with HDBSCAN, which needs no eps and finds clusters of different densities",
        _HDBSCAN_EXAMPLES,
        _add_hdbscan_flags,
        _add_density_flags,
        _add_output_flags,
        _add_cluster_output_flags,
    )
    add_command("eps", "print a suggested eps", _EPS_EXAMPLES, _add_eps_flags, _add_density_flags)
    add_command(
        "duplicates",
        "label each near-duplicate with the kept row that it duplicates, and kept rows with -1",
        _DUPLICATES_EXAMPLES,
        _add_duplicates_flags,
        _add_output_flags,
    )
    return parser


def _add_dbscan_flags(parser: _Parser) -> None:
    group = parser.add_argument_group("clusters (--eps or --eps-m is required)")
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("--eps", type=_parse_eps, help="the neighbourhood radius in the file's units, or auto")
    add("--eps-m", type=_parse_eps, metavar="METRES", help="the same on the globe, or auto")
    add = group.add_argument
    add("--border", choices=BORDERS, help="how border points are assigned (first)")
    add("--min-cluster-size", type=_parse_count, metavar="N", help="smaller clusters are noise")


def _add_hdbscan_flags(parser: _Parser) -> None:
    add = parser.add_argument_group("clusters").add_argument
    add(
        "--min-cluster-size",
        type=_parse_count,
        default=5,
        metavar="N",
        help="the least size of a cluster, and the default of --min-samples (5)",
    )
    add(
        "--cluster-selection-method",
        choices=SELECTION_METHODS,
        help="select the most stable clusters, or the finest (eom)",
    )
    add(
        "--cluster-selection-epsilon",
        type=_parse_non_negative,
        metavar="EPS",
        help="clusters that separate below this distance are not split; metres on the globe (0)",
    )
    add("--max-cluster-size", type=_parse_count, metavar="N", help="eom selects no larger cluster")
    add("--allow-single-cluster", action="store_true", help="all points may form one cluster")
    add("--scores", action=_StoreOnce, metavar="FILE", help="probabilities and outlier scores")
    add("--plot-tree", action=_StoreOnce, metavar="FILE", help="a plot of the condensed tree")


def _add_eps_flags(parser: _Parser) -> None:
    parser.add_argument(
        "--plot",
        action=_StoreOnce,
        metavar="FILE",
        help="a plot of the evidence for the suggestion",
    )


def _add_duplicates_flags(parser: _Parser) -> None:
    parser.set_defaults(label_column="duplicate_of")
    group = parser.add_argument_group("duplicates (--eps or --eps-m is required)")
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("--eps", type=_parse_positive, help="the greatest distance between duplicates")
    add("--eps-m", type=_parse_positive, metavar="METRES", help="the same on the globe")
    group.add_argument(
        "--priority",
        action=_StoreOnce,
        dest="weight",
        metavar="COLUMN",
        help="numbers or times: the duplicate with the highest is kept (the earliest row)",
    )


def _add_density_flags(parser: _Parser) -> None:
    add = parser.add_argument_group("density").add_argument
    add("--min-samples", type=_parse_count, metavar="N", help="neighbour count of a core (5)")
    add(
        "--weight",
        action=_StoreOnce,
        metavar="COLUMN",
        help="how much each row counts toward --min-samples",
    )


def _add_output_flags(parser: _Parser) -> None:
    add = parser.add_argument_group("output").add_argument
    add(
        "-o",
        "--output",
        action=_StoreOnce,
        metavar="FILE",
        help="the labelled input, in the format of the extension (CSV on standard output)",
    )
    add("--labels-only", action="store_true", help="write the label column alone")
    default_name = parser.get_default("label_column") or Options.label_column
    add("--label-column", metavar="NAME", help=f"the name of the new column ({default_name})")
    add("--replace", action="store_true", help="drop an existing column of that name")


def _add_cluster_output_flags(parser: _Parser) -> None:
    add = parser.add_argument_group("summary and plot").add_argument
    add("--summary", action=_StoreOnce, metavar="FILE", help="a table with one row per cluster")
    add("--shape", choices=SHAPES, help="the geometry of each cluster in --summary (hull)")
    add("--plot", action=_StoreOnce, metavar="FILE", help="an image, or an interactive .html page")
    add(
        "--plot-columns",
        action="append",
        metavar="A,B",
        help="the coordinates on the axes of --plot, or time",
    )
    add("--basemap", action="store_true", help="a street map in the .html page, loaded online")


def _add_point_flags(parser: _Parser) -> None:
    add = parser.add_argument_group("points").add_argument
    add(
        "--columns",
        action="append",
        metavar="A,B",
        help="the coordinates: names, or numbers such as 2-4",
    )
    add("--lat", action=_StoreOnce, metavar="COLUMN", help="latitude in degrees")
    add("--lon", action=_StoreOnce, metavar="COLUMN", help="longitude in degrees")
    add("--group", action="append", metavar="A,B", help="rows that differ here are not neighbours")
    add("--time", action=_StoreOnce, metavar="COLUMN", help="datetimes, dates or numbers")
    add(
        "--eps-time",
        type=_parse_eps_time,
        metavar="DURATION",
        help="the largest time between neighbours: such as 5min, or a number if --time has numbers",
    )
    add(
        "--time-format",
        metavar="FORMAT",
        help="the format of --time, such as '%%d/%%m/%%Y %%H:%%M'",
    )
    add(
        "--boxsize",
        type=_parse_boxsize,
        metavar="L[,L]",
        help="the side of a periodic box, or one for each coordinate with 0 for an open axis",
    )
    add(
        "--where",
        action=_StoreOnce,
        metavar="CONDITION",
        help="an SQL condition that selects the rows to cluster; the others get -1",
    )
    add(
        "--missing",
        choices=MISSING_POLICIES,
        help="how rows with a missing value are handled (raise)",
    )
    add("--metric", metavar="NAME", help="euclidean, manhattan, chebyshev, minkowski, cosine, ...")
    add("--p", type=_parse_positive, help="the power of minkowski")
    add("--metric-params", type=_parse_object, metavar="JSON", help="parameters of the metric")


def _add_execution_flags(parser: _Parser) -> None:
    add = parser.add_argument_group("execution").add_argument
    add("--algorithm", choices=ALGORITHMS, help="changes the speed only (auto)")
    add("--jobs", type=_parse_jobs, metavar="N", help="thread count (all cores)")
    add("-q", "--quiet", action="store_true", help="no run report and no progress bar")


def _add_input_flags(parser: _Parser) -> None:
    parser.add_argument(
        "input",
        metavar="FILE",
        help="a text table (also compressed), a workbook, Parquet, Feather, .npy, GeoPackage, "
        "GeoJSON, Shapefile, LAS, LAZ, PLY, PCD, KITTI .bin or an image; "
        "- is text on standard input",
    )
    add = parser.add_argument_group("text tables (rarely needed)").add_argument
    boolean = argparse.BooleanOptionalAction
    add("--separator", type=_parse_separator, metavar="CHAR", help="one character, tab or space")
    add("--decimal", choices=("point", "comma"), help="the other one then separates thousands")
    add("--header", action=boolean, help="whether the first row holds column names")
    add("--units-row", action=boolean, help="whether the row below the header holds units")
    add("--row-names", action=boolean, help="whether the header omits the first column")
    add("--quotes", action=boolean, help="whether double quotes enclose cells")
    add("--skip-rows", type=_parse_line_count, metavar="N", help="lines above the table")
    add("--encoding", type=_parse_encoding, metavar="NAME", help="such as cp1251 or shift_jis")

    add = parser.add_argument_group("workbooks and GIS files").add_argument
    add("--sheet", action=_StoreOnce, metavar="NAME", help="the sheet, if there are several")
    add("--layer", action=_StoreOnce, metavar="NAME", help="the layer, if there are several")
    add("--crs", help="the coordinate reference system of the input, such as EPSG:27700")

    add = parser.add_argument_group("images").add_argument
    add("--threshold", type=_parse_level, metavar="N", help="lighter pixels are background (235)")
    add("--invert", action="store_true", help="for a light foreground on a dark background")


def _create_converter[T](
    expected: str, convert: Callable[[str], T], is_valid: Callable[[T], object]
) -> Callable[[str], T]:
    """Create an argparse `type` whose error message states what is `expected`."""

    def parse_value(text: str) -> T:
        try:
            if is_valid(value := convert(text)):
                return value
        except ValueError, LookupError:
            pass
        raise argparse.ArgumentTypeError(f"must be {expected}, not {text!r}")

    return parse_value


def _convert_eps_time(text: str) -> str | Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        return text


def _convert_boxsize(text: str) -> float | list[float]:
    return [float(length) for length in text.split(",")] if "," in text else float(text)


_parse_eps_time = _create_converter(
    "a duration such as 90s, 5min, 1h30min or 7d, or a number from 0",
    _convert_eps_time,
    read_time_window,
)
_parse_boxsize = _create_converter(
    "a length, or lengths separated by commas", _convert_boxsize, lambda _: True
)
_parse_positive = _create_converter("a number above 0", float, lambda number: number > 0)
_parse_non_negative = _create_converter("a number from 0", float, lambda number: number >= 0)
_parse_eps = _create_converter(
    "a number above 0, or auto",
    lambda text: AUTO if text.lower() == AUTO else float(text),
    lambda value: not isinstance(value, float) or 0 < value < math.inf,
)
_parse_count = _create_converter("a positive integer", int, lambda number: number >= 1)
_parse_line_count = _create_converter("a non-negative integer", int, lambda number: number >= 0)
_parse_jobs = _create_converter("a non-zero integer", int, bool)
_parse_level = _create_converter("a number from 0 to 255", float, lambda number: 0 <= number <= 255)
_parse_object = _create_converter("a JSON object", json.loads, lambda it: isinstance(it, dict))
_parse_encoding = _create_converter("the name of an encoding", str, "a".encode)
_parse_separator = _create_converter(
    "one ASCII character, tab or space",
    lambda text: _SEPARATOR_NAMES.get(text, text),
    lambda text: len(text) == 1 and text.isascii() and text not in '"\r\n',
)
