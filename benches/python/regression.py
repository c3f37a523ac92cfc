"""Time this installation of gridscan and another, interleaved, and compare their output."""

import argparse
import statistics
import sys
from functools import partial

import numpy as np

from cases import add_case_arguments, select_cases
from tables import format_milliseconds, format_ratio, print_header, print_row
from timing import QUICK, measure_call, start_worker
from workloads import extract_output, limit_gridscan_to_avx2, prepare_gridscan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_arguments(parser, ["small", "low", "middle"])
    parser.add_argument("--baseline-python", required=True, help="has the other installation")
    parser.add_argument("--rounds", type=int, default=2, help="processes for each side and case")


def run_benchmark(arguments: argparse.Namespace) -> None:
    cases, speedups, failures = select_cases(arguments), [], []
    columns = ["baseline, ms", "current, ms", "speedup", "baseline, MB", "current, MB"]
    print_header(["group", "input"], columns)
    with (
        start_worker(arguments.baseline_python, arguments.avx2) as baseline_worker,
        start_worker(avx2=arguments.avx2) as current_worker,
    ):
        workers = baseline_worker, current_worker
        if arguments.avx2:
            for worker in workers:
                worker(limit_gridscan_to_avx2)
        for case in cases:
            workload = case.build_workload()
            job = partial(prepare_gridscan, workload), 300, QUICK, partial(extract_output, workload)
            try:
                timings = [worker(measure_call, *job) for worker in workers * arguments.rounds]
            except RuntimeError:  # the timed process has printed its traceback
                print_row(case.group, case.name, "FAILED")
                failures.append(case.name)
                continue
            baseline, current = (
                min(side, key=lambda timing: timing.seconds)
                for side in (timings[::2], timings[1::2])
            )
            times = map(format_milliseconds, (baseline, current))
            peaks = (f"{timing.peak_bytes / 1e6:.1f}" for timing in (baseline, current))
            print_row(case.group, case.name, *times, format_ratio(baseline, current), *peaks)
            speedups.append(baseline.seconds / current.seconds)
            if not all(
                np.array_equal(array, current.output[key]) for key, array in baseline.output.items()
            ):
                failures.append(case.name)
    if speedups:
        mean = statistics.geometric_mean(speedups)
        print(f"\nSpeedup: minimum {min(speedups):.2f}, geometric mean {mean:.2f}")
    if failures:
        sys.exit(f"a call failed or the outputs differ on: {'; '.join(failures)}")
