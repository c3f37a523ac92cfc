//! Centered rows in `i16`, each with its own scale and a bound on its rounding error.
//!
//! By the triangle inequality, the distance between two rows is within the sum of their error
//! bounds of the distance between their quantized forms.

#![allow(clippy::needless_range_loop, reason = "counted loops unroll into registers")]

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x8, f32x16, i16x16, i16x32, i32x8, i32x16, prelude::*};

use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::util::mask::{LANES, truncate};

/// With more columns, rounding could overflow a dot product.
pub const MAX_COLUMNS: usize = 1 << 17;
/// The number of columns in a [`CodeVector`].
pub const VECTOR_LEN: usize = 16;
const MAX_CODE: f32 = 32767.0;
const WORDS_PER_VECTOR: usize = VECTOR_LEN / 2;
/// A dot product is split into at most this many partial sums: by word of a vector, or by run of vectors.
const MAX_PART_COUNT: usize = WORDS_PER_VECTOR;
/// Shorter runs would be more precise, but each ends with a conversion.
const MIN_RUN_LEN: usize = 8;
/// If the codes of each partial sum have at most this norm before rounding, it fits `i32` by the
/// Cauchy-Schwarz inequality.
const MAX_PARTIAL_NORM: f32 = 46000.0;
/// Keeps products of scales normal. Smaller values are counted as rounding error.
const MIN_SCALE: f32 = 1e-18;
/// Adding this rounds to an integer, which the low bits then hold. Unlike a cast, it vectorizes.
pub const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

/// The quantized values of consecutive columns.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(32))]
pub struct CodeVector(pub [i16; VECTOR_LEN]);

/// One 32-bit word of codes for each lane of a tile.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Words(pub [i32; LANES]);

#[derive(Clone, Copy, Default, Zeroable)]
pub struct RowHeader {
    /// The quantized form of the row is its codes times this.
    pub scale: f32,
    /// The squared norm of the quantized form.
    pub squared_norm: f32,
    pub error_bound: f32,
}

/// Quantized rows, in input order.
#[derive(Default)]
pub struct QuantizedRows {
    vectors_per_row: usize,
    codes: Vec<CodeVector>,
    pub headers: Vec<RowHeader>,
}

impl QuantizedRows {
    /// `write_row` fills a slice with a row's values, followed by a bound on their error.
    #[inline(always)]
    pub fn new(
        row_count: usize,
        column_count: usize,
        write_row: impl Fn(usize, &mut [f32]) + Sync,
    ) -> Self {
        let vectors_per_row = column_count.div_ceil(VECTOR_LEN);
        let mut codes = buffer::zeroed::<CodeVector>(row_count * vectors_per_row);
        let mut headers = buffer::zeroed(row_count);
        let step = parallel::get_chunk_len().div_ceil(column_count);
        let outputs = codes.chunks_mut(step * vectors_per_row).zip(headers.chunks_mut(step));
        parallel::for_each(
            parallel::ranges(row_count, step).zip(outputs),
            |(rows, (codes, headers))| {
                let mut values = vec![[0.0; VECTOR_LEN]; vectors_per_row + 1];
                vectorized!(simd => for (row, (codes, header)) in rows.zip(codes.chunks_exact_mut(vectors_per_row).zip(headers)) {
                    write_row(row, &mut values.as_flattened_mut()[..=column_count]);
                    let input_error = std::mem::take(&mut values.as_flattened_mut()[column_count]);
                    *header = quantize_row(simd, &values[..vectors_per_row], input_error, codes);
                });
            },
        );
        Self { vectors_per_row, codes, headers }
    }

    #[inline(always)]
    pub fn get_codes(&self, row: usize) -> &[CodeVector] {
        &self.codes[row * self.vectors_per_row..][..self.vectors_per_row]
    }

    /// Prefetch the start of a row's codes. The processor prefetches the rest of a long row by itself.
    #[inline(always)]
    pub fn prefetch(&self, row: usize) {
        const MAX_LINE_COUNT: usize = 16;
        for line in self.get_codes(row).iter().step_by(2).take(MAX_LINE_COUNT) {
            buffer::prefetch_line(line);
        }
    }

    /// A bound on any row's rounding error relative to its norm, with a margin for `f32` arithmetic.
    pub fn bound_relative_error(&self) -> f32 {
        (0.5 * ((self.vectors_per_row * VECTOR_LEN) as f32).sqrt() + 1.0) / (0.98 * MAX_CODE)
    }
}

/// The number of consecutive vectors in a partial sum.
#[inline(always)]
fn get_run_len(vector_count: usize) -> usize {
    vector_count.div_ceil(MAX_PART_COUNT).max(MIN_RUN_LEN)
}

/// Quantize `values`, which are within `input_error` of the true row.
#[inline(always)]
fn quantize_row<S: Simd>(
    simd: S,
    values: &[[f32; VECTOR_LEN]],
    input_error: f32,
    codes: &mut [CodeVector],
) -> RowHeader {
    let zero = f32x16::splat(simd, 0.0);
    let (mut magnitudes, mut squares, mut max_square) = (zero, zero, 0.0);
    for run in values.chunks(get_run_len(values.len())) {
        let mut run_squares = zero;
        for vector in run {
            let vector = f32x16::load_array_ref(simd, vector);
            (magnitudes, run_squares) =
                (magnitudes.max(vector.abs()), vector.mul_add(vector, run_squares));
        }
        (squares, max_square) = (squares + run_squares, run_squares.reduce_sum().max(max_square));
    }
    let word_squares = squares.unzip_low(zero) + squares.unzip_high(zero);
    let scale = (magnitudes.reduce_max() / MAX_CODE)
        .max(word_squares.reduce_max().max(max_square).sqrt() / MAX_PARTIAL_NORM)
        .max(MIN_SCALE);
    let (inverse_scale, mut residual_squares) = (scale.recip(), zero);
    for (vector, out) in values.iter().zip(&mut *codes) {
        let vector = f32x16::load_array_ref(simd, vector);
        let rounded = vector * inverse_scale + ROUNDER;
        let residuals = vector - (rounded - ROUNDER) * scale;
        residual_squares = residuals.mul_add(residuals, residual_squares);
        out.0 = bytemuck::cast(truncate(rounded.to_bits()).to_array());
    }
    // The sum errs by at most one rounding for each term. The products in the residuals err by at
    // most as much as the input does.
    let growth = 1.0 + (values.len() + 2 * VECTOR_LEN) as f32 * f32::EPSILON;
    let error_bound = residual_squares.reduce_sum().sqrt() * growth + 3.0 * input_error;
    let square = multiply_rows(simd, codes, codes);
    RowHeader { scale, squared_norm: square * scale * scale, error_bound }
}

/// The dot product of two rows' codes. Its error is at most [`MAX_PART_COUNT`] `f32` roundings of the
/// product of their norms.
#[inline(always)]
pub fn multiply_rows<S: Simd>(simd: S, a: &[CodeVector], b: &[CodeVector]) -> f32 {
    let mut sums = i32x8::splat(simd, 0);
    for (a, b) in a.iter().zip(b) {
        sums += i16x16::load_array_ref(simd, &a.0)
            .pairwise_dot_product(i16x16::load_array_ref(simd, &b.0));
    }
    sums.to_float::<f32x8<S>>().reduce_sum()
}

/// The codes of 16 rows, one row in each lane.
#[derive(Default)]
pub struct TransposedRows(Vec<[Words; WORDS_PER_VECTOR]>);

impl TransposedRows {
    /// Load up to `max_column_count` columns of the rows `members`.
    #[inline(always)]
    pub fn load(&mut self, rows: &QuantizedRows, members: &[u32; LANES], max_column_count: usize) {
        self.0.resize(
            rows.vectors_per_row.min(max_column_count.div_ceil(VECTOR_LEN)),
            Zeroable::zeroed(),
        );
        for lane in 0..LANES {
            let vectors: &[[i32; WORDS_PER_VECTOR]] =
                bytemuck::cast_slice(rows.get_codes(members[lane] as usize));
            for (out, words) in self.0.iter_mut().zip(vectors) {
                for part in 0..WORDS_PER_VECTOR {
                    out[part].0[lane] = words[part];
                }
            }
        }
    }

    /// The codes of `column`, or zeros beyond the rows' length.
    #[inline(always)]
    pub fn get_column<S: Simd>(&self, simd: S, column: usize) -> f32x16<S> {
        let words = self.0.as_flattened().get(column / 2).map_or([0; LANES], |words| words.0);
        let is_low_half = column.is_multiple_of(2) == cfg!(target_endian = "little");
        (i32x16::load_array_ref(simd, &words) << if is_low_half { 16 } else { 0 } >> 16).to_float()
    }

    /// For each of the rows `others`, its [`multiply_rows`] with the row of each lane.
    #[inline(always)]
    pub fn multiply<S: Simd>(
        &self,
        simd: S,
        rows: &QuantizedRows,
        others: &[u32; LANES],
    ) -> [f32x16<S>; LANES] {
        const BATCH_LEN: usize = 4;
        let (vectors, run_len) =
            (self.0.as_flattened(), get_run_len(self.0.len()) * WORDS_PER_VECTOR);
        let mut products = [f32x16::splat(simd, 0.0); LANES];
        for first in (0..LANES / BATCH_LEN).map(|batch| batch * BATCH_LEN) {
            let mut start = 0;
            while start < vectors.len() {
                let run = &vectors[start..vectors.len().min(start + run_len)];
                // Equal lengths remove the bounds checks from the loop.
                let mut words: [&[i32]; BATCH_LEN] = [&[]; BATCH_LEN];
                for i in 0..BATCH_LEN {
                    words[i] = &bytemuck::cast_slice(rows.get_codes(others[first + i] as usize))
                        [start..][..run.len()];
                }
                let mut sums = [i32x16::splat(simd, 0); BATCH_LEN];
                for index in 0..run.len() {
                    let vector: i16x32<S> = i32x16::load_array_ref(simd, &run[index].0).bitcast();
                    for i in 0..BATCH_LEN {
                        sums[i] += vector.pairwise_dot_product(
                            i32x16::splat(simd, words[i][index]).bitcast::<i16x32<S>>(),
                        );
                    }
                }
                for i in 0..BATCH_LEN {
                    products[first + i] += sums[i].to_float::<f32x16<S>>();
                }
                start += run_len;
            }
        }
        products
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_error_covers_a_row_whose_codes_all_round_by_half() {
        let rows = QuantizedRows::new(1, 400, |_, out| {
            out.fill(0.499);
            (out[0], out[400]) = (MAX_CODE, 0.0);
        });
        let ratio = rows.headers[0].error_bound / rows.headers[0].squared_norm.sqrt();
        assert!((0.8..1.0).contains(&(ratio / rows.bound_relative_error())), "{ratio}");
    }

    #[test]
    fn products_of_constant_rows_do_not_overflow() {
        for column_count in [16, 100, 1000, 5000] {
            let rows = QuantizedRows::new(1, column_count, |_, out| out.fill(1.0));
            let (header, mut tile) = (rows.headers[0], TransposedRows::default());
            tile.load(&rows, &[0; LANES], usize::MAX);
            let product = vectorized!(simd => tile.multiply(simd, &rows, &[0; LANES])[0][0]);
            for squared_norm in [header.squared_norm, product * header.scale * header.scale] {
                assert!((squared_norm / column_count as f32 - 1.0).abs() < 1e-3, "{squared_norm}");
            }
        }
    }
}
