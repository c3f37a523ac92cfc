//! The time part of the neighbor predicate, for the lanes of a query tile.

use fearless_simd::{f64x8, i64x8, mask64x8, prelude::*};

use super::{DistanceBounds, Search, TileComparison, Visit};
use crate::data::times::TimeWindow;
use crate::index::bvh::Node;
use crate::index::time::SortedTimes;
use crate::runtime::simd::vectorized;
use crate::util::mask::{LANES, LaneMask};

pub struct TimeFilter<'a> {
    window: TimeWindow,
    queries: &'a SortedTimes,
    references: &'a SortedTimes,
    /// Each lane's neighbors have keys from `first_keys` to `last_keys`.
    first_keys: [i64; LANES],
    last_keys: [i64; LANES],
}

impl<'a> TimeFilter<'a> {
    /// `None` if the search has no time window.
    pub fn new(search: &Search<'a>) -> Option<Box<Self>> {
        Some(Box::new(Self {
            window: search.time_window?,
            queries: search.queries.times.as_ref()?,
            references: search.references.times.as_ref()?,
            first_keys: [0; LANES],
            last_keys: [0; LANES],
        }))
    }

    /// Load the query tile that starts at the sorted index `start`.
    pub fn load_queries(&mut self, start: usize) {
        for (lane, &key) in self.queries.keys[start..][..LANES].iter().enumerate() {
            (self.first_keys[lane], self.last_keys[lane]) =
                self.window.find_key_range(key).into_inner();
        }
    }

    /// The lanes whose window starts no later than `max_first` and ends no earlier than `min_last`.
    #[inline(always)]
    fn find_lanes<S: Simd>(&self, simd: S, max_first: i64, min_last: i64) -> LaneMask {
        let mut bytes = [0; 2];
        for (half, byte) in bytes.iter_mut().enumerate() {
            let first = i64x8::from_slice(simd, &self.first_keys[8 * half..][..8]);
            let last = i64x8::from_slice(simd, &self.last_keys[8 * half..][..8]);
            *byte = (first.simd_le(max_first) & last.simd_ge(min_last)).to_bitmask() as u8;
        }
        LaneMask(u16::from_le_bytes(bytes))
    }

    /// Restrict each visit to the lanes whose window overlaps the node's times.
    pub fn restrict_visits(&self, visits: &mut [Visit]) {
        vectorized!(simd => for visit in visits {
            let [min_key, max_key] = self.references.node_ranges[visit.node.index()];
            visit.lanes = visit.lanes & self.find_lanes(simd, max_key, min_key);
        });
    }

    /// The lanes whose window contains all times of `node`.
    pub fn find_containing_lanes(&self, node: Node) -> LaneMask {
        let [min_key, max_key] = self.references.node_ranges[node.index()];
        vectorized!(simd => self.find_lanes(simd, min_key, max_key))
    }

    /// Remove the pairs outside the window. The reference tile starts at the sorted index `start`.
    pub fn restrict_pairs(&self, start: usize, masks: &mut TileComparison) {
        vectorized!(simd => {
            let keys = &self.references.keys[start..][..LANES];
            let keys = [i64x8::from_slice(simd, &keys[..8]), i64x8::from_slice(simd, &keys[8..])];
            for lane in (masks.certain.find_paired_lanes(simd, LaneMask::ALL) | masks.uncertain_lanes).iter() {
                let mut slots = 0;
                for (half, keys) in keys.iter().enumerate() {
                    let is_within = keys.simd_ge(self.first_keys[lane]) & keys.simd_le(self.last_keys[lane]);
                    slots |= (is_within.to_bitmask() as u16) << (8 * half);
                }
                masks.certain.0[lane] &= slots;
                masks.uncertain.0[lane] &= slots;
            }
        });
    }

    /// Make the pairs outside the window infinitely far apart.
    pub fn restrict_distances(
        &self,
        start: usize,
        slots: LaneMask,
        distances: &mut DistanceBounds,
    ) {
        vectorized!(simd => for slot in slots.iter() {
            let key = self.references.keys[start + slot];
            for (half, bits) in self.find_lanes(simd, key, key).0.to_le_bytes().into_iter().enumerate() {
                let is_within = mask64x8::from_bitmask(simd, bits.into());
                for bounds in [&mut distances.lower[slot], &mut distances.upper[slot]] {
                    let bounds = &mut bounds[8 * half..][..8];
                    is_within.select(f64x8::from_slice(simd, bounds), f64x8::splat(simd, f64::INFINITY)).store_slice(bounds);
                }
            }
        });
    }
}
