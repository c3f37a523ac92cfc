//! Progress reporting by shares of a job, whose weights the top-level function sets.

use super::executor::report_progress;

/// A share of the running job.
#[derive(Clone, Copy)]
pub struct ProgressShare {
    fraction: f64,
}

impl ProgressShare {
    pub const WHOLE_JOB: Self = Self { fraction: 1.0 };
    /// For work that is too small or too unpredictable to report.
    pub const UNREPORTED: Self = Self { fraction: 0.0 };

    /// Divide this share in proportion to `weights`.
    pub fn split<const N: usize>(self, weights: [f64; N]) -> [Self; N] {
        let weight_sum: f64 = weights.iter().sum();
        debug_assert!(weight_sum > 0.0);
        weights.map(|weight| self.scale(weight / weight_sum))
    }

    /// This share multiplied by `factor`.
    pub fn scale(self, factor: f64) -> Self {
        Self { fraction: self.fraction * factor }
    }

    /// Report that this share is complete.
    pub fn finish(self) {
        report_progress(self.fraction);
    }
}
