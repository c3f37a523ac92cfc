"""The check that every call gives the reference's result on a random edge case.

`python -m support.differential small|large FIRST LAST`, run in tests/python, checks those seeds.
"""

import math
import sys
import traceback

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

import gridscan
from gridscan import _native
from support import hdbscan_reference, reference
from support.edge_cases import ALGORITHMS, INEXACT, choose_eps, choose_option, generate_case
from support.pickles import round_trip_pickle

MAX_HDBSCAN_REFERENCE_ROWS = 60  # Its run time is cubic.
SAMPLE_SIZE = 24


class Check:
    """Runs the calls on a case. The reference has the distances of sampled rows, or of all."""

    def __init__(self, seed, is_large):
        self.case = case = generate_case(seed, is_large)
        self.rng = rng = np.random.default_rng([seed, is_large, 1])
        self.is_large = is_large
        self.X, self.keywords = case.create_fit_arguments()
        self.queries = case.create_predict_arguments(slice(case.row_count, None))
        self.rows, self.new_rows = np.split(np.arange(len(case.rows)), [case.row_count])
        if is_large:
            self.rows = rng.choice(self.rows, SAMPLE_SIZE)
            self.new_rows = np.r_[rng.choice(self.new_rows, SAMPLE_SIZE), self.new_rows[-2:]]
        self.D, self.new_distances = map(case.compute_distances, [self.rows, self.new_rows])
        self.weights = case.options.get("sample_weight", np.ones(case.row_count))
        self.tolerances = INEXACT.get(case.options["metric"], (0, 0))
        with_ties = not any(self.tolerances)
        self.eps = choose_eps(rng, self.D, case.min_samples, with_ties, max_rank=2000)
        self.border = choose_option(rng, ["first", "first", "nearest", "noise"])

    def run(self):
        algorithms = ALGORITHMS if self.case.form == "dense" else ["auto"]
        if self.is_large:
            algorithms = ["auto", choose_option(self.rng, ["grid", "tree"])][: len(algorithms)]
        results = [self.check_dbscan(algorithm) for algorithm in algorithms]
        for result in results[1:]:
            assert_array_equal(result.labels, results[0].labels, "labels of two algorithms")
        self.check_duplicates(choose_option(self.rng, algorithms))
        if self.weights.min() >= 0:
            k_distances = self.check_k_distances(choose_option(self.rng, algorithms))
            assert_array_equal(k_distances <= self.eps, results[0].is_core, "cores")
            hierarchy = self.check_hierarchy(choose_option(self.rng, algorithms), k_distances)
            self.check_hdbscan(hierarchy, k_distances)

    def call(self, function, *arguments, **options):
        n_jobs = choose_option(self.rng, [1, 2, 3])
        result = function(self.X, *arguments, **self.keywords, **options, n_jobs=n_jobs)
        is_pickled = self.case.form != "callable" and self.rng.random() < 0.2
        return round_trip_pickle(result) if is_pickled else result

    def predict_new_rows(self, result):
        Y, keywords = self.queries
        return result.predict(Y, **keywords)[self.new_rows - self.case.row_count]

    def assign_borders(self, result, D, rows):
        is_same_time = self.case.compare_times(rows)
        return reference.predict(
            D, result.labels, result.is_core, self.eps, self.border, is_same_time
        )

    def check_dbscan(self, algorithm):
        parameters = self.eps, self.case.min_samples
        options = {"border": self.border, "algorithm": algorithm}
        result = self.call(gridscan.cluster, *parameters, **options)
        expected = self.assign_borders(result, self.new_distances, self.new_rows)
        assert_array_equal(self.predict_new_rows(result), expected, f"predict, {algorithm}")
        if self.is_large:
            self.check_sampled_labels(result)
        elif algorithm == "auto":
            labels, is_core = reference.dbscan(self.D, *parameters, self.weights, self.border)
            assert_array_equal(result.labels, labels, "labels")
            assert_array_equal(result.is_core, is_core, "is_core")
            size = choose_option(self.rng, [4, 30])
            label_map = reference.build_label_map(labels, size)
            filtered = self.call(gridscan.cluster, *parameters, **options, min_cluster_size=size)
            assert_array_equal(filtered.labels, label_map[labels], "min_cluster_size")
            assert_array_equal(filtered.is_core, is_core & (label_map[labels] >= 0))
            assert_array_equal(self.predict_new_rows(filtered), label_map[expected])
            assert filtered.n_clusters == label_map.max() + 1
        return result

    def check_sampled_labels(self, result):
        """This finds no wrongly merged clusters, which the cuts of the hierarchy do."""
        assert_array_equal(
            result.labels[self.rows], self.assign_borders(result, self.D, self.rows), "borders"
        )
        for row, is_neighbor in zip(self.rows, self.eps >= self.D, strict=True):
            is_core = math.fsum(self.weights[is_neighbor]) >= self.case.min_samples
            assert result.is_core[row] == is_core, f"is_core of row {row}"
            neighbor_labels = result.labels[is_neighbor & result.is_core]
            assert not is_core or (neighbor_labels == result.labels[row]).all(), f"row {row}"

    def check_duplicates(self, algorithm):
        row_count = self.case.row_count
        priority = choose_option(self.rng, [None, self.rng.integers(3, size=row_count)])
        result = self.call(_find_duplicates, self.eps, priority=priority, algorithm=algorithm)
        order = np.arange(row_count) if priority is None else np.argsort(-priority, stable=True)
        ranks, kept_rows = order.argsort(), order[result.keep[order]]
        # By induction over the order, this rule on each row is the whole definition.
        for row, distances in zip(self.rows, self.D, strict=True):
            matches = kept_rows[
                (ranks[kept_rows] < ranks[row]) & (distances[kept_rows] <= self.eps)
            ]
            nearest = matches[distances[matches].argmin()] if len(matches) else row
            assert result.duplicate_of[row] == nearest, f"duplicate_of row {row}, {algorithm}"
        expected = self.D[np.arange(len(self.rows)), result.duplicate_of[self.rows]]
        assert_allclose(result.distance[self.rows], np.nan_to_num(expected), *self.tolerances)

    def check_k_distances(self, algorithm):
        min_samples = self.case.min_samples
        actual = self.call(gridscan.k_distances, min_samples, algorithm=algorithm)
        expected = [reference.find_k_distance(row, self.weights, min_samples) for row in self.D]
        expected = np.where(np.isnan(self.D).all(axis=1), np.nan, expected)
        assert_allclose(actual[self.rows], expected, *self.tolerances, err_msg=algorithm)
        return actual

    def check_hierarchy(self, algorithm, k_distances):
        min_samples = self.case.min_samples
        hierarchy = self.call(gridscan.build_hierarchy, min_samples, algorithm=algorithm)
        levels = hierarchy.to_linkage()[:, 2]
        cut_levels = [self.eps]
        if len(finite_levels := levels[(levels > 0) & (levels < np.inf)]):
            cut_levels.append(level := self.rng.choice(finite_levels))
            cut_levels.append(np.nextafter(level, 0))
        for eps in cut_levels:
            expected = self.call(gridscan.cluster, eps, min_samples, border="noise")
            assert_array_equal(hierarchy.extract_dbscan(eps).labels, expected.labels, f"{eps=}")
        if not self.is_large and len(levels):
            core_distances = np.where(np.isnan(k_distances), np.inf, k_distances)
            reachability = hdbscan_reference.compute_mutual_reachability(self.D, core_distances)
            pairs = np.nan_to_num(squareform(reachability, checks=False))
            expected = linkage(pairs, "single")[:, 2]
            assert_allclose(np.nan_to_num(levels), expected, *self.tolerances, err_msg="levels")
        return hierarchy

    def check_hdbscan(self, hierarchy, k_distances):
        case, rng = self.case, self.rng
        selection = {
            "min_cluster_size": choose_option(rng, [1, 2, 3, 5, 12]),
            "cluster_selection_method": choose_option(rng, ["eom", "eom", "leaf"]),
            "cluster_selection_epsilon": choose_option(rng, [0, 0, self.eps]),
            "max_cluster_size": choose_option(rng, [None, None, 15]),
            "allow_single_cluster": rng.random() < 0.4,
        }
        if case.row_count > MAX_HDBSCAN_REFERENCE_ROWS:
            result = hierarchy.extract_hdbscan(**selection)
            # Only `predict` is checked, so the fitted state is taken as given.
            expected = hdbscan_reference.Result(
                result.labels, None, None, k_distances, result._thresholds, None
            )
        else:
            selection["min_samples"] = case.min_samples
            result = self.call(gridscan.cluster_hdbscan, **selection)
            groups = self.keywords.get("groups")
            expected = hdbscan_reference.hdbscan(
                self.D, sample_weight=self.weights, groups=groups, **selection
            )
            assert_array_equal(result.labels, expected.labels, f"HDBSCAN, {selection}")
            for name in "probabilities", "outlier_scores":
                tolerance = 1e-6 if any(self.tolerances) else 1e-12
                assert_allclose(getattr(result, name), getattr(expected, name), 0, tolerance)
        is_equal = self.new_distances == 0
        if case.options["metric"] == "cosine":  # Zero rows are equal, but at distance 1.
            is_zero = ~case.rows.any(axis=1)
            is_equal |= np.outer(is_zero[self.new_rows], is_zero[: case.row_count]) & (
                self.new_distances == 1
            )
        is_equal &= case.compare_times(self.new_rows)
        predicted = hdbscan_reference.predict(
            self.new_distances, expected, case.min_samples, self.weights, is_equal
        )
        assert_array_equal(self.predict_new_rows(result), predicted, "HDBSCAN predict")


def _find_duplicates(X, eps, sample_weight=None, **options):
    """`find_duplicates`, which takes no weights."""
    return gridscan.find_duplicates(X, eps, **options)


def assert_case_matches_reference(seed, is_large=False):
    check = Check(seed, is_large)
    try:
        check.run()
    except Exception as error:
        case = check.case
        error.add_note(
            f"{seed=}: {case.form} {case.options['metric']} {check.X.shape} {case.rows.dtype}, "
            f"min_samples={case.min_samples}, border={check.border}, {[*check.keywords]}"
        )
        raise


if __name__ == "__main__":
    is_large, seeds = sys.argv[1] == "large", range(*map(int, sys.argv[2:]))
    failure_count, simd_levels = 0, _native.list_simd_levels()
    for seed in seeds:
        _native.set_simd_level(simd_levels[seed % len(simd_levels)])
        try:
            assert_case_matches_reference(seed, is_large)
        except Exception:
            failure_count += 1
            traceback.print_exc(limit=-2)
    print(f"{len(seeds):,} cases, {failure_count} failed")
    sys.exit(failure_count > 0)
