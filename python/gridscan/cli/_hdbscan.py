"""The command `hdbscan`."""

from typing import Any

import gridscan
from gridscan._text import format_count
from gridscan.cli._api_errors import translate_api_errors
from gridscan.cli._options import Options
from gridscan.cli._plots import resolve_plot_columns, write_cluster_plot
from gridscan.cli._run import open_run


def run_hdbscan(options: Options) -> None:
    """Cluster the input with HDBSCAN, and write its labels, scores, summary and plots."""
    selection: dict[str, Any] = {
        "min_cluster_size": options.min_cluster_size,
        "cluster_selection_method": options.cluster_selection_method,
        "cluster_selection_epsilon": options.cluster_selection_epsilon,
        "max_cluster_size": options.max_cluster_size,
        "allow_single_cluster": options.allow_single_cluster,
    }
    with open_run(options, writes_labels=True) as run:
        plot_columns = resolve_plot_columns(run)
        with translate_api_errors():
            hierarchy = gridscan.build_hierarchy(
                run.get_coordinates(),
                copy=False,
                progress=run.progress,
                **run.get_api_arguments(),
            )
            result = hierarchy.extract_hdbscan(**selection)
            run.progress_bar.start_stage("writing")
            if options.summary:
                run.write_summary(options.summary, result)
            if options.plot:
                write_cluster_plot(run, options.plot, result, plot_columns)
            if options.plot_tree:
                run.write_plot(options.plot_tree, lambda ax: hierarchy.plot(ax=ax, **selection))
        if options.scores:
            run.write_columns(
                options.scores,
                ["cluster", "probability", "outlier_score"],
                [result.labels, result.probabilities, result.outlier_scores],
            )
        run.write_labelled(result.labels, clustering=result)
    row_count = len(result)
    run.print_report(
        f"{format_count(result.n_clusters, 'cluster')} of {format_count(row_count, 'point')} at "
        f"min-cluster-size {options.min_cluster_size}, min-samples {options.min_samples}: "
        f"{run.format_shares(result.labels)}"
    )
