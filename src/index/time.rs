//! Time in an index. Each group is split into *slabs*, intervals of time that are indexed like
//! groups. A query searches its own slab and the two adjacent ones.

use std::ops::Range;

use super::bvh::Bvh;
use super::groups::GroupPartition;
use super::layout::TileLayout;
use crate::NO_GROUP;
use crate::data::points::Points;
use crate::data::times::Times;
use crate::runtime::buffer;
use crate::util::mask::LANES;
use crate::util::sampling::sample_indices;

/// Slab boundaries are chosen among one row in this many, so that most tiles are full.
const SAMPLE_STRIDE: usize = 64;
/// Runs of equal points are detected by comparing points this far apart in the sorted order.
const RUN_STRIDE: usize = 2 * LANES;

/// Slabs start more than a window apart, so neighbors are in the same or in adjacent slabs.
pub struct TimeSlabs {
    /// The group and the first key of each slab, ascending. A slab's id is its index here.
    starts: Vec<(u32, i64)>,
}

impl TimeSlabs {
    /// No slab is empty.
    pub fn new(groups: &GroupPartition, times: Times) -> Self {
        let mut starts = Vec::new();
        let mut keys = buffer::collect(groups.len().div_ceil(SAMPLE_STRIDE), []);
        for group in &groups.list {
            let sample =
                sample_indices(group.range.len(), group.range.len().div_ceil(SAMPLE_STRIDE));
            keys.clear();
            keys.extend(sample.map(|index| times.get_key(groups.row(group.range.start + index))));
            keys.sort_unstable();
            buffer::push(&mut starts, (group.group, i64::MIN));
            let mut window_end = *times.window.find_key_range(keys[0]).end();
            for &key in &keys {
                if key > window_end {
                    buffer::push(&mut starts, (group.group, key));
                    window_end = *times.window.find_key_range(key).end();
                }
            }
        }
        Self { starts }
    }

    /// The slab of a time in `group`, or [`NO_GROUP`] if that group has none.
    #[inline]
    pub fn find_code(&self, group: u32, key: i64) -> u32 {
        // Unlike a tuple, one integer compares without a branch.
        let pack = |(group, key): (u32, i64)| (i128::from(group) << 64) + i128::from(key);
        let id =
            self.starts.partition_point(|&start| pack(start) <= pack((group, key))).checked_sub(1);
        id.filter(|&id| self.starts[id].0 == group).map_or(NO_GROUP, |id| id as u32)
    }

    /// The slab `id` and the adjacent ones in its group.
    pub fn get_adjacent_ids(&self, id: usize) -> Range<usize> {
        let is_in_group =
            |other: usize| self.starts.get(other).is_some_and(|start| start.0 == self.starts[id].0);
        id - usize::from(is_in_group(id.wrapping_sub(1)))..id + 1 + usize::from(is_in_group(id + 1))
    }
}

/// Sort long runs of equal points by time, which changes no box. Only the nodes' time ranges can
/// separate such points.
pub fn sort_equal_points_by_time(points: &Points, times: Times, layout: &mut TileLayout) {
    let are_equal = |&a: &u32, &b: &u32| points.get_row(a as usize) == points.get_row(b as usize);
    for group_index in 0..layout.groups.len() {
        let span = layout.span(layout.groups[group_index].tiles.clone());
        let mut remaining = &mut layout.rows[span];
        while remaining.len() > RUN_STRIDE {
            let mut len = RUN_STRIDE;
            if are_equal(&remaining[0], &remaining[RUN_STRIDE]) {
                len = remaining.iter().take_while(|row| are_equal(&remaining[0], row)).count();
                remaining[..len].sort_unstable_by_key(|&row| times.get_key(row as usize));
            }
            remaining = &mut remaining[len..];
        }
    }
}

/// The time keys of sorted points.
pub struct SortedTimes {
    /// By sorted index, with [`LANES`] values of padding.
    pub keys: Vec<i64>,
    /// The least and the greatest key of each node.
    pub node_ranges: Vec<[i64; 2]>,
}

impl SortedTimes {
    pub fn new(times: Times, layout: &TileLayout, bvh: &Bvh) -> Self {
        let keys = buffer::from_fn(layout.rows.len() + LANES, |sorted_index| {
            if let Some(&row) = layout.rows.get(sorted_index + buffer::PREFETCH_DISTANCE) {
                buffer::prefetch_element(times.bits, row as usize);
            }
            layout.rows.get(sorted_index).map_or(0, |&row| times.get_key(row as usize))
        });
        let merge = |a: [i64; 2], b: [i64; 2]| [a[0].min(b[0]), a[1].max(b[1])];
        let find_range = |tile| {
            keys[layout.range(tile)]
                .iter()
                .fold([i64::MAX, i64::MIN], |range, &key| merge(range, [key; 2]))
        };
        let node_ranges = bvh.reduce_nodes(find_range, merge);
        Self { keys, node_ranges }
    }
}
