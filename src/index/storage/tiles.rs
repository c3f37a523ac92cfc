//! Floating-point tiles in a layout for vector loads, and the box around each node.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{f64x8, prelude::*};

use crate::data::points::{Points, Real, fast_max, fast_min};
use crate::index::bvh::{Bvh, Node};
use crate::index::layout::TileLayout;
use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::util::mask::LANES;

/// A row is prefetched this many rows before it is read.
pub const PREFETCH_DISTANCE: usize = 48;
/// Boxes on later principal directions would prune nothing.
pub const MAX_PROJECTED_BOX_AXES: usize = 16;

/// Converts the coordinates of some rows, one column for each axis, to what their tile stores.
pub type BlockTransform<'a> = &'a (dyn Fn(&[u32], &mut [[f64; LANES]]) + Sync);

/// What a tile stores for each point.
#[derive(Clone, Copy, Default)]
pub struct TileShape {
    pub axis_count: usize,
    /// The number of leading axes that the boxes cover.
    pub box_axis_count: usize,
    /// The number of values: the coordinates, then an error bound if they are approximate.
    pub width: usize,
}

impl TileShape {
    /// The shape of coordinates along `axis_count` principal directions.
    pub fn projected(axis_count: usize) -> Self {
        let box_axis_count = axis_count.min(MAX_PROJECTED_BOX_AXES);
        Self { axis_count, box_axis_count, width: axis_count + 1 }
    }
}

/// Tile after tile, each stored axis by axis. The index configuration gives the element type.
pub struct TileStorage {
    shape: TileShape,
    memory: Vec<u64>,
    /// Where the values start in `memory`, so that full tiles are aligned to cache lines.
    offset: usize,
    /// For each node, the low corner and then the high one.
    boxes: Vec<u64>,
}

/// A [`TileStorage`] with its element type.
#[derive(Clone, Copy)]
pub struct TileView<'a, F> {
    pub shape: TileShape,
    layout: &'a TileLayout,
    values: &'a [F],
    boxes: &'a [F],
}

/// The values of one tile. A column of a partial tile runs into other values, which callers mask.
#[derive(Clone, Copy)]
pub struct TileColumns<'a, F> {
    values: &'a [F],
    len: usize,
}

impl TileStorage {
    pub fn allocate<F: Real>(shape: TileShape, row_count: usize) -> Self {
        let word_count = (row_count * shape.width * size_of::<F>()).div_ceil(8).max(2 * row_count);
        let memory = buffer::zeroed::<u64>(word_count + 2 * LANES);
        let offset = memory.as_ptr().align_offset(64).min(LANES);
        Self { shape, memory, offset, boxes: Vec::new() }
    }

    /// Two words for each row. Sorting in the unfilled storage saves page faults.
    pub fn get_sort_scratch(&mut self) -> &mut [u64] {
        &mut self.memory
    }

    /// Fill the tiles with the rows of `source`, after `transform`, and fit all boxes.
    pub fn fill<F: Real>(
        &mut self,
        layout: &TileLayout,
        bvh: &Bvh,
        source: &Points,
        transform: Option<BlockTransform>,
    ) {
        let TileShape { box_axis_count: box_axes, width, .. } = self.shape;
        self.boxes = buffer::zeroed(bvh.len() * 2 * box_axes * size_of::<F>() / 8);
        let boxes: &mut [F] = cast_slice_mut(&mut self.boxes);
        let values: &mut [F] = cast_slice_mut(&mut self.memory[self.offset..]);
        // Sort keys left in the padding could read as NaN.
        values[layout.rows.len() * width..][..LANES].fill(F::default());
        let parts = layout.split(values, width).zip(layout.split_by_tile(boxes, 4 * box_axes));
        parallel::for_each(layout.tasks().zip(parts), |(tiles, (mut values, boxes))| {
            let mut block = vec![[0.0; LANES]; width];
            vectorized!(simd => for (tile, corners) in tiles.zip(boxes.chunks_exact_mut(4 * box_axes)) {
                let range = layout.range(tile);
                let ahead = range.start + PREFETCH_DISTANCE..range.end + PREFETCH_DISTANCE;
                source.prefetch(layout.rows.get(ahead).unwrap_or_default().iter().copied());
                let rows = &layout.rows[range];
                source.gather(rows, &mut block);
                if let Some(transform) = transform {
                    transform(rows, &mut block);
                }
                for (axis, column) in block.iter().enumerate() {
                    values = write_column(column, rows.len(), values);
                    if axis < box_axes {
                        let (a, b) = column.split_at(LANES / 2);
                        let (a, b) = (f64x8::from_slice(simd, a), f64x8::from_slice(simd, b));
                        corners[axis] = F::from_f64(a.min(b).reduce_min());
                        corners[box_axes + axis] = F::from_f64(a.max(b).reduce_max());
                    }
                }
            });
        });
        let merge_boxes = |a: &[F], b: &[F], out: &mut [F]| {
            for axis in 0..box_axes {
                out[axis] = fast_min(a[axis], b[axis]);
                out[box_axes + axis] = fast_max(a[box_axes + axis], b[box_axes + axis]);
            }
        };
        bvh.reduce_bottom_up(boxes, 2 * box_axes, |_, _| {}, merge_boxes);
    }

    /// `F` is the type that the storage was filled with.
    pub fn view<'a, F: Real>(&'a self, layout: &'a TileLayout) -> TileView<'a, F> {
        let (values, boxes) = (cast_slice(&self.memory[self.offset..]), cast_slice(&self.boxes));
        TileView { shape: self.shape, layout, values, boxes }
    }
}

impl<'a, F> TileView<'a, F> {
    #[inline(always)]
    pub fn get_tile(&self, tile: usize) -> TileColumns<'a, F> {
        let range = self.layout.range(tile);
        TileColumns { values: &self.values[range.start * self.shape.width..], len: range.len() }
    }

    /// The low and the high corner. `box_axis_count` is the shape's, as a constant if possible.
    #[inline(always)]
    pub fn get_corners(&self, node: Node, box_axis_count: usize) -> (&'a [F], &'a [F]) {
        self.boxes[node.index() * 2 * box_axis_count..][..2 * box_axis_count]
            .split_at(box_axis_count)
    }
}

impl<'a, F> TileColumns<'a, F> {
    #[inline(always)]
    pub fn get_column(self, axis: usize) -> &'a [F; LANES] {
        self.values[axis * self.len..].first_chunk().expect("the storage is padded")
    }

    /// `N` columns from `axis` on, if the tile is full. Their offsets are then constants.
    #[inline(always)]
    pub fn get_full_columns<const N: usize>(self, axis: usize) -> Option<&'a [[F; LANES]; N]> {
        if self.len == LANES { self.values.as_chunks().0.get(axis..)?.first_chunk() } else { None }
    }

    /// Prefetch the columns of `axes`, which may run into the next tile.
    #[inline(always)]
    pub fn prefetch(self, axes: Range<usize>) {
        axes.for_each(|axis| {
            buffer::prefetch_line(self.values.as_ptr().wrapping_add(axis * self.len));
        });
    }
}

/// Write the first `len` values of `column` to `out`, and return the rest of `out`.
#[inline(always)]
fn write_column<'a, F: Real>(column: &[f64; LANES], len: usize, out: &'a mut [F]) -> &'a mut [F] {
    let write = |out: &mut [F]| out.iter_mut().zip(column).for_each(|(a, &b)| *a = F::from_f64(b));
    // A whole vector is faster, and the next column overwrites the excess.
    match out.first_chunk_mut::<LANES>() {
        Some(vector) => write(vector),
        None => write(out),
    }
    &mut out[len..]
}
