//! Near-duplicates among sparse rows, with one search for each kept row.

use super::NearDuplicates;
use super::matches::KeptMatches;
use crate::neighbor_sources::interface::{NeighborList, NeighborSource};
use crate::neighbor_sources::sparse_join::PrefetchingSparseSource;
use crate::runtime::{buffer, executor, parallel};
use crate::{Params, Result, Runner, SparseDataset};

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
            let matches = KeptMatches::new(visit_order, self.attributes.rows)?;
            let visit_indices = matches.invert_order();
            let (index, merged_rows) = self.build_index(|_| Some(0))?;
            let iter_visit_indices = |index_row| {
                merged_rows.get_set(index_row).iter().map(|&row| visit_indices[row as usize])
            };
            // Of equal rows only the first visited can be kept.
            let mut queries = buffer::from_fn(index.rows.row_count(), |index_row| {
                (iter_visit_indices(index_row).fold(u32::MAX, u32::min), index_row)
            });
            parallel::sort_by_key(&mut queries, |&(visit_index, _)| visit_index);

            let mut source = PrefetchingSparseSource::new(&index);
            for (query_index, &(visit_index, index_row)) in queries.iter().enumerate() {
                executor::check_cancelled();
                executor::report_progress(1.0 / queries.len() as f64);
                // Distances are symmetric, so every earlier kept neighbor has been offered.
                if matches.has_match(visit_index) {
                    source.skip_query(index_row);
                    continue;
                }
                let mut upcoming = queries[query_index + 1..]
                    .iter()
                    .filter(|&&(later, _)| !matches.has_match(later))
                    .map(|&(_, index_row)| index_row);
                let mut list = NeighborList {
                    neighbors: Vec::new(),
                    max_distance: eps,
                    needs_exact_distances: true,
                };
                source.visit_neighbors(index_row, &mut upcoming, &mut list)?;
                for neighbor in list.neighbors {
                    for other in iter_visit_indices(neighbor.row as usize) {
                        matches.offer_match(other, visit_index, neighbor.distance);
                    }
                }
            }
            Ok(matches.collect_result())
        })
    }
}
