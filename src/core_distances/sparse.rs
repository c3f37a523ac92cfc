//! k-distances of sparse rows.

use super::source::{CoreDistanceCollector, check_arguments};
use crate::data::weights::{WeightSum, WeightTable};
use crate::index::inverted::InvertedIndex;
use crate::neighbor_sources::sparse::SparseSource;
use crate::neighbor_sources::sparse_join::update_in_parallel;
use crate::runtime::buffer;
use crate::runtime::progress::ProgressShare;
use crate::{Result, Runner, SparseDataset};

impl SparseDataset<'_> {
    /// For each row, the least `eps` at which [`Self::cluster`] finds it a core: infinity if there
    /// is none, and NaN for an excluded row. A row outside `query_mask` may get 0 in place of a
    /// finite distance.
    ///
    /// # Errors
    /// As for [`Self::validate`], and if `min_samples` is 0 or a weight is negative.
    pub fn k_distances(
        &self,
        min_samples: u64,
        query_mask: Option<&[bool]>,
        runner: Runner,
    ) -> Result<Vec<f64>> {
        check_arguments(self.attributes, min_samples)?;
        self.attributes.check_length("query_mask", query_mask)?;
        runner.run(self.estimate_self_join_work(), || {
            let (index, merged_rows) = self.build_index(|_| Some(0))?;
            let weights = self.sum_merged_weights(&merged_rows);
            let is_queried = |set: &[u32]| {
                query_mask.is_none_or(|mask| set.iter().any(|&row| mask[row as usize]))
            };
            let is_queried = buffer::collect_exact(merged_rows.iter_sets().map(is_queried));
            let distances = compute_index_k_distances(
                &index,
                weights.as_table(),
                min_samples,
                ProgressShare::WHOLE_JOB,
                |row| is_queried[row],
            )?;
            Ok(merged_rows.scatter_values(&distances, f64::NAN, self.attributes.rows))
        })
    }
}

/// The k-distance of each index row. A row that fails `is_queried` may get 0 if it is finite.
pub fn compute_index_k_distances(
    index: &InvertedIndex,
    weights: WeightTable,
    min_samples: u64,
    progress: ProgressShare,
    is_queried: impl Fn(usize) -> bool + Sync,
) -> Result<Vec<f64>> {
    let mut distances = buffer::zeroed(index.rows.row_count());
    for group in &index.groups {
        let mut group_weight = WeightSum::new(weights);
        group.rows.clone().for_each(|row| group_weight.add_row(row));
        if group_weight.get_value() < min_samples as f64 {
            distances[group.rows.clone()].fill(f64::INFINITY);
        }
    }
    let create_state = || {
        let nearest = CoreDistanceCollector::new(index.get_attributes(), weights, min_samples);
        (SparseSource::for_self_join(index), nearest)
    };
    update_in_parallel(
        &mut distances,
        progress,
        create_state,
        |(source, nearest), row, distance| {
            // With times, the weight of the group does not show that a k-distance is finite.
            if *distance == 0.0 && (is_queried(row) || index.has_times()) {
                *distance = nearest.compute_k_distance(source, row, &mut std::iter::empty())?;
            }
            Ok(())
        },
    )?;
    Ok(distances)
}
