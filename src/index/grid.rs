//! Uniform grid index for up to three columns.
//!
//! Cells are slightly wider than the search radius, so a point's neighbors lie in the 3^d cells
//! around its own. Points are sorted by cell in row-major order, so those cells form 3^(d-1)
//! contiguous tile ranges. Where cells are nearly empty, rows of cells are made thicker, so that a tile
//! is not a long thin strip. Within a dense cell, Morton order keeps the tiles' bounding boxes small.

use std::ops::Range;

use super::groups::GroupPartition;
use super::layout::TileLayout;
use crate::data::elements::with_values;
use crate::data::points::{Points, Real, fast_max, fast_min};
use crate::metric::embedding::EmbeddedPoints;
use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::util::mask::LANES;
use crate::util::radix_sort::{Bits, sort};
use crate::util::sampling::sample_with_replacement;

pub const MAX_COLUMNS: usize = 3;
/// Maximum number of tile ranges adjacent to a tile.
pub const MAX_TILE_RANGES: usize = 9;

/// Ratio of cell width to search radius. An axis has at most 2^32 cells, so the rounding error is
/// below 2^-19 of a cell and, with this margin, cannot put neighbors two cells apart.
const CELL_WIDTH_FACTOR: f64 = 1.0 + 1.0 / 65536.0;
const MAX_CELLS_PER_AXIS: f64 = (1u64 << 32) as f64;
/// Maximum bits per axis of the subcell coordinate, indexed by column count.
const MAX_SUBCELL_BITS: [u32; 4] = [0, 16, 15, 10];
/// Maximum mean number of points per subcell, unless a subcell is much smaller than the radius.
const MAX_KEY_COLLISIONS: f64 = 32.0;
/// Rows of cells are thickened until a cube of that thickness holds this many points, up to a limit.
const POINTS_PER_THICK_CELL: f64 = 32.0;
const MAX_THICKNESS: f64 = 2.6;
/// With fewer points, the sample that decides the thickness costs more than it can save.
const MIN_THICKENED_LEN: usize = 4096;

/// Indices of the first and last cell of a tile.
pub type CellSpan = [u64; 2];

/// Grid geometry. A point's sort key packs its cell index, subcell Morton code and row index.
pub struct Grid {
    column_count: usize,
    origin: [f64; 3],
    /// Subcells per coordinate unit, by axis. A cell has `2^subcell_bits` subcells per axis.
    scales: [f64; 3],
    max_subcell: [f64; 3],
    strides: [u64; 3],
    subcell_bits: u32,
    row_bits: u32,
    /// Index offsets from a cell to its own and the adjacent rows of cells, ascending.
    offsets: Vec<i64>,
}

impl Grid {
    /// Build a grid for neighbors at most `radius` apart on each axis, or return `None` if its keys
    /// cannot separate the points. Keys reserve bits for `row_count` row indices.
    pub fn new(
        embedded: &EmbeddedPoints,
        partition: &GroupPartition,
        radius: f64,
        row_count: usize,
    ) -> Option<Self> {
        let (column_count, bounds) = (embedded.columns(), &embedded.bounds);
        let spans: Vec<f64> = bounds.low.iter().zip(&bounds.high).map(|(a, b)| b - a).collect();
        let max_span = spans.iter().copied().fold(0.0, f64::max);
        if column_count > MAX_COLUMNS || partition.len() == 0 || max_span > 1e290 {
            return None;
        }
        let row_bits = (row_count - 1).bit_width();
        // An empty padding cell at each end prevents wraparound; one more absorbs rounding error.
        let count_cells = |span: f64, width: f64| (span / width).floor() + 4.0;
        let compute_cell_bits =
            |width| spans.iter().map(|&span| count_cells(span, width).log2()).sum::<f64>() + 0.01;
        let mut width =
            (radius * CELL_WIDTH_FACTOR).clamp(1e-290, 1e291).max(max_span / MAX_CELLS_PER_AXIS);
        while compute_cell_bits(width) > f64::from(63 - row_bits) {
            width *= 2.0;
        }
        let unused_bits = 63 - row_bits - compute_cell_bits(width).ceil() as u32;
        let subcell_bits = MAX_SUBCELL_BITS[column_count].min(unused_bits / column_count as u32);
        let scale = f64::from(1 << subcell_bits) / width;

        // The widest axis gets stride 1, because long rows of cells give compact tiles.
        let mut axes: Vec<usize> = (0..column_count).collect();
        axes.sort_by(|&a, &b| spans[b].total_cmp(&spans[a]));
        let (mut origin, mut max_subcell, mut strides) = ([0.0; 3], [0.0; 3], [0; 3]);
        let (mut stride, mut offsets) = (1, vec![0]);
        for axis in axes {
            origin[axis] = bounds.low[axis];
            max_subcell[axis] = spans[axis] * scale;
            strides[axis] = stride as u64;
            if stride > 1 {
                let steps = [-stride, 0, stride];
                offsets = steps.iter().flat_map(|a| offsets.iter().map(move |b| a + b)).collect();
            }
            stride *= count_cells(spans[axis], width) as i64;
        }
        let mut grid = Self {
            column_count,
            origin,
            scales: [scale; 3],
            max_subcell,
            strides,
            subcell_bits,
            row_bits,
            offsets,
        };
        if radius * scale < 500.0
            && grid.estimate_occupancy(embedded, partition, 0) > MAX_KEY_COLLISIONS
        {
            return None;
        }
        if column_count > 1 && partition.len() >= MIN_THICKENED_LEN {
            let occupancy =
                grid.estimate_occupancy(embedded, partition, column_count as u32 * subcell_bits);
            let thickness = (POINTS_PER_THICK_CELL / occupancy).powf((column_count as f64).recip());
            grid.widen_minor_axes(thickness.clamp(1.0, MAX_THICKNESS));
        }
        Some(grid)
    }

    /// Widen the cells on every axis except that of stride 1.
    fn widen_minor_axes(&mut self, factor: f64) {
        for axis in (0..self.column_count).filter(|&axis| self.strides[axis] > 1) {
            self.scales[axis] /= factor;
            self.max_subcell[axis] /= factor;
        }
    }

    /// Estimate from a sample how many points of a point's group have its spatial key, apart from
    /// the lowest `ignored_bits`.
    fn estimate_occupancy(
        &self,
        embedded: &EmbeddedPoints,
        partition: &GroupPartition,
        ignored_bits: u32,
    ) -> f64 {
        let sample: Vec<usize> =
            sample_with_replacement(partition.len(), 2 * partition.len().isqrt() + 2).collect();
        let rows: Vec<u32> = sample.iter().map(|&index| partition.row(index) as u32).collect();
        let mut keys = vec![0; sample.len()];
        with_values!(embedded.points.select(&rows).to_values(), values => self.write_keys(values, 0, &mut keys));
        for (key, index) in keys.iter_mut().zip(sample) {
            // A group has at least one row, so its index fits in place of the row's.
            let group_index = partition.list.partition_point(|group| group.range.end <= index);
            *key = *key >> (self.row_bits + ignored_bits) << self.row_bits | group_index as u64;
        }
        keys.sort_unstable();
        let collision_count: usize =
            keys.chunk_by(u64::eq).map(|group| group.len() * (group.len() - 1)).sum();
        collision_count as f64 / (keys.len() * keys.len()) as f64 * partition.len() as f64
    }

    /// Sort `points` by cell. Points outside the grid are clamped to the nearest cell, which never
    /// increases their distance to other points. `scratch` has two elements per row.
    pub fn sort_points(
        &self,
        points: &Points,
        partition: &GroupPartition,
        scratch: &mut [u64],
    ) -> (TileLayout, Vec<CellSpan>) {
        let write_keys = |keys: &mut [u64]| {
            with_values!(points.to_values(), values => parallel::for_each_row_chunk(keys, 1, |rows, keys| {
                self.write_keys(&values[rows.start * self.column_count..], rows.start, keys);
            }));
        };
        let (keys, scratch) = scratch.split_at_mut(partition.len());
        if partition.is_in_input_order() {
            write_keys(keys);
        } else {
            write_keys(&mut scratch[..points.rows()]);
            parallel::for_each_row_chunk(keys, 1, |range, keys| {
                keys.iter_mut()
                    .zip(range)
                    .for_each(|(key, index)| *key = scratch[partition.row(index)]);
            });
        }

        let cell_shift = self.row_bits + self.column_count as u32 * self.subcell_bits;
        let bits = Bits { required: cell_shift, optional: self.row_bits, max_tie_count: 2 * LANES };
        let tasks = partition.split(keys).zip(partition.split(scratch));
        parallel::for_each(tasks, |(keys, scratch)| sort(keys, scratch, bits));

        let row_mask = (1 << self.row_bits) - 1;
        let mut rows = buffer::zeroed(keys.len());
        parallel::for_each_row_chunk(&mut rows, 1, |range, rows| {
            rows.iter_mut().zip(&keys[range]).for_each(|(row, key)| *row = (key & row_mask) as u32);
        });
        let layout = TileLayout::regular(rows, partition);
        let cells = buffer::from_fn(layout.len(), |tile| {
            let Range { start, end } = layout.range(tile);
            [keys[start] >> cell_shift, keys[end - 1] >> cell_shift]
        });
        (layout, cells)
    }

    fn write_keys<T: Real>(&self, values: &[T], first_row: usize, keys: &mut [u64]) {
        vectorized!(_ => match self.column_count {
            1 => self.write_keys_for_dimension::<T, 1>(values, first_row, keys),
            2 => self.write_keys_for_dimension::<T, 2>(values, first_row, keys),
            _ => self.write_keys_for_dimension::<T, 3>(values, first_row, keys),
        });
    }

    #[inline(always)]
    fn write_keys_for_dimension<T: Real, const D: usize>(
        &self,
        values: &[T],
        first_row: usize,
        keys: &mut [u64],
    ) {
        // Adding 2^52 leaves the nearest integer in the low bits and, unlike a cast, vectorizes.
        const ROUNDING_BIAS: f64 = (1u64 << 52) as f64;
        let &Self { origin, scales, max_subcell, strides, subcell_bits, row_bits, .. } = self;
        for (i, (key, point)) in keys.iter_mut().zip(values.as_chunks::<D>().0).enumerate() {
            let (mut cell, mut morton_code) = (0, 0);
            for axis in 0..D {
                let scaled = fast_max(0.0, (point[axis].into() - origin[axis]) * scales[axis]);
                let subcell =
                    (fast_min(max_subcell[axis], scaled) + ROUNDING_BIAS).to_bits() % (1 << 52);
                cell += ((subcell >> subcell_bits) + 1) * strides[axis];
                morton_code |= spread_bits::<D>(subcell as u32 & ((1 << subcell_bits) - 1)) << axis;
            }
            let spatial_key = cell << (D as u32 * subcell_bits) | u64::from(morton_code);
            *key = spatial_key << row_bits | (first_row + i) as u64;
        }
    }
}

/// Move bit `i` to bit `D * i`.
#[inline(always)]
fn spread_bits<const D: usize>(bits: u32) -> u32 {
    let steps: &[(u32, u32)] = match D {
        1 => &[],
        2 => &[(8, 0x00FF_00FF), (4, 0x0F0F_0F0F), (2, 0x3333_3333), (1, 0x5555_5555)],
        _ => &[(16, 0x0300_00FF), (8, 0x0300_F00F), (4, 0x030C_30C3), (2, 0x0924_9249)],
    };
    steps.iter().fold(bits, |bits, (shift, mask)| (bits | bits << shift) & mask)
}

/// Tracks the tile ranges adjacent to a query tile that advances in sorted order. The range bounds
/// are monotonic too, so no cell lookup is needed and empty cells cost nothing.
#[derive(Default)]
pub struct CellRangeCursor {
    range_bounds: [[usize; 2]; MAX_TILE_RANGES],
    own_bounds: [usize; 2],
}

impl CellRangeCursor {
    /// The middle of the tiles in `first_tile..cells.len()` that overlap `query_cells`, or else the
    /// index at which they would be.
    #[inline(always)]
    pub fn find_middle_tile(
        &mut self,
        query_cells: CellSpan,
        cells: &[CellSpan],
        first_tile: usize,
    ) -> usize {
        let [start, end] = &mut self.own_bounds;
        *start =
            find_partition_point(cells, first_tile.max(*start), |tile| tile[1] < query_cells[0]);
        *end = find_partition_point(cells, (*start).max(*end), |tile| tile[0] <= query_cells[1]);
        start.midpoint(*end)
    }

    /// Return the disjoint, ascending tile ranges that overlap the cells around `query_cells`. Only
    /// tiles in `first_tile..cells.len()` are considered.
    #[inline(always)]
    pub fn find_tile_ranges<'a>(
        &mut self,
        grid: &Grid,
        query_cells: CellSpan,
        cells: &[CellSpan],
        first_tile: usize,
        runs: &'a mut [(usize, usize); MAX_TILE_RANGES],
    ) -> &'a [(usize, usize)] {
        let (mut previous_end, mut range_count) = (first_tile, 0);
        for ((&offset, [start, end]), run) in
            grid.offsets.iter().zip(&mut self.range_bounds).zip(&mut *runs)
        {
            let low = query_cells[0].wrapping_add_signed(offset - 1);
            let high = query_cells[1].wrapping_add_signed(offset + 1);
            *start = find_partition_point(cells, first_tile.max(*start), |tile| tile[1] < low);
            *end = find_partition_point(cells, (*start).max(*end), |tile| tile[0] <= high);
            *run = (previous_end.max(*start), *end);
            (previous_end, range_count) = (*end, range_count + 1);
            if previous_end == cells.len() {
                break;
            }
        }
        &runs[..range_count]
    }
}

/// Return the first tile index from `index` on for which `is_before` is false. It is nearly always
/// within a few tiles, so a short linear scan precedes the exponential search.
#[inline(always)]
fn find_partition_point(
    cells: &[CellSpan],
    mut index: usize,
    is_before: impl Fn(&CellSpan) -> bool,
) -> usize {
    if let Some(lookahead) = cells.get(index..index + 4) {
        let skipped_count = lookahead.iter().filter(|tile| is_before(tile)).count();
        index += skipped_count;
        if skipped_count < lookahead.len() {
            return index;
        }
    }
    let mut step_size = 4;
    while cells.get(index + step_size).is_some_and(&is_before) {
        (index, step_size) = (index + step_size, 2 * step_size);
    }
    index + cells[index..cells.len().min(index + step_size)].partition_point(is_before)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Metric;

    #[test]
    fn last_value_of_cell_plus_radius_is_in_next_cell() -> crate::Result<()> {
        for (low, high, radius) in [(0.0, 100.0, 1.0), (-1e7, 1e7, 0.01), (1.7e9, 1.8e9, 0.3)] {
            let endpoints = [low, high];
            let embedded =
                EmbeddedPoints::new(Points::new(&endpoints, 1)?, Metric::Euclidean, false)?;
            let grid = Grid::new(&embedded, &GroupPartition::whole(2), radius, 2)
                .expect("two rows fit in a grid key");
            let compute_cell = |value: f64| {
                let mut key = [0];
                grid.write_keys(&[value], 0, &mut key);
                key[0] >> (grid.row_bits + grid.subcell_bits)
            };
            for start in (1..90).map(|step| low + (high - low) * f64::from(step) / 97.0) {
                let (mut inside, mut outside) = (start, start + 2.0 * radius);
                for _ in 0..80 {
                    let middle = inside.midpoint(outside);
                    *(if compute_cell(middle) == compute_cell(start) {
                        &mut inside
                    } else {
                        &mut outside
                    }) = middle;
                }
                assert_eq!(
                    compute_cell(inside + radius),
                    compute_cell(start) + 1,
                    "inside={inside}, radius={radius}"
                );
            }
        }
        Ok(())
    }
}
