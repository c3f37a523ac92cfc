"""The choice of the cut that agrees best with HDBSCAN's clusters.

The constants were tuned on the data that docs/choosing-eps.md names.
"""

import math
import sys

import numpy as np

from gridscan._eps.cuts import HierarchyCuts
from gridscan._types import Floats, Labels
from gridscan._validation.selection import Selection

_MAX_DENSELY_CUT_ROWS = 200_000  # larger inputs get fewer cuts, to save time
_MIN_PROBABILITY = 0.2  # of a row in a large cluster, which otherwise absorbs the noise around it
_MIN_RELATIVE_PERSISTENCE = 0.1  # of a row in a small cluster
_SMALL_CLUSTER_DISCOUNT = 0.6  # small clusters get more support by chance
_PLATEAU_FRACTION = 0.9  # of the highest score
# The support per unit of spread that most unimodal data stays below, and that clusters need beside
# large sets of duplicates, which are clusters already.
_MIN_SUPPORT, _MIN_SUPPORT_BESIDE_DUPLICATES = 0.16, 0.8
_TIE_MARGIN = 1.001  # above a measured distance, so that rounding does not decide ties in a lattice


def choose_eps(cuts: HierarchyCuts) -> float:
    """The `eps` of the best cut. Without clusters, one that joins all rows or only duplicates."""
    edge_levels = cuts.hierarchy.get_edges()[1]
    positive_levels = edge_levels[edge_levels > 0]
    least_level = float(positive_levels[0]) if len(positive_levels) else 2.0
    duplicates_eps = max(least_level / 2, sys.float_info.min)
    if not len(levels := cuts.row_levels[cuts.sample]):
        return duplicates_eps

    eps, support = _find_best_cut(cuts, levels)
    spread = _compute_log_spread(levels)
    min_support = _MIN_SUPPORT_BESIDE_DUPLICATES if cuts.is_mostly_duplicates else _MIN_SUPPORT
    if support > min_support * spread:
        return eps
    joining_eps = float(np.quantile(levels, 0.75)) * math.exp(spread) * _TIE_MARGIN
    # In many dimensions all distinct rows are about equally far apart, though not tied.
    is_equidistant = joining_eps < 2 * least_level and spread > math.log(_TIE_MARGIN)
    if cuts.is_mostly_duplicates or (is_equidistant and len(positive_levels) < len(edge_levels)):
        return duplicates_eps
    return min(joining_eps, sys.float_info.max)


def _find_best_cut(cuts: HierarchyCuts, levels: Floats) -> tuple[float, float]:
    """The median `eps` of the best cuts, and the support of the better of two references.

    A reference's support is about the range of log `eps` over which the cuts reproduce it.
    """
    group_size = max(int(np.median(cuts.group_sizes)), 6)  # so that both sizes below are 2 or more
    min_size, max_size = math.isqrt(group_size), group_size // 3
    large_labels, probabilities, large_levels = cuts.select_clusters(Selection(min_size))
    large_labels[probabilities < _MIN_PROBABILITY] = -1
    # Without a maximum, any pair of outliers would make all other rows one cluster.
    small_labels, _, small_levels = cuts.select_clusters(Selection(2, max_cluster_size=max_size))
    small_labels = _drop_transient_rows(small_labels, small_levels, cuts.row_levels)
    max_eps = max(large_levels.max(initial=0), small_levels.max(initial=0))
    candidate_count = 16 if len(large_labels) > _MAX_DENSELY_CUT_ROWS else 48
    candidates = _list_candidates(levels, max_eps, candidate_count)

    sizes = np.array([cuts.measure_cut(eps) for eps in candidates.tolist()])
    large_agreement = _compute_rand_indices(sizes, cuts.measure_clusters(large_labels))
    # A cluster above the maximum counts as noise, or its pairs would outnumber all the others.
    sizes[sizes >= max_size / group_size] = 0
    small_agreement = _compute_rand_indices(sizes, cuts.measure_clusters(small_labels))
    agreements = np.array([large_agreement, small_agreement])
    discounts = np.array([1, _SMALL_CLUSTER_DISCOUNT])
    # The cube suppresses partial agreement, which chance fragments have over a wide range.
    supports = discounts * np.trapezoid(agreements**3, np.log(candidates))
    scores = np.sum(supports[:, None] * agreements, axis=0)
    plateau = candidates[scores >= _PLATEAU_FRACTION * scores.max()]
    return float(plateau[len(plateau) // 2]), float(supports.max())


def _compute_log_spread(levels: Floats) -> float:
    """The width of the shortest interval that holds half of the log `levels`.

    It narrows with the number of dimensions, as the support does, but ignores a second mode.
    """
    log_levels, half_count = np.sort(np.log(levels)), len(levels) // 2
    return float(np.min(log_levels[half_count:] - log_levels[: len(levels) - half_count]))


def _drop_transient_rows(labels: Labels, merge_levels: Floats, row_levels: Floats) -> Labels:
    """Label as noise the rows that join their cluster just below its merge level.

    Singletons form pairs by chance, and join real clusters, close to the level where all merge.
    """
    rows = np.flatnonzero((labels >= 0) & np.isfinite(row_levels))
    persistence = np.zeros(len(labels))
    persistence[rows] = 1 - row_levels[rows] / merge_levels[labels[rows]]
    # Weighted by itself, so that the mean ignores chance pairs even if they are the majority.
    mean_persistence = np.square(persistence).sum() / (persistence.sum() or 1)
    return np.where(persistence >= _MIN_RELATIVE_PERSISTENCE * mean_persistence, labels, -1)


def _list_candidates(levels: Floats, max_eps: float, count: int) -> Floats:
    """Up to `count` ascending values: quantiles of `levels`, and a geometric grid to `max_eps`."""
    quantiles = np.quantile(levels, np.linspace(0.02, 0.98, count // 2))
    max_eps = min(max(max_eps, quantiles[-1]), sys.float_info.max / 2)
    grid = np.geomspace(quantiles[0], max_eps, count // 2)
    return np.union1d(quantiles, grid).clip(max=max_eps) * _TIE_MARGIN


def _compute_rand_indices(sizes: Floats, reference: Floats) -> Floats:
    """The adjusted Rand index of each row of `sizes` against `reference`, or 0 if negative."""
    # The mean size is the fraction of pairs that share a cluster. The clusters that hold a row are
    # nested, so their intersection is the smaller one.
    pairs, reference_pairs = sizes.mean(axis=1), reference.mean()
    shared_pairs = np.minimum(sizes, reference).mean(axis=1)
    chance = pairs * reference_pairs
    ranges = (pairs + reference_pairs) / 2 - chance
    indices: Floats = np.divide(
        shared_pairs - chance, ranges, out=np.zeros_like(ranges), where=shared_pairs > chance
    )
    return indices
