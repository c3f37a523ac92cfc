//! A fitted HDBSCAN clustering, and the rule by which it labels a new row.

use crate::data::attributes::RowAttributes;
use crate::runtime::buffer;
use crate::{Error, Result};

/// What prediction needs of a hierarchy and of one extraction from it.
#[derive(Clone, Copy, Debug)]
pub struct HdbscanModel<'a> {
    /// The `min_samples` of the hierarchy.
    pub min_samples: u64,
    /// [`Hierarchy::core_distances`](super::Hierarchy::core_distances).
    pub core_distances: &'a [f64],
    /// [`HdbscanClustering::labels`](super::HdbscanClustering::labels).
    pub labels: &'a [i64],
    /// [`HdbscanClustering::reachability_thresholds`](super::HdbscanClustering::reachability_thresholds).
    pub reachability_thresholds: &'a [f64],
}

impl HdbscanModel<'_> {
    pub(crate) fn validate(&self, attributes: RowAttributes) -> Result<()> {
        attributes.check_length("core_distances", Some(self.core_distances))?;
        attributes.check_length("labels", Some(self.labels))?;
        let valid_labels = -1..self.reachability_thresholds.len() as i64;
        match self.labels.iter().position(|label| !valid_labels.contains(label)) {
            Some(row) => Err(Error::Label { row, value: self.labels[row] }),
            None => Ok(()),
        }
    }
}

/// A copy of an [`HdbscanModel`], for the rows of a predictor's index and in their order.
pub struct FittedRows {
    pub min_samples: u64,
    pub core_distances: Vec<f64>,
    pub labels: Vec<i64>,
    reachability_thresholds: Vec<f64>,
    /// No cluster accepts a greater mutual reachability.
    pub max_reachability: f64,
}

/// A fitted row near a new row.
pub struct RowMatch {
    /// Its index in [`FittedRows`].
    pub index: usize,
    pub input_row: u32,
    /// Not negative, and not -0.0.
    pub distance: f64,
    /// Whether the two rows have equal coordinates and times.
    pub is_equal: bool,
}

pub type MatchKey = (Option<u64>, u64, u32, i64);

impl FittedRows {
    pub fn new(model: HdbscanModel, input_rows: &[u32]) -> Self {
        Self {
            min_samples: model.min_samples,
            core_distances: buffer::gather(model.core_distances, input_rows),
            labels: buffer::gather(model.labels, input_rows),
            reachability_thresholds: buffer::copy(model.reachability_thresholds),
            max_reachability: model.reachability_thresholds.iter().copied().fold(0.0, f64::max),
        }
    }

    /// The mutual reachability of a new row with `core_distance` and the fitted row `index`.
    #[inline]
    pub fn compute_reachability(&self, core_distance: f64, index: usize, distance: f64) -> f64 {
        distance.max(core_distance).max(self.core_distances[index])
    }

    /// The match with the least key decides the label of a new row with `core_distance`: an equal
    /// row, or else that of least mutual reachability. Ties go to the nearest, then the first.
    pub fn get_key(&self, core_distance: f64, row: RowMatch) -> MatchKey {
        let reachability = self.compute_reachability(core_distance, row.index, row.distance).abs();
        // Non-negative doubles are ordered like their bits, and `None` is before all of them.
        let reachability_bits = (!row.is_equal).then_some(reachability.to_bits());
        (reachability_bits, row.distance.to_bits(), row.input_row, self.labels[row.index])
    }

    /// The label of the best of `matches`, if it is an equal row or within its cluster's threshold.
    pub fn choose_label(&self, core_distance: f64, matches: impl Iterator<Item = RowMatch>) -> i64 {
        match matches.map(|row| self.get_key(core_distance, row)).min() {
            Some((None, .., label)) => label,
            Some((Some(bits), .., label @ 0..))
                if f64::from_bits(bits) <= self.reachability_thresholds[label as usize] =>
            {
                label
            }
            _ => -1,
        }
    }
}
