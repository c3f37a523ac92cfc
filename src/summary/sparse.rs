//! Per-cluster statistics of sparse rows.

use std::collections::HashMap;

use super::members::ClusterMembers;
use crate::data::sparse::{SparsePoints, SparseRow};
use crate::metric::sparse::SparseDistance;
use crate::runtime::{executor, parallel};
use crate::{Metric, Result, Runner, SparseDataset, Summary, rows_by_cluster};

impl SparseDataset<'_> {
    /// Describe the clusters that `labels` name. The per-column fields of the summary are empty.
    ///
    /// # Errors
    /// As for [`Self::validate`] and [`Dataset::summary`](crate::Dataset::summary).
    pub fn summary(
        &self,
        labels: &[i64],
        is_core: &[bool],
        cluster_count: usize,
        runner: Runner,
    ) -> Result<Summary> {
        runner.run(self.points.entry_count() + self.attributes.rows, || {
            let mut summary = self
                .attributes
                .count_members(&ClusterMembers::new(labels, cluster_count)?, is_core)?;
            let (points, _) = self.embed()?;
            let (mut rows, _) = rows_by_cluster(labels, cluster_count)?;
            let members = parallel::split_by_lengths(
                &mut rows,
                summary.sizes.iter().map(|&size| size as usize),
            );
            let results = parallel::map(members, |rows| {
                find_representative_and_radius(&points, self.distance, rows)
            });
            (summary.representatives, summary.radii) = results.into_iter().unzip();
            Ok(summary)
        })
    }
}

/// The first of `rows` that is nearest their mean, and its distance to the farthest of them.
fn find_representative_and_radius(
    points: &SparsePoints,
    distance: SparseDistance,
    rows: &[i64],
) -> (i64, f64) {
    let get_row = |row: i64| {
        executor::check_cancelled();
        points.get_row(row as usize)
    };
    let mut column_sums = HashMap::<usize, f64>::new();
    for (column, value) in rows.iter().flat_map(|&row| get_row(row).iter_entries()) {
        *column_sums.entry(column).or_default() += value;
    }
    // The reduced distance from the mean, up to a term that is the same for all rows.
    let compute_score = |row: SparseRow| {
        row.iter_entries().fold(0.0, |score, (column, value)| {
            let mean = column_sums[&column] / rows.len() as f64;
            let compute_term = |difference| distance.norm.fold(0.0, difference);
            if distance.metric == Metric::Cosine {
                score - value * mean
            } else {
                score + (compute_term(value - mean) - compute_term(mean))
            }
        })
    };
    let scores = rows.iter().map(|&row| (compute_score(get_row(row)), row));
    let Some((_, representative)) = scores.min_by(|a, b| a.0.total_cmp(&b.0)) else {
        return (-1, f64::NAN);
    };
    let others = rows.iter().filter(|&&row| row != representative);
    let distances =
        others.map(|&row| distance.compute_distance(get_row(representative), get_row(row)));
    (representative, distances.fold(0.0, f64::max))
}
