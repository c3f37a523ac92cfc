"""The choice among cuts of the hierarchy, by the stability of their clusters and by HDBSCAN.

The constants were tuned on `TUNING_FAMILIES` in benches/python/shapes.py, and on real tables.
"""

import sys
from functools import partial

import numpy as np

from gridscan._eps.cuts import HierarchyCuts
from gridscan._types import Floats

# The span of log eps over which stability is judged follows the spread of the k-distances, which
# narrows with the number of dimensions, between these bounds.
_SPAN_BOUNDS = 0.05, 0.4
_CHANCE_SCORES = 0.18, 0.45  # at those bounds, what the fragments of unimodal data stay below
_WIDENING_BY_NEIGHBOR_COUNT = (2, 3, 5), (3, 2, 1)
_DOMINANCE_EXPONENT = 0.25  # small, so that a dominant cluster still scores
_SIZE_EXPONENT = -0.05  # of two equally stable clusters, a row prefers the smaller
_NOISE_EXPONENT = 0.1
_NOISE_SCORE_RATIO = 0.6  # a row below this fraction of the top score votes to be noise
_LEAF_SIZE_EXPONENTS = 0.4, 0.6
_MAX_DUPLICATE_FRACTION = 0.9
_MAX_DENSELY_CUT_ROWS = 200_000  # larger data needs fewer cuts: its clusters vary less by chance


def choose_eps(cuts: HierarchyCuts) -> float:
    """The `eps` of the best cut, or one that keeps large sets of duplicates apart."""
    if len(cuts.scales):
        eps, has_clusters = _find_best_cut(cuts)
        if has_clusters or cuts.large_duplicate_fraction < _MAX_DUPLICATE_FRACTION:
            return eps
    levels = cuts.hierarchy.get_edges()[1]
    levels = levels[levels > 0]
    return max(float(levels[0]) / 2, sys.float_info.min) if len(levels) else 1.0


def _find_best_cut(cuts: HierarchyCuts) -> tuple[float, bool]:
    """The winning `eps`, and whether a partition is more stable than chance."""
    candidates = _list_candidates(cuts.scales, 2 if cuts.row_count > _MAX_DENSELY_CUT_ROWS else 4)
    leaf_sizes = np.array([cuts.measure_leaves(exponent) for exponent in _LEAF_SIZE_EXPONENTS])
    # Each matrix has one column for each tracked row.
    weights, (sizes, dominance, leaf_sizes) = _merge_equal_columns(
        cuts.weights, *cuts.measure_cuts(candidates), leaf_sizes
    )
    span = np.clip(np.ptp(np.log(np.quantile(cuts.scales, [0.1, 0.75]))), *_SPAN_BOUNDS)
    # With few neighbors the k-distances are noisy, and fragments last longer by chance.
    widening = float(np.interp(cuts.neighbor_count, *_WIDENING_BY_NEIGHBOR_COUNT))
    stability = _compute_stability(sizes, np.log(candidates) / (span * widening))

    # A cluster of all rows is always stable, so a cluster scores only beside others.
    scores = stability * (1 - dominance) ** _DOMINANCE_EXPONENT
    chance_score = float(np.interp(span, _SPAN_BOUNDS, _CHANCE_SCORES))
    if has_clusters := _get_top_score(scores, weights) >= chance_score:
        scores *= np.where(sizes, sizes, 1) ** _SIZE_EXPONENT
    else:
        # No partition exceeds chance, so separate one cluster from noise instead.
        scores = stability * (1.0001 - sizes) ** _NOISE_EXPONENT

    # Stability alone merges clusters that touch, and HDBSCAN's leaves alone split clusters.
    agreements = [_compute_rand_indices(sizes, reference, weights) for reference in leaf_sizes]
    totals = _count_votes(sizes, scores, weights) + np.mean(agreements, axis=0)
    winners = np.flatnonzero(totals >= totals.max() - 1e-9)
    return float(candidates[winners[len(winners) // 2]]), has_clusters


def _merge_equal_columns(weights: Floats, *matrices: Floats) -> tuple[Floats, list[Floats]]:
    """Keep one of each set of columns that are equal in all `matrices`, with their total weight.

    Most rows join their cluster at the same cut as others do.
    """
    # Distinct columns have distinct sums, unless they differ by no more than rounding.
    factors = (np.log(np.arange(len(it)) + 100 * i + np.pi) for i, it in enumerate(matrices))
    sums = sum(map(partial(np.einsum, "i,ir->r"), factors, matrices, strict=True))
    _, columns, indices = np.unique(sums, return_index=True, return_inverse=True)
    return np.bincount(indices, weights), [matrix.take(columns, axis=1) for matrix in matrices]


def _list_candidates(scales: Floats, resolution: int) -> Floats:
    """Up to `12 * resolution` ascending values: most where cores appear, the rest evenly spaced."""
    scales = scales.clip(max=sys.float_info.max / 4)
    fractions = [0.05, 0.75, 0.9, 0.99, *np.linspace(0.04, 0.98, 7 * resolution)]
    low, middle, high, highest, *quantiles = np.quantile(scales, fractions)
    candidates = (
        quantiles,
        np.geomspace(low, 2 * highest, 4 * resolution),
        np.geomspace(middle, 2.5 * high, resolution + 1)[1:],  # for when outliers inflate `highest`
    )
    # Slightly above a measured distance, so that rounding does not decide ties in a lattice.
    values: Floats = np.sort(np.concatenate(candidates)) * 1.001
    return values[np.diff(np.log(values), prepend=-np.inf) > 1e-6]


def _count_votes(sizes: Floats, scores: Floats, weights: Floats) -> Floats:
    """Each row votes for the cuts that resemble its best cluster. The winner's count is 1."""
    best = sizes[scores.argmax(axis=0), np.arange(sizes.shape[1])]
    larger = np.maximum(sizes, best)
    overlaps = np.divide(np.minimum(sizes, best), larger, out=np.ones_like(sizes), where=larger > 0)
    margins = scores.max(axis=0) - _NOISE_SCORE_RATIO * _get_top_score(scores, weights)
    row_votes = overlaps * margins.clip(min=0) - (sizes == 0) * margins.clip(max=0)
    votes = _average_columns(row_votes, weights)
    return votes / (votes.max() or 1)


def _compute_rand_indices(sizes: Floats, reference: Floats, weights: Floats) -> Floats:
    """The adjusted Rand index of each cut against `reference`, with noise rows as singletons."""
    # The mean size of a row's cluster is the fraction of pairs that share a cluster.
    pairs, shared_pairs, reference_pairs = (
        _average_columns(it, weights) for it in (sizes, np.minimum(sizes, reference), reference)
    )
    chance = pairs * reference_pairs
    ranges = (pairs + reference_pairs) / 2 - chance
    indices: Floats = np.divide(
        shared_pairs - chance, ranges, out=np.zeros_like(ranges), where=ranges > 0
    )
    return indices


def _compute_stability(sizes: Floats, log_eps: Floats) -> Floats:
    """The similarity of each row's cluster to its clusters in nearby cuts, from 0 to 1.

    It is the mean root of their overlap, under a Laplace kernel over `log_eps`. A cut represents
    the interval nearest to it; nothing is clustered before the first, or changes after the last.
    """
    edges = np.concatenate([log_eps[:1], (log_eps[:-1] + log_eps[1:]) / 2, [np.inf]])
    offsets = edges - log_eps[:, None]
    kernel = np.diff(np.sign(offsets) * -np.expm1(-abs(offsets)) / 2)
    roots = np.sqrt(sizes)
    inverses = np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)
    # Not `@`: the threads of a BLAS would keep spinning after the call.
    smaller = np.einsum("ij,jr->ir", np.tril(kernel), roots) * inverses
    larger = np.einsum("ij,jr->ir", np.triu(kernel, 1), inverses) * roots
    stability: Floats = smaller + larger
    return stability


def _average_columns(values: Floats, weights: Floats) -> Floats:
    means: Floats = np.einsum("...r,r->...", values, weights) / weights.sum()
    return means


def _get_top_score(scores: Floats, weights: Floats) -> float:
    """The weighted 90th percentile of each row's highest score."""
    best = scores.max(axis=0)
    order = np.argsort(best)
    cumulative = np.cumsum(weights[order])
    return float(best[order[np.searchsorted(cumulative, 0.9 * cumulative[-1])]])
