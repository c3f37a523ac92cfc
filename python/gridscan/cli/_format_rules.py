"""The flags and outputs that each format allows."""

from collections import defaultdict

from gridscan.cli import _formats
from gridscan.cli._errors import UsageError
from gridscan.cli._formats import Format
from gridscan.cli._options import Options

_PER_FILE_FLAGS = ("sheet", "layer")  # the other format-specific flags also apply to `--reference`


def validate_formats(options: Options) -> None:
    """Reject flags and outputs that do not apply to the input format, before reading it."""
    input_format = _formats.detect_input_format(options.input)
    _validate_flags(options, input_format)
    is_html_plot = options.plot and _formats.get_plot_format(options.plot) == "html"
    if is_html_plot and options.command == "eps":
        raise UsageError("the plot of eps is an image: end --plot in .png, .svg or .pdf")
    if options.basemap and not is_html_plot:
        raise UsageError("--basemap requires --plot with an .html file")
    output_format = _formats.get_output_format(options.output)
    if output_format is Format.IMAGE and options.command in ("duplicates", "nearest"):
        raise UsageError(
            f"{options.command} writes a column, not an image: end -o in .csv or .parquet"
        )
    if output_format is Format.IMAGE and input_format is not output_format:
        raise UsageError("-o writes an image only when the input is an image: use --plot")
    if output_format is Format.LAS and input_format is not output_format:
        raise UsageError("-o writes LAS or LAZ only when the input is LAS or LAZ")
    if options.labels_only and (
        not output_format.value.is_table or _formats.requires_geometry(options.output)
    ):
        raise UsageError("--labels-only writes a table: end -o in .csv, .parquet or .npy")
    if options.summary and not _formats.get_output_format(options.summary).value.is_table:
        raise UsageError("--summary is a table: end its name in .csv, .parquet or .gpkg")
    if options.scores and (
        not _formats.get_output_format(options.scores).value.is_table
        or _formats.requires_geometry(options.scores)
    ):
        raise UsageError("--scores is a table: end its name in .csv, .parquet or .npy")
    if options.plot_tree and _formats.get_plot_format(options.plot_tree) == "html":
        raise UsageError("--plot-tree is an image: end its name in .png, .svg or .pdf")
    for path in filter(None, (options.output, options.summary, options.scores)):
        if _formats.get_output_format(path) is Format.WORKBOOK:
            from gridscan.cli.writers.workbook import validate_replaceable

            validate_replaceable(path)


def _validate_flags(options: Options, input_format: Format) -> None:
    """Raise `UsageError` for a format-specific flag that applies to no file that is read."""
    formats_by_flag = defaultdict(list)
    for file_format in Format:
        for flag in file_format.value.flags.split():
            formats_by_flag[flag].append(file_format)
    formats_by_flag |= {f"reference_{flag}": formats_by_flag[flag] for flag in _PER_FILE_FLAGS}
    reference_format = options.reference and _formats.detect_input_format(options.reference)
    for flag, formats in formats_by_flag.items():
        applies_to_input = input_format in formats and not flag.startswith("reference_")
        applies_to_reference = reference_format in formats and flag not in _PER_FILE_FLAGS
        if not (applies_to_input or applies_to_reference) and getattr(options, flag) is not None:
            *others, last = (file_format.name.lower() for file_format in formats)
            names = f"{', '.join(others)} and {last}" if others else last
            raise UsageError(f"--{flag.replace('_', '-')} is for {names} files only")
