//! A test case: an explicit data set with its parameters, and the ways to shrink it.

use std::cmp::Reverse;
use std::ops::Range;

use gridscan::{Border, Metric, Params, Result};

#[derive(Clone, Debug)]
pub struct Row {
    pub values: Vec<f64>,
    /// A multiple of 2^-60, so that the reference can sum weights exactly.
    pub weight: f64,
    pub group: u32,
    pub time: i64,
    pub priority: usize,
}

/// How the rows' times are passed, with `eps_time` in steps of [`Row::time`].
#[derive(Clone, Copy, Debug)]
pub enum TimeRule {
    /// Offset far past 2^53.
    Integer { eps_time: u64 },
    /// Multiplied by 0.1, so that rounding decides ties.
    Float { eps_time: u64 },
}

#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "the flags are independent")]
pub struct Case {
    /// The rows to cluster, followed by those that are only predicted.
    pub rows: Vec<Row>,
    /// The number of rows to cluster, at least 1.
    pub fitted_row_count: usize,
    pub metric: Metric,
    pub eps: f64,
    pub min_samples: u64,
    pub border: Border,
    /// For HDBSCAN.
    pub min_cluster_size: u64,
    pub allow_single_cluster: bool,
    pub thread_count: isize,
    /// Whether calls run on the pool in many tasks, although the case is small.
    pub forces_parallelism: bool,
    /// Whether the values are passed as `f32`.
    pub is_f32: bool,
    /// Whether the rows are also passed as sparse rows.
    pub is_sparse: bool,
    pub has_priorities: bool,
    pub has_weights: bool,
    pub has_groups: bool,
    pub time_rule: Option<TimeRule>,
    /// One for each column, 0 if it is open.
    pub periods: Option<Vec<f64>>,
    /// Whether squares may overflow or underflow. The reference then does not apply, and the call
    /// may return an error.
    pub has_extreme_values: bool,
}

impl Case {
    pub fn column_count(&self) -> usize {
        self.rows[0].values.len()
    }

    /// The values of all rows, in row-major order.
    pub fn collect_values(&self) -> Vec<f64> {
        self.rows.iter().flat_map(|row| row.values.iter().copied()).collect()
    }

    /// The weights of the fitted rows.
    pub fn collect_weights(&self) -> Option<Vec<f64>> {
        let rows = &self.rows[..self.fitted_row_count];
        self.has_weights.then(|| rows.iter().map(|row| row.weight).collect())
    }

    /// The groups of all rows.
    pub fn collect_groups(&self) -> Option<Vec<u32>> {
        self.has_groups.then(|| self.rows.iter().map(|row| row.group).collect())
    }

    /// The fitted rows by descending priority.
    pub fn collect_visit_order(&self) -> Option<Vec<u32>> {
        let mut rows: Vec<u32> = (0..self.fitted_row_count as u32).collect();
        rows.sort_by_key(|&row| Reverse(self.rows[row as usize].priority));
        self.has_priorities.then_some(rows)
    }

    pub fn create_params(&self) -> Result<Params<'static>> {
        Ok(Params::new(self.eps, self.min_samples)?.border(self.border))
    }

    /// Whether k-distances and the hierarchy are defined, which a negative weight prevents.
    pub fn has_hierarchy(&self) -> bool {
        self.collect_weights().iter().flatten().all(|&weight| weight >= 0.0)
    }

    pub fn is_same_time(&self, row: usize, other: usize) -> bool {
        self.time_rule.is_none() || self.rows[row].time == self.rows[other].time
    }

    /// The edits that make this case strictly simpler, the most aggressive of each kind first.
    pub fn list_reductions(&self) -> Vec<Reduction> {
        let removable_column_count = match self.metric {
            Metric::Geo | Metric::Haversine => 0,
            _ => self.column_count(),
        };
        let keeps_a_fitted_row =
            |rows: &Range<usize>| rows.start > 0 || rows.end < self.fitted_row_count;
        let mut reductions = Vec::new();
        reductions.extend(self.forces_parallelism.then_some(Reduction::RunInline));
        reductions.extend(self.has_weights.then_some(Reduction::RemoveWeights));
        reductions.extend(self.has_groups.then_some(Reduction::RemoveGroups));
        reductions.extend(self.time_rule.map(|_| Reduction::RemoveTimes));
        reductions.extend(self.periods.is_some().then_some(Reduction::RemovePeriods));
        reductions.extend((self.min_samples > 1).then_some(Reduction::HalveMinSamples));
        reductions.extend(
            list_blocks(self.rows.len()).filter(keeps_a_fitted_row).map(Reduction::RemoveRows),
        );
        reductions.extend(list_blocks(removable_column_count).map(Reduction::RemoveColumns));
        reductions
    }

    pub fn reduce(&self, reduction: Reduction) -> Self {
        let mut case = self.clone();
        match reduction {
            Reduction::RemoveWeights => case.has_weights = false,
            Reduction::RemoveGroups => case.has_groups = false,
            Reduction::RemoveTimes => case.time_rule = None,
            Reduction::RemovePeriods => case.periods = None,
            Reduction::RunInline => case.forces_parallelism = false,
            Reduction::HalveMinSamples => case.min_samples /= 2,
            Reduction::RemoveRows(rows) => {
                case.fitted_row_count -= (rows.start..rows.end.min(self.fitted_row_count)).len();
                case.rows.drain(rows);
            }
            Reduction::RemoveColumns(columns) => {
                case.rows.iter_mut().for_each(|row| drop(row.values.drain(columns.clone())));
                case.periods.iter_mut().for_each(|periods| drop(periods.drain(columns.clone())));
            }
        }
        case
    }
}

#[derive(Clone)]
pub enum Reduction {
    RemoveWeights,
    RemoveGroups,
    RemoveTimes,
    RemovePeriods,
    RunInline,
    HalveMinSamples,
    RemoveRows(Range<usize>),
    RemoveColumns(Range<usize>),
}

/// The halves of `0..len`, then its quarters, and so on down to single indices.
fn list_blocks(len: usize) -> impl Iterator<Item = Range<usize>> {
    let block_lens = std::iter::successors(Some(len / 2), |block_len| Some(block_len / 2));
    block_lens.take_while(|&block_len| block_len > 0).flat_map(move |block_len| {
        (0..len).step_by(block_len).map(move |start| start..len.min(start + block_len))
    })
}
