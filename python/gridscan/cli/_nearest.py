"""The command `nearest`."""

import math
from contextlib import ExitStack

import numpy as np

import gridscan
from gridscan._text import format_count
from gridscan.cli import _formats
from gridscan.cli._api_errors import translate_api_errors
from gridscan.cli._flag_values import AUTO
from gridscan.cli._formats import Format
from gridscan.cli._options import Options
from gridscan.cli._reference import align_coordinates, align_groups, read_reference
from gridscan.cli._run import Run, open_run


def run_nearest(options: Options) -> None:
    """Write the input with the index of each row's nearest reference row, and their distance."""
    assert options.eps != AUTO
    with open_run(options, writes_labels=True) as run, ExitStack() as cleanup:
        run.progress_bar.start_stage("reference")
        reference = read_reference(run, cleanup)
        run.progress_bar.start_stage("searching")
        nearest = _find_nearest(run, reference, options.eps)
        run.progress_bar.start_stage("writing")
        is_matched = nearest.index >= 0
        unmatched_distance = math.inf if _supports_infinity(options.output) else math.nan
        run.write_labelled(
            nearest.index, np.where(is_matched, nearest.distance, unmatched_distance)
        )
    limit = f" at {run.format_eps(options.eps)}" if options.eps < math.inf else ""
    unit = " Distances are in metres." if run.options.metric.lower() == "geo" else ""
    run.print_report(
        f"{np.count_nonzero(is_matched):,} of {format_count(len(is_matched), 'point')} "
        f"matched in the reference{limit}.{unit}"
    )


def _find_nearest(run: Run, reference: Run, eps: float) -> gridscan.Nearest:
    arguments = run.get_api_arguments()
    del arguments["min_samples"], arguments["sample_weight"]
    arguments["groups"], arguments["reference_groups"] = align_groups(run, reference)
    if reference.reader.excluded_rows is not None:
        arguments["missing"] = "noise"
    with translate_api_errors():
        return gridscan.find_nearest(
            run.get_coordinates(),
            align_coordinates(run, reference),
            eps,
            reference_time=reference.points.times,
            progress=run.progress,
            **arguments,
        )


def _supports_infinity(path: str) -> bool:
    """Whether the output can hold infinity as a number. The other formats write NaN as null."""
    output_format = _formats.get_output_format(path)
    return not (output_format.value.is_gis or output_format is Format.WORKBOOK)
