//! Approximate coordinates in `f32`, which has twice the lanes: centered, or also projected.
//!
//! Each approximate row ends with an *error bound* on how far rounding has moved it. Apart from
//! that error, no two rows are farther apart than `scale` times their distance.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, linalg::general_mat_mul, s};

use crate::Metric;
use crate::data::elements::with_values;
use crate::data::points::{Points, fast_max, fast_min};
use crate::metric::embedding::{EmbeddedPoints, estimate_squared_norm};
use crate::metric::norm::{Norm, StaticNorm, with_norm};
use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::util::mask::LANES;
use crate::util::sampling::find_median;

/// Coordinates are clamped to this magnitude, so that squares stay finite. That only brings rows
/// closer, and a clamped row's error bound exceeds [`MAX_RELIABLE_LENGTH`].
const MAX_COORDINATE: f64 = 1e14;
/// An approximate distance plus its error bound is an upper bound only below this length.
pub const MAX_RELIABLE_LENGTH: f64 = 1e6;
/// A bound on the length that underflow of the squares can hide.
const UNDERFLOW_ERROR: f64 = 1e-16;
const PROJECTION_BATCH_ROWS: usize = 192;
/// A bound on what a matrix product allocates internally, in bytes.
pub const MATMUL_SCRATCH_BYTES: usize = 2 << 20;

/// A translation and a uniform scale that bring most rows near the unit cube.
#[derive(Clone)]
pub struct AffineTransform {
    center: Vec<f64>,
    pub scale: f64,
    /// How far normalizing by an estimated factor can move a row.
    normalization_error: f64,
}

impl AffineTransform {
    /// Centered on the median of `sample`, at a scale that makes `radius` at most 1.
    pub fn new(embedded: &EmbeddedPoints, sample: &[usize], radius: f64) -> Option<Self> {
        let column_count = embedded.columns();
        let mut rows = vec![0.0; sample.len() * column_count];
        for (&row, out) in sample.iter().zip(rows.chunks_exact_mut(column_count)) {
            embedded.points.read(row, out);
            out.iter_mut().for_each(|value| *value *= embedded.factor(row));
        }
        let center: Vec<f64> = (0..column_count)
            .map(|axis| find_median(rows[axis..].iter().step_by(column_count).copied()))
            .collect();
        let find_max_offset = |row: &[f64]| {
            row.iter().zip(&center).fold(0.0, |max, (a, b)| Norm::LInf.fold(max, a - b))
        };
        let unit = find_median(rows.chunks_exact(column_count).map(find_max_offset)).max(radius);
        let mut normalization_error = 0.0;
        if embedded.metric == Metric::Cosine {
            normalization_error = 4.0 * (column_count + 4) as f64 * f64::EPSILON / unit;
        }
        let transform = Self { center, scale: unit.recip(), normalization_error };
        (1e-100..1e100).contains(&unit).then_some(transform)
    }

    /// Center `rows`, whose coordinates `block` holds. Its last column gets their error bounds.
    pub fn center_tile(
        &self,
        embedded: &EmbeddedPoints,
        rows: &[u32],
        norm: Norm,
        block: &mut [[f64; LANES]],
    ) {
        let (error_bounds, block) = block.split_last_mut().expect("there is a column of bounds");
        let mut factors = [1.0; LANES];
        if !embedded.factors.is_empty() {
            let get_row = |lane: usize| rows[lane.min(rows.len() - 1)] as usize;
            factors = std::array::from_fn(|lane| embedded.factor(get_row(lane)));
        }
        vectorized!(_ => with_norm!(norm, N => {
            let mut sums = [0.0; LANES];
            for (column, &center) in block.iter_mut().zip(&self.center) {
                for lane in 0..LANES {
                    column[lane] = self.center_value(column[lane] * factors[lane], center);
                    sums[lane] = N::NORM.fold(sums[lane], column[lane]);
                }
            }
            for lane in 0..LANES {
                error_bounds[lane] = self.bound_error(N::NORM.to_length(sums[lane]));
            }
        }));
    }

    /// Write one centered row to `out`, followed by its Euclidean error bound.
    #[inline(always)]
    pub fn center_row(&self, embedded: &EmbeddedPoints, row: usize, out: &mut [f32]) {
        let (error_bound, out) = out.split_last_mut().expect("there is room for the bound");
        let factor = embedded.factor(row);
        with_values!(embedded.points.get_row(row), point => {
            for ((out, &value), &center) in out.iter_mut().zip(point).zip(&self.center) {
                *out = self.center_value(Into::<f64>::into(value) * factor, center) as f32;
            }
        });
        *error_bound = self.bound_error(estimate_squared_norm(out).sqrt()) as f32;
    }

    /// [`Self::center_row`] for each of `rows`.
    pub fn center_rows(
        &self,
        embedded: &EmbeddedPoints,
        rows: impl ExactSizeIterator<Item = usize>,
    ) -> Array2<f32> {
        let shape = (rows.len(), self.center.len() + 1);
        let mut values = buffer::zeroed(shape.0 * shape.1);
        vectorized!(_ => for (row, out) in rows.zip(values.chunks_exact_mut(shape.1)) {
            self.center_row(embedded, row, out);
        });
        Array2::from_shape_vec(shape, values).expect("the values fill the shape")
    }

    #[inline(always)]
    fn center_value(&self, value: f64, center: f64) -> f64 {
        fast_min(MAX_COORDINATE, fast_max(-MAX_COORDINATE, (value - center) * self.scale))
    }

    /// Twice the rounding of each coordinate, which leaves room for the error in `length`.
    #[inline(always)]
    fn bound_error(&self, length: f64) -> f64 {
        f64::from(f32::EPSILON) * length + self.normalization_error + UNDERFLOW_ERROR
    }

    /// Every row's coordinates along the orthonormal rows of `basis`, and its error bound.
    pub fn project(&self, embedded: &EmbeddedPoints, basis: ArrayView2<f32>) -> Points<'static> {
        const BATCH: usize = PROJECTION_BATCH_ROWS;
        let width = basis.nrows() + 1;
        let mut values = buffer::zeroed(embedded.rows() * width);
        let scratch_bytes = MATMUL_SCRATCH_BYTES + 4 * BATCH * embedded.columns();
        buffer::ensure_available(parallel::get_thread_count() * scratch_bytes);
        let batches =
            parallel::ranges(embedded.rows(), BATCH).zip(values.chunks_mut(BATCH * width));
        parallel::for_each(batches, |(rows, out)| {
            let out = ArrayViewMut2::from_shape((rows.len(), width), out).expect("whole rows");
            project_into(self.center_rows(embedded, rows).view(), basis, out);
        });
        Points::owned(values, width)
    }
}

/// Project the output of [`AffineTransform::center_rows`].
pub fn project(centered: ArrayView2<f32>, basis: ArrayView2<f32>) -> Array2<f32> {
    let mut projected = Array2::zeros((centered.nrows(), basis.nrows() + 1));
    project_into(centered, basis, projected.view_mut());
    projected
}

fn project_into(centered: ArrayView2<f32>, basis: ArrayView2<f32>, mut out: ArrayViewMut2<f32>) {
    let (direction_count, column_count) = basis.dim();
    let coordinates = centered.slice(s![.., ..column_count]);
    let mut projected = out.slice_mut(s![.., ..direction_count]);
    general_mat_mul(1.0, &coordinates, &basis.t(), 0.0, &mut projected);
    // In any order of summation, a dot product with a rounded unit vector errs by at most
    // `column_count + 2` roundings of the row's length. The row's own bound is two such roundings.
    let growth = 1.0 + (direction_count as f32).sqrt() * (column_count + 4) as f32 / 2.0;
    let error_bounds = centered.column(column_count);
    out.column_mut(direction_count).zip_mut_with(&error_bounds, |out, bound| *out = bound * growth);
}
