//! Approximate principal directions of a sample, by subspace iteration.
//!
//! Their accuracy affects only speed.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::approximate::MATMUL_SCRATCH_BYTES;
use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::util::sampling::find_median;

/// A fixed number of rows in a task makes the rounding independent of the thread count.
const TASK_ROWS: usize = 128;

/// Finds nearly orthonormal directions, batch after batch, approximately by decreasing variance.
pub struct PrincipalDirections {
    sample: Array2<f32>,
    /// The directions so far, one in each row.
    pub basis: Array2<f32>,
    iteration_count: usize,
}

/// The first `count` principal directions of `approximate_rows`, orthonormal to within rounding.
pub fn compute_principal_directions(
    approximate_rows: ArrayView2<f32>,
    count: usize,
) -> Array2<f32> {
    PrincipalDirections::new(approximate_rows, 2).extend(count)
}

impl PrincipalDirections {
    /// The last column of `approximate_rows` holds each row's error bound.
    pub fn new(approximate_rows: ArrayView2<f32>, iteration_count: usize) -> Self {
        let column_count = approximate_rows.ncols() - 1;
        buffer::ensure_available(
            16 * approximate_rows.len() + parallel::get_thread_count() * MATMUL_SCRATCH_BYTES,
        );
        let mut sample = approximate_rows.slice(s![.., ..column_count]).to_owned();
        // The error bound grows with the row's norm. Scale outliers down so that they do not
        // dominate the directions.
        let error_bounds = approximate_rows.column(column_count);
        let limit = 2.0 * find_median(error_bounds.iter().map(|&value| value.into())) as f32;
        for (mut row, error_bound) in sample.rows_mut().into_iter().zip(error_bounds) {
            row *= (limit / error_bound).min(1.0);
        }
        sample -= &sample.mean_axis(Axis(0)).expect("the sample is not empty");
        Self { sample, basis: Array2::zeros((0, column_count)), iteration_count }
    }

    /// Append `count` directions, up to the number of columns in all, and return them.
    pub fn extend(&mut self, count: usize) -> Array2<f32> {
        let (sample, start) = (&self.sample, self.basis.nrows());
        // The sample is in input order, in which neighbors are often alike.
        let get_row = |index: usize| {
            (start / count + index * (sample.nrows() / count).max(1)) % sample.nrows()
        };
        let mut batch =
            Array2::from_shape_fn((count, sample.ncols()), |(i, j)| sample[(get_row(i), j)]);
        for iteration in 0..self.iteration_count {
            batch = self.remove_known_directions(batch);
            if iteration > 0 {
                batch = orthonormalize_rows(&batch);
            }
            let blocks = sample.axis_chunks_iter(Axis(0), TASK_ROWS.max(sample.nrows() / 16));
            let products = parallel::map(blocks, |block| batch.dot(&block.t()).dot(&block));
            batch = products.into_iter().reduce(|a, b| a + b).expect("the sample is not empty");
        }
        batch = orthonormalize_rows(&self.remove_known_directions(batch));
        // Cancellation has magnified the errors of the first removal.
        batch = self.remove_known_directions(batch);
        self.basis.append(Axis(0), batch.view()).expect("the widths are equal");
        batch
    }

    fn remove_known_directions(&self, rows: Array2<f32>) -> Array2<f32> {
        if self.basis.is_empty() {
            rows
        } else {
            &rows - rows.dot(&self.basis.t()).dot(&self.basis)
        }
    }
}

/// Gram-Schmidt in `f64`. A linearly dependent row is replaced by
/// an independent coordinate axis.
fn orthonormalize_rows(rows: &Array2<f32>) -> Array2<f32> {
    let (column_count, mut basis) = (rows.ncols(), Vec::with_capacity(rows.len()));
    let mut axes = (0..column_count)
        .map(|axis| (0..column_count).map(|column| f64::from(column == axis)).collect());
    for row in rows.rows() {
        let mut candidates =
            std::iter::once(row.iter().map(|&value| value.into()).collect()).chain(&mut axes);
        let direction = candidates
            .find_map(|candidate| vectorized!(_ => orthonormalize_vector(candidate, &basis)));
        basis.extend(direction.expect("the coordinate axes span the space"));
    }
    Array2::from_shape_fn(rows.dim(), |(i, j)| basis[i * column_count + j] as f32)
}

/// Return the normalized component of `row` orthogonal to `basis`, or `None` if it is too small for
/// the cancellation error to be negligible at `f32` precision.
#[inline(always)]
fn orthonormalize_vector(mut row: Vec<f64>, basis: &[f64]) -> Option<Vec<f64>> {
    let mut length = compute_dot_product(&row, &row).sqrt();
    let min_length = 1e-6 * length;
    // A pass that cancels most of `row` leaves rounding error, which the next pass removes.
    loop {
        for basis_vector in basis.chunks_exact(row.len()) {
            let projection = compute_dot_product(&row, basis_vector);
            row.iter_mut().zip(basis_vector).for_each(|(value, unit)| *value -= projection * unit);
        }
        let previous_length =
            std::mem::replace(&mut length, compute_dot_product(&row, &row).sqrt());
        if length <= min_length || !length.is_finite() {
            return None;
        }
        if length > previous_length / 2.0 {
            row.iter_mut().for_each(|value| *value /= length);
            return Some(row);
        }
    }
}

#[inline(always)]
fn compute_dot_product(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_remainder), (b, b_remainder)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut partial_sums = [0.0; 16];
    for (a, b) in a.iter().zip(b) {
        partial_sums
            .iter_mut()
            .zip(a)
            .zip(b)
            .for_each(|((partial_sum, a), b)| *partial_sum += a * b);
    }
    partial_sums.iter().sum::<f64>()
        + a_remainder.iter().zip(b_remainder).map(|(a, b)| a * b).sum::<f64>()
}
