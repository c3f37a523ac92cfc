//! Near-duplicates from any source of neighbors, and among sparse rows, in one pass: each kept row
//! offers itself to its neighbors that are visited later.

use super::{NearDuplicates, resolve_visit_order};
use crate::data::attributes::{NeighborScope, RowAttributes};
use crate::neighbor_sources::interface::{
    NeighborCollector, NeighborList, NeighborSource, Neighbour,
};
use crate::neighbor_sources::sparse_join::PrefetchingSparseSource;
use crate::runtime::{buffer, executor, parallel};
use crate::{NO_GROUP, Params, Result, Runner, SparseDataset};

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
        let order = resolve_visit_order(visit_order, attributes.rows)?;
        let mut matches = NearestKeptRows::new(&order);
        let mut rows =
            order.iter().map(|&row| row as usize).filter(|&row| attributes.group(row) != NO_GROUP);
        while let Some(row) = rows.next() {
            executor::check_cancelled();
            let scope = attributes.get_scope(row);
            let mut query = RowVisit {
                matches: &mut matches,
                attributes,
                eps,
                row,
                scope,
                later_neighbors: Vec::new(),
            };
            source.visit_neighbors(row, &mut rows.clone(), &mut query)?;
            query.offer_to_later_neighbors();
        }
        let mut result = matches.result;
        result
            .distances
            .iter_mut()
            .for_each(|distance| *distance = source.restore_distance(*distance));
        Ok(result)
    })
}

impl SparseDataset<'_> {
    /// As [`Dataset::find_duplicates`](crate::Dataset::find_duplicates).
    ///
    /// # Errors
    /// As for [`Self::cluster`], and unless `visit_order` is a permutation of the rows.
    pub fn find_duplicates(
        &self,
        eps: f64,
        visit_order: Option<&[u32]>,
        runner: Runner,
    ) -> Result<NearDuplicates> {
        Params::new(eps, 1)?;
        runner.run(self.estimate_self_join_work(), || {
            let mut matches =
                NearestKeptRows::new(&resolve_visit_order(visit_order, self.attributes.rows)?);
            let (index, merged_rows) = self.build_index(|_| Some(0))?;
            // Of equal rows only the first visited can be kept.
            let get_visit_index = |&row: &u32| matches.visit_indices[row as usize];
            let first_rows = merged_rows
                .iter_sets()
                .filter_map(|set| set.iter().copied().min_by_key(get_visit_index));
            let mut queries = buffer::collect(index.rows.row_count(), first_rows.zip(0..));
            parallel::sort_by_key(&mut queries, |(row, _)| get_visit_index(row));

            let mut source = PrefetchingSparseSource::new(&index);
            for (number, &(row, set)) in queries.iter().enumerate() {
                executor::check_cancelled();
                executor::report_progress(1.0 / queries.len() as f64);
                // Distances are symmetric, so every earlier kept neighbor has already offered itself.
                if !matches.is_kept(row as usize) {
                    source.skip_query(set);
                    continue;
                }
                let upcoming =
                    queries[number + 1..].iter().filter(|query| matches.is_kept(query.0 as usize));
                let mut list = NeighborList {
                    neighbors: Vec::new(),
                    max_distance: eps,
                    needs_exact_distances: true,
                };
                source.visit_neighbors(set, &mut upcoming.map(|query| query.1), &mut list)?;
                for neighbor in list.neighbors {
                    for &other in merged_rows.get_set(neighbor.row as usize) {
                        matches.offer_match(other as usize, row as usize, neighbor.distance);
                    }
                }
            }
            Ok(matches.result)
        })
    }
}

/// For each row, the nearest earlier kept row so far.
struct NearestKeptRows {
    /// The index of each row in the visit order.
    visit_indices: Vec<u32>,
    result: NearDuplicates,
}

impl NearestKeptRows {
    fn new(order: &[u32]) -> Self {
        let mut visit_indices = buffer::zeroed(order.len());
        (0..).zip(order).for_each(|(visit_index, &row)| visit_indices[row as usize] = visit_index);
        let duplicate_of = buffer::from_fn(order.len(), |row| row as i64);
        Self {
            visit_indices,
            result: NearDuplicates { duplicate_of, distances: buffer::zeroed(order.len()) },
        }
    }

    /// For a row that is not yet visited, whether it has no match so far.
    fn is_kept(&self, row: usize) -> bool {
        self.result.duplicate_of[row] == row as i64
    }

    /// Match `row` with `kept_row`, if that is earlier than `row` and better than its match so far.
    fn offer_match(&mut self, row: usize, kept_row: usize, distance: f64) {
        let NearDuplicates { duplicate_of, distances } = &self.result;
        let visit_index = self.visit_indices[kept_row];
        let is_better = (distance, visit_index)
            < (distances[row], self.visit_indices[duplicate_of[row] as usize]);
        if visit_index < self.visit_indices[row] && (self.is_kept(row) || is_better) {
            (self.result.duplicate_of[row], self.result.distances[row]) =
                (kept_row as i64, distance);
        }
    }
}

/// The visit of one row, whose own distances may be below those from the earlier kept rows.
struct RowVisit<'a> {
    matches: &'a mut NearestKeptRows,
    attributes: RowAttributes<'a>,
    eps: f64,
    row: usize,
    scope: NeighborScope,
    later_neighbors: Vec<Neighbour>,
}

impl RowVisit<'_> {
    fn offer_to_later_neighbors(self) {
        if self.matches.is_kept(self.row) {
            for neighbor in self.later_neighbors {
                self.matches.offer_match(neighbor.row as usize, self.row, neighbor.distance);
            }
        }
    }
}

impl NeighborCollector for RowVisit<'_> {
    fn push_neighbors(&mut self, neighbors: &[Neighbour]) {
        for &neighbor in neighbors {
            let row = neighbor.row as usize;
            if !self.attributes.is_in_scope(row, &self.scope) {
                continue;
            }
            if self.matches.visit_indices[row] > self.matches.visit_indices[self.row] {
                buffer::push(&mut self.later_neighbors, neighbor);
            } else if self.matches.is_kept(row) {
                self.matches.offer_match(self.row, row, neighbor.distance);
            }
        }
    }

    fn get_max_distance(&self) -> f64 {
        self.eps
    }

    /// A pair matters only if its earlier row is kept.
    fn is_relevant(&self, row: usize, _min_distance: f64) -> bool {
        let earlier_row =
            std::cmp::min_by_key(row, self.row, |&row| self.matches.visit_indices[row]);
        row != self.row && self.matches.is_kept(earlier_row)
    }
}
