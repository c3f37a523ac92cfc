//! Estimates of what each search strategy would cost, from the pairs of a sample of centered rows.
//!
//! The unit is the time of one column of one pair in the prefix filter: about 1/50 of a cycle.

use ndarray::ArrayView2;

use super::storage::prefixes::{MAX_PREFIX_CODE, PrefixPlan, SEGMENT_LEN};
use super::storage::quantized::VECTOR_LEN;
use crate::runtime::simd::vectorized;
use crate::util::mask::LANES;
use crate::util::sampling::{find_median, find_quantile};

/// Half the square of this distance between segments of prefixes is 2^16, at which the filter wraps around.
pub const MAX_PREFIX_DISTANCE: f32 = 362.0;
/// The mean rounding error of two prefixes, over the square root of their length.
const PREFIX_ERROR_PER_COLUMN: f32 = 0.66;

/// Keeps scaled coordinates finite.
const MAX_SCALE: f32 = 1e6;

/// Among wide rows, the number of neighbors grows like about this power of the radius.
const TYPICAL_DIMENSION: f32 = 50.0;

/// The costs of the steps of an exhaustive search.
#[derive(Clone, Copy)]
pub struct CascadeCosts {
    /// The product of the whole rows of one pair.
    pub survivor: usize,
    /// The products of the whole rows of all pairs of two tiles.
    pub dense_tile: usize,
    /// The projection of one row onto one direction.
    projection: usize,
}

impl CascadeCosts {
    pub fn new(column_count: usize) -> Self {
        let projection = 5 * column_count / 2 + 100;
        Self {
            survivor: 10 * column_count + 2500,
            dense_tile: projection * LANES * LANES,
            projection,
        }
    }

    /// The filter of two tiles on prefixes of `column_count`.
    pub fn filter_tile(column_count: usize) -> usize {
        (column_count + 24) * LANES * LANES
    }
}

/// For each pair of `rows`, their distance on the first `axis_count` axes and the sum of their
/// last values, which are error bounds.
fn measure_pairs<'a>(rows: impl Iterator<Item = &'a [f32]>, axis_count: usize) -> Vec<(f32, f32)> {
    let rows: Vec<&[f32]> = rows.collect();
    let mut pairs = Vec::with_capacity(rows.len() * rows.len() / 2);
    vectorized!(_ => for (index, a) in rows.iter().enumerate() {
        for b in &rows[..index] {
            let square = sum_squared_differences(&a[..axis_count], b);
            pairs.push((square.sqrt(), a[a.len() - 1] + b[b.len() - 1]));
        }
    });
    pairs
}

#[inline(always)]
fn sum_squared_differences(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).fold(0.0, |sum: f32, (a, b)| sum.algebraic_add((a - b) * (a - b)))
}

fn iter_rows(matrix: ArrayView2<'_, f32>) -> impl Iterator<Item = &[f32]> {
    matrix.into_outer_iter().filter_map(|row| row.to_slice())
}

/// A rough estimate of the distance between nearest neighbors.
pub fn estimate_spacing(centered: ArrayView2<f32>) -> f32 {
    let rows = iter_rows(centered).step_by(centered.nrows().div_ceil(31));
    let pairs = measure_pairs(rows, centered.ncols() - 1);
    let distances = || pairs.iter().map(|pair| f64::from(pair.0)).chain([0.0]);
    // Near-equal rows, such as multiples of one vector under cosine, set the spacing if they are many.
    (find_median(distances()) / 100.0).min(find_quantile(distances(), 0.05)) as f32
}

/// Whether rounding to `f32` leaves many pairs undecided that are clearly not neighbors.
pub fn is_f32_too_coarse(centered: ArrayView2<f32>, radius: f32) -> bool {
    let axis_count = centered.ncols() - 1;
    let coarse_rows = iter_rows(centered).filter(|row| 2.0 * row[axis_count] > radius / 16.0);
    let pairs = measure_pairs(coarse_rows.take(64), axis_count);
    // A tiny radius does no harm unless rows are within a few error bounds of each other.
    pairs.iter().filter(|&&(distance, error_bound)| distance < 16.0 * error_bound).count() > 1
}

/// The pairs of a sample of centered rows, and the radius that a search of all rows would have.
pub struct PairSample {
    pairs: Vec<(f32, f32)>,
    column_count: usize,
    radius: f32,
    /// The share of the pairs within `radius` that a search needs, once its thresholds have shrunk.
    final_share: f32,
}

impl PairSample {
    /// A search within `radius`, or without one for the nearest `neighbor_share` of all rows.
    pub fn new(centered: ArrayView2<f32>, radius: Option<f32>, neighbor_share: f32) -> Self {
        let (row_count, column_count) = (centered.nrows(), centered.ncols() - 1);
        let pairs = measure_pairs(iter_rows(centered), column_count);
        if let Some(radius) = radius {
            return Self { pairs, column_count, radius, final_share: 1.0 };
        }
        let get_distance = |a: usize, b: usize| pairs[a.max(b) * (a.max(b) - 1) / 2 + a.min(b)].0;
        let radii = (0..row_count).map(|row| {
            let others = (0..row_count).filter(|&other| other != row);
            find_quantile(
                others.map(|other| get_distance(row, other).into()),
                neighbor_share.into(),
            )
        });
        let final_share = (neighbor_share * row_count as f32).min(1.0);
        let radius = find_quantile(radii, 0.6) as f32 * final_share.powf(TYPICAL_DIMENSION.recip());
        Self { pairs, column_count, radius, final_share }
    }

    pub fn limit_radius(&mut self, max_radius: f32) {
        self.radius = self.radius.min(max_radius);
    }

    /// The mean cost of a pair in a pruned search, given the rows along their principal directions.
    pub fn estimate_pruned_cost(&self, projected: ArrayView2<f32>) -> f32 {
        // A box reaches about twice as far as a point.
        let pairs = measure_pairs(iter_rows(projected), 8.min(projected.ncols() - 1));
        let unpruned_count = pairs.iter().filter(|pair| pair.0 <= 2.0 * self.radius).count();
        let share = (unpruned_count as f32 + 0.5) / pairs.len() as f32 * self.final_share.sqrt();
        share * (16 * self.column_count + 200) as f32
    }

    /// The mean cost of a pair in verifying those that whole rows in `i16` leave undecided.
    pub fn estimate_verification_cost(&self) -> f32 {
        // An error bound of centering is one `f32::EPSILON` of the norm.
        let is_undecided = |&&(distance, error_bound): &&(f32, f32)| {
            let norm_sum = error_bound / f32::EPSILON;
            let error =
                4e-5 * norm_sum + 3e-7 * norm_sum * norm_sum / distance.max(5e-4 * norm_sum);
            (distance - self.radius).abs() <= error
        };
        let share = self.pairs.iter().filter(is_undecided).count() as f32 / self.pairs.len() as f32;
        share * self.final_share * (64 * self.column_count) as f32
    }
}

/// Finds the cheapest length of a prefix, from ever more of a sample's coordinates.
pub struct PrefixPlanner<'a> {
    sample: &'a PairSample,
    is_projected: bool,
    /// The mean cost, for each pair, of computing one more coordinate of the rows.
    encoding_cost: f32,
    pub column_count: usize,
    /// For each pair, its squared distance so far, and that before the current segment.
    squares: Vec<f32>,
    previous_squares: Vec<f32>,
    /// For each row, about its largest coordinate.
    magnitudes: Vec<f32>,
    scale: f32,
    /// The least mean cost of a pair so far, and its length.
    best: (f32, usize),
    /// Whether the last coordinates removed survivors, but too few to pay for themselves.
    is_past_best: bool,
}

impl<'a> PrefixPlanner<'a> {
    /// `pairs_per_direction` is the number of pairs for each row that a direction is multiplied with.
    pub fn new(sample: &'a PairSample, is_projected: bool, pairs_per_direction: f32) -> Self {
        let projection_cost = CascadeCosts::new(sample.column_count).projection as f32;
        Self {
            sample,
            is_projected,
            encoding_cost: if is_projected { projection_cost / pairs_per_direction } else { 0.0 },
            column_count: 0,
            squares: vec![0.0; sample.pairs.len()],
            previous_squares: vec![0.0; sample.pairs.len()],
            magnitudes: Vec::new(),
            scale: MAX_SCALE,
            best: (f32::INFINITY, VECTOR_LEN),
            is_past_best: false,
        }
    }

    /// The mean cost of a pair under [`Self::get_plan`].
    pub fn get_cost(&self) -> f32 {
        self.best.0
    }

    /// It is somewhat longer than the best length, because the search can choose a shorter one.
    pub fn get_plan(&self) -> PrefixPlan {
        let spare_len = if self.is_projected { VECTOR_LEN } else { 3 * VECTOR_LEN };
        PrefixPlan::new(
            (self.best.1 + spare_len).min(self.column_count),
            self.scale,
            self.is_projected,
        )
    }

    /// Whether a longer prefix, of at least `extra_count` more columns, could cost less than `max_cost`.
    pub fn may_improve(&self, extra_count: usize, max_cost: f32) -> bool {
        self.column_count < self.sample.column_count
            && !self.is_past_best
            && self.get_filter_cost(self.column_count + extra_count) < max_cost.min(self.best.0)
    }

    /// The mean squared distance of a pair along the coordinates so far.
    pub fn get_mean_square(&self) -> f32 {
        self.squares.iter().sum::<f32>() / self.squares.len() as f32
    }

    fn get_filter_cost(&self, len: usize) -> f32 {
        (CascadeCosts::filter_tile(len) / (LANES * LANES)) as f32 + len as f32 * self.encoding_cost
    }

    /// Append the sample's next `coordinates`, which lie within one segment.
    pub fn extend(&mut self, coordinates: ArrayView2<f32>) {
        let rows: Vec<&[f32]> = iter_rows(coordinates).collect();
        let mut outputs = self.squares.iter_mut();
        vectorized!(_ => for (index, a) in rows.iter().enumerate() {
            for (b, square) in rows[..index].iter().zip(&mut outputs) {
                *square += sum_squared_differences(a, b);
            }
        });
        self.magnitudes.resize(rows.len(), 0.0);
        for (magnitude, row) in self.magnitudes.iter_mut().zip(&rows) {
            *magnitude = estimate_max_code(row, self.column_count == 0).max(*magnitude);
        }
        self.column_count += coordinates.ncols();
        self.scale = self.scale.min(self.choose_scale());
        if self.column_count.is_multiple_of(SEGMENT_LEN) {
            self.previous_squares.copy_from_slice(&self.squares);
        }

        let (len, costs) = (
            self.column_count.next_multiple_of(VECTOR_LEN),
            CascadeCosts::new(self.sample.column_count),
        );
        let radius =
            self.sample.radius + PREFIX_ERROR_PER_COLUMN * (len as f32).sqrt() / self.scale;
        let survivor_count =
            self.squares.iter().filter(|&&square| square <= radius * radius).count();
        let share = survivor_count as f32 / self.squares.len() as f32;
        let cost = self.get_filter_cost(len)
            + (share * costs.survivor as f32).min(costs.projection as f32);
        if cost < self.best.0 {
            self.best = (cost, len);
        }
        self.is_past_best =
            len > self.best.1 && 2.0 * share * (costs.survivor as f32) < costs.projection as f32;
    }

    /// The largest scale at which few distances in the segment wrap around, and few rows are clamped.
    fn choose_scale(&self) -> f32 {
        let pairs =
            self.squares.iter().zip(&self.previous_squares).step_by(self.squares.len() / 256 + 1);
        let max_square = find_quantile(pairs.map(|(a, b)| (a - b).into()), 0.98);
        let max_magnitude = find_quantile(self.magnitudes.iter().map(|&value| value.into()), 0.9);
        let scale = MAX_PREFIX_DISTANCE / (1.1 * max_square.sqrt() as f32);
        scale.min(f32::from(MAX_PREFIX_CODE) / max_magnitude as f32).max(MAX_SCALE.recip())
    }
}

/// About the largest magnitude among `values`. The first columns of a prefix are mixed.
fn estimate_max_code(values: &[f32], is_first: bool) -> f32 {
    let (mixed, others) = values.split_at(if is_first { VECTOR_LEN.min(values.len()) } else { 0 });
    let mixed_norm = mixed.iter().map(|value| value * value).sum::<f32>().sqrt();
    others.iter().fold(mixed_norm / 2.0, |max, value| value.abs().max(max))
}
