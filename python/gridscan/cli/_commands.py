"""The commands. Each calls the API on the points of a `Run`, and writes the result."""

import gridscan
from gridscan._eps import NEARBY_FACTORS
from gridscan._text import format_count
from gridscan.cli._api_errors import translate_api_errors
from gridscan.cli._duplicates import run_duplicates
from gridscan.cli._formats import STANDARD_STREAM
from gridscan.cli._hdbscan import run_hdbscan
from gridscan.cli._options import AUTO, Options
from gridscan.cli._plots import resolve_plot_columns, write_cluster_plot
from gridscan.cli._run import Run, open_run


def run_cluster(options: Options) -> None:
    """Cluster the input, and write its labels, summary and plot."""
    with open_run(options, writes_labels=True) as run:
        plot_columns = resolve_plot_columns(run)
        X, arguments = run.get_coordinates(), run.get_api_arguments()
        with translate_api_errors():
            eps = gridscan.suggest_eps(X, **arguments) if options.eps == AUTO else options.eps
            result = gridscan.cluster(
                X,
                eps,
                border=options.border,
                min_cluster_size=options.min_cluster_size,
                progress=run.shows_progress,
                **arguments,
            )
            if options.summary:
                run.write_summary(options.summary, result)
            if options.plot:
                write_cluster_plot(run, options.plot, result, plot_columns)
        run.write_labelled(result)
    run.print_report(_format_result(run, eps, result))


def run_eps(options: Options) -> None:
    """Print a suggested eps."""
    with open_run(options, writes_labels=False) as run:
        X, arguments = run.get_coordinates(), run.get_api_arguments()
        with translate_api_errors():
            eps = gridscan.suggest_eps(X, **arguments)
            outcomes = [
                _format_outcome(run, factor, eps, gridscan.cluster(X, eps * factor, **arguments))
                for factor in (() if options.quiet else NEARBY_FACTORS)
            ]
            if options.plot:
                run.write_plot(options.plot, lambda ax: gridscan.plot_eps(X, ax=ax, **arguments))
        with run.files.open(STANDARD_STREAM) as file:
            file.write(f"{eps}\n".encode())
    flag = "--eps-m" if run.options.has_lat_lon else "--eps"
    run.print_report(*outcomes, f"Try {flag} {eps} --min-samples {options.min_samples}.")


COMMANDS = {
    "cluster": run_cluster,
    "hdbscan": run_hdbscan,
    "eps": run_eps,
    "duplicates": run_duplicates,
}


def _format_outcome(run: Run, factor: float, suggestion: float, result: gridscan.Clustering) -> str:
    return (
        f"At {factor:.2f} x the suggestion, eps {factor * suggestion:#.4g}: "
        f"{format_count(result.n_clusters, 'cluster')}, {run.format_noise(result.labels)}."
    )


def _format_result(run: Run, eps: float, result: gridscan.Clustering) -> str:
    options, row_count = run.options, len(result)
    setting = run.format_eps(eps) + " (suggested)" * (options.eps == AUTO)
    setting += "" if options.eps_time is None else f", eps-time {options.eps_time}"
    return (
        f"{format_count(result.n_clusters, 'cluster')} of {format_count(row_count, 'point')} "
        f"at {setting}, min-samples {options.min_samples}: "
        f"{format_count(int(result.is_core.sum()), 'core')}, "
        f"{run.format_noise(result.labels)}."
    )
