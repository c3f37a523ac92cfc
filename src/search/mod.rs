//! Finding neighbors: by traversing an index with a whole tile of queries, or by scanning its pairs.

pub mod adjacency;
pub mod best_match;
#[cfg(test)]
mod bound_tests;
pub mod candidates;
mod comparison;
mod distance_columns;
pub mod exhaustive;
mod kernel;
pub mod knn;
pub mod rank;
mod start_nodes;
#[cfg(test)]
mod test_rows;
pub mod thresholds;
mod tile_lists;
mod time_filter;
mod traversal;

use std::ops::Range;

use self::adjacency::TileAdjacency;
pub use self::kernel::interface::{DistanceBounds, TileComparison, Visit};
pub use self::start_nodes::TileScope;
use self::thresholds::FilterThresholds;
pub use self::traversal::Traversal;
use crate::data::times::TimeWindow;
use crate::index::SpatialIndex;
use crate::index::config::SearchStrategy;
use crate::index::layout::TileLayout;
use crate::index::points::IndexedPoints;
use crate::index::storage::approximate::AffineTransform;
use crate::metric::distance::{ExactDistance, Row};
use crate::metric::norm::Norm;
use crate::runtime::parallel;
use crate::runtime::progress::ProgressShare;

/// A search for the indexed points that are neighbors of some queries.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub index: &'a SpatialIndex<'a>,
    pub references: &'a IndexedPoints<'a>,
    pub queries: &'a IndexedPoints<'a>,
    pub distance: ExactDistance,
    /// The largest reduced distance of a neighbor. At most that of the index's predicate.
    pub threshold: f64,
    time_window: Option<TimeWindow>,
    filter: FilterThresholds,
    has_zero_rows: bool,
    adjacency: Option<&'a TileAdjacency>,
}

impl<'a> Search<'a> {
    /// Search `index` for the neighbors of its own points.
    pub fn self_join(index: &'a SpatialIndex) -> Self {
        Self::join(index, &index.points)
    }

    /// Search `index` for the neighbors of `queries`, which it has sorted.
    pub fn join(index: &'a SpatialIndex, queries: &'a IndexedPoints) -> Self {
        let (distance, threshold) = (index.predicate.distance, index.predicate.threshold);
        let filter = FilterThresholds::new(distance, &index.config, queries.embedded.columns());
        let references = &index.points;
        let has_zero_rows = !(references.zero_lanes.is_empty() && queries.zero_lanes.is_empty());
        Self {
            index,
            references,
            queries,
            distance,
            threshold,
            time_window: index.predicate.time_window,
            filter,
            has_zero_rows,
            adjacency: None,
        }
    }

    /// The same search for only the points at distance 0 and at the query's own time.
    pub fn restrict_to_coincident(self) -> Self {
        let time_window = self.time_window.map(TimeWindow::shrink_to_zero);
        Self { threshold: self.distance.reduced_threshold(0.0), time_window, ..self }
    }

    /// The same search, restricted to the tile pairs of `adjacency` if there is one.
    pub fn with_adjacency(self, adjacency: Option<&'a TileAdjacency>) -> Self {
        Self { adjacency, ..self }
    }

    pub fn strategy(&self) -> SearchStrategy {
        self.index.config.strategy()
    }

    /// The layout of the queries.
    #[inline(always)]
    pub fn layout(&self) -> &'a TileLayout {
        &self.queries.layout
    }

    #[inline(always)]
    pub fn is_self_join(&self) -> bool {
        std::ptr::eq(self.references, self.queries)
    }

    /// The index of the references' group that has the id of the queries' `group_index`.
    pub fn find_reference_group(&self, group_index: usize) -> Option<usize> {
        if self.is_self_join() {
            return Some(group_index);
        }
        let id = self.layout().groups[group_index].id;
        self.references.layout.groups.binary_search_by_key(&id, |group| group.id).ok()
    }

    /// Whether the kernel computes the reference distance itself.
    #[inline(always)]
    pub fn is_exact(&self) -> bool {
        self.filter.is_exact
    }

    /// The transform to centered rows, if their Euclidean distances bound those of all pairs from below,
    /// and no pair is excluded.
    pub fn get_euclidean_transform(&self) -> Option<&'a AffineTransform> {
        let is_one_space = self.references.layout.groups.len() == 1 && self.time_window.is_none();
        self.index
            .config
            .storage
            .get_transform()
            .filter(|_| is_one_space && self.filter.norm == Norm::SquaredL2)
    }

    /// A lower bound on the reduced distance of two points whose centered rows are `length` apart.
    pub fn bound_reduced_below(&self, length: f64) -> f64 {
        self.filter.compute_bounds(length, length).0
    }

    /// The rows of a query and of an indexed point, given their sorted indices.
    #[inline(always)]
    pub fn get_rows(&self, query: usize, reference: usize) -> (Row<'a>, Row<'a>) {
        let get_row = |points: &'a IndexedPoints, sorted_index: usize| {
            (&points.embedded, points.layout.rows[sorted_index] as usize)
        };
        (get_row(self.queries, query), get_row(self.references, reference))
    }

    /// Run each of the queries' [`TileLayout::tasks`] with a traversal and its item of `outputs`.
    pub fn for_each_tile_range<T: Send>(
        &self,
        progress: ProgressShare,
        outputs: impl IntoIterator<Item = T>,
        run: impl Fn(&mut Traversal, Range<usize>, T) + Sync,
    ) {
        parallel::for_each(self.layout().tasks().zip(outputs), |(tiles, output)| {
            let task_progress = progress.scale(tiles.len() as f64 / self.layout().len() as f64);
            run(&mut Traversal::new(self), tiles, output);
            task_progress.finish();
        });
    }
}
