//! Distances between sparse rows, and bounds on them.
//!
//! A column in which both rows are zero adds nothing to the reference distance, not even rounding,
//! so merging the stored entries gives the distance of the dense rows bit for bit.
//!
//! In exact arithmetic the reduced distance is `norm(a) + norm(b) - 2 * overlap(a, b)`, where the
//! norm is the reduced distance from the origin and the overlap is a sum over shared columns.

use super::Metric;
use super::distance::{ExactDistance, ZERO_ROW_REDUCED_DISTANCE};
use super::embedding::normalize;
use super::norm::{Norm, SAFE_SUM_RANGE};
use crate::data::points::{fast_max, fast_min};
use crate::data::sparse::{SparsePoints, SparseRow};
use crate::runtime::buffer;
use crate::{Error, Result};

/// The rounding error for each stored entry, relative to the sum of the two norms. The reference
/// distance and the estimate together lose less than `4 * 2^-53`; this is twice that.
const ERROR_PER_ENTRY: f64 = 4.0 * f64::EPSILON;
/// Between integer rows with norms up to this, no operation rounds.
const MAX_EXACT_NORM: f64 = (1u64 << 50) as f64;

/// The Euclidean, Manhattan or cosine distance between rows from [`Self::embed`].
#[derive(Clone, Copy, Debug)]
pub struct SparseDistance {
    pub metric: Metric,
    pub norm: Norm,
    pub dense: ExactDistance,
}

impl SparseDistance {
    pub fn new(metric: Metric) -> Result<Self> {
        let norm = match metric {
            Metric::Euclidean | Metric::Cosine => Norm::SquaredL2,
            Metric::Manhattan => Norm::L1,
            _ => return Err(Error::SparseMetric),
        };
        Ok(Self { metric, norm, dense: ExactDistance::new(metric, false) })
    }

    /// Validate and copy `points`, without stored zeros and, for cosine, normalized. Also returns
    /// the mask of rows with NaN or infinity, which are empty in the copy.
    pub fn embed(
        self,
        points: &SparsePoints,
        skip_missing: bool,
    ) -> Result<(SparsePoints<'static>, Vec<bool>)> {
        let limit = if self.norm == Norm::L1 { 1e280 } else { 1e140 };
        let mut is_missing = buffer::zeroed(points.row_count());
        let embedded = points.copy_rows(0..points.row_count(), |row, values| {
            if !values.iter().all(|value| value.is_finite()) {
                is_missing[row] = true;
                values.fill(0.0);
                return if skip_missing { Ok(()) } else { Err(Error::NotFinite { row }) };
            }
            let value = values.iter().fold(0.0, |largest, value| fast_max(largest, value.abs()));
            if value != 0.0 && !(1.0 / limit..=limit).contains(&value) {
                return Err(Error::Magnitude { row, value, limit });
            }
            if self.metric == Metric::Cosine {
                normalize(values);
            }
            Ok(())
        })?;
        Ok((embedded, is_missing))
    }

    /// Whether `row` has no direction under cosine, and so is at distance 1 from all other rows.
    #[inline]
    pub fn is_zero_row(self, row: SparseRow) -> bool {
        self.metric == Metric::Cosine && row.values.is_empty()
    }

    /// The reduced distance of `row` from the origin.
    pub fn compute_norm(self, row: SparseRow) -> f64 {
        self.add_terms(0.0, row)
    }

    fn add_terms(self, reduced: f64, row: SparseRow) -> f64 {
        row.values.iter().fold(reduced, |reduced, &value| self.norm.fold(reduced, value))
    }

    /// The reference distance between two different rows.
    pub fn compute_distance(self, a: SparseRow, b: SparseRow) -> f64 {
        if self.is_zero_row(a) || self.is_zero_row(b) {
            return self.dense.reduced_to_distance(ZERO_ROW_REDUCED_DISTANCE);
        }
        let mut reduced = 0.0;
        merge_rows(a, b, |a, b| reduced = self.norm.fold(reduced, a - b));
        if self.metric == Metric::Euclidean && reduced < *SAFE_SUM_RANGE.start() && a != b {
            // Squares may have underflowed.
            let (mut left, mut right) = (Vec::new(), Vec::new());
            merge_rows(a, b, |a, b| {
                left.push(a);
                right.push(b);
            });
            let rescaling = ExactDistance::new(self.metric, true);
            return rescaling.reduced_to_distance(rescaling.between(&left, &right));
        }
        self.dense.reduced_to_distance(reduced)
    }

    /// The sum of [`compute_overlap_term`] in column order.
    pub fn compute_overlap(self, query: SparseRow, reference: SparseRow) -> f64 {
        let mut overlap = 0.0;
        merge_rows(query, reference, |a, b| overlap += compute_overlap_term(self.norm, a, b));
        overlap
    }

    /// An upper bound on the reduced distances that map to at most `distance`.
    pub fn bound_reduced(self, distance: f64) -> f64 {
        let reduced = match self.metric {
            Metric::Cosine if distance >= 2.0 => f64::INFINITY,
            Metric::Cosine => 2.0 * distance,
            _ => self.norm.to_reduced(distance),
        };
        reduced * (1.0 + 4.0 * f64::EPSILON)
    }
}

/// The contribution of one column to the overlap: the product for squares, and for absolute values
/// the lesser magnitude if the signs agree.
#[inline(always)]
pub fn compute_overlap_term(norm: Norm, query: f64, reference: f64) -> f64 {
    if norm == Norm::L1 {
        fast_max(0.0, fast_min(query.abs(), reference * query.signum()))
    } else {
        query * reference
    }
}

/// Call `visit` with both values of each column that either row stores, in column order.
#[inline(always)]
fn merge_rows(a: SparseRow, b: SparseRow, mut visit: impl FnMut(f64, f64)) {
    let (mut i, mut j) = (0, 0);
    while i < a.columns.len() && j < b.columns.len() {
        let (is_in_a, is_in_b) = (a.columns[i] <= b.columns[j], b.columns[j] <= a.columns[i]);
        // Multiplying by 0 or 1 is exact and avoids an unpredictable branch.
        visit(a.values[i] * f64::from(is_in_a), b.values[j] * f64::from(is_in_b));
        i += usize::from(is_in_a);
        j += usize::from(is_in_b);
    }
    a.values[i..].iter().for_each(|&value| visit(value, 0.0));
    b.values[j..].iter().for_each(|&value| visit(0.0, value));
}

/// The properties of a set of rows that determine rounding errors.
#[derive(Clone, Copy, Debug)]
pub struct ValueProfile {
    max_entry_count: usize,
    has_only_small_integers: bool,
    min_value: f64,
    max_value: f64,
}

impl ValueProfile {
    pub const EMPTY: Self = Self {
        max_entry_count: 0,
        has_only_small_integers: true,
        min_value: f64::INFINITY,
        max_value: f64::NEG_INFINITY,
    };

    #[must_use]
    pub fn include_row(mut self, row: SparseRow, norm: f64) -> Self {
        self.max_entry_count = self.max_entry_count.max(row.values.len());
        self.has_only_small_integers &= norm <= MAX_EXACT_NORM;
        for &value in row.values {
            self.has_only_small_integers &= value as i64 as f64 == value;
            self.min_value = fast_min(self.min_value, value);
            self.max_value = fast_max(self.max_value, value);
        }
        self
    }
}

/// Bounds on the distances from one query row to a set of reference rows.
pub struct SparseDistanceBounds<'a> {
    distance: SparseDistance,
    pub query: SparseRow<'a>,
    query_norm: f64,
    relative_error: f64,
    /// Whether the distance of rows with no shared column is independent of their column order.
    is_order_independent: bool,
}

impl<'a> SparseDistanceBounds<'a> {
    pub fn new(distance: SparseDistance, query: SparseRow<'a>, references: ValueProfile) -> Self {
        let query_norm = distance.compute_norm(query);
        let profile = references.include_row(query, query_norm);
        let entry_count = query.values.len() + references.max_entry_count;
        let is_exact = profile.has_only_small_integers;
        Self {
            distance,
            query,
            query_norm,
            relative_error: if is_exact { 0.0 } else { (entry_count + 4) as f64 * ERROR_PER_ENTRY },
            is_order_independent: is_exact
                || profile.max_entry_count <= 1
                || profile.min_value == profile.max_value,
        }
    }

    /// A lower and an upper bound on the reduced distance to a row that is not a zero row.
    #[inline(always)]
    pub fn bound_by_overlap(&self, reference_norm: f64, overlap: f64) -> (f64, f64) {
        let norm_sum = self.query_norm + reference_norm;
        let (estimate, error) = (norm_sum - 2.0 * overlap, self.relative_error * norm_sum);
        (estimate - error, estimate + error)
    }

    /// A lower bound on the distance to a row whose overlap is not positive. Among zero rows, and
    /// among other rows, it does not decrease with `reference_norm`.
    ///
    /// For categorical data it is the exact distance of disjoint rows, so ties cost no comparisons.
    #[inline]
    pub fn bound_without_overlap(&self, reference: SparseRow, reference_norm: f64) -> f64 {
        let distance = self.distance;
        let reduced = if distance.is_zero_row(self.query) || distance.is_zero_row(reference) {
            ZERO_ROW_REDUCED_DISTANCE
        } else if self.is_order_independent {
            distance.add_terms(self.query_norm, reference)
        } else {
            (self.query_norm + reference_norm) * (1.0 - self.relative_error)
        };
        distance.dense.reduced_to_distance(reduced)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Two dense rows of one value distribution. The second may be a perturbation of the first.
    fn generate_rows() -> impl Strategy<Value = Vec<(f64, f64)>> {
        let near_pair =
            (-1.0..1.0, -1e-9..1e-9).prop_map(|(a, offset): (f64, f64)| (a, a + offset));
        let wide =
            || (-1.0..1.0, -40..40).prop_map(|(value, exponent)| libm::ldexp(value, exponent));
        let integer = || (-30_000_000..30_000_000).prop_map(f64::from);
        let distributions = [
            near_pair.boxed(),
            (wide(), wide()).boxed(),
            (integer(), integer()).boxed(),
            Just((0.1, 0.1)).boxed(),
            Just((0.1, -0.1)).boxed(),
            Just((1.7e9 + 0.1, 1.7e9)).boxed(),
        ];
        let lengths = prop_oneof![1..4usize, 1..200usize];
        (prop::sample::select(distributions.to_vec()), lengths, 0..4, 1..6).prop_flat_map(
            |(pairs, length, min_mask, mask_count)| {
                let entry = (pairs, min_mask..min_mask + mask_count).prop_map(|((a, b), mask)| {
                    (a * f64::from(mask & 1), b * f64::from(mask >> 1 & 1))
                });
                prop::collection::vec(entry, length)
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn bounds_contain_the_dense_distance(pairs in generate_rows()) {
            let width = pairs.len();
            let (left, right): (Vec<f64>, Vec<f64>) = pairs.into_iter().unzip();
            let columns: Vec<usize> = (0..width).chain(0..width).collect();
            let (offsets, values) = ([0, width, 2 * width], [&left[..], &right[..]].concat());
            let points = SparsePoints::new(&offsets, &columns, &values, width)?;
            for metric in [Metric::Euclidean, Metric::Manhattan, Metric::Cosine] {
                let distance = SparseDistance::new(metric)?;
                let (embedded, _) = distance.embed(&points, false)?;
                let (a, b) = (embedded.get_row(0), embedded.get_row(1));
                if distance.is_zero_row(a) || distance.is_zero_row(b) {
                    continue;
                }
                let (mut left, mut right) = (left.clone(), right.clone());
                if metric == Metric::Cosine {
                    normalize(&mut left);
                    normalize(&mut right);
                }
                let reduced = distance.dense.between(&left, &right);
                let expected = distance.dense.reduced_to_distance(reduced);
                prop_assert_eq!(distance.compute_distance(a, b).to_bits(), expected.to_bits());
                prop_assert!(reduced <= distance.bound_reduced(expected));

                let (norm, overlap) = (distance.compute_norm(b), distance.compute_overlap(a, b));
                let bounds = SparseDistanceBounds::new(distance, a, ValueProfile::EMPTY.include_row(b, norm));
                let (lower, upper) = bounds.bound_by_overlap(norm, overlap);
                prop_assert!(lower <= reduced && reduced <= upper);
                prop_assert!(overlap > 0.0 || bounds.bound_without_overlap(b, norm) <= expected);
            }
        }
    }
}
