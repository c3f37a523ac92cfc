//! Floating-point filters: SIMD estimates of the distance between two rows, with bounds that cover
//! their own rounding error and the reference distance's.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

use fearless_simd::{f64x8, prelude::*};

use super::norm::Norm;
use crate::data::points::{Real, fast_max};

/// A bound on the relative error of [`estimate_power`] for exponents up to 64.
const POWER_ERROR: f64 = 1e-8;

/// A lower and an upper bound on the reduced distance between `a * factors[0]` and `b * factors[1]`.
/// Scaling by `factors` replaces normalizing the rows. The sum may end early once the lower bound
/// exceeds `threshold`.
#[inline(always)]
pub fn bound_by_norm<S: Simd, A: Real, B: Real>(
    simd: S,
    norm: Norm,
    (a, b): (&[A], &[B]),
    factors: Option<[f64; 2]>,
    threshold: f64,
) -> (f64, f64) {
    // In any summation order, the sum is within `a.len()` rounding errors of the exact value. The
    // same bound holds for each factor, and so for the displacement of a unit vector.
    let relative_error = 4.0 * (a.len() + 4) as f64 * f64::EPSILON;
    let (factors, normalization_error) =
        factors.map_or(([1.0; 2], 0.0), |factors| (factors, relative_error));
    let compute_bounds = |reduced: f64| {
        let length = norm.to_length(reduced.min(f64::MAX));
        let lower = fast_max(0.0, length * (1.0 - relative_error) - normalization_error);
        let upper = length * (1.0 + relative_error) + normalization_error;
        (norm.to_reduced(lower), norm.to_reduced(upper))
    };

    let mut accumulators = [f64x8::splat(simd, 0.0); 2];
    let mut reduced = 0.0;
    let ((a, a_remainder), (b, b_remainder)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    for (a, b) in a.chunks(16).zip(b.chunks(16)) {
        if reduced > threshold && compute_bounds(reduced).0 > threshold {
            return (compute_bounds(reduced).0, f64::INFINITY);
        }
        for (a, b) in a.iter().zip(b) {
            for (half, accumulator) in accumulators.iter_mut().enumerate() {
                let a = f64x8::from_fn(simd, |lane| a[8 * half + lane].into());
                let b = f64x8::from_fn(simd, |lane| b[8 * half + lane].into());
                *accumulator = norm.fold_lanes(*accumulator, a * factors[0] - b * factors[1]);
            }
        }
        reduced = match norm {
            Norm::LInf => accumulators[0].max(accumulators[1]).reduce_max(),
            _ => (accumulators[0] + accumulators[1]).reduce_sum(),
        };
    }
    for (&a, &b) in a_remainder.iter().zip(b_remainder) {
        reduced = norm.fold(reduced, a.into() * factors[0] - b.into() * factors[1]);
    }
    compute_bounds(reduced)
}

/// A lower and an upper bound on the `p`-th power of the `p`-norm of `a - b` in units of `radius`.
/// A lower bound above 1 proves only that the power is above 1.
#[inline(always)]
pub fn bound_minkowski_power<S: Simd, A: Real, B: Real>(
    simd: S,
    p: f64,
    (a, b): (&[A], &[B]),
    radius: f64,
) -> (f64, f64) {
    // Within these ranges, no term that underflows or is clamped errs by more than `margin`.
    if !((0.1..=64.0).contains(&p) && (1e-100..1e100).contains(&radius)) {
        return (0.0, f64::INFINITY);
    }
    let ((a_blocks, a_remainder), (b_blocks, b_remainder)) =
        (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = f64x8::splat(simd, 0.0);
    for block in 0..a.len().div_ceil(8) {
        let differences = match (a_blocks.get(block), b_blocks.get(block)) {
            (Some(a), Some(b)) => f64x8::from_fn(simd, |lane| a[lane].into() - b[lane].into()),
            _ => f64x8::from_fn(simd, |lane| {
                a_remainder
                    .get(lane)
                    .zip(b_remainder.get(lane))
                    .map_or(0.0, |(&a, &b)| a.into() - b.into())
            }),
        };
        sums += estimate_power(differences.abs() * radius.recip(), p);
    }
    let relative_error = POWER_ERROR + 4.0 * a.len() as f64 * f64::EPSILON;
    let (sum, margin) = (sums.reduce_sum(), 1e-25 * a.len() as f64);
    (fast_max(0.0, sum * (1.0 - relative_error) - margin), sum * (1.0 + relative_error) + margin)
}

/// `bases` to the power `p`. Bases and powers beyond about 1e-300 and 1e300 may be clamped.
#[inline(always)]
fn estimate_power<S: Simd>(bases: f64x8<S>, p: f64) -> f64x8<S> {
    /// Adding this to a small value rounds it to an integer, which the low bits then hold.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    if p <= 8.0 && f64::from(p as u32) == p {
        let mut power = bases;
        for _ in 1..p as u32 {
            power *= bases;
        }
        return power;
    }
    // Each base is `mantissa * 2^exponent`, with a mantissa within a factor of sqrt(2) of 1.
    let bases = bases.max(1e-300).min(1e300);
    let biased_exponents = (bases * SQRT_2).to_bits() >> 52;
    let mantissas = f64x8::from_bits(bases.to_bits() + (1023 << 52) - (biased_exponents << 52));
    let exponents = f64x8::from_bits(biased_exponents + ROUNDER.to_bits()) - (ROUNDER + 1023.0);
    // ln(m) = 2 atanh(z), where |z| < 0.172. The omitted terms are below 2e-11.
    let z = (mantissas - 1.0) / (mantissas + 1.0);
    let mut series = f64x8::splat(bases.simd, 1.0 / 11.0);
    for denominator in [9.0, 7.0, 5.0, 3.0, 1.0] {
        series = series * (z * z) + 1.0 / denominator;
    }
    let logarithms = ((series * z * (2.0 * LOG2_E) + exponents) * p).max(-1000.0).min(1000.0);
    // exp(x), where |x| < 0.347. The omitted terms are below 1e-11.
    let rounded = logarithms + ROUNDER;
    let x = (logarithms - (rounded - ROUNDER)) * LN_2;
    series = f64x8::splat(bases.simd, 1.0);
    for denominator in [9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0] {
        series = series * (x * (1.0 / denominator)) + 1.0;
    }
    f64x8::from_bits(series.to_bits() + (rounded.to_bits() << 52))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::vectorized;

    #[test]
    fn estimated_powers_are_within_the_error_bound() {
        for p in [0.1, 0.5, 1.7, 3.0, 8.0, 9.0, 63.9] {
            for step in -4000..4000 {
                let base = (f64::from(step) * 0.1729 / f64::max(p, 1.0)).exp();
                let power = vectorized!(simd => estimate_power(f64x8::splat(simd, base), p)[0]);
                let is_in_range = (1e-300..1e300).contains(&base.powf(p.max(1.0)));
                let error = (power / base.powf(p) - 1.0).abs();
                assert!(!is_in_range || error < POWER_ERROR / 4.0, "{base}^{p}: {error}");
            }
        }
    }
}
