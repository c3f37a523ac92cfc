//! The neighbors that phase 1 finds for non-cores, kept so that phase 4 need not search again.
//!
//! A non-core never ends its search early, so phase 1 has seen all of its neighbors.

use fearless_simd::prelude::*;

use crate::runtime::buffer;
use crate::search::Search;
use crate::util::mask::{LANES, LaneMask, PairMask};

/// The neighbors of a query tile's lanes in one reference tile.
#[derive(Clone, Copy)]
pub struct PairRecord {
    pub tile: u32,
    /// A [`PairMask`] without its alignment.
    pub pairs: [u16; LANES],
}

/// The records of consecutive query tiles.
#[derive(Default)]
pub struct BorderPairs {
    records: Vec<PairRecord>,
    /// The number of records of finished query tiles.
    finished_len: usize,
    /// A query tile whose records would reach this length has none, and is searched again.
    max_len: usize,
}

impl BorderPairs {
    /// One for each task, with room for `records_per_tile`.
    pub fn create_for_tasks(search: &Search, records_per_tile: usize) -> Vec<Self> {
        let get_max_len = |tile_count: usize| (tile_count + 1) * records_per_tile;
        search
            .layout()
            .tasks()
            .map(|tiles| Self { max_len: get_max_len(tiles.len()), ..Self::default() })
            .collect()
    }

    /// Record the `pairs` of the current query tile with `tile`, if any of them is in `lanes`.
    #[inline(always)]
    pub fn push<S: Simd>(&mut self, simd: S, tile: usize, pairs: &PairMask, lanes: LaneMask) {
        let len = self.records.len();
        if len < self.max_len {
            if len == self.records.capacity() {
                buffer::reserve(&mut self.records, 64);
            }
            // Pushing and truncating avoids an unpredictable branch.
            self.records.push(PairRecord { tile: tile as u32, pairs: pairs.0 });
            self.records.truncate(len + usize::from(has_pairs(simd, pairs, lanes)));
        }
    }

    /// End the current query tile, and keep its records for `lanes`. Returns their number.
    #[inline(always)]
    pub fn finish_tile<S: Simd>(&mut self, simd: S, lanes: LaneMask) -> u32 {
        let start = self.finished_len;
        if !lanes.is_empty() && self.records.len() < self.max_len {
            for index in start..self.records.len() {
                let record = self.records[index];
                self.records[self.finished_len] = record;
                self.finished_len += usize::from(has_pairs(simd, &PairMask(record.pairs), lanes));
            }
        }
        self.records.truncate(self.finished_len);
        (self.finished_len - start) as u32
    }

    pub fn get_records(&self) -> &[PairRecord] {
        &self.records
    }
}

#[inline(always)]
fn has_pairs<S: Simd>(simd: S, pairs: &PairMask, lanes: LaneMask) -> bool {
    !(pairs.find_paired_lanes(simd, LaneMask::ALL) & lanes).is_empty()
}
