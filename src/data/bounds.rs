//! The bounding box of points.

use super::elements::with_values;
use super::points::{Points, Real, fast_max, fast_min};
use crate::runtime::{parallel, simd::vectorized};

/// The minimum and maximum value on each axis.
#[derive(Clone, Debug)]
pub struct BoundingBox {
    pub low: Vec<f64>,
    pub high: Vec<f64>,
}

impl BoundingBox {
    pub fn empty(column_count: usize) -> Self {
        Self { low: vec![f64::INFINITY; column_count], high: vec![f64::NEG_INFINITY; column_count] }
    }

    #[inline(always)]
    pub fn include<T: Real>(&mut self, low: &[T], high: &[T]) {
        self.low
            .iter_mut()
            .zip(low)
            .for_each(|(bound, &value)| *bound = fast_min(*bound, value.into()));
        self.high
            .iter_mut()
            .zip(high)
            .for_each(|(bound, &value)| *bound = fast_max(*bound, value.into()));
    }
}

impl Points<'_> {
    /// Return the bounding box of the finite values, and whether all values are finite.
    pub(crate) fn compute_bounds(&self) -> (BoundingBox, bool) {
        let columns = self.columns();
        let mut merged = (BoundingBox::empty(columns), true);
        let chunks =
            parallel::ranges(self.rows(), parallel::get_chunk_len().div_ceil(columns).max(256));
        let partial_bounds = parallel::map(chunks, |rows| {
            with_values!(self.slice(rows).to_values(), chunk => {
                vectorized!(_ => compute_chunk_bounds(chunk, columns))
            })
        });
        for (bounds, is_finite) in partial_bounds {
            merged.0.include(&bounds.low, &bounds.high);
            merged.1 &= is_finite;
        }
        merged
    }
}

#[inline(always)]
fn compute_chunk_bounds<T: Real>(values: &[T], column_count: usize) -> (BoundingBox, bool) {
    // Process narrow rows 32 at a time to fill the SIMD vectors.
    let block_size = if column_count < 64 { 32 * column_count } else { column_count };
    let mut block_bounds = BoundingBox::empty(block_size);
    let mut is_finite = true;
    for block in values.chunks(block_size) {
        for ((low, high), &value) in
            block_bounds.low.iter_mut().zip(&mut block_bounds.high).zip(block)
        {
            let value: f64 = value.into();
            is_finite &= value.is_finite();
            let value = if value.is_finite() { value } else { f64::NAN };
            (*low, *high) = (fast_min(*low, value), fast_max(*high, value));
        }
    }
    let mut bounds = BoundingBox::empty(column_count);
    for (low, high) in
        block_bounds.low.chunks(column_count).zip(block_bounds.high.chunks(column_count))
    {
        bounds.include(low, high);
    }
    (bounds, is_finite)
}
