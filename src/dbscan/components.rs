//! Phase 2: the connected components of the cores, first within each tile and then between tiles.
//!
//! A lane skips tiles whose cores are known to be in its own component. In a dense region that is
//! nearly all of them after the first union, so such a region costs less than a sparse one.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fearless_simd::{prelude::*, u32x16};

use super::NO_LABEL;
use super::component_runs::{ComponentRun, ComponentRunCache, MIXED_COMPONENTS, NO_CORES};
use super::cores::TileClassification;
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, simd::vectorized};
use crate::search::{Search, TileComparison, TileScope, Traversal};
use crate::util::mask::{LANES, LaneMask, load_lanes};
use crate::util::union_find::UnionFind;

/// Point each of the query tile's `cores` at the root of its component within the tile, and every
/// other point at [`NO_LABEL`]. Returns the cores outside the first component.
#[inline(always)]
pub fn union_within_tile<S: Simd>(
    simd: S,
    traversal: &Traversal,
    masks: &TileComparison,
    cores: LaneMask,
    parents: &mut [u32],
) -> LaneMask {
    let (mut roots, mut unmerged_cores) = (u32x16::splat(simd, NO_LABEL), None);
    let (layout, tile) = (traversal.search().layout(), traversal.query_tile());
    let start = layout.start(tile);
    let rows = load_lanes(simd, &layout.rows, start);
    let mut remaining = cores;
    while let Some(seed) = remaining.first() {
        let (mut component, mut frontier) = (LaneMask::from_lane(seed), LaneMask::from_lane(seed));
        while !frontier.is_empty() && component != remaining {
            let mut next =
                (masks.certain.find_paired_lanes(simd, frontier) & remaining) - component;
            next |= ((masks.uncertain_lanes & remaining) - component - next).filter(|lane| {
                let slots = LaneMask(masks.uncertain.0[lane]) & frontier;
                slots.iter().any(|slot| traversal.verify_pair(lane, tile, slot))
            });
            (component, frontier) = (component | next, next);
        }
        let member_rows = component.to_simd(simd).select(rows, u32x16::splat(simd, u32::MAX));
        let is_first_row = LaneMask::from_simd(member_rows.simd_eq(member_rows.reduce_min()));
        let root = start + is_first_row.first().unwrap_or(seed);
        roots = component.to_simd(simd).select(u32x16::splat(simd, root as u32), roots);
        remaining -= component;
        unmerged_cores.get_or_insert(remaining);
    }
    match parents.len() {
        LANES => roots.store_slice(parents),
        len => parents.copy_from_slice(&roots.as_slice()[..len]),
    }
    unmerged_cores.unwrap_or_default()
}

/// Union all neighboring cores of different tiles.
pub fn union_between_tiles(
    search: &Search,
    classifications: &[TileClassification],
    runs: &[ComponentRun],
    parents: &mut [u32],
    progress: ProgressShare,
) {
    let layout = search.layout();
    let sets = UnionFind { parents: AtomicU32::from_mut_slice(parents), priorities: &layout.rows };
    let cache = ComponentRunCache { layout, classifications, sets, tile_runs: runs };
    search.for_each_tile_range(progress, std::iter::repeat(()), |traversal, tiles, ()| {
        vectorized!(simd => for tile in tiles.filter(|&tile| !classifications[tile].cores.is_empty()) {
            union_with_preceding_tiles(simd, traversal, &cache, tile);
        });
    });
}

#[inline(always)]
fn union_with_preceding_tiles<S: Simd>(
    simd: S,
    traversal: &mut Traversal,
    cache: &ComponentRunCache,
    tile: usize,
) {
    let &ComponentRunCache { layout, classifications, sets, .. } = cache;
    let (cores, bvh) = (classifications[tile].cores, &traversal.search().references.bvh);
    let ahead = layout.start(tile) + 4 * LANES;
    buffer::prefetch(sets.parents.get(ahead..ahead + LANES).unwrap_or_default());
    buffer::prefetch(sets.priorities.get(ahead..ahead + LANES).unwrap_or_default());
    let mut roots = LaneRoots::load(simd, cache, tile);
    let mut masks = TileComparison::default();
    traversal.set_query_tile(tile);
    traversal.start(cores, TileScope::Preceding);
    while let Some((node, near_lanes)) = traversal.next_node(
        #[inline(always)]
        |node| roots.find_unmerged(cache.find_common_root(bvh.tiles(node))),
        #[inline(always)]
        |tiles| (cores & roots.find_unmerged(cache.find_common_root(tiles))).is_empty(),
    ) {
        let Some(other) = node.tile() else {
            traversal.descend(node, near_lanes);
            continue;
        };
        let (start, is_single_component) =
            (layout.start(other), cache.get_representative(other) != MIXED_COMPONENTS);
        traversal.compare(near_lanes, other, classifications[other].cores, &mut masks);

        let mut paired_lanes = masks.certain.find_paired_lanes(simd, LaneMask::ALL);
        while let Some(lane) = paired_lanes.first() {
            let component = LaneMask::ALL - roots.find_unmerged(roots.0[lane]);
            for slot in masks.certain.find_paired_slots(simd, component).iter() {
                roots.union(sets, lane, start + slot);
                if is_single_component {
                    break;
                }
            }
            paired_lanes -= component;
        }
        for lane in masks.uncertain_lanes.iter() {
            for slot in LaneMask(masks.uncertain.0[lane]).iter() {
                let is_unmerged = sets.find((start + slot) as u32) != roots.0[lane];
                if is_unmerged && traversal.verify_pair(lane, other, slot) {
                    roots.union(sets, lane, start + slot);
                }
            }
        }
    }
}

/// A member of each lane's component. Lanes with equal values are in one component; a value that is
/// no longer the root only misses a shortcut.
struct LaneRoots<S: Simd>(u32x16<S>);

impl<S: Simd> LaneRoots<S> {
    #[inline(always)]
    fn load(simd: S, cache: &ComponentRunCache, tile: usize) -> Self {
        Self(match cache.get_representative(tile) {
            MIXED_COMPONENTS => {
                let parents = &cache.sets.parents[cache.layout.start(tile)..][..LANES];
                let parents = u32x16::from_fn(simd, |lane| parents[lane].load(Relaxed));
                let is_core = cache.classifications[tile].cores.to_simd(simd);
                is_core.select(parents, u32x16::splat(simd, NO_LABEL))
            }
            core => u32x16::splat(simd, cache.sets.find(core)),
        })
    }

    /// The lanes that may be in another component than the cores with this `root`.
    #[inline(always)]
    fn find_unmerged(&self, root: u32) -> LaneMask {
        if root == NO_CORES { LaneMask::NONE } else { LaneMask::from_simd(self.0.simd_ne(root)) }
    }

    /// Union `lane` with the core at `sorted_index`.
    #[inline(always)]
    fn union(&mut self, sets: UnionFind, lane: usize, sorted_index: usize) {
        let (root, replaced_root) = sets.union(self.0[lane], sorted_index as u32);
        let is_merged = self.0.simd_eq(self.0[lane]) | self.0.simd_eq(replaced_root);
        self.0 = is_merged.select(u32x16::splat(self.0.simd, root), self.0);
    }
}
