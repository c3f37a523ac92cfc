//! Centered rows in `i8`, each with its own scale and a bound on its rounding error.
//!
//! By the triangle inequality, the distance between two rows is within the sum of their error
//! bounds of the distance between their quantized forms.

use bytemuck::{Pod, Zeroable, cast_slice_mut};
use ndarray::{Array2, ArrayView2};

use super::approximate::AffineTransform;
use crate::index::layout::TileLayout;
use crate::metric::embedding::EmbeddedPoints;
use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::util::mask::LANES;
use crate::util::sampling::find_median;

/// With more columns, a dot product could overflow `i32`.
pub const MAX_COLUMNS: usize = 1 << 17;
/// The number of columns in one 32-bit word, which a dot-product instruction sums.
pub const COLUMNS_PER_WORD: usize = 4;
const MAX_CODE: f32 = 127.0;
const MAX_DOMINANT_COLUMNS: usize = 8;
/// A column is dominant if its typical magnitude is this many times that of the others.
const DOMINANCE_RATIO: f64 = 4.0;
/// Keeps products of scales normal. Smaller values are counted as rounding error.
const MIN_SCALE: f32 = 1e-18;

/// Puts the unused lanes of a partial tile far from all rows.
const PADDING_SQUARED_NORM: f32 = 1e15;

/// Indices of the terms over the first `prefix_word_count` words of a row, and over all of them.
pub const PREFIX: usize = 0;
pub const WHOLE_ROW: usize = 1;

/// One word for each lane of a tile.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Words(pub [i32; LANES]);

/// The per-row terms of a tile.
#[derive(Clone, Copy, Zeroable)]
#[repr(align(64))]
pub struct TileHeader {
    /// A row's quantized form is its codes times this.
    pub scales: [f32; LANES],
    /// The squared norm of the quantized form.
    pub squared_norms: [[f32; LANES]; 2],
    pub error_bounds: [f32; LANES],
    pub code_sums: [[i32; LANES]; 2],
}

/// The quantized rows of an index.
#[derive(Default)]
pub struct QuantizedTiles {
    prefix_word_count: usize,
    words_per_row: usize,
    dominant_count: usize,
    headers: Vec<TileHeader>,
    codes: Vec<Words>,
    dominant_values: Vec<[f32; LANES]>,
}

#[derive(Clone, Copy)]
pub struct QuantizedTile<'a> {
    pub header: &'a TileHeader,
    pub codes: &'a [Words],
    pub prefix_word_count: usize,
    /// The dominant columns, which are not quantized.
    pub dominant_values: &'a [[f32; LANES]],
}

impl QuantizedTiles {
    #[inline(always)]
    pub fn get_tile(&self, tile: usize) -> QuantizedTile<'_> {
        let Self { words_per_row, dominant_count, .. } = *self;
        QuantizedTile {
            header: &self.headers[tile],
            prefix_word_count: self.prefix_word_count,
            codes: &self.codes[tile * words_per_row..][..words_per_row],
            dominant_values: &self.dominant_values[tile * dominant_count..][..dominant_count],
        }
    }
}

/// Quantizes centered rows.
pub struct Quantizer {
    /// These stay in `f32`, because they would set every row's scale and coarsen the other columns.
    pub dominant_columns: Vec<usize>,
    /// The kernel tests the partial distances after this many words, unless it is 0.
    pub prefix_word_count: usize,
}

impl Quantizer {
    /// `sample` holds centered rows, each followed by its error bound.
    pub fn new(sample: ArrayView2<f32>) -> Self {
        let column_count = sample.ncols() - 1;
        let mut magnitudes = vec![0.0; column_count];
        // Dividing by the error bound, which is proportional to the norm, discounts outlier rows.
        for row in sample.rows() {
            let weight = f64::from(row[column_count]).recip();
            for (magnitude, value) in magnitudes.iter_mut().zip(row) {
                *magnitude += f64::from(value.abs()) * weight;
            }
        }
        let limit = DOMINANCE_RATIO * find_median(magnitudes.iter().copied());
        let mut dominant_columns: Vec<usize> =
            (0..column_count).filter(|&column| magnitudes[column] > limit).collect();
        // With many such columns, removing a few would barely change the scale.
        if dominant_columns.len() > MAX_DOMINANT_COLUMNS {
            dominant_columns.sort_by(|&a, &b| magnitudes[b].total_cmp(&magnitudes[a]));
            let limit = 2.0 * magnitudes[dominant_columns[MAX_DOMINANT_COLUMNS]];
            dominant_columns.retain(|&column| magnitudes[column] > limit);
        }
        Self { dominant_columns, prefix_word_count: 0 }
    }

    /// A copy of `centered` in which each row ends with its error bound after quantization.
    pub fn bound_errors(&self, centered: ArrayView2<f32>) -> Array2<f32> {
        let mut result = centered.to_owned();
        let mut codes = vec![0; centered.ncols()];
        for mut row in result.rows_mut() {
            let mut values = row.to_vec();
            row[values.len() - 1] = vectorized!(_ => self.quantize_row(&mut values, &mut codes)).1;
        }
        result
    }

    pub fn quantize_tiles(
        &self,
        transform: &AffineTransform,
        embedded: &EmbeddedPoints,
        layout: &TileLayout,
    ) -> QuantizedTiles {
        let words_per_row = embedded.columns().div_ceil(COLUMNS_PER_WORD);
        let dominant_count = self.dominant_columns.len();
        let mut headers = buffer::zeroed::<TileHeader>(layout.len());
        let mut codes = buffer::zeroed::<Words>(layout.len() * words_per_row);
        let mut dominant_values = buffer::zeroed::<[f32; LANES]>(layout.len() * dominant_count);
        let outputs = layout
            .split_by_tile(&mut headers, 1)
            .zip(layout.split_by_tile(&mut codes, words_per_row))
            .zip(layout.split_by_tile(&mut dominant_values, dominant_count));
        parallel::for_each(layout.tasks().zip(outputs), |(tiles, ((headers, codes), dominant))| {
            let mut centered = vec![0.0; embedded.columns() + 1];
            let mut row_words = vec![0i32; words_per_row];
            vectorized!(_ => for (offset, (tile, header)) in tiles.zip(headers).enumerate() {
                (header.scales, header.squared_norms) = ([1.0; LANES], [[PADDING_SQUARED_NORM; LANES]; 2]);
                for (lane, sorted_index) in layout.range(tile).enumerate() {
                    embedded.points.prefetch(layout.rows.get(sorted_index + 2).copied());
                    transform.center_row(embedded, layout.rows[sorted_index] as usize, &mut centered);
                    for (out, &column) in dominant[offset * dominant_count..].iter_mut().zip(&self.dominant_columns) {
                        out[lane] = centered[column];
                    }
                    let row_codes: &mut [i8] = cast_slice_mut(&mut row_words);
                    let (scale, error_bound) = self.quantize_row(&mut centered, row_codes);
                    (header.scales[lane], header.error_bounds[lane]) = (scale, error_bound);
                    for (part, word_count) in [(PREFIX, self.prefix_word_count), (WHOLE_ROW, words_per_row)] {
                        let (sum, square_sum) = sum_codes(&row_codes[..word_count * COLUMNS_PER_WORD]);
                        header.code_sums[part][lane] = sum;
                        header.squared_norms[part][lane] = (f64::from(scale).powi(2) * f64::from(square_sum)) as f32;
                    }
                    for (out, &word) in codes[offset * words_per_row..].iter_mut().zip(&row_words) {
                        out.0[lane] = word;
                    }
                }
            });
        });
        QuantizedTiles {
            prefix_word_count: self.prefix_word_count,
            words_per_row,
            dominant_count,
            headers,
            codes,
            dominant_values,
        }
    }

    /// Quantize a centered row, which ends with its error bound. Its dominant columns are zeroed.
    /// Returns the scale and the new error bound.
    #[inline(always)]
    fn quantize_row(&self, centered: &mut [f32], codes: &mut [i8]) -> (f32, f32) {
        // Adding this rounds to an integer, which the low bits then hold. Unlike a cast, it vectorizes.
        const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
        let (&mut centering_error, values) =
            centered.split_last_mut().expect("the row has a bound");
        self.dominant_columns.iter().for_each(|&column| values[column] = 0.0);
        // Magnitudes are ordered like their bits.
        let max_bits = values.iter().fold(0, |max, value| value.abs().to_bits().max(max));
        let scale = (f32::from_bits(max_bits) / MAX_CODE).max(MIN_SCALE);
        let inverse_scale = scale.recip();
        let mut residual_sum = 0.0f32;
        for (out, &value) in codes.iter_mut().zip(&*values) {
            let rounded = value * inverse_scale + ROUNDER;
            let residual = value - (rounded - ROUNDER) * scale;
            *out = rounded.to_bits() as i8;
            residual_sum = residual_sum.algebraic_add(residual * residual);
        }
        // In any order, the sum errs by at most one rounding for each term. The products in the
        // residuals err by at most as much as the centering did.
        let residual_norm = residual_sum.sqrt() * (1.0 + (values.len() + 8) as f32 * f32::EPSILON);
        (scale, residual_norm + 3.0 * centering_error)
    }
}

/// The sum of `codes` and of their squares.
#[inline(always)]
fn sum_codes(codes: &[i8]) -> (i32, i32) {
    let codes = codes.iter().map(|&code| i32::from(code));
    codes.fold((0, 0), |(sum, squares), code| {
        (sum.wrapping_add(code), squares.wrapping_add(code * code))
    })
}
