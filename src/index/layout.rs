//! A permutation of the rows, divided into tiles of nearby points.

use std::ops::Range;

use super::groups::GroupPartition;
use crate::runtime::{buffer, executor, parallel};
use crate::util::mask::{LANES, LaneMask};

/// The tiles of one group.
pub struct Group {
    pub id: u32,
    pub tiles: Range<usize>,
}

/// The row permutation of an index, and its tile boundaries. A *sorted index* is an offset in it.
pub struct TileLayout {
    /// The row at each sorted index.
    pub rows: Vec<u32>,
    /// The first sorted index of each tile, followed by the row count.
    starts: Vec<u32>,
    pub groups: Vec<Group>,
}

impl TileLayout {
    /// Full tiles, except for the last tile of each group.
    pub fn regular(rows: Vec<u32>, partition: &GroupPartition) -> Self {
        if let [group] = &partition.list[..] {
            let tile_count = rows.len().div_ceil(LANES);
            let starts =
                buffer::from_fn(tile_count + 1, |tile| rows.len().min(tile * LANES) as u32);
            return Self {
                rows,
                starts,
                groups: vec![Group { id: group.group, tiles: 0..tile_count }],
            };
        }
        let starts = partition.list.iter().flat_map(|group| group.range.clone().step_by(LANES));
        let max_tile_count = rows.len() / LANES + partition.list.len();
        Self::new(rows, partition, max_tile_count, starts.map(|start| start as u32))
    }

    /// Tiles that begin at `starts`: at most `max_tile_count` indices, including every group's first.
    pub fn new(
        rows: Vec<u32>,
        partition: &GroupPartition,
        max_tile_count: usize,
        starts: impl Iterator<Item = u32>,
    ) -> Self {
        let starts = buffer::collect(max_tile_count + 1, starts.chain([rows.len() as u32]));
        let mut tile = 0;
        let groups = partition.list.iter().map(|group_range| {
            let (first, end) = (tile, group_range.range.end as u32);
            let max_len = group_range.range.len().min(starts.len() - first);
            tile += starts[first..first + max_len].partition_point(|&start| start < end);
            Group { id: group_range.group, tiles: first..tile }
        });
        let groups = buffer::collect(partition.list.len(), groups);
        Self { rows, starts, groups }
    }

    /// The number of tiles.
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn start(&self, tile: usize) -> usize {
        self.starts[tile] as usize
    }

    #[inline(always)]
    pub fn range(&self, tile: usize) -> Range<usize> {
        self.span(tile..tile + 1)
    }

    /// The sorted indices of consecutive tiles.
    #[inline(always)]
    pub fn span(&self, tiles: Range<usize>) -> Range<usize> {
        self.start(tiles.start)..self.start(tiles.end)
    }

    #[inline(always)]
    pub fn lanes(&self, tile: usize) -> LaneMask {
        LaneMask::from_lane_count(self.range(tile).len())
    }

    /// Prefetch the entries of per-row `values` for a tile that comes a little after `tile`.
    #[inline(always)]
    pub fn prefetch_rows<T>(&self, tile: usize, values: &[T]) {
        let later_rows = self.rows.get(self.start(tile) + 3 * LANES..).unwrap_or_default();
        if let Some(rows) = later_rows.first_chunk::<LANES>() {
            rows.iter().for_each(|&row| buffer::prefetch_element(values, row as usize));
        }
    }

    /// The sorted indices that are `is_included`.
    pub fn list_points(&self, is_included: impl Fn(usize) -> bool) -> Vec<u32> {
        let points = (0..self.rows.len() as u32).filter(|&point| is_included(point as usize));
        buffer::collect(self.rows.len(), points)
    }

    /// The tile that contains `sorted_index`.
    pub fn find_tile(&self, sorted_index: usize) -> usize {
        self.starts.partition_point(|&start| start as usize <= sorted_index) - 1
    }

    /// The tile range of each parallel task: many per thread, because their costs vary widely.
    pub fn tasks(&self) -> impl Iterator<Item = Range<usize>> + Clone + use<> {
        let step = if executor::is_worker() {
            (self.len() / (64 * parallel::get_thread_count())).clamp(2, 2048)
        } else {
            usize::MAX / 2
        };
        parallel::ranges(self.len(), step)
    }

    /// For each task, its subslice of `values`, which has `width` entries per row.
    pub fn split<'a, T>(
        &self,
        values: &'a mut [T],
        width: usize,
    ) -> impl Iterator<Item = &'a mut [T]> {
        parallel::split_by_lengths(
            values,
            self.tasks().map(move |tiles| self.span(tiles).len() * width),
        )
    }

    /// For each task, its subslice of `values`, which has `width` entries per tile.
    pub fn split_by_tile<'a, T>(
        &self,
        values: &'a mut [T],
        width: usize,
    ) -> impl Iterator<Item = &'a mut [T]> + use<'a, T> {
        parallel::split_by_lengths(values, self.tasks().map(move |tiles| tiles.len() * width))
    }
}
