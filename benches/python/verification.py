"""Check gridscan's output against independent float64 code."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import baselines
import scripts
from generators import DISK_CACHE
from support import invariants
from workloads import Points, Workload


def verify_output(workload: Workload, output: dict[str, Points]) -> None:
    """Raise AssertionError unless `output`, from `extract_output`, is right for `workload`."""
    if not baselines.is_euclidean(workload):
        expected = baselines.prepare_estimator("sklearn.cluster", workload)()
        return assert_array_equal(output["labels"], expected)
    is_cosine = workload.options.get("metric") == "cosine"
    X, eps, min_samples, options, task, _ = baselines.convert_to_euclidean(workload)
    is_wide = X.shape[1] > baselines.MAX_TREE_COLUMNS

    def assert_distances_close(actual: Points, euclidean: Points) -> None:
        assert_allclose(actual, euclidean**2 / 2 if is_cosine else euclidean, 1e-7, 1e-9)

    def find_pairs() -> scripts.Pairs:
        if is_wide:
            return scripts.find_gram_pairs(X, eps, np.float64)
        return scripts.find_tree_pairs(X, eps, **options)

    match task:
        case "cluster" if is_wide or options:
            expected = scripts.label_pairs(find_pairs(), len(X), min_samples)
            assert_array_equal(output["labels"], expected)
        case "cluster":  # dense inputs have too many pairs to list
            invariants.assert_invariants(X, eps, min_samples, output["labels"], output["is_core"])
        case "find_duplicates":
            assert_array_equal(output["keep"], scripts.deduplicate_pairs(find_pairs(), len(X)))
        case "find_nearest":
            distances = _verify_nearest_indices(X, options["reference"], eps, output["index"])
            assert_distances_close(output["distance"], distances)
        case "k_distances":
            rows = np.random.default_rng(0).integers(len(X), size=200)
            expected = np.sort(cdist(X[rows], X))[:, min_samples - 1]
            assert_distances_close(output["distances"][rows], expected)
        case "cluster_hdbscan" | "compat_hdbscan":
            # Other packages break ties by row order, so their labels are no reference. All
            # minimum spanning trees have the same weights, and each cluster is a subtree of each.
            weights, edges = _build_spanning_tree(X, min_samples)
            assert_distances_close(np.sort(output["levels"]), np.sort(weights))
            labels = output["labels"]
            first, second = labels[edges].T
            sizes = np.bincount(labels[labels >= 0])
            assert sizes.size > 0, "every row is noise"
            assert sizes.min() >= min_samples, f"a cluster has only {sizes.min()} rows"
            assert_array_equal(np.bincount(first[(first == second) & (first >= 0)]), sizes - 1)
        case _:
            raise ValueError(f"task {task!r} has no reference")


def _verify_nearest_indices(X: Points, reference: Points, eps: float, indices: Points) -> Points:
    """Return the distance of each row to its row of `reference`, which must be the nearest."""
    expected, expected_distances = scripts.find_gram_nearest(X, reference, eps)
    assert_array_equal(indices == -1, expected == -1)
    distances = np.where(indices == -1, np.inf, np.linalg.norm(X - reference[indices], axis=1))
    # The product's rounding can favor another row at almost or exactly the same distance.
    assert (distances <= expected_distances * (1 + 1e-12)).all(), "another row is nearer"
    assert (indices <= expected)[distances == expected_distances].all(), "an earlier row ties"
    return distances


def _build_spanning_tree(X: Points, min_samples: int) -> tuple[Points, Points]:
    if X.shape[1] > baselines.MAX_TREE_COLUMNS:
        return scripts.build_prim_tree(X, min_samples, np.float64)
    from quitefastmst import mst_euclid

    return mst_euclid(X, M=min_samples - 1)[:2]


def verify_output_cached(workload: Workload, output: dict[str, Points]) -> None:
    """Skip the check if an identical workload and output have passed it before."""
    DISK_CACHE.cache(verify_output)(workload, output)
