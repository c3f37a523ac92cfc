"""Score `suggest_eps` on labelled data, beside the knee of the k-distances and the best eps."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import gridscan
from shapes import HELD_OUT_FAMILIES, TUNING_FAMILIES, Family, draw_dataset, draw_identities
from tables import print_header, print_row
from workloads import Points

type Suite = Iterator[tuple[str, list[tuple[Points, Points]]]]  # names, with points and labels

TUNING_SEEDS, HELD_OUT_SEEDS = range(24), range(1000, 1016)


def score_labels(expected: Points, labels: Points) -> float:
    """The adjusted Rand index, with noise as one more label.

    If `expected` has one label, that index is 0 or 1, so use the largest cluster's fraction.
    """
    if np.ptp(expected) == 0:
        return np.bincount(labels[labels >= 0], minlength=1).max() / len(labels)
    return adjusted_rand_score(expected, labels)


def score_dataset(X: Points, expected: Points, min_samples: int) -> tuple[float, float, float]:
    """The scores at the knee, at the suggestion, and at the best of those and 60 more values."""
    curve = np.sort(gridscan.k_distances(X, min_samples))
    knee = curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)]
    grid = np.geomspace(np.quantile(curve[curve > 0], 0.02), 2 * curve[-1], 60)
    values = [knee or grid[0], gridscan.suggest_eps(X, min_samples), *grid]
    scores = [
        score_labels(expected, gridscan.cluster(X, eps, min_samples).labels) for eps in values
    ]
    return scores[0], scores[1], max(scores)


def list_shapes(families: list[Family], seeds: range) -> Suite:
    for family in families:
        yield family.__name__, [draw_dataset(family, seed) for seed in seeds]


def list_sklearn_datasets() -> Suite:
    for generate, options in (
        (datasets.make_moons, {"noise": 0.08}),
        (datasets.make_circles, {"noise": 0.05, "factor": 0.5}),
        (datasets.make_blobs, {"centers": 5, "cluster_std": [0.5, 1, 1, 1.5, 2.5]}),
    ):
        yield (
            generate.__name__,
            [generate(1000, random_state=seed, **options) for seed in HELD_OUT_SEEDS],
        )
    for load in (datasets.load_iris, datasets.load_digits):
        yield load.__name__, [load(return_X_y=True)]
    X, expected = datasets.load_wine(return_X_y=True)
    yield "load_wine", [(scale(X), expected)]


def list_identities() -> Suite:
    for identity_count, max_size, singleton_count in (300, 8, 1000), (200, 2, 1000), (50, 4, 2000):
        yield (
            f"{identity_count} of up to {max_size} rows, {singleton_count} singletons",
            [
                draw_identities(identity_count, max_size, singleton_count, seed)
                for seed in HELD_OUT_SEEDS[:4]
            ],
        )


def list_labelled_sets(path: Path) -> Suite:
    """The sets of an .npz file with the arrays NAME.points and NAME.labels."""
    with np.load(path) as arrays:
        for key in arrays:
            if (name := key.removesuffix(".points")) != key:
                yield name, [(arrays[key], arrays[f"{name}.labels"])]


SUITES = {
    "held-out": list_shapes(HELD_OUT_FAMILIES, HELD_OUT_SEEDS),
    "tuning": list_shapes(TUNING_FAMILIES, TUNING_SEEDS),
    "sklearn": list_sklearn_datasets(),
    "identities": list_identities(),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("suite", nargs="?", choices=SUITES)
    source.add_argument("--file", type=Path, help="an .npz file of NAME.points and NAME.labels")
    parser.add_argument("--min-samples", type=int, default=5)


def run_benchmark(arguments: argparse.Namespace) -> None:
    def print_means(name: str, scores: list[tuple[float, float, float]]) -> None:
        print_row(name, len(scores), *(f"{mean:.3f}" for mean in np.mean(scores, axis=0)))

    print_header(["family"], ["sets", "knee", "suggested", "best"])
    all_scores = []
    suite = list_labelled_sets(arguments.file) if arguments.file else SUITES[arguments.suite]
    for name, labelled_sets in suite:
        scores = [score_dataset(*dataset, arguments.min_samples) for dataset in labelled_sets]
        print_means(name, scores)
        all_scores += scores
    print_means("all", all_scores)
