//! A cache of tile ranges whose cores are all in one connected component.
//!
//! Each tile stores a run: a tile range that ends at that tile, and a core in the same component as
//! all cores of the range. Components only merge, so an entry stored by any thread stays valid.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::cores::TileClassification;
use crate::index::layout::TileLayout;
use crate::util::mask::LaneMask;
use crate::util::union_find::UnionFind;

/// Sentinel core index: the run has no cores.
pub const NO_CORES: u32 = u32::MAX;
/// Sentinel core index: the run's cores are not known to be in one component.
pub const MIXED_COMPONENTS: u32 = u32::MAX - 1;

/// The cache entry of a tile: either a run's first tile and representative core, or the mask of the
/// tile's cores not yet known to be merged with its first core, and [`MIXED_COMPONENTS`].
#[derive(bytemuck::Zeroable)]
pub struct ComponentRun(AtomicU64);

impl ComponentRun {
    /// Initialize the entry for `tile` alone. `unmerged_cores` are the cores outside the component
    /// of its first core.
    #[inline(always)]
    pub fn initialize(
        &self,
        layout: &TileLayout,
        tile: usize,
        cores: LaneMask,
        unmerged_cores: LaneMask,
    ) {
        match cores.first() {
            None => self.store_entry(tile, NO_CORES),
            Some(lane) if unmerged_cores.is_empty() => {
                self.store_entry(tile, (layout.start(tile) + lane) as u32);
            }
            Some(_) => self.store_entry(unmerged_cores.0.into(), MIXED_COMPONENTS),
        }
    }

    #[inline(always)]
    fn load_entry(&self) -> (usize, u32) {
        let bits = self.0.load(Relaxed);
        ((bits >> 32) as usize, bits as u32)
    }

    #[inline(always)]
    fn store_entry(&self, first_tile: usize, core: u32) {
        self.0.store((first_tile as u64) << 32 | u64::from(core), Relaxed);
    }
}

pub struct ComponentRunCache<'a> {
    pub layout: &'a TileLayout,
    pub classifications: &'a [TileClassification],
    pub sets: UnionFind<'a>,
    pub tile_runs: &'a [ComponentRun],
}

impl ComponentRunCache<'_> {
    /// Return the cached representative of all cores of `tile`, or [`NO_CORES`] or [`MIXED_COMPONENTS`], without
    /// a union-find lookup.
    #[inline(always)]
    pub fn get_representative(&self, tile: usize) -> u32 {
        self.tile_runs[tile].load_entry().1
    }

    /// Return the root of the component that contains all cores of `tiles`, or [`NO_CORES`] or
    /// [`MIXED_COMPONENTS`].
    #[inline(always)]
    pub fn find_common_root(&self, tiles: Range<usize>) -> u32 {
        let last_tile = tiles.end - 1;
        let (mut first_tile, mut root) = self.find_run_ending_at(last_tile);
        while root != MIXED_COMPONENTS && first_tile > tiles.start {
            let (previous_first_tile, previous_root) = self.find_run_ending_at(first_tile - 1);
            if previous_root == MIXED_COMPONENTS
                || (previous_root != root && previous_root.max(root) != NO_CORES)
            {
                return MIXED_COMPONENTS;
            }
            (first_tile, root) = (previous_first_tile, root.min(previous_root));
            self.tile_runs[last_tile].store_entry(first_tile, root);
        }
        root
    }

    /// Return the first tile and the root of the run that ends at `tile`.
    #[inline(always)]
    fn find_run_ending_at(&self, tile: usize) -> (usize, u32) {
        match self.tile_runs[tile].load_entry() {
            (first_tile, NO_CORES) => (first_tile, NO_CORES),
            (unmerged_cores, MIXED_COMPONENTS) => {
                (tile, self.refresh_tile(tile, LaneMask(unmerged_cores as u16)))
            }
            (first_tile, core) => (first_tile, self.sets.find(core)),
        }
    }

    /// Clear each bit of `unmerged_cores` whose root equals that of the first core of `tile`.
    /// Return [`MIXED_COMPONENTS`] at the first different root, otherwise the common root.
    #[inline(always)]
    fn refresh_tile(&self, tile: usize, mut unmerged_cores: LaneMask) -> u32 {
        let start = self.layout.start(tile) as u32;
        let root = self.sets.find(start + self.classifications[tile].cores.0.trailing_zeros());
        while let Some(lane) = unmerged_cores.first() {
            if self.sets.find(start + lane as u32) != root {
                return MIXED_COMPONENTS;
            }
            unmerged_cores.pop();
            self.tile_runs[tile].store_entry(unmerged_cores.0.into(), MIXED_COMPONENTS);
        }
        self.tile_runs[tile].store_entry(tile, root);
        root
    }
}
