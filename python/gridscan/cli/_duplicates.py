"""The command `duplicates`."""

import numpy as np

import gridscan
from gridscan._text import format_count
from gridscan.cli._api_errors import translate_api_errors
from gridscan.cli._flag_values import AUTO
from gridscan.cli._options import Options
from gridscan.cli._run import open_run


def run_duplicates(options: Options) -> None:
    """Write the input with the index of the kept row that each row duplicates."""
    assert options.eps != AUTO
    with open_run(options, writes_labels=True) as run:
        arguments = run.get_api_arguments()
        del arguments["min_samples"], arguments["sample_weight"]
        with translate_api_errors():
            duplicates = gridscan.find_duplicates(
                run.get_coordinates(),
                options.eps,
                priority=run.points.priorities,
                progress=run.progress,
                **arguments,
            )
        run.progress_bar.start_stage("writing")
        # The API marks a kept row with its own index. The output has no index, so it uses -1.
        run.write_labelled(np.where(duplicates.keep, -1, duplicates.duplicate_of))
    row_count, kept_count = len(duplicates.keep), int(np.count_nonzero(duplicates.keep))
    setting = run.format_eps(options.eps)
    run.print_report(
        f"{format_count(row_count - kept_count, 'duplicate')} among "
        f"{format_count(row_count, 'point')} at {setting}: {kept_count:,} kept."
    )
