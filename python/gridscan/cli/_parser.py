"""The parser of the command line, and the validation of flags against each other."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, NoReturn

from gridscan import __version__
from gridscan.cli._columns import normalize_name
from gridscan.cli._commands import COMMANDS, Command
from gridscan.cli._errors import UsageError
from gridscan.cli._formats import STANDARD_STREAM
from gridscan.cli._options import Options, Section

_ACTION_BY_TYPE: dict[object, Any] = {
    bool: "store_true",
    bool | None: argparse.BooleanOptionalAction,
    Sequence[str]: "append",
}
_UNREPEATABLE_METAVARS = ("FILE", "COLUMN", "CONDITION", "SHEET", "LAYER")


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
    """Parse `argv`, or the process's arguments if it is None. Without any, print the help."""
    arguments = sys.argv[1:] if argv is None else argv
    flags = vars(_create_parser().parse_args(arguments or ["--help"]))
    _validate_combinations(flags)
    if "eps_m" in flags or "lat" in flags:
        flags.update(metric="geo", has_lat_lon=True)
    else:
        flags["has_file_units"] = bool(flags.keys() & {"eps", "columns", "metric", "boxsize"})
    if "eps_m" in flags:
        flags["eps"] = flags["eps_m"]
    # As a path, /dev/stdout would replace a file that the shell opened for appending.
    if flags.get("output") == "/dev/stdout":
        flags["output"] = STANDARD_STREAM
    for name, settings in COMMANDS[flags["command"]].overrides.items():
        if "default" in settings:
            flags.setdefault(name, settings["default"])
    if flags["command"] == "hdbscan":
        flags["min_samples"] = flags["min_samples"] or flags["min_cluster_size"]
    options = Options(**flags)
    if options.command == "nearest":
        _validate_reference_flags(options)
    if "output" not in flags and len(options.output_paths) > 1 and sys.stdout.isatty():
        return replace(options, omits_table=True)
    return options


def _validate_combinations(flags: dict[str, Any]) -> None:
    """Raise `UsageError` if one of the given `flags` lacks or contradicts another."""
    for first, second in ("lat", "lon"), ("time", "eps_time"):
        if (first in flags) != (second in flags):
            raise UsageError(
                f"{_format_flag(first)} and {_format_flag(second)} must be given together"
            )
    for name, required in ("shape", "summary"), ("plot_columns", "plot"):
        if name in flags and required not in flags:
            raise UsageError(f"{_format_flag(name)} requires {_format_flag(required)}")
    has_other_coordinates = "columns" in flags or "metric" in flags
    if "lat" in flags and has_other_coordinates:
        raise UsageError("--lat and --lon cannot be combined with --columns or --metric")
    if "lat" in flags and "eps" in flags:
        raise UsageError("--lat and --lon require --eps-m, in metres, instead of --eps")
    if "eps_m" in flags and has_other_coordinates:
        raise UsageError("--eps-m requires --lat and --lon; for other coordinates use --eps")
    if "boxsize" in flags and ("lat" in flags or "eps_m" in flags):
        raise UsageError("--boxsize cannot be combined with --lat, --lon or --eps-m")
    parses_times = "priority" in flags or "where" in flags or isinstance(flags.get("eps_time"), str)
    if "time_format" in flags and not parses_times:
        raise UsageError(
            "--time-format requires --where, or --time and --eps-time with a unit, such as 5min"
        )


def _validate_reference_flags(options: Options) -> None:
    if not options.reference:
        raise UsageError("--reference must name a file")
    if options.input == options.reference == STANDARD_STREAM:
        raise UsageError("the input and --reference cannot both be standard input")
    if normalize_name(options.label_column) == normalize_name(options.distance_column):
        raise UsageError("--label-column and --distance-column must differ")


def _create_parser() -> _Parser:
    parser = _Parser(
        prog="gridscan",
        description="Exact DBSCAN and HDBSCAN on a table, a GIS layer, a point cloud or an image.",
        examples="".join(command.examples for command in COMMANDS.values()),
    )
    parser.add_argument("--version", action="version", version=f"gridscan {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            prog=f"gridscan {name}",
            usage="%(prog)s FILE [options]",
            help=command.description,
            description=command.description,
            examples=command.examples,
        )
        _add_arguments(subparser, command)
    return parser


def _add_arguments(parser: _Parser, command: Command) -> None:
    parser.add_argument(
        "input",
        metavar="FILE",
        help="a text table (also compressed), a workbook, Parquet, Feather, .npy, GeoPackage, "
        "GeoJSON, Shapefile, FlatGeobuf, GPX, KML, "
        "LAS, LAZ, PLY, PCD, KITTI .bin or an image; "
        "- is text on standard input",
    )
    groups: dict[Section, Any] = {
        section: parser.add_argument_group(section.value)
        for section in Section
        if section in command.sections
    }
    if radius_group := groups.get(Section.RADIUS):
        is_required = command.requires_radius
        radius_group.title += " (--eps or --eps-m is required)" if is_required else ""
        groups[Section.RADIUS] = radius_group.add_mutually_exclusive_group(required=is_required)
    for flag in fields(Options):
        settings = {**flag.metadata, **command.overrides.get(flag.name, {})}
        if (section := settings.pop("section", None)) not in groups:
            continue
        default = settings.pop("default", flag.default)
        if default not in (None, (), "") and default is not False and section is not Section.RADIUS:
            settings["help"] += f" ({default})"
        is_unrepeatable = settings.get("metavar") in _UNREPEATABLE_METAVARS
        settings.setdefault(
            "action", _StoreOnce if is_unrepeatable else _ACTION_BY_TYPE.get(flag.type)
        )
        settings.pop("is_output", None)
        names = filter(None, (settings.pop("alias", None), _format_flag(flag.name)))
        groups[section].add_argument(*names, **settings)


def _format_flag(field_name: str) -> str:
    return f"--{field_name.replace('_', '-')}"
