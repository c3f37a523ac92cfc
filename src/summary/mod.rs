//! Per-cluster statistics.

mod dense;
mod members;
mod periodic;
mod sparse;

use self::members::ClusterMembers;
pub use self::members::rows_by_cluster;
use crate::data::attributes::RowAttributes;
use crate::runtime::{buffer, executor};
use crate::util::exact_sum::ExactSum;
use crate::{Result, Runner};

/// One value per cluster or, for the last four fields, one value per cluster and column.
///
/// On a sphere the mean is the direction of the mean unit vector, and the least and greatest
/// longitudes are the western and eastern edges: across the date line the least is the larger.
///
/// On a periodic axis that it does not span, a cluster is unwrapped at its largest gap. Its mean is
/// in the box, and its least or greatest value may be outside.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The number of rows.
    pub sizes: Vec<i64>,
    /// The number of cores.
    pub cores: Vec<i64>,
    /// The sum of the weights.
    pub weights: Vec<f64>,
    /// The first row that is nearest the mean, by the metric, or -1 if there are no rows.
    pub representatives: Vec<i64>,
    /// The distance from the representative to the farthest row.
    pub radii: Vec<f64>,
    /// The mean of each column, unweighted. Under [`Metric::BitHamming`](crate::Metric::BitHamming),
    /// each bit is a column.
    pub means: Vec<f64>,
    /// The least value of each column.
    pub lows: Vec<f64>,
    /// The greatest value of each column.
    pub highs: Vec<f64>,
    /// Whether the axis is periodic and no gap between members exceeds `eps`. Empty without periods.
    pub spans_box: Vec<bool>,
}

impl RowAttributes<'_> {
    /// The sizes, core counts and weights of the clusters that `labels` name. The other fields of
    /// the summary are empty.
    ///
    /// # Errors
    /// As for [`Dataset::summary`](crate::Dataset::summary).
    pub fn summary(
        &self,
        labels: &[i64],
        is_core: &[bool],
        cluster_count: usize,
        runner: Runner,
    ) -> Result<Summary> {
        runner.run(self.rows, || {
            self.count_members(&ClusterMembers::new(labels, cluster_count)?, is_core)
        })
    }

    fn count_members(&self, members: &ClusterMembers, is_core: &[bool]) -> Result<Summary> {
        self.check_length("labels", Some(members.labels))?;
        self.check_length("is_core", Some(is_core))?;
        let add = |total: &mut [i64], part: &[i64]| (0..2).for_each(|i| total[i] += part[i]);
        let counts =
            members.fold(&[0, 0], 1, |row, _, _, total| add(total, &[1, is_core[row].into()]), add);
        let [sizes, cores] = [0, 1].map(|field| {
            buffer::from_fn(members.cluster_count, |cluster| counts[2 * cluster + field])
        });
        let weights = match self.weights {
            Some(weights) => sum_weights(members, weights),
            None => buffer::collect_exact(sizes.iter().map(|&size| size as f64)),
        };
        Ok(Summary { sizes, cores, weights, ..Summary::default() })
    }
}

/// Each cluster's total weight, correctly rounded.
fn sum_weights(members: &ClusterMembers, weights: &[f64]) -> Vec<f64> {
    let mut sums = buffer::collect_exact((0..members.cluster_count).map(|_| ExactSum::default()));
    for (row, (&label, &weight)) in members.labels.iter().zip(weights).enumerate() {
        executor::check_cancelled_periodically(row);
        if let Ok(cluster) = usize::try_from(label) {
            sums[cluster].add(weight);
        }
    }
    buffer::collect_exact(sums.iter().map(ExactSum::value))
}
