//! Progress reporting by stages, whose weights the top-level function sets.

use super::executor::report_progress;

/// A share of the running job.
#[derive(Clone, Copy)]
pub struct Stage {
    share: f64,
}

impl Stage {
    pub const WHOLE_JOB: Self = Self { share: 1.0 };
    /// For work that is too small or too unpredictable to report.
    pub const UNREPORTED: Self = Self { share: 0.0 };

    /// Divide this stage in proportion to `weights`.
    pub fn split<const N: usize>(self, weights: [f64; N]) -> [Self; N] {
        let weight_sum: f64 = weights.iter().sum();
        weights.map(|weight| self.scale(weight / weight_sum))
    }

    /// The given `fraction` of this stage.
    pub fn scale(self, fraction: f64) -> Self {
        Self { share: self.share * fraction }
    }

    /// Report that this stage is complete.
    pub fn finish(self) {
        report_progress(self.share);
    }
}
