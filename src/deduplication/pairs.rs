//! Listing the pairs of neighbors of a self-join, where they are few.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::index::config::SearchStrategy;
use crate::runtime::parallel::{CHUNK, lock};
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, simd::vectorized};
use crate::search::exhaustive::{BoundedPair, PairScan, PairVisitor};
use crate::search::{Search, TileComparison, TileScope};
use crate::util::mask::LaneMask;
use crate::util::radix_sort::{Bits, sort};

/// Each pair of neighbors as `later_row << 32 | earlier_row`, in ascending order of the later row.
/// `None` if there are more than `max_count`.
pub fn list_neighbor_pairs(
    search: &Search,
    max_count: usize,
    progress: ProgressShare,
) -> Option<Vec<u64>> {
    let list = PairList { search, max_count, count: 0.into(), parts: Mutex::default() };
    match search.strategy() {
        SearchStrategy::Pruned => list.traverse(progress),
        SearchStrategy::Exhaustive => {
            PairScan::triangle(search, &search.layout().list_points(|_| true), progress).run(&list);
        }
    }
    if list.is_full() {
        return None;
    }
    let mut pairs = buffer::concatenate(&std::mem::take(&mut *lock(&list.parts)));
    sort(&mut pairs, &mut buffer::zeroed(list.count.into_inner()), Bits::HIGH_WORD);
    Some(pairs)
}

struct PairList<'a> {
    search: &'a Search<'a>,
    max_count: usize,
    count: AtomicUsize,
    parts: Mutex<Vec<Vec<u64>>>,
}

impl PairList<'_> {
    /// The key of two points, given their sorted indices.
    #[inline(always)]
    fn pack_pair(&self, a: usize, b: usize) -> u64 {
        let rows = &self.search.layout().rows;
        u64::from(rows[a].max(rows[b])) << 32 | u64::from(rows[a].min(rows[b]))
    }

    fn traverse(&self, progress: ProgressShare) {
        let layout = self.search.layout();
        self.search.for_each_tile_range(progress, std::iter::repeat(()), |traversal, tiles, ()| {
            let (mut comparison, mut pairs) = (TileComparison::default(), Vec::new());
            vectorized!(simd => for tile in tiles {
                let mut next = Some((tile, layout.lanes(tile)));
                traversal.set_query_tile(tile);
                traversal.start(layout.lanes(tile), TileScope::Preceding);
                while !self.is_full() && let Some((other, lanes)) = next {
                    let previous_len = pairs.len();
                    traversal.compare_exactly(lanes, other, layout.lanes(other), &mut comparison);
                    for lane in comparison.certain.find_paired_lanes(simd, LaneMask::ALL).iter() {
                        let slots = if other == tile { LaneMask::from_lane_count(lane) } else { LaneMask::ALL };
                        for slot in (slots & LaneMask(comparison.certain.0[lane])).iter() {
                            let key = self.pack_pair(layout.start(tile) + lane, layout.start(other) + slot);
                            buffer::push(&mut pairs, key);
                        }
                    }
                    if pairs.len() > previous_len {
                        self.count.fetch_add(pairs.len() - previous_len, Relaxed);
                    }
                    next = traversal.next_tile(|_| LaneMask::ALL);
                }
            });
            buffer::push(&mut lock(&self.parts), pairs);
        });
    }
}

impl PairVisitor for PairList<'_> {
    fn get_threshold(&self, _: usize) -> f64 {
        self.search.threshold
    }

    fn visit(&self, pairs: &[BoundedPair]) {
        let neighbors = pairs.iter().filter(|pair| pair.are_neighbors(self.search));
        let keys =
            neighbors.map(|pair| self.pack_pair(pair.query as usize, pair.reference as usize));
        let keys = buffer::collect(pairs.len(), keys);
        self.count.fetch_add(keys.len(), Relaxed);
        let mut parts = lock(&self.parts);
        if let Some(part) = parts.last_mut().filter(|part| part.len() < CHUNK) {
            buffer::reserve(part, keys.len());
            part.extend(keys);
        } else {
            buffer::push(&mut parts, keys);
        }
    }

    fn is_full(&self) -> bool {
        self.count.load(Relaxed) > self.max_count
    }
}
