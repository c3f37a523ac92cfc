//! The reference distance between two embedded rows.
//!
//! The engine compares *reduced distances*: distances before the metric's last, monotone step, such
//! as the square root.

use super::Metric;
use super::embedding::EmbeddedPoints;
use super::filter;
use super::norm::{Norm, SAFE_SUM_RANGE, StaticNorm, with_norm};
use crate::data::elements::{count_differing_bits, with_values};
use crate::data::points::{Real, fast_min};
use crate::runtime::simd::vectorized;

/// Under cosine, the reduced distance between a zero row and any other row.
pub const ZERO_ROW_REDUCED_DISTANCE: f64 = 2.0;
/// From this many columns on, a vectorized filter is tried before the reference distance.
const MIN_FILTER_COLUMNS: usize = 24;

/// A set of points and the index of one of its rows.
pub type Row<'a> = (&'a EmbeddedPoints<'a>, usize);

/// How coordinate differences combine into a reduced distance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Formula {
    Norm(Norm),
    /// The `p`-th root of the sum of `p`-th powers, rescaled where it would leave the `f64` range.
    Root(f64),
}

/// A metric, as a formula for the reduced distance and its conversion to the caller's units.
#[derive(Clone, Copy, Debug)]
pub struct ExactDistance {
    metric: Metric,
    pub formula: Formula,
    /// Whether a square that overflows or underflows could change a result.
    pub needs_rescaling: bool,
}

impl ExactDistance {
    pub fn new(metric: Metric, needs_rescaling: bool) -> Self {
        let formula = match metric {
            Metric::Manhattan | Metric::Minkowski(1.0) => Formula::Norm(Norm::L1),
            Metric::Chebyshev => Formula::Norm(Norm::LInf),
            Metric::BitHamming => Formula::Norm(Norm::SquaredL2),
            Metric::Minkowski(p) if p != 2.0 => Formula::Root(p),
            _ if needs_rescaling && metric != Metric::Cosine => Formula::Root(2.0),
            _ => Formula::Norm(Norm::SquaredL2),
        };
        Self { metric, formula, needs_rescaling }
    }

    /// A distance that compares correctly with `eps`.
    pub fn for_eps(metric: Metric, eps: f64) -> Self {
        Self::new(metric, eps.is_finite() && !(1e-100..1e100).contains(&eps))
    }

    /// The norm that the kernels compute: this distance itself, or one that bounds it. If the
    /// coordinates `are_rescaled`, their squares neither overflow nor underflow unnoticed.
    pub fn kernel_norm(self, are_rescaled: bool) -> Norm {
        match self.formula {
            Formula::Norm(norm) => norm,
            // L1 and LInf have no squares, so they hold for values of any magnitude.
            Formula::Root(p) if p < 1.0 => Norm::L1,
            Formula::Root(p) if p > 4.0 || (self.needs_rescaling && !are_rescaled) => Norm::LInf,
            Formula::Root(_) => Norm::SquaredL2,
        }
    }

    /// Convert a reduced distance to a length in the embedding space.
    #[inline(always)]
    pub fn to_length(self, reduced: f64) -> f64 {
        match self.formula {
            Formula::Norm(norm) => norm.to_length(reduced),
            Formula::Root(_) => reduced,
        }
    }

    /// The inverse of [`Self::to_length`], to within rounding.
    #[inline(always)]
    pub fn to_reduced(self, length: f64) -> f64 {
        match self.formula {
            Formula::Norm(norm) => norm.to_reduced(length),
            Formula::Root(_) => length,
        }
    }

    /// To within rounding, the largest coordinate difference between rows within `threshold`.
    pub fn max_axis_offset(self, threshold: f64) -> f64 {
        // Smaller squares may have underflowed.
        self.to_length(threshold.max(1e-300))
    }

    /// Convert a reduced distance to the caller's units.
    #[inline]
    pub fn reduced_to_distance(self, reduced: f64) -> f64 {
        match self.metric.sphere_radius() {
            Some(radius) => radius * (2.0 * libm::asin((self.to_length(reduced) / 2.0).min(1.0))),
            // Rounding can put opposite unit vectors slightly more than 2 apart.
            None if self.metric == Metric::Cosine => (reduced / 2.0).min(2.0),
            // Rounding puts every threshold halfway between two counts, where no pair ties with it.
            None if self.metric == Metric::BitHamming => reduced.round(),
            None => self.to_length(reduced),
        }
    }

    /// [`Self::reduced_to_distance`], except that infinity, which stands for "never", is kept.
    #[inline]
    pub fn convert_level(self, reduced: f64) -> f64 {
        if reduced.is_finite() { self.reduced_to_distance(reduced) } else { reduced }
    }

    /// The largest reduced distance that converts to at most `eps`.
    pub fn reduced_threshold(self, eps: f64) -> f64 {
        self.bisect_threshold(eps, 0, f64::INFINITY.to_bits() + 1)
    }

    /// A cheap value that is at least, and close to, [`Self::reduced_threshold`] of `distance`.
    #[inline]
    pub fn overestimate_reduced(self, distance: f64) -> f64 {
        let reduced = match self.metric.sphere_radius() {
            Some(radius) if distance < 3.0 * radius => {
                self.to_reduced(2.0 * libm::sin(distance / radius / 2.0))
            }
            None if self.metric == Metric::BitHamming => distance.floor() + 0.5,
            None if self.metric != Metric::Cosine => self.to_reduced(distance),
            None if distance < 2.0 => 2.0 * distance,
            _ => f64::INFINITY,
        };
        reduced * (1.0 + 1e-12) + 1e-320
    }

    /// A cheap value that is at least every reduced distance that converts to the same as `reduced`.
    #[inline]
    pub fn include_ties(self, reduced: f64) -> f64 {
        self.overestimate_reduced(self.convert_level(reduced))
    }

    /// The largest reduced distance that converts to the same distance as `reduced`.
    pub fn find_max_equivalent_reduced(self, reduced: f64) -> f64 {
        const USUAL_ULPS: u64 = 4;
        let (distance, bits) = (self.reduced_to_distance(reduced), reduced.to_bits());
        if self.reduced_to_distance(f64::from_bits(bits + USUAL_ULPS)) > distance {
            self.bisect_threshold(distance, bits, bits + USUAL_ULPS)
        } else {
            self.reduced_threshold(distance)
        }
    }

    /// The largest reduced distance within `eps`, by bisection between the bit patterns `within` and
    /// `beyond`. Non-negative doubles are ordered like their bits.
    fn bisect_threshold(self, eps: f64, mut within: u64, mut beyond: u64) -> f64 {
        debug_assert!(within < beyond);
        let is_within = |bits| self.reduced_to_distance(f64::from_bits(bits)) <= eps;
        while beyond - within > 1 {
            let middle = u64::midpoint(within, beyond);
            *(if is_within(middle) { &mut within } else { &mut beyond }) = middle;
        }
        f64::from_bits(within)
    }

    /// The reduced distance between two coordinate vectors.
    #[inline(always)]
    pub fn between<A: Real, B: Real>(self, a: &[A], b: &[B]) -> f64 {
        self.reduce_differences(a.iter().zip(b).map(|(&a, &b)| a.into() - b.into()))
    }

    #[inline(always)]
    fn reduce_differences(self, differences: impl Iterator<Item = f64> + Clone) -> f64 {
        match self.formula {
            Formula::Norm(norm) => with_norm!(norm, N => {
                differences.fold(0.0, |sum, difference| N::NORM.fold(sum, difference))
            }),
            Formula::Root(p) => compute_p_norm(differences, p),
        }
    }

    /// The reduced distance between two rows.
    pub fn compute_reduced(self, (first, i): Row, (second, j): Row) -> f64 {
        if let (Some(a), Some(b)) = (first.points.get_bits(i), second.points.get_bits(j)) {
            return count_differing_bits(a, b).into();
        }
        if first.is_zero_row(i) || second.is_zero_row(j) {
            let is_same_row = std::ptr::eq(first, second) && i == j;
            return if is_same_row { 0.0 } else { ZERO_ROW_REDUCED_DISTANCE };
        }
        with_values!(first.points.get_row(i), a => with_values!(second.points.get_row(j), b => {
            if first.is_periodic() {
                let differences = a.iter().zip(b).map(|(&a, &b)| (Into::<f64>::into(a) - Into::<f64>::into(b)).abs());
                let wrapped = differences.zip(&first.periods).map(|(d, period)| fast_min(d, period - d));
                return self.reduce_differences(wrapped);
            }
            if first.factors.is_empty() && second.factors.is_empty() {
                return self.between(a, b);
            }
            // Both sums run in one loop, because each waits for its own previous addition.
            let pairs = a.iter().zip(b).map(|(&a, &b)| (Into::<f64>::into(a), Into::<f64>::into(b)));
            let sums = pairs.clone().fold((0.0, 0.0), |sums, (a, b)| (sums.0 + a * a, sums.1 + b * b));
            let get_divisor = |embedded: &EmbeddedPoints, sum: f64| {
                if embedded.factors.is_empty() { 1.0 } else { sum.sqrt() }
            };
            let divisors = (get_divisor(first, sums.0), get_divisor(second, sums.1));
            // Apart from the ordered sum, the divisions vectorize.
            let differences: Vec<f64> = pairs.map(|(a, b)| a / divisors.0 - b / divisors.1).collect();
            self.reduce_differences(differences.iter().copied())
        }))
    }

    /// Whether the reduced distance between two rows is at most `threshold`.
    pub fn is_within(self, a: Row, b: Row, threshold: f64) -> bool {
        match self.filter_rows::<false>(a, b, threshold) {
            (lower, _) if lower > threshold => false,
            (_, upper) => upper <= threshold || self.compute_reduced(a, b) <= threshold,
        }
    }

    /// Whether the reduced distance between two vectors is at most `threshold`, where a test that is
    /// much cheaper than [`Self::between`] can tell.
    pub fn filter_between(self, a: &[f64], b: &[f64], threshold: f64) -> Option<bool> {
        let Formula::Root(p) = self.formula else { return None };
        let (lower, upper) =
            vectorized!(simd => filter::bound_minkowski_power(simd, p, (a, b), threshold));
        (lower > 1.0 || upper < 1.0).then_some(upper < 1.0)
    }

    /// A lower and an upper bound on the reduced distance between two rows, at a fraction of its
    /// cost. They may be loose if both are above `threshold`.
    pub fn bound_reduced(self, a: Row, b: Row, threshold: f64) -> (f64, f64) {
        self.filter_rows::<true>(a, b, threshold)
    }

    /// [`Self::bound_reduced`]. Unless `IS_TIGHT`, bounds within `threshold` may be loose too.
    fn filter_rows<const IS_TIGHT: bool>(
        self,
        (first, i): Row,
        (second, j): Row,
        threshold: f64,
    ) -> (f64, f64) {
        let is_cheap = self.metric == Metric::BitHamming
            || (first.columns() < MIN_FILTER_COLUMNS && matches!(self.formula, Formula::Norm(_)));
        if is_cheap || first.is_periodic() || first.is_zero_row(i) || second.is_zero_row(j) {
            let reduced = self.compute_reduced((first, i), (second, j));
            return (reduced, reduced);
        }
        let factors = (self.metric == Metric::Cosine).then(|| [first.factor(i), second.factor(j)]);
        with_values!(first.points.get_row(i), a => with_values!(second.points.get_row(j), b => {
            let rows = (a, b);
            vectorized!(simd => match self.formula {
                Formula::Norm(norm) => with_norm!(norm, N => {
                    filter::bound_by_norm(simd, N::NORM, rows, factors, threshold)
                }),
                Formula::Root(p) => match filter::bound_minkowski_power(simd, p, rows, threshold) {
                    (lower, _) if lower > 1.0 => (threshold.next_up(), f64::INFINITY),
                    (lower, upper) if upper < 1.0 && IS_TIGHT => {
                        // Any platform's `powf` is far more accurate than the margin.
                        let margin = 1e-11;
                        let root = threshold * upper.powf(p.recip());
                        // The root of a ratio is at least the ratio to the power `ceil(1 / p)`.
                        let ratio = (lower / upper).powi(p.recip().ceil() as i32);
                        (root * ratio * (1.0 - margin), threshold.min(root * (1.0 + margin) + 1e-300))
                    }
                    (_, upper) if upper < 1.0 => (0.0, threshold),
                    _ => (0.0, f64::INFINITY),
                },
            })
        }))
    }
}

fn compute_p_norm(differences: impl Iterator<Item = f64> + Clone, p: f64) -> f64 {
    let power = |x: f64| if p == 2.0 { x * x } else { libm::pow(x.abs(), p) };
    let root = |x: f64| if p == 2.0 { x.sqrt() } else { libm::pow(x, 1.0 / p) };
    let sum: f64 = differences.clone().map(power).sum();
    if SAFE_SUM_RANGE.contains(&sum) {
        return root(sum);
    }
    let largest = differences.clone().fold(0.0, |largest, x| x.abs().max(largest));
    if largest == 0.0 || largest.is_infinite() {
        return largest;
    }
    // A power of two scales squares without rounding; higher powers need the largest term to be 1.
    let scale = if p == 2.0 { libm::ldexp(0.5, libm::frexp(largest).1) } else { largest };
    scale * root(differences.map(|x| power(x / scale)).sum())
}
