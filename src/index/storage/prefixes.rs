//! Each row's *prefix* in `i8`: its coordinates along the leading principal directions, or its first
//! columns.
//!
//! Projecting, dropping columns and clamping only bring rows closer, so apart from rounding, the
//! distance between two prefixes, up to any *checkpoint*, is a lower bound on that between the rows.

#![allow(clippy::needless_range_loop, reason = "counted loops unroll into registers")]

use std::f32::consts::FRAC_1_SQRT_2;

use bytemuck::Zeroable;
use fearless_simd::{f32x16, prelude::*, u32x16};
use ndarray::ArrayView2;

use super::projected_box::{BOX_AXES, ProjectedBox};
use super::quantized::{QuantizedRows, ROUNDER, TransposedRows, VECTOR_LEN, Words};
use crate::data::points::Points;
use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::util::mask::{LANES, truncate};

/// The number of `i8` codes in a 32-bit word, which one lane of a dot-product instruction sums.
pub const COLUMNS_PER_WORD: usize = 4;
/// With [`OPERAND_OFFSET`], the sum of two products still fits `i16`, at which AVX2 saturates it.
pub const MAX_PREFIX_CODE: u8 = 90;
/// Added to the codes of one operand of a product, which x86 takes unsigned.
pub const OPERAND_OFFSET: u8 = if cfg!(target_arch = "x86_64") { MAX_PREFIX_CODE } else { 0 };
/// A distance is summed modulo 2^16 within each *segment* of this many columns.
pub const SEGMENT_LEN: usize = 128;
const USUAL_CHECKPOINT_COUNT: usize = 16;
const TILES_PER_TASK: usize = 4;

/// The number of columns between checkpoints, for a prefix of at most `column_count`.
pub fn get_checkpoint_step(column_count: usize) -> usize {
    match column_count {
        ..=32 => COLUMNS_PER_WORD,
        33..=64 => 2 * COLUMNS_PER_WORD,
        _ => column_count
            .div_ceil(USUAL_CHECKPOINT_COUNT)
            .next_power_of_two()
            .clamp(VECTOR_LEN, SEGMENT_LEN),
    }
}

/// How rows become prefixes.
pub struct PrefixPlan {
    /// The number of columns between checkpoints, which divides [`SEGMENT_LEN`].
    pub step: usize,
    pub checkpoint_count: usize,
    /// The code of a centered coordinate of 1.
    pub scale: f32,
    /// Whether the prefix is along the principal directions, and not the row's first columns.
    pub is_projected: bool,
}

impl PrefixPlan {
    /// A prefix of at least `min_len` columns.
    pub fn new(min_len: usize, scale: f32, is_projected: bool) -> Self {
        let len = min_len.next_multiple_of(VECTOR_LEN);
        let step = get_checkpoint_step(len);
        Self { step, checkpoint_count: len.div_ceil(step), scale, is_projected }
    }

    pub fn column_count(&self) -> usize {
        self.step * self.checkpoint_count
    }

    pub fn word_count(&self) -> usize {
        self.column_count() / COLUMNS_PER_WORD
    }
}

/// The terms of a tile in half a squared distance between prefixes, modulo 2^16, from the start of a
/// segment to a checkpoint.
#[derive(Clone, Copy, Zeroable)]
#[repr(align(32))]
pub struct PrefixTerms {
    /// Half the squared norm, rounded up.
    pub half_norms: [u16; LANES],
    /// The same, plus what the other operand's offset adds to a dot product with the row.
    pub offset_half_norms: [u16; LANES],
}

/// The input rows of a tile's points, and their [`RowHeader`](super::quantized::RowHeader)s.
#[derive(Clone, Copy, Zeroable)]
pub struct TileHeader {
    pub bounds: ProjectedBox,
    /// The mean on the axes of the box.
    pub center: [f32; BOX_AXES],
    pub rows: [u32; LANES],
    pub scales: [f32; LANES],
    pub squared_norms: [f32; LANES],
    pub error_bounds: [f32; LANES],
}

/// The prefixes of points, 16 to a tile whatever their groups. Unused lanes repeat the last point.
#[derive(Default)]
pub struct PrefixTiles {
    pub headers: Vec<TileHeader>,
    /// Tile after tile: its words, and its terms at each checkpoint.
    pub words: Vec<Words>,
    pub terms: Vec<PrefixTerms>,
    /// For each checkpoint, the largest rounding error of a prefix, in codes.
    pub max_errors: Vec<f32>,
}

/// Encodes the indexed rows and the queries alike.
pub struct PrefixEncoder {
    pub plan: PrefixPlan,
    /// Principal directions for the boxes and a projected prefix. Without any, boxes use columns.
    basis: QuantizedRows,
    /// A bound on the factor by which the quantized basis lengthens a vector.
    pub gain: f32,
}

impl PrefixEncoder {
    /// `directions` has nearly orthonormal rows.
    pub fn new(plan: PrefixPlan, directions: ArrayView2<f32>) -> Self {
        let direction_count = if plan.is_projected {
            plan.column_count()
        } else {
            directions.nrows().next_multiple_of(LANES)
        };
        let basis = QuantizedRows::new(direction_count, directions.ncols(), |index, out| {
            out.fill(0.0);
            if index < directions.nrows() {
                out.iter_mut().zip(directions.row(index)).for_each(|(out, &value)| *out = value);
                out[directions.ncols()] = f32::EPSILON;
            }
        });
        Self { plan, gain: bound_gain(&basis), basis }
    }

    /// Each row's coordinates on the axes of the boxes.
    pub fn compute_box_coordinates(&self, rows: &QuantizedRows) -> Points<'static> {
        let mut coordinates = buffer::zeroed::<f32>(rows.headers.len() * BOX_AXES);
        let tasks = coordinates.chunks_mut(TILES_PER_TASK * LANES * BOX_AXES).enumerate();
        parallel::for_each(tasks, |(task, out)| {
            let (mut tile, mut columns) = (TransposedRows::default(), [[0.0; LANES]; BOX_AXES]);
            vectorized!(simd => for (index, out) in out.chunks_mut(LANES * BOX_AXES).enumerate() {
                let (first, len) = ((task * TILES_PER_TASK + index) * LANES, out.len() / BOX_AXES);
                let members = std::array::from_fn(|lane| (first + lane.min(len - 1)) as u32);
                self.compute_columns(simd, rows, &members, !self.basis.headers.is_empty(), &mut tile, &mut columns);
                for (lane, out) in out.as_chunks_mut::<BOX_AXES>().0.iter_mut().enumerate() {
                    (0..BOX_AXES).for_each(|axis| out[axis] = columns[axis][lane]);
                }
            });
        });
        Points::owned(coordinates, BOX_AXES)
    }

    /// The prefixes of the rows in `order`.
    pub fn encode(
        &self,
        rows: &QuantizedRows,
        box_coordinates: &Points,
        order: &[u32],
    ) -> PrefixTiles {
        let (plan, tile_count) = (&self.plan, order.len().div_ceil(LANES));
        let mut headers = buffer::zeroed::<TileHeader>(tile_count);
        let mut words = buffer::zeroed(tile_count * plan.word_count());
        let mut terms = buffer::zeroed(tile_count * plan.checkpoint_count);
        let outputs = (words.chunks_mut(TILES_PER_TASK * plan.word_count()))
            .zip(terms.chunks_mut(TILES_PER_TASK * plan.checkpoint_count));
        let tasks = order
            .chunks(TILES_PER_TASK * LANES)
            .zip(headers.chunks_mut(TILES_PER_TASK))
            .zip(outputs);
        let task_errors = parallel::map(tasks, |((order, headers), (words, terms))| {
            let (mut tile, mut columns) =
                (TransposedRows::default(), vec![[0.0; LANES]; plan.column_count()]);
            let mut max_errors = vec![0.0; plan.checkpoint_count];
            let outputs =
                words.chunks_mut(plan.word_count()).zip(terms.chunks_mut(plan.checkpoint_count));
            vectorized!(simd => for ((members, header), (words, terms)) in order.chunks(LANES).zip(headers).zip(outputs) {
                members.iter().for_each(|&row| rows.prefetch(row as usize));
                *header = TileHeader::new(rows, box_coordinates, members);
                self.compute_columns(simd, rows, &header.rows, plan.is_projected, &mut tile, &mut columns);
                mix_leading_columns(simd, &mut columns);
                self.round_columns(simd, &columns, words, terms, &mut max_errors);
            });
            max_errors
        });
        let find_max_error = |checkpoint: usize| {
            let square = task_errors.iter().map(|errors| errors[checkpoint]).fold(0.0, f32::max);
            square.sqrt() * 1.001
        };
        let max_errors = (0..plan.checkpoint_count).map(find_max_error).collect();
        PrefixTiles { headers, words, terms, max_errors }
    }

    /// Fill `columns` with the scaled coordinates of the rows `members`. `tile` is scratch space.
    #[inline(always)]
    fn compute_columns<S: Simd>(
        &self,
        simd: S,
        rows: &QuantizedRows,
        members: &[u32; LANES],
        is_projected: bool,
        tile: &mut TransposedRows,
        columns: &mut [[f32; LANES]],
    ) {
        let scales = f32x16::from_fn(simd, |lane| rows.headers[members[lane] as usize].scale)
            * self.plan.scale;
        if !is_projected {
            tile.load(rows, members, columns.len());
            for (column, out) in columns.iter_mut().enumerate() {
                *out = (tile.get_column(simd, column) * scales).to_array();
            }
            return;
        }
        tile.load(rows, members, usize::MAX);
        for (batch, columns) in columns.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
            let directions = std::array::from_fn(|index| (batch * LANES + index) as u32);
            let products = tile.multiply(simd, &self.basis, &directions);
            for (index, out) in columns.iter_mut().enumerate() {
                *out = (products[index] * self.basis.headers[batch * LANES + index].scale * scales)
                    .to_array();
            }
        }
    }

    /// Write the `words` and the `terms` of a tile, and raise the squared `max_errors`.
    #[inline(always)]
    fn round_columns<S: Simd>(
        &self,
        simd: S,
        columns: &[[f32; LANES]],
        words: &mut [Words],
        terms: &mut [PrefixTerms],
        max_errors: &mut [f32],
    ) {
        let (zero, max_code) = (u32x16::splat(simd, 0), f32::from(MAX_PREFIX_CODE));
        let (mut sums, mut squares, mut errors) = (zero, zero, f32x16::splat(simd, 0.0));
        for (index, (out, columns)) in
            words.iter_mut().zip(columns.as_chunks::<COLUMNS_PER_WORD>().0).enumerate()
        {
            let mut word = zero;
            for (byte, column) in (0u32..).zip(columns) {
                let values = f32x16::load_array_ref(simd, column).max(-max_code).min(max_code);
                let rounded = values + ROUNDER;
                let residuals = values - (rounded - ROUNDER);
                let codes = rounded.to_bits() - ROUNDER.to_bits();
                errors = residuals.mul_add(residuals, errors);
                (sums, squares) = (sums + codes, squares + codes * codes);
                word |= (codes & 0xFF) << (8 * byte);
            }
            out.0 = bytemuck::cast(word.to_array());
            let column_count = (index + 1) * COLUMNS_PER_WORD;
            if column_count.is_multiple_of(self.plan.step) {
                let (checkpoint, half_norms) =
                    (column_count / self.plan.step - 1, (squares + 1) >> 1);
                terms[checkpoint] = PrefixTerms {
                    half_norms: truncate(half_norms).to_array(),
                    offset_half_norms: truncate(half_norms + sums * u32::from(OPERAND_OFFSET))
                        .to_array(),
                };
                max_errors[checkpoint] = max_errors[checkpoint].max(errors.reduce_max());
            }
            if column_count.is_multiple_of(SEGMENT_LEN) {
                (sums, squares) = (zero, zero);
            }
        }
    }
}

impl TileHeader {
    /// Add the share of one lane to the center.
    #[inline(always)]
    pub fn add_to_center(&mut self, coordinates: &[f32; BOX_AXES]) {
        for axis in 0..BOX_AXES {
            self.center[axis] += coordinates[axis] / LANES as f32;
        }
    }

    #[inline(always)]
    fn new(rows: &QuantizedRows, box_coordinates: &Points, members: &[u32]) -> Self {
        let mut header = Self { bounds: ProjectedBox::EMPTY, ..Zeroable::zeroed() };
        for lane in 0..LANES {
            let row = members[lane.min(members.len() - 1)];
            let (row_header, mut coordinates) = (rows.headers[row as usize], [0.0; BOX_AXES]);
            box_coordinates.read(row as usize, &mut coordinates);
            let coordinates = coordinates.map(|value| value as f32);
            header.bounds.include(&ProjectedBox::around(coordinates));
            header.add_to_center(&coordinates);
            (header.rows[lane], header.scales[lane]) = (row, row_header.scale);
            header.squared_norms[lane] = row_header.squared_norm;
            header.error_bounds[lane] = row_header.error_bound;
        }
        header
    }
}

/// A bound on the factor by which projecting onto the quantized `basis` lengthens a vector. Its square
/// is an eigenvalue of the directions' Gram matrix, and so at most the largest sum of a row of that.
fn bound_gain(basis: &QuantizedRows) -> f32 {
    let list_tile = |tile: usize| std::array::from_fn(|lane| (tile * LANES + lane) as u32);
    let tile_count = basis.headers.len() / LANES;
    let row_sums = parallel::map(0..tile_count, |tile| {
        vectorized!(simd => {
            let (mut rows, mut sums) = (TransposedRows::default(), f32x16::splat(simd, 0.0));
            rows.load(basis, &list_tile(tile), usize::MAX);
            for other in 0..tile_count {
                let products = rows.multiply(simd, basis, &list_tile(other));
                for slot in 0..LANES {
                    sums += products[slot].abs() * basis.headers[other * LANES + slot].scale;
                }
            }
            (sums * f32x16::from_fn(simd, |lane| basis.headers[tile * LANES + lane].scale)).reduce_max()
        })
    });
    let rounding_error = basis.headers.len() as f32 * 16.0 * f32::EPSILON;
    (row_sums.into_iter().fold(1.0, f32::max) * (1.0001 + rounding_error)).sqrt()
}

/// Apply an orthogonal Hadamard transform to the first columns, so that the leading principal
/// direction does not exceed the range of the codes long before the others do.
#[inline(always)]
fn mix_leading_columns<S: Simd>(simd: S, columns: &mut [[f32; LANES]]) {
    for stride in [1, 2, 4, 8] {
        for index in (0..VECTOR_LEN).filter(|index| index & stride == 0) {
            let a = f32x16::load_array_ref(simd, &columns[index]);
            let b = f32x16::load_array_ref(simd, &columns[index + stride]);
            columns[index] = ((a + b) * FRAC_1_SQRT_2).to_array();
            columns[index + stride] = ((a - b) * FRAC_1_SQRT_2).to_array();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gain_covers_directions_that_are_not_orthogonal() {
        // A vector along two equal directions has twice its squared length in their coordinates.
        let directions = ndarray::array![[0.6, 0.8, 0.0], [0.6, 0.8, 0.0], [0.0, 0.0, 1.0]];
        let gain = PrefixEncoder::new(PrefixPlan::new(3, 1.0, true), directions.view()).gain;
        assert!((2f32.sqrt()..1.415).contains(&gain), "{gain}");
    }
}
