//! The interface between distances and the rules that use them.
//!
//! A [`NeighborSource`] finds neighbors and a [`NeighborCollector`] applies one rule to them: core
//! classification, k-distance, spanning forest, prediction or deduplication. The collector also
//! tells the source which pairs cannot change its result. A source may ignore that, at the cost of
//! speed only.

use crate::Result;
use crate::runtime::buffer;

/// A neighbor of a query row.
#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    /// The row index.
    pub row: u32,
    /// The distance. Clustering reads it only under [`Border::Nearest`](crate::Border::Nearest).
    pub distance: f64,
}

/// Lists the rows within a fixed `eps` of a row. This is the simplest [`NeighborSource`].
///
/// [`expand`](crate::queue::expand) takes every listed row as a neighbor. The other algorithms read
/// the distances, and take an unlisted row as infinitely far.
pub trait Neighbourhoods {
    /// Append each neighbor of `row` to `out` once, including `row` if it is its own neighbor.
    ///
    /// No row is queried twice in a pass. `upcoming` yields the rows that are still to be queried, in the
    /// expected order, for a source that computes in batches.
    ///
    /// # Errors
    /// Any error ends the call and is returned to its caller.
    fn neighbours(
        &mut self,
        row: usize,
        upcoming: &mut dyn Iterator<Item = usize>,
        out: &mut Vec<Neighbour>,
    ) -> Result<()>;
}

/// Finds the neighbors of query rows.
pub trait NeighborSource {
    /// Pass each row within [`NeighborCollector::get_max_distance`] of `row` to `collector` once,
    /// except any that the collector reports as irrelevant. `upcoming` is as for
    /// [`Neighbourhoods::neighbours`].
    ///
    /// # Errors
    /// Any error ends the call and is returned to its caller.
    fn visit_neighbors(
        &mut self,
        row: usize,
        upcoming: &mut dyn Iterator<Item = usize>,
        collector: &mut dyn NeighborCollector,
    ) -> Result<()>;

    /// Announce that the call queries each row up to `pass_count` times, in consecutive passes.
    fn set_pass_count(&mut self, _pass_count: usize) {}

    /// Convert a distance that this source passed to a collector, which is the least `eps` that
    /// includes the pair, to the distance to report. They differ if `eps` is rounded.
    fn restore_distance(&self, min_eps: f64) -> f64 {
        min_eps
    }
}

impl<T: Neighbourhoods + ?Sized> NeighborSource for T {
    fn visit_neighbors(
        &mut self,
        row: usize,
        upcoming: &mut dyn Iterator<Item = usize>,
        collector: &mut dyn NeighborCollector,
    ) -> Result<()> {
        let mut neighbors = Vec::with_capacity(64);
        self.neighbours(row, upcoming, &mut neighbors)?;
        collector.push_neighbors(&neighbors);
        Ok(())
    }
}

/// Receives the neighbors of one query row.
pub trait NeighborCollector {
    /// Add neighbors. The collector discards those of other groups or outside the time window.
    fn push_neighbors(&mut self, neighbors: &[Neighbour]);

    /// The largest distance that can change the result. It starts at the same value for every query
    /// of a call, and may decrease after a push.
    fn get_max_distance(&self) -> f64;

    /// If false, a positive distance may be replaced by any other up to the maximum distance.
    fn needs_exact_distances(&self) -> bool {
        true
    }

    /// The cluster that the expansion queue has assigned to `row` so far.
    fn get_label(&self, _row: usize) -> Option<i64> {
        None
    }

    /// The additional neighbor weight after which labeled rows are irrelevant: 0 or less once the
    /// query row is proved a core, and infinite if labeled rows are always relevant.
    fn get_missing_weight(&self) -> f64 {
        f64::INFINITY
    }

    /// False if `row` cannot change the result, given that its distance is at least `min_distance`.
    fn is_relevant(&self, _row: usize, _min_distance: f64) -> bool {
        true
    }

    /// Skip irrelevant rows: no row from `row` up to the returned index (exclusive) can change the
    /// result if its distance is at least `min_distance`. Takes amortized constant time.
    fn find_next_relevant(&mut self, row: usize, min_distance: f64) -> usize {
        row + usize::from(!self.is_relevant(row, min_distance))
    }
}

/// Stores every neighbor that it receives.
pub struct NeighborList {
    pub neighbors: Vec<Neighbour>,
    pub max_distance: f64,
    pub needs_exact_distances: bool,
}

impl NeighborCollector for NeighborList {
    fn push_neighbors(&mut self, neighbors: &[Neighbour]) {
        neighbors.iter().for_each(|&neighbor| buffer::push(&mut self.neighbors, neighbor));
    }

    fn get_max_distance(&self) -> f64 {
        self.max_distance
    }

    fn needs_exact_distances(&self) -> bool {
        self.needs_exact_distances
    }
}

/// Neighbor lists that were computed in a batch, before their rows were queried.
pub struct PrefetchCache {
    lists: Vec<Option<Box<[Neighbour]>>>,
    neighbor_count: usize,
}

impl PrefetchCache {
    /// Prefetching pauses while this many neighbors are cached, which bounds the memory.
    pub const CAPACITY: usize = 1 << 22;

    pub fn new(query_count: usize) -> Self {
        Self { lists: buffer::zeroed(query_count), neighbor_count: 0 }
    }

    /// The rows to compute now: none if `row` is cached, else `row` and uncached `upcoming` rows.
    pub fn select_batch(
        &self,
        row: usize,
        upcoming: &mut dyn Iterator<Item = usize>,
        max_row_count: usize,
    ) -> Vec<usize> {
        if self.lists[row].is_some() {
            return Vec::new();
        }
        let row_count = if self.neighbor_count < Self::CAPACITY { max_row_count.max(1) } else { 1 };
        let uncached = upcoming.filter(|&other| self.lists[other].is_none());
        std::iter::once(row).chain(uncached).take(row_count).collect()
    }

    pub fn insert(&mut self, row: usize, neighbors: Vec<Neighbour>) {
        self.neighbor_count += neighbors.len();
        self.lists[row] = Some(neighbors.into());
    }

    pub fn take(&mut self, row: usize) -> Box<[Neighbour]> {
        let neighbors = self.lists[row].take().unwrap_or_default();
        self.neighbor_count -= neighbors.len();
        neighbors
    }
}
