"""The grid cells of a dense region whose rows can be replaced by one representative.

A histogram holds the weight of each cell. The rows of two cells are *certain* neighbours when the
cells are within eps minus a cell diagonal, and *possible* neighbours within eps plus a diagonal.
Without negative weights, DBSCAN on the cells under the first rule finds only true cores and true
edges. A cell is *aggregable* when all its possible neighbours are in its own cluster: the
coordinates of its rows then affect no neighbour count, edge or border.

The argument needs only the triangle inequality, so it holds in a periodic box whose periods are
scaled to cell units. Times are not discretised: the rows of a cell have one group and one time.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gridscan._types import Floats, Mask
from gridscan.distributed._engine import LocalEngine
from gridscan.distributed._rows import RowBatch, concatenate_batches

_MAX_LEVEL = 10
_MAX_CELLS = 2**16
_MAX_SAMPLED_CELLS = 2**11
_MAX_COARSE_COORDINATE = 2.0**30  # keeps the rounding error below 2**-11 of the finest cell
_ERROR_MARGIN = 0.01  # in cell diagonals; covers `_QUERY_OFFSET` and the rounding of cells and eps
_QUERY_OFFSET = 2.0**-8


class Grid(NamedTuple):
    """Nested cells with integer coordinates.

    A *coarse cell* (level 0) is a clique. Each further level halves the cell width.
    """

    engine: LocalEngine
    origin: Floats
    coarse_width: float

    @classmethod
    def from_median(cls, engine: LocalEngine, rows: RowBatch) -> Grid:
        """Create a grid with the median of `rows` at the centre of a coarse cell."""
        embedded = engine.embed_rows(rows)
        diagonal = _compute_unit_diagonal(engine, embedded.shape[1])
        width = min(engine.search_radius, 1e300) / (diagonal * (1 + 2 * _ERROR_MARGIN))
        return cls(engine, np.quantile(embedded, 0.5, axis=0, method="lower") - width / 2, width)

    def compute_cells(self, rows: RowBatch, level: int) -> RowBatch:
        """Return each row's cell, which is infinite for out-of-range and isolated rows."""
        with np.errstate(over="ignore"):
            scaled = (self.engine.embed_rows(rows) - self.origin) / self.coarse_width
            scaled[abs(scaled) > _MAX_COARSE_COORDINATE] = np.inf
        scaled[self.engine.find_isolated_rows(rows)] = np.inf
        return rows._replace(points=np.floor(scaled * 2**level))

    def scale_engine(self, level: int) -> LocalEngine:
        """Return the engine with its periods measured in cells of `level`."""
        periods = self.engine.periods
        if periods is not None:
            periods = [period / self.coarse_width * 2**level for period in periods]
        return self.engine.with_settings(border="first")._replace(periods=periods)

    def create_cell_engines(self, level: int) -> tuple[LocalEngine, LocalEngine]:
        """Return the engines for certain and for possible neighbours among cells of `level`."""
        engine = self.scale_engine(level)
        if not engine.is_translation_invariant:
            engine = engine.with_metric("euclidean")
        eps = min(self.engine.search_radius / self.coarse_width, _MAX_COARSE_COORDINATE) * 2**level
        margin = _compute_unit_diagonal(engine, len(self.origin)) * (1 + _ERROR_MARGIN)
        return engine.with_settings(eps=eps - margin), engine.with_settings(eps=eps + margin)


class CellSet(NamedTuple):
    """Distinct cells of one level of a grid."""

    grid: Grid
    cells: RowBatch
    level: int


class CellHistogram(NamedTuple):
    """Occupied cells, each with its total weight."""

    cells: RowBatch
    level: int

    def coarsen(self, level: int) -> CellHistogram:
        """Return the histogram at `level`, which must not exceed `self.level`."""
        points = np.floor(self.cells.points / 2 ** (self.level - level))
        return CellHistogram(self.cells._replace(points=points).merge_duplicates(), level)

    def limit_size(self, max_cells: int) -> CellHistogram | None:
        """Return the finest histogram with at most `max_cells` cells, if there is one."""
        if self.cells.row_count <= max_cells:
            return self
        return self.coarsen(self.level - 1).limit_size(max_cells) if self.level else None


class DenseRegion(NamedTuple):
    """The part of a grid that surrounds the dense rows of the sample."""

    grid: Grid
    dense_cells: RowBatch  # the coarse cells that contain a dense row
    level: int

    @classmethod
    def from_sample(
        cls, engine: LocalEngine, dense_rows: RowBatch, sample: RowBatch
    ) -> DenseRegion | None:
        """Return the region around `dense_rows`, or None if a histogram cannot summarise it."""
        is_norm = engine.metric.p is None or engine.metric.p >= 1
        if not is_norm or engine.search_radius < 1e-290:
            return None
        grid = Grid.from_median(engine, dense_rows)
        if max(grid.scale_engine(0).periods or [0]) > _MAX_COARSE_COORDINATE:
            return None
        region = cls(grid, _find_occupied_cells(grid, dense_rows, 0), _MAX_LEVEL)
        histogram = region.build_histogram(sample, min(_MAX_SAMPLED_CELLS, sample.row_count // 4))
        return None if histogram is None else region._replace(level=histogram.level)

    def build_histogram(self, rows: RowBatch, max_cells: int | None = None) -> CellHistogram | None:
        """Sum the weights in every possible neighbour of a candidate for aggregation."""
        histogram = CellHistogram(_find_occupied_cells(self.grid, rows, self.level), self.level)
        max_offset = 1 + math.ceil(self.grid.create_cell_engines(0)[1].settings.eps)
        eps_time = self.grid.engine.eps_time
        cells = histogram.cells.filter(self._mark_nearby_cells(histogram, max_offset, eps_time))
        max_cells = _MAX_CELLS if max_cells is None else max_cells
        return CellHistogram(cells, self.level).limit_size(max_cells)

    def find_aggregable_cells(self, histogram: CellHistogram) -> Iterator[CellSet]:
        """Yield the aggregable cells of each level, starting with the coarsest."""
        eps_time = self.grid.engine.eps_time
        zero_time = None if eps_time is None else type(eps_time)(0)
        for level in range(histogram.level + 1):
            coarsened = histogram.coarsen(level)
            cells, weights = coarsened.cells, coarsened.cells.get_weights()
            certain_engine, possible_engine = self.grid.create_cell_engines(level)
            # Sums of fractional weights may have been rounded up.
            min_weights = weights if (weights % 1 == 0).all() else weights * (1 - 2.0**-16)
            labels = certain_engine.label_cores(cells._replace(weights=min_weights)) + 1
            is_candidate = (labels > 0) & self._mark_nearby_cells(coarsened, 1, zero_time)
            candidates, max_label = cells.filter(is_candidate), labels.max(initial=0)
            # Without the offset, the border rule would return each cell's own label.
            queries = candidates._replace(points=candidates.points + _QUERY_OFFSET)
            lowest_labels = possible_engine.label_borders(cells, labels, queries)
            highest_labels = max_label - possible_engine.label_borders(
                cells, max_label - labels, queries
            )
            is_aggregable = (lowest_labels == labels[is_candidate]) & (
                highest_labels == lowest_labels
            )
            yield CellSet(self.grid, candidates.filter(is_aggregable), level)

    def _mark_nearby_cells(
        self, histogram: CellHistogram, max_offset: int, eps_time: float | None
    ) -> Mask:
        """Mark cells within `eps_time` of a dense cell, and `max_offset` coarse cells per axis."""
        engine = self.grid.scale_engine(0).with_metric("chebyshev")
        engine = engine.with_settings(eps=float(max_offset))._replace(eps_time=eps_time)
        cells, level = histogram
        queries = cells._replace(points=np.floor(cells.points / 2**level))
        labels = np.zeros(self.dense_cells.row_count, np.int64)
        return engine.label_borders(self.dense_cells, labels, queries) >= 0


def merge_histograms(*histograms: CellHistogram | None) -> CellHistogram | None:
    """Return the sum of `histograms`, or None if one is None or the sum is too large."""
    available = [histogram for histogram in histograms if histogram is not None]
    if len(available) < len(histograms):
        return None
    level = min(histogram.level for histogram in available)
    cells = concatenate_batches(*(histogram.coarsen(level).cells for histogram in available))
    return CellHistogram(cells.merge_duplicates(), level).limit_size(_MAX_CELLS)


def _find_occupied_cells(grid: Grid, rows: RowBatch, level: int) -> RowBatch:
    cells = grid.compute_cells(rows, level)
    return cells.filter(np.asarray(np.isfinite(cells.points).all(axis=1))).merge_duplicates()


def _compute_unit_diagonal(engine: LocalEngine, dimension_count: int) -> float:
    metric = engine.metric
    power = metric.p or {"manhattan": 1, "chebyshev": math.inf}.get(metric.name, 2)
    return float(dimension_count ** (1 / power))
