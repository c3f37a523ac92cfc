"""Time gridscan and the fastest baseline on each case, and verify gridscan's output."""

import argparse
import json
import statistics
import sys
from functools import partial
from pathlib import Path
from typing import Any

import baselines
from cases import CASES, OPT_IN_GROUPS, add_case_arguments, select_cases
from tables import format_milliseconds, format_ratio, print_header, print_row
from timing import FULL, QUICK, Repeats, Timing, Worker, call_in_child, measure_call, start_worker
from verification import verify_output_cached
from workloads import Case, Workload, extract_output, limit_gridscan_to_avx2, prepare_gridscan

WARM_UP_SECONDS = 0.1  # a first run may take this much longer than later ones
WORST_CASE_COUNT, SMALL_ROW_COUNT = 10, 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_arguments(parser, [group for group in CASES if group not in OPT_IN_GROUPS])
    add = parser.add_argument
    add("--baseline-python", default=sys.executable, help="has the group bench-baselines installed")
    add("--all-baselines", action="store_true", help="include those that are never the fastest")
    add("--quick", action="store_true", help="2 runs in place of 5, and 1 for a call of seconds")
    add("--threads", action="store_true", help="add two threads' speedup and serial fraction")
    add("--no-verify", action="store_true", help="do not check gridscan's output")
    add("--max-ratio", type=float, help="stop a baseline at this ratio, and report a lower bound")
    add("--json", type=Path, help="save the results, for the subcommand chart")
    add("--resume", action="store_true", help="keep the results in --json, and skip their cases")


def measure_baselines(
    worker: Worker, workload: Workload, max_seconds: float, arguments: argparse.Namespace
) -> dict[str, Timing]:
    """Omit each baseline whose first run exceeds `max_seconds`, or 1.5 times the fastest so far."""
    timings: dict[str, Timing] = {}
    # The selection depends on the packages that the worker has.
    selected = worker(baselines.select_baselines, workload, arguments.all_baselines)
    for name, baseline in selected.items():
        limit = min([max_seconds, *(1.5 * timing.seconds for timing in timings.values())])
        job = partial(baseline, workload), limit + WARM_UP_SECONDS, get_repeats(arguments)
        worker(baselines.preload_package, name)
        if timing := worker(measure_call, *job):
            timings[name] = timing
    return timings


def get_repeats(arguments: argparse.Namespace) -> Repeats:
    return QUICK if arguments.quick else FULL


def compare_case(
    case: Case, worker: Worker, baseline_worker: Worker, arguments: argparse.Namespace
) -> dict[str, Any]:
    def measure_gridscan(workload: Workload, prepare: Any = None, **options: Any) -> Timing:
        prepare = prepare or (case.frontend.prepare_gridscan if case.frontend else prepare_gridscan)
        job = partial(prepare, workload._replace(equivalent=None)), 300, get_repeats(arguments)
        if (timing := worker(measure_call, *job, **options)) is None:
            raise RuntimeError("gridscan timed out or ran out of memory")
        return timing

    workload = case.build_workload()
    equivalent = workload.equivalent or workload
    # No reference scales to the densest random cases.
    if arguments.no_verify or case.group == "random":
        timing = measure_gridscan(workload)
    else:
        timing = measure_gridscan(workload, extract_output=partial(extract_output, workload))
        baseline_worker(call_in_child, verify_output_cached, equivalent, timing.output)
    conversion_seconds = 0.0
    if case.frontend and case.frontend.needs_conversion(workload):
        conversion_seconds = measure_gridscan(workload, case.frontend.prepare_conversion).seconds
    max_seconds = arguments.max_ratio * timing.seconds if arguments.max_ratio else 300
    timings = measure_baselines(baseline_worker, equivalent, max_seconds, arguments)
    seconds = {name: timings[name].seconds + conversion_seconds for name in timings}
    if not (seconds or arguments.max_ratio):
        raise RuntimeError("every baseline timed out or ran out of memory")
    fastest = min(seconds, key=seconds.__getitem__, default="stopped")
    baseline = timing._replace(seconds=seconds.get(fastest, max_seconds))
    bound = "" if seconds else "> "
    cells = [
        format_milliseconds(timing),
        f"{bound}{format_milliseconds(baseline)} ({fastest})",
        bound + format_ratio(baseline, timing),
        f"{timing.peak_bytes / workload.X.shape[0]:,.0f}",
    ]
    if arguments.threads:
        serial, parallel = (measure_gridscan(workload.add_options(n_jobs=n)) for n in (1, 2))
        serial_fraction = 2 * parallel.seconds / parallel.cpu_seconds - 1
        cells += [format_ratio(serial, parallel), f"{serial_fraction:.0%}"]
    print_row(case.group, case.name, *cells)
    return {
        "group": case.group,
        "name": case.name,
        "row_count": workload.X.shape[0],
        "ratio": baseline.seconds / timing.seconds,
        "seconds": timing.seconds,
        "peak_bytes": timing.peak_bytes,
        "baseline_seconds": seconds,  # empty if the ratio is a lower bound
        "cells": cells,
    }


def print_summary(results: list[dict[str, Any]], columns: list[str]) -> None:
    print_header(["group"], ["cases", "minimum ratio", "geometric mean"])
    for group in dict.fromkeys(result["group"] for result in results):
        members = [result for result in results if result["group"] == group]
        ratios = [result["ratio"] for result in members]
        bound = "" if all(result["baseline_seconds"] for result in members) else "> "
        mean = statistics.geometric_mean(ratios)
        print_row(group, len(ratios), f"{min(ratios):.1f}", f"{bound}{mean:.1f}")
    ranked = sorted(results, key=lambda result: result["ratio"])
    for title, is_small in ((f"from {SMALL_ROW_COUNT:,} rows", False), ("on fewer rows", True)):
        members = [
            result for result in ranked if (result["row_count"] < SMALL_ROW_COUNT) == is_small
        ]
        if len(members) > WORST_CASE_COUNT:
            print_header(["group", f"the worst inputs {title}"], columns)
            for result in members[:WORST_CASE_COUNT]:
                print_row(result["group"], result["name"], *result["cells"])


def run_benchmark(arguments: argparse.Namespace) -> None:
    cases, results, failure_count = select_cases(arguments), [], 0
    if arguments.resume and not arguments.json:
        sys.exit("--resume needs --json")
    if arguments.resume and arguments.json.exists():
        results = json.loads(arguments.json.read_text())["results"]
        finished = {(result["group"], result["name"]) for result in results}
        cases = [case for case in cases if (case.group, case.name) not in finished]
    columns = ["gridscan, ms", "fastest baseline, ms", "ratio", "bytes a row"]
    columns += ["two threads", "serial"] * arguments.threads
    with (
        start_worker(avx2=arguments.avx2) as worker,
        start_worker(arguments.baseline_python, arguments.avx2) as baseline_worker,
    ):
        if arguments.avx2:
            worker(limit_gridscan_to_avx2)
        environment = baseline_worker(baselines.describe_environment)
        print(f"Seed {arguments.seed}. Baselines: {environment}.")
        print_header(["group", "input"], columns)
        for case in cases:
            try:
                results.append(compare_case(case, worker, baseline_worker, arguments))
            except RuntimeError as error:
                print(error, file=sys.stderr)
                print_row(case.group, case.name, "FAILED")
                failure_count += 1
            if arguments.json:  # after each case, so that an interrupted run can resume
                report = {"seed": arguments.seed, "environment": environment, "results": results}
                arguments.json.write_text(json.dumps(report, indent=2))
    print_summary(results, columns)
    if failure_count:
        sys.exit(f"{failure_count} of {len(cases)} cases failed")
