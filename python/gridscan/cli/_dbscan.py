"""The commands `cluster` and `eps`."""

import decimal

import gridscan
from gridscan._eps import NEARBY_FACTORS
from gridscan._text import format_count
from gridscan.cli._api_errors import translate_api_errors
from gridscan.cli._errors import format_number
from gridscan.cli._flag_values import AUTO
from gridscan.cli._formats import STANDARD_STREAM
from gridscan.cli._options import Options
from gridscan.cli._plots import resolve_plot_columns, write_cluster_plot
from gridscan.cli._run import Run, open_run

_SUGGESTION_DIGITS = 4  # significant digits


def run_cluster(options: Options) -> None:
    """Cluster the input, and write its labels, summary and plot."""
    with open_run(options, writes_labels=True) as run:
        plot_columns = resolve_plot_columns(run)
        X, arguments = run.get_coordinates(), run.get_api_arguments()
        with translate_api_errors():
            eps = (
                _round_up(gridscan.suggest_eps(X, **arguments))
                if options.eps == AUTO
                else options.eps
            )
            result = gridscan.cluster(
                X,
                eps,
                border=options.border,
                min_cluster_size=options.min_cluster_size,
                copy=False,
                progress=run.progress,
                **arguments,
            )
            run.progress_bar.start_stage("writing")
            if options.summary:
                run.write_summary(options.summary, result)
            if options.plot:
                write_cluster_plot(run, options.plot, result, plot_columns)
        run.write_labelled(result.labels, clustering=result)
    run.print_report(_format_result(run, eps, result))


def run_eps(options: Options) -> None:
    """Print a suggested eps."""
    with open_run(options, writes_labels=False) as run:
        X, arguments = run.get_coordinates(), run.get_api_arguments()
        with translate_api_errors():
            eps = _round_up(gridscan.suggest_eps(X, **arguments))
            outcomes = []
            for index, factor in enumerate(() if options.quiet else NEARBY_FACTORS, 1):
                run.progress_bar.update_stage(index / (len(NEARBY_FACTORS) + 1))
                trial_eps = float(f"{eps * factor:.{_SUGGESTION_DIGITS}g}")
                result = gridscan.cluster(X, trial_eps, copy=False, **arguments)
                outcomes.append(
                    f"At {factor:.2f} x the suggestion, {run.format_eps(trial_eps)}: "
                    f"{format_count(result.n_clusters, 'cluster')}, "
                    f"{run.format_shares(result.labels)}"
                )
            run.progress_bar.start_stage("writing")
            if options.plot:
                run.write_plot(options.plot, lambda ax: gridscan.plot_eps(X, ax=ax, **arguments))
        run.progress_bar.close(is_complete=True)
        with run.files.open(STANDARD_STREAM) as file:
            file.write(f"{format_number(eps)}\n".encode())
    flag = "--eps-m" if run.options.has_lat_lon else "--eps"
    run.print_report(
        *outcomes, f"Try {flag} {format_number(eps)} --min-samples {options.min_samples}."
    )


def _round_up(eps: float) -> float:
    """Shorten a suggestion. Rounding down could separate points that are exactly `eps` apart."""
    return float(
        decimal.Context(_SUGGESTION_DIGITS, decimal.ROUND_CEILING).create_decimal(str(eps))
    )


def _format_result(run: Run, eps: float, result: gridscan.Clustering) -> str:
    options, row_count = run.options, len(result)
    setting = run.format_eps(eps) + (" (suggested)" if options.eps == AUTO else "")
    setting += "" if options.eps_time is None else f", eps-time {options.eps_time}"
    return (
        f"{format_count(result.n_clusters, 'cluster')} of {format_count(row_count, 'point')} "
        f"at {setting}, min-samples {options.min_samples}: "
        f"{format_count(int(result.is_core.sum()), 'core')}, "
        f"{run.format_shares(result.labels)}"
    )
