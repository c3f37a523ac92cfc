//! Near-duplicates from any source of neighbors, in one pass: each kept row offers itself to its
//! neighbors that are visited later.

use super::NearDuplicates;
use super::matches::KeptMatches;
use crate::data::attributes::{NeighborScope, RowAttributes};
use crate::neighbor_sources::interface::{NeighborCollector, NeighborSource, Neighbour};
use crate::runtime::{buffer, executor};
use crate::{NO_GROUP, Params, Result};

/// As [`Dataset::find_duplicates`](crate::Dataset::find_duplicates), on the calling thread. An
/// asymmetric pair has the smaller of its distances.
///
/// # Errors
/// If `eps` is not positive, `visit_order` is not a permutation of the rows, the source fails, or
/// memory runs out.
///
/// # Panics
/// If the source returns a row index outside `attributes`.
pub fn find_duplicates(
    source: &mut (impl NeighborSource + ?Sized),
    attributes: RowAttributes,
    eps: f64,
    visit_order: Option<&[u32]>,
) -> Result<NearDuplicates> {
    Params::new(eps, 1)?;
    executor::catch_error(|| {
        let matches = KeptMatches::new(visit_order, attributes.rows)?;
        let visit_indices = matches.invert_order();
        let mut rows = matches
            .order
            .iter()
            .map(|&row| row as usize)
            .filter(|&row| attributes.group(row) != NO_GROUP);
        while let Some(row) = rows.next() {
            executor::check_cancelled();
            let mut visit = RowVisit {
                matches: &matches,
                visit_indices: &visit_indices,
                attributes,
                eps,
                query: visit_indices[row],
                scope: attributes.get_scope(row),
                later_neighbors: Vec::new(),
            };
            source.visit_neighbors(row, &mut rows.clone(), &mut visit)?;
            visit.offer_to_later_neighbors();
        }
        let mut result = matches.collect_result();
        for distance in &mut result.distances {
            *distance = source.restore_distance(*distance);
        }
        Ok(result)
    })
}

/// The visit of one row, whose own distances may be below those from the earlier kept rows.
struct RowVisit<'a> {
    matches: &'a KeptMatches,
    /// By row.
    visit_indices: &'a [u32],
    attributes: RowAttributes<'a>,
    eps: f64,
    /// The visit index of the row.
    query: u32,
    scope: NeighborScope,
    /// The visit index and the distance of each.
    later_neighbors: Vec<(u32, f64)>,
}

impl RowVisit<'_> {
    fn offer_to_later_neighbors(self) {
        if !self.matches.has_match(self.query) {
            for (visit_index, distance) in self.later_neighbors {
                self.matches.offer_match(visit_index, self.query, distance);
            }
        }
    }
}

impl NeighborCollector for RowVisit<'_> {
    fn push_neighbors(&mut self, neighbors: &[Neighbour]) {
        for &Neighbour { row, distance } in neighbors {
            // A `Neighbourhoods` has its own radius, which may exceed `eps`.
            if distance <= self.eps && self.attributes.is_in_scope(row as usize, &self.scope) {
                let visit_index = self.visit_indices[row as usize];
                if visit_index > self.query {
                    buffer::push(&mut self.later_neighbors, (visit_index, distance));
                } else if !self.matches.has_match(visit_index) {
                    self.matches.offer_match(self.query, visit_index, distance);
                }
            }
        }
    }

    fn get_max_distance(&self) -> f64 {
        self.eps
    }

    /// A pair matters only if its earlier row is kept.
    fn is_relevant(&self, row: usize, _min_distance: f64) -> bool {
        let visit_index = self.visit_indices[row];
        visit_index != self.query && !self.matches.has_match(visit_index.min(self.query))
    }
}
