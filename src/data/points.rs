//! A row-major matrix with one row per point.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::{SimdFloatElement, f32x16, f64x8, prelude::*, u16x16};

use super::elements::{Coordinate, Elements, Values, with_elements, with_values};
use crate::runtime::{buffer, parallel};
use crate::util::mask::LANES;
use crate::{Error, MAX_ROWS, Result};

/// Buffers of one row are allocated infallibly, and without rows nothing else bounds their size.
const MAX_COLUMNS: usize = 1 << 28;

/// `f32` or `f64`. The trait is sealed, because its supertrait is.
pub trait Real: SimdFloatElement + Coordinate + Into<f64> {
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
}

/// Points in row-major order, borrowed or owned.
#[derive(Clone, Debug)]
pub struct Points<'a> {
    elements: Elements<'a>,
    /// The number of elements in a row.
    stride: usize,
    /// The row of `elements` of each point, unless the points are all its rows in order.
    selection: Option<Cow<'a, [u32]>>,
    rows: usize,
    columns: usize,
}

impl<'a> Points<'a> {
    /// Borrow `values` as rows of `columns` coordinates.
    ///
    /// # Errors
    /// If `columns` is 0, exceeds 2^28 or does not divide `values.len()`, or the row count exceeds
    /// [`MAX_ROWS`].
    pub fn new<T: Coordinate>(values: &'a [T], columns: usize) -> Result<Self> {
        if columns == 0 || !values.len().is_multiple_of(columns) {
            return Err(Error::Shape { values: values.len(), columns });
        }
        if columns > MAX_COLUMNS {
            let (expected, value) = ("at most 268435456 columns wide", columns as f64);
            return Err(Error::Parameter { name: "points", expected, value });
        }
        match values.len() / columns {
            ..=MAX_ROWS => Ok(Self::from_values(values.into(), columns)),
            rows => Err(Error::TooManyRows(rows)),
        }
    }

    pub(crate) fn owned<T: Real>(values: Vec<T>, columns: usize) -> Self {
        Self::from_values(values.into(), columns)
    }

    fn from_values<T: Coordinate>(values: Cow<'a, [T]>, columns: usize) -> Self {
        let rows = values.len() / columns;
        Self { elements: T::wrap(values), stride: columns, selection: None, rows, columns }
    }

    /// Make each bit of `u8` points a column.
    pub(crate) fn into_bits(self) -> Result<Self> {
        match self.elements {
            Elements::U8(bytes) if self.columns <= MAX_COLUMNS / 8 => {
                Ok(Self { elements: Elements::Bits(bytes), columns: 8 * self.columns, ..self })
            }
            _ => Err(Error::NotBytes),
        }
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

    /// Whether the element type is smaller than `f32`.
    pub(crate) fn is_packed(&self) -> bool {
        self.elements.is_packed()
    }

    pub(crate) fn is_f64(&self) -> bool {
        matches!(self.elements, Elements::F64(_))
    }

    /// The range of the elements of `row`.
    #[inline(always)]
    fn locate_row(&self, row: usize) -> Range<usize> {
        let row = self.selection.as_ref().map_or(row, |rows| rows[row] as usize);
        row * self.stride..(row + 1) * self.stride
    }

    /// The coordinates of `row`.
    #[inline(always)]
    pub(crate) fn get_row(&self, row: usize) -> Values<'_> {
        self.elements.get_values(self.locate_row(row))
    }

    /// The bytes of `row`, if the columns are bits.
    #[inline(always)]
    pub(crate) fn get_bits(&self, row: usize) -> Option<&[u8]> {
        let Elements::Bits(bytes) = &self.elements else { return None };
        Some(&bytes[self.locate_row(row)])
    }

    /// All coordinates in row-major order. They are a copy if the points are packed or a
    /// [`Self::view_rows`].
    pub(crate) fn to_values(&self) -> Values<'_> {
        match (&self.elements, self.selection.as_deref()) {
            (Elements::F64(values), None) => Values::F64(Cow::Borrowed(values)),
            (Elements::F32(values), None) => Values::F32(Cow::Borrowed(values)),
            (Elements::F64(values), Some(rows)) => {
                Values::F64(copy_rows(values, self.stride, rows).into())
            }
            (Elements::F32(values), Some(rows)) => {
                Values::F32(copy_rows(values, self.stride, rows).into())
            }
            _ => Values::F32(self.widen().into()),
        }
    }

    /// All coordinates of packed points.
    pub(crate) fn widen(&self) -> Vec<f32> {
        let mut values = buffer::zeroed(self.rows * self.columns);
        parallel::for_each_row_chunk(&mut values, self.columns, |rows, chunk| {
            if self.selection.is_none() {
                return self
                    .elements
                    .widen_into(rows.start * self.stride..rows.end * self.stride, chunk);
            }
            for (row, output) in rows.zip(chunk.chunks_exact_mut(self.columns)) {
                self.elements.widen_into(self.locate_row(row), output);
            }
        });
        values
    }

    pub(crate) fn to_owned(&self) -> Points<'static> {
        let elements =
            with_elements!(&self.elements, (values, wrap) => wrap(buffer::copy(values).into()));
        let selection = self.selection.as_deref().map(|rows| buffer::copy(rows).into());
        Points { elements, selection, ..*self }
    }

    pub(crate) fn borrowed(&self) -> Points<'_> {
        self.slice(0..self.rows)
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Points<'_> {
        let selection = self.selection.as_deref().map(|selection| selection[rows.clone()].into());
        let elements = with_elements!(&self.elements, (values, wrap) => wrap(match selection {
            Some(_) => values.into(),
            None => values[rows.start * self.stride..rows.end * self.stride].into(),
        }));
        Points { elements, selection, rows: rows.len(), ..*self }
    }

    /// `rows` as a matrix that refers to this one.
    pub(crate) fn view_rows(&self, rows: &[u32]) -> Points<'_> {
        let selection = match &self.selection {
            Some(selection) => buffer::gather(selection, rows),
            None => buffer::copy(rows),
        };
        Points { selection: Some(selection.into()), rows: rows.len(), ..self.borrowed() }
    }

    /// Write the coordinates of `row` to `output` as `f64`.
    #[inline(always)]
    pub(crate) fn read(&self, row: usize, output: &mut [f64]) {
        with_values!(self.get_row(row), point => convert_to_f64(point, output));
    }

    /// Transpose `rows` into `output`, one array of lanes per axis. Unused lanes repeat the last
    /// row.
    #[inline(always)]
    pub(crate) fn gather(&self, rows: &[u32], output: &mut [[f64; LANES]]) {
        let get_lane_row = |lane: usize| rows[lane.min(rows.len() - 1)] as usize;
        if self.is_packed() || self.selection.is_some() {
            for lane in 0..LANES {
                with_values!(self.get_row(get_lane_row(lane)), point => write_lane(point, lane, output));
            }
            return;
        }
        // In few columns, a dispatch for each row would cost as much as the row.
        with_values!(self.elements.get_values(0..self.rows * self.stride), values => for lane in 0..LANES {
            write_lane(get_row(values, self.columns, get_lane_row(lane)), lane, output);
        });
    }

    /// Prefetch `rows` into the cache.
    #[inline(always)]
    pub(crate) fn prefetch(&self, rows: impl IntoIterator<Item = u32>) {
        match (&self.elements, &self.selection) {
            (Elements::F64(values), None) => prefetch_rows(values, self.stride, rows),
            (Elements::F32(values), None) => prefetch_rows(values, self.stride, rows),
            _ => rows.into_iter().for_each(|row| {
                let range = self.locate_row(row as usize);
                with_elements!(&self.elements, (values, _) => buffer::prefetch(&values[range]));
            }),
        }
    }

    /// Copy `rows` into a new matrix.
    pub(crate) fn select(&self, rows: &[u32]) -> Points<'static> {
        let resolved = self.selection.as_ref().map(|selection| buffer::gather(selection, rows));
        let rows = resolved.as_deref().unwrap_or(rows);
        let elements = with_elements!(&self.elements, (values, wrap) => {
            wrap(copy_rows(values, self.stride, rows).into())
        });
        Points { elements, selection: None, rows: rows.len(), ..*self }
    }
}

/// Copy `rows` of a row-major matrix.
fn copy_rows<T: Coordinate>(values: &[T], column_count: usize, rows: &[u32]) -> Vec<T> {
    let mut copy = buffer::zeroed(rows.len() * column_count);
    parallel::for_each_row_chunk(&mut copy, column_count, |range, chunk| {
        for (output, &row) in chunk.chunks_exact_mut(column_count).zip(&rows[range]) {
            // A call of `memcpy` costs more than copying a few values.
            match (output, get_row(values, column_count, row as usize)) {
                (output, point @ [_, _]) => output[..2].copy_from_slice(point),
                (output, point @ [_, _, _]) => output[..3].copy_from_slice(point),
                (output, point) => output.copy_from_slice(point),
            }
        }
    });
    copy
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

#[inline(always)]
fn write_lane<T: Real>(point: &[T], lane: usize, columns: &mut [[f64; LANES]]) {
    columns.iter_mut().zip(point).for_each(|(column, &value)| column[lane] = value.into());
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

#[cfg(test)]
mod tests {
    use super::*;

    fn list_coordinates(points: &Points) -> Vec<f64> {
        let mut coordinates = vec![0.0; points.rows() * points.columns()];
        for (row, output) in coordinates.chunks_exact_mut(points.columns()).enumerate() {
            points.read(row, output);
        }
        let mut whole = vec![0.0; coordinates.len()];
        with_values!(points.to_values(), values => convert_to_f64(values, &mut whole));
        assert_eq!(whole, coordinates);
        coordinates
    }

    #[test]
    fn views_slices_and_copies_compose() {
        let (bytes, floats) = ([0_i8, -1, 2, -3], [0.0_f32, -1.0, 2.0, -3.0]);
        for points in [Points::new(&bytes, 1).unwrap(), Points::new(&floats, 1).unwrap()] {
            let view = points.view_rows(&[3, 1, 2]);
            assert_eq!(list_coordinates(&view.to_owned()), [-3.0, -1.0, 2.0]);
            assert_eq!(list_coordinates(&view.slice(1..3)), [-1.0, 2.0]);
            assert_eq!(list_coordinates(&view.view_rows(&[2, 0])), [2.0, -3.0]);
            assert_eq!(list_coordinates(&view.select(&[2, 0])), [2.0, -3.0]);
        }
    }

    #[test]
    fn only_bytes_become_bits() {
        let bits = Points::new(&[0_u8, 0b1000_0110], 1).unwrap().into_bits().unwrap();
        assert_eq!(list_coordinates(&bits.slice(1..2)), [0.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0]);
        assert_eq!(Points::new(&[0.0_f32], 1).unwrap().into_bits().unwrap_err(), Error::NotBytes);
    }
}
