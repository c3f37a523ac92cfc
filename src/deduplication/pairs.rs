//! Listing the pairs of neighbors of a self-join, where they are few.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, simd::vectorized};
use crate::search::{Search, TileComparison, Traversal};
use crate::util::mask::LaneMask;
use crate::util::radix_sort::{Bits, sort};

/// Each pair of neighbors as `later_row << 32 | earlier_row`, in ascending order of the later row.
/// `None` if there are more than `max_count`.
pub fn list_neighbor_pairs(
    search: &Search,
    max_count: usize,
    progress: ProgressShare,
) -> Option<Vec<u64>> {
    let pair_count = AtomicUsize::new(0);
    let mut task_pairs =
        buffer::collect_exact((0..search.layout().tasks().count()).map(|_| Vec::new()));
    search.for_each_tile_range(progress, &mut task_pairs, |traversal, tiles, pairs| {
        let mut masks = TileComparison::default();
        vectorized!(simd => {
            let mut visit_tile = infer_visitor(#[inline(always)] |traversal, other, lanes| {
                if pair_count.load(Relaxed) > max_count {
                    return;
                }
                traversal.compare_exactly(lanes, other, traversal.get_slots(other), &mut masks);
                let (tile, previous_len) = (traversal.query_tile(), pairs.len());
                for lane in masks.certain.find_paired_lanes(simd, LaneMask::ALL).iter() {
                    let slots = if other == tile { LaneMask::from_lane_count(lane) } else { LaneMask::ALL };
                    for slot in (slots & LaneMask(masks.certain.0[lane])).iter() {
                        let (a, b) = (search.queries.get_tile_rows(tile)[lane], search.queries.get_tile_rows(other)[slot]);
                        buffer::push(pairs, u64::from(a.max(b)) << 32 | u64::from(a.min(b)));
                    }
                }
                if pairs.len() > previous_len {
                    pair_count.fetch_add(pairs.len() - previous_len, Relaxed);
                }
            });
            for block in search.split_into_blocks(tiles).take_while(|_| pair_count.load(Relaxed) <= max_count) {
                for tile in block.clone() {
                    traversal.set_query_tile(tile);
                    visit_tile(traversal, tile, traversal.get_slots(tile));
                }
                traversal.for_each_preceding_tile(block, &mut visit_tile);
            }
        });
    });
    let pair_count = Some(pair_count.into_inner()).filter(|&count| count <= max_count)?;
    let mut pairs = buffer::concatenate(&task_pairs);
    drop(task_pairs);
    sort(&mut pairs, &mut buffer::zeroed(pair_count), Bits::HIGH_WORD);
    Some(pairs)
}

/// Gives a closure its signature, and a place where an attribute is allowed.
fn infer_visitor<F: FnMut(&mut Traversal, usize, LaneMask)>(visitor: F) -> F {
    visitor
}
