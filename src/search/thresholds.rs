//! What a distance computed by a kernel proves about the reference distance.

use crate::data::points::{fast_max, fast_min};
use crate::index::config::IndexConfig;
use crate::index::storage::StorageKind;
use crate::index::storage::approximate::MAX_RELIABLE_LENGTH;
use crate::metric::distance::{ExactDistance, Formula};
use crate::metric::norm::Norm;

/// Converts a threshold on the reference distance to two on the kernel's. A pair at or below the
/// inner one is certainly within the threshold, and a pair above the outer one is certainly not.
#[derive(Clone, Copy)]
pub struct FilterThresholds {
    pub norm: Norm,
    /// Whether the kernel computes the reference distance, so that both are the threshold itself.
    pub is_exact: bool,
    distance: ExactDistance,
    /// The least and the greatest ratio of a kernel's length to the reference length.
    inner_ratio: f64,
    outer_ratio: f64,
    inverse_inner_ratio: f64,
    inverse_outer_ratio: f64,
    /// From a point's error bound to the combined error of it and a neighbor.
    error_multiplier: f64,
    /// A kernel's length from this value on bounds the reference length only from below.
    max_reliable_length: f64,
    /// The length that underflow of the kernel's squares can hide, unless error bounds cover it.
    underflow_error: f64,
}

impl FilterThresholds {
    pub fn new(distance: ExactDistance, config: &IndexConfig, column_count: usize) -> Self {
        let (norm, d) = (config.norm, column_count as f64);
        let (scale, epsilon) = match &config.storage {
            StorageKind::Exact => (None, f64::EPSILON),
            StorageKind::Centered { transform, .. } | StorageKind::Quantized { transform, .. } => {
                (Some(transform.scale), f32::EPSILON.into())
            }
            // A neighbor's error bound exceeds a point's own by at most this share of their distance.
            StorageKind::Rotated { transform, basis } => {
                let growth = 1.0 + (basis.nrows() as f64).sqrt();
                (Some(transform.scale), growth * f64::from(f32::EPSILON))
            }
        };
        let mut relative_error = (d + 16.0) * epsilon;
        // The q-norm of a vector lies between its p-norm and d^(1/q - 1/p) times that.
        let mut norm_ratio = 1.0;
        if let Formula::Root(p) = distance.formula {
            let q = match norm {
                Norm::L1 => 1.0,
                Norm::SquaredL2 => 2.0,
                Norm::LInf => f64::INFINITY,
            };
            norm_ratio = d.powf(q.recip() - p.recip());
            relative_error += 1e-12 * (d / p).max(1.0);
        }
        let inner_ratio =
            scale.unwrap_or(1.0) * norm_ratio.min(1.0) * (1.0 - relative_error).max(0.0);
        let outer_ratio = scale.unwrap_or(1.0) * norm_ratio.max(1.0) * (1.0 + relative_error);
        let is_exact = scale.is_none() && distance.formula == Formula::Norm(norm);
        let can_underflow = scale.is_none() && !is_exact && norm == Norm::SquaredL2;
        Self {
            norm,
            is_exact,
            distance,
            inner_ratio,
            outer_ratio,
            inverse_inner_ratio: inner_ratio.recip(),
            inverse_outer_ratio: outer_ratio.recip(),
            error_multiplier: 2.0 * (1.0 + relative_error),
            max_reliable_length: match scale {
                _ if inner_ratio < f64::MIN_POSITIVE => 0.0,
                Some(_) => MAX_RELIABLE_LENGTH,
                None => f64::INFINITY,
            },
            underflow_error: if can_underflow { 1e-150 } else { 0.0 },
        }
    }

    /// The inner and the outer length for `threshold`, before the points' error bounds are applied.
    /// Both are negative infinity if `threshold` is negative.
    #[inline(always)]
    pub fn compute_lengths(&self, threshold: f64) -> (f64, f64) {
        let length = self.distance.to_length(threshold);
        // Below the normal doubles, rounding error is absolute.
        let margin = self.underflow_error + if length == 0.0 { 0.0 } else { 1e-310 };
        let lengths = (length * self.inner_ratio - margin, length * self.outer_ratio + margin);
        if threshold >= 0.0 { lengths } else { (f64::NEG_INFINITY, f64::NEG_INFINITY) }
    }

    /// The inner and the outer threshold for a point with this `error_bound`. No distance is within
    /// a negative one.
    #[inline(always)]
    pub fn compute_thresholds(&self, threshold: f64, error_bound: f64) -> (f64, f64) {
        let (inner, outer) = self.compute_lengths(threshold);
        let pair_error = self.bound_pair_error(error_bound);
        let to_reduced =
            |length: f64| if length >= 0.0 { self.norm.to_reduced(length) } else { -1.0 };
        (to_reduced(inner - pair_error), to_reduced(outer + pair_error))
    }

    /// The combined error of a point with this `error_bound` and a neighbor.
    #[inline(always)]
    pub fn bound_pair_error(&self, error_bound: f64) -> f64 {
        self.error_multiplier * error_bound
    }

    /// Bounds on the reference's reduced distance, from bounds on the kernel's length.
    #[inline(always)]
    pub fn compute_bounds(&self, min_length: f64, max_length: f64) -> (f64, f64) {
        // Clamping or overflow hides how long the true length is.
        let is_reliable = max_length < self.max_reliable_length;
        let (min_length, max_length) =
            (min_length - self.underflow_error, max_length + self.underflow_error);
        let margin = if max_length == 0.0 { 0.0 } else { 1e-310 };
        let lower =
            fast_max(0.0, fast_min(f64::MAX, min_length) * self.inverse_outer_ratio - margin);
        let upper = max_length * self.inverse_inner_ratio + margin;
        let upper = if is_reliable { upper } else { f64::INFINITY };
        (self.distance.to_reduced(lower), self.distance.to_reduced(upper))
    }
}

/// The largest reduced distance below `bound`, or a negative one if there is none. Ties cannot
/// change a nearest distance, and visiting them would make equal points quadratic.
#[inline(always)]
pub fn get_strict_threshold(bound: f64) -> f64 {
    if bound > 0.0 { f64::from_bits(bound.to_bits() - 1) } else { -1.0 }
}
