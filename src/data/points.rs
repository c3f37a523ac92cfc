//! A row-major matrix with one row per point.

use std::borrow::Cow;
use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::{SimdFloatElement, f32x16, f64x8, prelude::*, u16x16};

use crate::runtime::parallel;
use crate::runtime::{buffer, simd::vectorized};
use crate::util::mask::LANES;
use crate::{Error, MAX_ROWS, Result};

/// Buffers of one row are allocated infallibly, and without rows nothing else bounds their size.
const MAX_COLUMNS: usize = 1 << 28;

/// `f32` or `f64`. The trait is sealed, because its supertrait is.
pub trait Real: SimdFloatElement + Pod + Into<f64> + Send + Sync {
    /// A 512-bit SIMD vector of this type.
    #[doc(hidden)]
    type Wide<S: Simd>: SimdFloat<S, Element = Self>;
    /// Whether arithmetic in this type can reproduce the reference distance bit for bit.
    #[doc(hidden)]
    const IS_EXACT: bool;
    #[doc(hidden)]
    fn from_f64(value: f64) -> Self;
    #[doc(hidden)]
    fn from_low_bits(bits: u16) -> Self;
    /// Extract the low 16 bits of each of the first 16 lanes.
    #[doc(hidden)]
    fn low_bits<S: Simd>(values: [Self::Wide<S>; 2]) -> u16x16<S>;
    #[doc(hidden)]
    fn wrap(values: Cow<'_, [Self]>) -> Values<'_>;
}

impl Real for f32 {
    type Wide<S: Simd> = f32x16<S>;
    const IS_EXACT: bool = false;
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }
    #[inline(always)]
    fn from_low_bits(bits: u16) -> Self {
        Self::from_bits(bits.into())
    }
    #[inline(always)]
    fn low_bits<S: Simd>([values, _]: [f32x16<S>; 2]) -> u16x16<S> {
        let (low, high) = values.to_bits().split();
        low.narrow(high)
    }
    fn wrap(values: Cow<'_, [Self]>) -> Values<'_> {
        Values::F32(values)
    }
}

impl Real for f64 {
    type Wide<S: Simd> = f64x8<S>;
    const IS_EXACT: bool = true;
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }
    #[inline(always)]
    fn from_low_bits(bits: u16) -> Self {
        Self::from_bits(bits.into())
    }
    #[inline(always)]
    fn low_bits<S: Simd>([low, high]: [f64x8<S>; 2]) -> u16x16<S> {
        let (low, high) = low.to_bits().narrow(high.to_bits()).split();
        low.narrow(high)
    }
    fn wrap(values: Cow<'_, [Self]>) -> Values<'_> {
        Values::F64(values)
    }
}

#[derive(Clone, Debug)]
pub enum Values<'a> {
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
}

/// Evaluate `$body` with `$values` bound to the `f32` or `f64` slice of `$points`.
macro_rules! with_values {
    ($points:expr, $values:ident => $body:expr) => {
        match $points.values() {
            $crate::data::points::Values::F32(values) => {
                let $values: &[f32] = values;
                $body
            }
            $crate::data::points::Values::F64(values) => {
                let $values: &[f64] = values;
                $body
            }
        }
    };
}
pub(crate) use with_values;

/// Points in row-major order, borrowed or owned.
#[derive(Clone, Debug)]
pub struct Points<'a> {
    values: Values<'a>,
    rows: usize,
    columns: usize,
}

impl<'a> Points<'a> {
    /// Borrow `values` as rows of `columns` coordinates.
    ///
    /// # Errors
    /// If `columns` is 0, exceeds 2^28 or does not divide `values.len()`, or the row count exceeds
    /// [`MAX_ROWS`].
    pub fn new<T: Real>(values: &'a [T], columns: usize) -> Result<Self> {
        if columns == 0 || !values.len().is_multiple_of(columns) {
            return Err(Error::Shape { values: values.len(), columns });
        }
        if columns > MAX_COLUMNS {
            let (expected, value) = ("at most 268435456 columns wide", columns as f64);
            return Err(Error::Parameter { name: "points", expected, value });
        }
        match values.len() / columns {
            rows @ ..=MAX_ROWS => Ok(Self { values: T::wrap(values.into()), rows, columns }),
            rows => Err(Error::TooManyRows(rows)),
        }
    }

    pub(crate) fn owned<T: Real>(values: Vec<T>, columns: usize) -> Self {
        Self { rows: values.len() / columns, values: T::wrap(values.into()), columns }
    }

    /// The number of points.
    #[must_use]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of coordinates per point.
    #[must_use]
    pub fn columns(&self) -> usize {
        self.columns
    }

    pub(crate) fn values(&self) -> &Values<'a> {
        &self.values
    }

    pub(crate) fn to_owned(&self) -> Points<'static> {
        with_values!(self, values => Points::owned(buffer::copy(values), self.columns))
    }

    pub(crate) fn borrowed(&self) -> Points<'_> {
        self.slice(0..self.rows)
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Points<'_> {
        let range = rows.start * self.columns..rows.end * self.columns;
        let values = with_values!(self, values => Real::wrap(values[range].into()));
        Points { values, rows: rows.len(), columns: self.columns }
    }

    /// Write the coordinates of `row` to `output` as `f64`.
    #[inline(always)]
    pub(crate) fn read(&self, row: usize, output: &mut [f64]) {
        with_values!(self, values => convert_to_f64(get_row(values, self.columns, row), output));
    }

    /// Transpose `rows` into `output`, one array of lanes per axis. Unused lanes repeat the last
    /// row.
    #[inline(always)]
    pub(crate) fn gather(&self, rows: &[u32], output: &mut [[f64; LANES]]) {
        with_values!(self, values => for lane in 0..LANES {
            let point = get_row(values, self.columns, rows[lane.min(rows.len() - 1)] as usize);
            output
                .iter_mut()
                .zip(point)
                .for_each(|(column, &value)| column[lane] = Into::into(value));
        });
    }

    /// Prefetch `rows` into the cache.
    #[inline(always)]
    pub(crate) fn prefetch(&self, rows: impl IntoIterator<Item = u32>) {
        with_values!(self, values => prefetch_rows(values, self.columns, rows));
    }

    /// Copy `rows` into a new matrix.
    pub(crate) fn select(&self, rows: &[u32]) -> Points<'static> {
        let columns = self.columns;
        with_values!(self, values => {
            let mut copy = buffer::zeroed(rows.len() * columns);
            parallel::for_each_row_chunk(&mut copy, columns, |range, chunk| {
                for (output, &row) in chunk.chunks_exact_mut(columns).zip(&rows[range]) {
                    // A call of `memcpy` costs more than copying a few values.
                    match (output, get_row(values, columns, row as usize)) {
                        (output, point @ [_, _]) => output[..2].copy_from_slice(point),
                        (output, point @ [_, _, _]) => output[..3].copy_from_slice(point),
                        (output, point) => output.copy_from_slice(point),
                    }
                }
            });
            Points::owned(copy, columns)
        })
    }

    /// Return the bounding box of the finite values, and whether all values are finite.
    pub(crate) fn compute_bounds(&self) -> (BoundingBox, bool) {
        let columns = self.columns;
        let mut merged = (BoundingBox::empty(columns), true);
        let partial_bounds = with_values!(self, values => {
            let chunks = values.chunks(columns * parallel::get_chunk_len().div_ceil(columns).max(256));
            parallel::map(chunks, |chunk| vectorized!(_ => compute_chunk_bounds(chunk, columns)))
        });
        for (bounds, is_finite) in partial_bounds {
            merged.0.include(&bounds.low, &bounds.high);
            merged.1 &= is_finite;
        }
        merged
    }
}

/// Prefetch up to the first 256 bytes of each of `rows` of a row-major matrix.
#[inline(always)]
pub fn prefetch_rows<T>(values: &[T], column_count: usize, rows: impl IntoIterator<Item = u32>) {
    if column_count * size_of::<T>() > 64 {
        for row in rows {
            buffer::prefetch(get_row(values, column_count, row as usize));
        }
    } else {
        for row in rows {
            buffer::prefetch_element(values, row as usize * column_count);
            buffer::prefetch_element(values, (row as usize + 1) * column_count - 1);
        }
    }
}

/// One row of a row-major matrix.
#[inline(always)]
pub fn get_row<T>(values: &[T], column_count: usize, row: usize) -> &[T] {
    &values[row * column_count..][..column_count]
}

#[inline(always)]
fn convert_to_f64<T: Real>(values: &[T], output: &mut [f64]) {
    output.iter_mut().zip(values).for_each(|(output, &value)| *output = value.into());
}

/// The minimum, or `a` if `b` is NaN. Unlike `f64::min`, it compiles to one instruction.
#[inline(always)]
pub fn fast_min<T: PartialOrd>(a: T, b: T) -> T {
    if b < a { b } else { a }
}

/// The maximum, or `a` if `b` is NaN.
#[inline(always)]
pub fn fast_max<T: PartialOrd>(a: T, b: T) -> T {
    if b > a { b } else { a }
}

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
