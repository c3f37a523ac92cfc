//! Nearest neighbors from one triangle of the tile pairs, for self-joins in which boxes prune little.

use std::sync::Mutex;

use fearless_simd::Simd;

use super::{NearestNeighbors, find_below};
use crate::runtime::parallel::{self, lock};
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, simd::vectorized};
use crate::search::candidates::NeighborRank;
use crate::search::{DistanceBounds, Search, Traversal};
use crate::util::mask::{LANES, LaneMask};
use crate::util::sampling::sample_indices;

/// Above this rank, the candidates of all rows at once would take too much memory.
const MAX_SYMMETRIC_RANK: u64 = 64;

/// Whether boxes prune so little that measuring each pair of tiles once, for both, is faster.
pub fn is_symmetric_pass_cheaper(
    search: &Search,
    rank: NeighborRank,
    get_lanes: &(dyn Fn(usize) -> LaneMask + Sync),
) -> bool {
    let is_possible = search.is_self_join() && search.index.config.storage.is_quantized();
    if !is_possible || rank.min_samples > MAX_SYMMETRIC_RANK {
        return false;
    }
    let layout = search.layout();
    let counts =
        parallel::map(sample_indices(layout.len(), (layout.len() / 128).clamp(2, 8)), |tile| {
            let (mut traversal, mut neighbors) =
                (Traversal::new(search), NearestNeighbors::new(search, rank));
            let visited_count =
                neighbors.search_all_references(&mut traversal, tile, get_lanes(tile));
            let group =
                &layout.groups[layout.groups.partition_point(|group| group.tiles.end <= tile)];
            (visited_count, group.tiles.len())
        });
    let (visited_count, total_count) =
        counts.iter().fold((0, 0), |sum, count| (sum.0 + count.0, sum.1 + count.1));
    2 * visited_count > total_count
}

pub fn search_symmetrically<'a>(
    search: &Search,
    rank: NeighborRank<'a>,
    progress: ProgressShare,
    get_lanes: &(dyn Fn(usize) -> LaneMask + Sync),
) -> Vec<Mutex<NearestNeighbors<'a>>> {
    let tile_count = search.layout().len();
    let all_neighbors = buffer::collect_exact(
        (0..tile_count).map(|_| Mutex::new(NearestNeighbors::new(search, rank))),
    );
    let [diagonal_progress, triangle_progress] = progress.split([0.01, 0.99]);
    search.for_each_tile_range(diagonal_progress, std::iter::repeat(()), |traversal, tiles, ()| {
        let mut distances = DistanceBounds::default();
        vectorized!(simd => for tile in tiles {
            let (mut neighbors, slots) = (lock(&all_neighbors[tile]), traversal.get_slots(tile));
            neighbors.reset(tile, get_lanes(tile), f64::INFINITY);
            traversal.set_query_tile(tile);
            let found = traversal.bound_distances(slots, tile, slots, None, &mut distances);
            neighbors.push_slots(simd, search, tile, found, &distances);
        });
    });
    search.for_each_tile_range(triangle_progress, std::iter::repeat(()), |traversal, tiles, ()| {
        let mut distances = DistanceBounds::default();
        vectorized!(simd => for block in search.split_into_blocks(tiles) {
            traversal.for_each_preceding_tile(block, #[inline(always)] |traversal, other, lanes| {
                measure_tile_pair(simd, traversal, (other, lanes), &all_neighbors, &mut distances);
            });
        });
    });
    all_neighbors
}

/// Offer the points of the query tile and of `other` to each other.
#[inline(always)]
fn measure_tile_pair<S: Simd>(
    simd: S,
    traversal: &mut Traversal,
    (other, lanes): (usize, LaneMask),
    all_neighbors: &[Mutex<NearestNeighbors>],
    distances: &mut DistanceBounds,
) {
    let (search, tile) = (traversal.search(), traversal.query_tile());
    let thresholds = lock(&all_neighbors[tile]).get_thresholds();
    if thresholds != traversal.thresholds {
        traversal.set_thresholds(&thresholds);
    }
    let slot_thresholds = lock(&all_neighbors[other]).get_thresholds();
    let found = traversal.bound_distances(
        lanes,
        other,
        traversal.get_slots(other),
        Some(&slot_thresholds),
        distances,
    );
    if found.is_empty() {
        return;
    }
    lock(&all_neighbors[tile]).push_slots(simd, search, other, found, distances);

    let mut reverse_lanes = LaneMask::NONE;
    for slot in found.iter() {
        reverse_lanes |=
            find_below(simd, &distances.lower[slot], &[slot_thresholds[slot].next_up(); LANES]);
    }
    let mut other_neighbors = lock(&all_neighbors[other]);
    for lane in (reverse_lanes & lanes).iter() {
        let (mut lower, mut upper) = ([f64::INFINITY; LANES], [f64::INFINITY; LANES]);
        for slot in found.iter() {
            (lower[slot], upper[slot]) = (distances.lower[slot][lane], distances.upper[slot][lane]);
        }
        other_neighbors.push(simd, search, search.layout().start(tile) + lane, &lower, &upper);
    }
}
