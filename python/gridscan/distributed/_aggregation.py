"""Aggregation of dense rows before the shuffle, since no split separates mutual neighbours.

In each chunk, the members of a duplicate set or of an aggregable cell are replaced by the first
of them. This representative carries their total weight, and they receive its label.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridscan._types import Floats, Indices
from gridscan.distributed._engine import LocalEngine
from gridscan.distributed._graph import Graph, Stage
from gridscan.distributed._histogram import CellSet, DenseRegion, merge_histograms
from gridscan.distributed._profile import InputProfile, Sample
from gridscan.distributed._rows import RowBatch, find_first_occurrences

_DENSE_FRACTION = 0.25  # a row is dense if its neighbours exceed this fraction of `region_rows`


class Membership(NamedTuple):
    """The row indices, within a chunk, of the aggregated rows and of their representatives."""

    members: NDArray[np.uint32]
    representatives: NDArray[np.uint32]


class Aggregator(NamedTuple):
    """The sets of rows that one representative can replace."""

    duplicates: RowBatch
    aggregable_cells: CellSet | None = None

    def aggregate_rows(self, rows: RowBatch) -> tuple[RowBatch, Membership]:
        """Return weighted rows with the same clusters as `rows`."""
        members, set_ids = self._assign_sets(rows)
        representatives = members[find_first_occurrences(set_ids)]
        weights = rows.get_weights()
        terms = np.array(list(_sum_exactly(set_ids, weights[members])))
        # A representative is repeated for each term of its weight, since their sum would round.
        is_required = terms != 0
        is_required[0] = True
        repeat_counts = np.ones(rows.row_count, np.intp)
        repeat_counts[members] = 0
        repeat_counts[representatives] = is_required.sum(axis=0)
        retained = np.repeat(np.arange(rows.row_count), repeat_counts)
        weights = weights[retained]
        weights[np.isin(retained, representatives)] = terms.T[is_required.T]
        row_indices = rows.row_indices
        membership = Membership(row_indices[members], row_indices[representatives][set_ids])
        return rows.take(retained)._replace(weights=weights), membership

    def aggregate_sample(self, sample: Sample, chunk_count: int) -> Sample:
        """Reweight `sample` for an input in which each chunk retains one row of each set."""
        members, set_ids = self._assign_sets(sample.rows)
        weights = sample.sampling_weights.copy()
        set_sizes = np.bincount(set_ids, weights[members])
        weights[members] *= (chunk_count / np.maximum(set_sizes, chunk_count))[set_ids]
        return Sample(sample.rows, weights)

    def _assign_sets(self, rows: RowBatch) -> tuple[Indices, Indices]:
        """Return the rows that are in a set, and their sets, numbered by first occurrence."""
        duplicate_count = self.duplicates.row_count
        set_ids = np.full(rows.row_count, -1)
        if duplicate_count:
            set_ids = self.duplicates.find_indices(rows)
        if self.aggregable_cells is not None:
            grid, cells, level = self.aggregable_cells
            cell_ids = cells.find_indices(grid.compute_cells(rows, level))
            set_ids = np.where(cell_ids >= 0, duplicate_count + cell_ids, set_ids)
        members = np.flatnonzero(set_ids >= 0)
        return members, pd.factorize(set_ids[members])[0]


def create_aggregator(
    graph: Graph, batches: Stage, profile: InputProfile, region_rows: int
) -> Aggregator | None:
    """Return an aggregator if one is needed. Computes `batches` unless duplicates suffice."""
    engine, sample = profile.converter.engine, profile.sample

    def estimate_row_count(aggregator: Aggregator) -> float:
        return float(aggregator.aggregate_sample(sample, len(batches)).sampling_weights.sum())

    def find_remaining_dense_rows(aggregator: Aggregator) -> RowBatch:
        aggregated = aggregator.aggregate_sample(sample, len(batches))
        return _find_dense_rows(engine, aggregated, region_rows)

    dense_rows = _find_dense_rows(engine, sample, region_rows)
    if not dense_rows.row_count:
        return None
    distinct_rows = dense_rows._replace(weights=None).merge_duplicates()
    best = Aggregator(distinct_rows.filter(distinct_rows.get_weights() > 1))
    dense_rows = find_remaining_dense_rows(best)
    if dense_rows.row_count and not profile.has_negative_weights:
        region = DenseRegion.from_sample(engine, dense_rows, sample.rows)
        for cells in _compute_aggregable_cells(graph, batches, region):
            candidate = best._replace(aggregable_cells=cells)
            if estimate_row_count(candidate) < estimate_row_count(best):
                best = candidate
                if not find_remaining_dense_rows(best).row_count:
                    break
    return best if best.duplicates.row_count or best.aggregable_cells else None


def _find_dense_rows(engine: LocalEngine, sample: Sample, region_rows: int) -> RowBatch:
    if sample.sampling_weights.sum() <= region_rows:
        return sample.rows.take(np.arange(0))
    density_engine = engine.with_settings(min_samples=int(_DENSE_FRACTION * region_rows) + 1)
    labels = density_engine.label_cores(sample.rows._replace(weights=sample.sampling_weights))
    return sample.rows.filter((labels >= 0) & ~engine.find_isolated_rows(sample.rows))


def _compute_aggregable_cells(
    graph: Graph, batches: Stage, region: DenseRegion | None
) -> Iterator[CellSet]:
    if region is not None:
        histograms = graph.map(DenseRegion.build_histogram, graph.add_constant(region), batches)
        histogram = graph.compute(graph.reduce(merge_histograms, histograms))
        if histogram is not None:
            yield from region.find_aggregable_cells(histogram)


def _sum_exactly(set_ids: Indices, weights: Floats) -> Iterator[Floats]:
    """Yield terms whose exact sum is each set's weight; non-negative if `weights` are.

    Each term sums the leading bits that remain of `weights`, few enough that no sum rounds.
    """
    bits_per_term = 53 - len(weights).bit_length()
    while True:
        exponent = np.frexp(abs(weights).max(initial=0))[1]
        remainders = np.fmod(weights, 2.0 ** max(int(exponent) - bits_per_term, -1074))
        yield np.bincount(set_ids, weights - remainders).astype(np.float64)
        if not remainders.any():
            return
        weights = remainders
