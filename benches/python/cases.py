"""The benchmark cases, and their selection on the command line."""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import generators
from embeddings import CORPORA, get_cache_path
from generators import DISK_CACHE, MILLION
from metric_cases import list_metric_cases
from random_cases import list_random_cases
from workloads import Case, Workload

OPT_IN_GROUPS = ("wide-extra", "duplicates-million", "metrics", "random")
COSINE = {"metric": "cosine"}

# An input is the name of a real data set, or the name of a generator or of a corpus of embeddings,
# a row count and a column count.
type Input = str | tuple[str, int, int]
DOCSTRINGS_384, DOCSTRINGS_768 = ("docstrings", 20_000, 384), ("docstrings", 8000, 768)
GLOSSES_384, GLOSSES_768 = ("glosses", 20_000, 384), ("glosses", 8000, 768)
ALL_DOCSTRINGS, ALL_GLOSSES = ("docstrings", 100_000, 384), ("glosses", 100_000, 384)

# By group: the input, eps, min_samples and options. For "uniform", eps is a neighbor count.
# The option "query_rows" is the number of random rows that are searched for among the others.
# Groups named "held-out" check the tuning, so never tune to them.
CASES: dict[str, list[tuple[Input, float, int, dict[str, Any]]]] = {
    "small": [
        (("blobs", 100, 2), 1.5, 5, {}),
        (("blobs", 1000, 2), 0.8, 5, {}),
        (("blobs", 20_000, 2), 0.3, 10, {}),
    ],
    "low": [
        (("blobs", MILLION, 2), 0.1, 10, {}),
        (("blobs", MILLION, 2), 1, 100, {}),
        (("uniform", MILLION, 2), 5, 5, {}),
        (("uniform", MILLION, 3), 4, 5, {}),
        (("blobs", MILLION, 3), 0.3, 10, {}),
        (("spreader", MILLION, 3), 200, 10, {}),
        ("geonames", 20, 10, {}),
        ("room", 0.1, 10, {}),
        ("autzen", 5, 10, {}),
        ("linn", 3, 10, {}),
        ("coffee", 2, 20, {}),
    ],
    "middle": [
        (("spreader", MILLION, 5), 400, 100, {}),
        (("spreader", MILLION, 7), 400, 10, {}),
        (("uniform", 200_000, 5), 5, 5, {}),
        (("blobs", 100_000, 8), 1.6, 10, {}),
        (("blobs", 50_000, 16), 3.4, 10, {}),
        ("shuttle", 4.5, 10, {}),
        ("diamonds", 4, 10, {}),
    ],
    "wide": [
        (("blobs", 20_000, 128), 14, 10, {}),
        ("mnist", 1400, 5, {}),
        *(("sentences", eps, m, COSINE) for eps, m in [(0.1, 3), (0.25, 3), (0.35, 5), (0.5, 15)]),
        (("noise", 20_000, 384), 0.25, 3, COSINE),
        (("noise", 40_000, 64), 7, 5, {}),
        *((DOCSTRINGS_384, eps, m, COSINE) for eps, m in [(0.1, 3), (0.25, 3), (0.45, 10)]),
        *((DOCSTRINGS_768, eps, m, COSINE) for eps, m in [(0.15, 3), (0.4, 5)]),
    ],
    "wide-held-out": [
        *((GLOSSES_384, eps, m, COSINE) for eps, m in [(0.15, 2), (0.3, 3), (0.42, 5), (0.55, 10)]),
        *((GLOSSES_768, eps, m, COSINE) for eps, m in [(0.2, 2), (0.48, 5)]),
    ],
    "wide-k-distances": [
        ("sentences", 0, 5, COSINE),
        ("mnist", 0, 10, {}),
        *((source, 0, 5, COSINE) for source in (DOCSTRINGS_384, DOCSTRINGS_768)),
    ],
    "wide-k-distances-held-out": [(source, 0, 10, COSINE) for source in (GLOSSES_384, GLOSSES_768)],
    "nearest": [
        *((ALL_DOCSTRINGS, eps, 0, COSINE | {"query_rows": 5000}) for eps in (0.1, math.inf)),
        (DOCSTRINGS_384, 0.25, 0, COSINE | {"query_rows": 10_000}),
        (DOCSTRINGS_768, math.inf, 0, COSINE | {"query_rows": 3000}),
        ("mnist", math.inf, 0, {"query_rows": 2000}),
        (("embeddings", 50_000, 128), math.inf, 0, {"query_rows": 10_000}),
    ],
    "nearest-held-out": [
        *((ALL_GLOSSES, eps, 0, COSINE | {"query_rows": 4000}) for eps in (0.2, math.inf)),
        (GLOSSES_384, 0.35, 0, COSINE | {"query_rows": 8000}),
        (GLOSSES_768, math.inf, 0, COSINE | {"query_rows": 4000}),
    ],
    "hdbscan-small": [(("blobs", row_count, 2), 0, 10, {}) for row_count in (200, 2000)],
    "hdbscan-low": [
        (source, 0, 10, {})
        for source in [("blobs", MILLION, 2), ("blobs", MILLION, 3), "geonames", "autzen", "linn"]
    ],
    "hdbscan-middle": [
        *((("blobs", *shape), 0, 10, {}) for shape in [(200_000, 5), (100_000, 8), (50_000, 16)]),
        *((source, 0, 10, {}) for source in ("shuttle", "diamonds")),
    ],
    "hdbscan-wide": [
        *((source, 0, 10, COSINE) for source in ("sentences", DOCSTRINGS_384, DOCSTRINGS_768)),
        (("separated", 20_000, 512), 0, 10, {}),
    ],
    "hdbscan-wide-held-out": [(source, 0, 5, COSINE) for source in (GLOSSES_384, GLOSSES_768)],
    "compat": [(("blobs", 100_000, 5), 0, 15, {})],
    "time": [(("blobs", MILLION, 2), 0.15, 10, {"eps_time": 1})],
    "periodic": [
        (("blobs", MILLION, 3), 0.15, 5, {"boxsize": 100}),
        (("uniform", MILLION, 3), 4, 5, {"boxsize": 1}),
    ],
    "duplicates": [(("blobs", MILLION, 3), 0.1, 0, {}), ("sentences", 0.1, 0, COSINE)],
    "duplicates-wide": [(ALL_DOCSTRINGS, 0.1, 0, COSINE)],
    "duplicates-wide-held-out": [(ALL_GLOSSES, 0.1, 0, COSINE)],
    "duplicates-million": [(("embeddings", MILLION, 384), 0.1, 0, COSINE)],
    "wide-extra": [
        *((("embeddings", 20_000, width), 0.25, 5, COSINE) for width in (64, 256, 768, 1536)),
        *((("embeddings", size, 384), 0.25, 5, COSINE) for size in (5000, 50_000, 200_000)),
        *((("embeddings", 20_000, 384), eps, 5, COSINE) for eps in (0.02, 0.1, 0.5, 0.8)),
        *((("noise", 10_000, d), eps, 5, {}) for d, eps in [(96, 11), (512, 29), (1536, 52.4)]),
        (("noise", 200_000, 64), 7, 5, {}),
        (("blobs", 5000, 1024), 43.5, 10, {}),
        (("blobs", 100_000, 64), 8.8, 10, {}),
    ],
}
TASK_BY_GROUP_PREFIX = {
    "wide-k-distances": "k_distances",
    "nearest": "find_nearest",
    "duplicates": "find_duplicates",
    "hdbscan": "cluster_hdbscan",
    "compat": "compat_hdbscan",
    "": "cluster",
}


def _get_corpus_name(source: Input) -> str | None:
    name = None if isinstance(source, str) else f"{source[0]}-{source[2]}"
    return name if name in CORPORA else None


def _is_available(arguments: argparse.Namespace, source: Input) -> bool:
    if corpus_name := _get_corpus_name(source):
        return get_cache_path(corpus_name).exists()
    return bool(arguments.data) or not isinstance(source, str)


def _create_case(
    arguments: argparse.Namespace,
    group: str,
    source: Input,
    eps: float,
    min_samples: int,
    options: dict[str, Any],
) -> Case:
    def build_workload() -> Workload:
        if isinstance(source, str):
            X = generators.load_points(arguments.data, source)
            X = generators.convert_to_xyz(X) if source == "geonames" else X
        elif corpus_name := _get_corpus_name(source):
            X = generators.load_embeddings(corpus_name, source[1], arguments.seed)
        else:
            generate: Callable[..., Any] = getattr(generators, f"make_{source[0]}")
            X = DISK_CACHE.cache(generate)(*source[1:], arguments.seed)
        X = X % options["boxsize"] if "boxsize" in options else X
        workload = Workload(X, eps, min_samples, dict(options), task)
        if query_rows := workload.options.pop("query_rows", None):
            X = X[np.random.default_rng(arguments.seed).permutation(len(X))]
            return workload._replace(X=X[:query_rows]).add_options(reference=X[query_rows:])
        if "eps_time" in options:
            rng = np.random.default_rng([arguments.seed, 1])
            return workload.add_options(time=rng.uniform(0, 100, len(X)))
        return workload

    task = next(task for prefix, task in TASK_BY_GROUP_PREFIX.items() if group.startswith(prefix))
    name = source
    if not isinstance(source, str):
        kind, row_count, column_count = source
        name = f"{kind} {column_count}-D, {row_count:,}".replace(",000,000", "M")
        if kind == "uniform":
            eps = generators.compute_uniform_eps(row_count, column_count, eps)
    if "query_rows" in options:
        name = f"{options['query_rows']:,} of {name}"
    parameters = f"{options.get('metric', 'eps')} {eps:.4g}" if eps else options.get("metric")
    return Case(group, f"{name}, {parameters}" if parameters else str(name), build_workload)


def _list_cases(arguments: argparse.Namespace) -> Iterator[Case]:
    for group, rows in CASES.items():
        for row in rows:
            if _is_available(arguments, row[0]):
                yield _create_case(arguments, group, *row)
    yield from list_metric_cases(arguments.seed)
    yield from list_random_cases(arguments.seed)


def add_case_arguments(parser: argparse.ArgumentParser, default_groups: list[str]) -> None:
    parser.add_argument(
        "patterns",
        nargs="*",
        default=default_groups,
        help=f"GROUP, GROUP:TEXT, or TEXT in a group or name (default: {default_groups}). "
        f"TEXT alone selects nothing from {OPT_IN_GROUPS}",
    )
    parser.add_argument("--data", type=Path, help="the directory of the real data sets")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the generators")
    parser.add_argument("--avx2", action="store_true", help="limit both sides to AVX2")
    parser.add_argument("--slice", default=":", help="START:STOP, a range of the selected cases")
    parser.add_argument("--list", action="store_true", help="print the selected cases and exit")


def select_cases(arguments: argparse.Namespace) -> list[Case]:
    def matches_pattern(case: Case, pattern: str) -> bool:
        group, _, substring = pattern.partition(":")
        if group in (*CASES, *OPT_IN_GROUPS):
            return group == case.group and substring.lstrip() in case.name
        return case.group not in OPT_IN_GROUPS and pattern in f"{case.group} {case.name}"

    cases = [
        case
        for case in _list_cases(arguments)
        if any(matches_pattern(case, pattern) for pattern in arguments.patterns)
    ][slice(*(int(index) if index else None for index in arguments.slice.split(":")))]
    if not cases:
        sys.exit(
            f"no case matches {arguments.patterns}; real data sets need --data, and embeddings "
            "the subcommand embeddings"
        )
    if arguments.list:
        print(*(f"{case.group}: {case.name}" for case in cases), sep="\n")
        sys.exit()
    return cases
