//! Nearest rows from any source of neighbors.

use super::{NearestRows, check_arguments};
use crate::Result;
use crate::data::attributes::{NeighborScope, RowAttributes};
use crate::neighbor_sources::interface::{NeighborCollector, NeighborSource, Neighbour};
use crate::runtime::executor;

/// As [`Dataset::find_nearest`](crate::Dataset::find_nearest), on the calling thread. `source`
/// finds the rows of `references` that are near a row of `queries`.
///
/// # Errors
/// If `eps` is not positive, the two time windows differ, the source fails, or memory runs out.
///
/// # Panics
/// If the source returns a row index outside `references`.
pub fn find_nearest(
    source: &mut (impl NeighborSource + ?Sized),
    references: RowAttributes,
    queries: RowAttributes,
    eps: f64,
) -> Result<NearestRows> {
    check_arguments(references, queries, eps)?;
    executor::catch_error(|| {
        let mut result = NearestRows::create_unmatched(queries.rows);
        let mut rows = queries.iter_included_rows();
        while let Some(row) = rows.next() {
            executor::check_cancelled();
            let mut collector =
                NearestCollector::new(references, None, queries.get_scope(row), eps);
            source.visit_neighbors(row, &mut rows.clone(), &mut collector)?;
            if let Some((distance, reference_row)) = collector.get_match() {
                result.indices[row] = reference_row.into();
                result.distances[row] = source.restore_distance(distance);
            }
        }
        Ok(result)
    })
}

/// Keeps the least `(distance, input row)` among one query's neighbors.
pub(super) struct NearestCollector<'a> {
    references: RowAttributes<'a>,
    /// The input row of each row of the source, unless they are the same.
    input_rows: Option<&'a [u32]>,
    scope: NeighborScope,
    best: (f64, u32),
}

impl<'a> NearestCollector<'a> {
    /// Above every row index, so that a row at exactly `eps` replaces it.
    const NO_ROW: u32 = u32::MAX;

    pub fn new(
        references: RowAttributes<'a>,
        input_rows: Option<&'a [u32]>,
        scope: NeighborScope,
        eps: f64,
    ) -> Self {
        Self { references, input_rows, scope, best: (eps, Self::NO_ROW) }
    }

    /// The distance to the nearest row, and its input row.
    pub fn get_match(&self) -> Option<(f64, u32)> {
        Some(self.best).filter(|&(distance, row)| row != Self::NO_ROW && distance < f64::INFINITY)
    }

    fn get_input_row(&self, row: usize) -> u32 {
        self.input_rows.map_or(row as u32, |input_rows| input_rows[row])
    }
}

impl NeighborCollector for NearestCollector<'_> {
    fn push_neighbors(&mut self, neighbors: &[Neighbour]) {
        for &Neighbour { row, distance } in neighbors {
            let candidate = (distance, self.get_input_row(row as usize));
            if candidate < self.best && self.references.is_in_scope(row as usize, &self.scope) {
                self.best = candidate;
            }
        }
    }

    fn get_max_distance(&self) -> f64 {
        self.best.0
    }

    fn is_relevant(&self, row: usize, min_distance: f64) -> bool {
        (min_distance, self.get_input_row(row)) < self.best
    }
}
