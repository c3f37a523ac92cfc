//! The test of whether two rows are neighbors.

use super::Metric;
use super::distance::ExactDistance;
use super::embedding::EmbeddedPoints;
use crate::data::times::TimeWindow;

/// Two rows are neighbors if their reduced distance is at most `threshold`, and their times are
/// within `time_window`.
#[derive(Clone, Debug)]
pub struct NeighborPredicate {
    pub distance: ExactDistance,
    pub threshold: f64,
    /// The largest coordinate difference between neighbors, or `None` in a nearest-neighbor search.
    pub search_radius: Option<f64>,
    pub time_window: Option<TimeWindow>,
}

impl NeighborPredicate {
    /// The predicate for `eps`, or without `eps` one that accepts any distance.
    pub fn new(
        embedded: &EmbeddedPoints,
        eps: Option<f64>,
        time_window: Option<TimeWindow>,
    ) -> Self {
        let Some(eps) = eps else {
            let distance = ExactDistance::new(embedded.metric, embedded.has_extreme_values());
            return Self { distance, threshold: f64::INFINITY, search_radius: None, time_window };
        };
        let distance = ExactDistance::for_eps(embedded.metric, eps);
        let threshold = distance.reduced_threshold(eps);
        Self {
            distance,
            threshold,
            search_radius: Some(distance.max_axis_offset(threshold)),
            time_window,
        }
    }
}

impl Metric {
    /// No two neighbors differ by more than this on any axis of [`crate::Dataset::embedded`].
    #[must_use]
    #[doc(hidden)]
    pub fn max_axis_offset(self, eps: f64) -> f64 {
        let distance = ExactDistance::for_eps(self, eps);
        distance.max_axis_offset(distance.reduced_threshold(eps)) * (1.0 + 1e-9)
    }
}
