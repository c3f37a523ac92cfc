//! Comparing the query tile of a traversal with a reference tile: the kernel filters, and the
//! reference distance decides what it leaves uncertain.

use fearless_simd::{prelude::*, u16x16};

use super::{DistanceBounds, TileComparison, Traversal};
use crate::index::bvh::Node;
use crate::metric::distance::ZERO_ROW_REDUCED_DISTANCE;
use crate::util::mask::{LaneMask, PairMask};

impl Traversal<'_> {
    /// Lanes that have every point of `node` as a neighbor. It may miss some.
    #[inline(always)]
    pub fn find_containing_lanes(&self, node: Node) -> LaneMask {
        let mut lanes = self.kernel.find_containing_lanes(node);
        if let Some(filter) = &self.time_filter {
            lanes = lanes & filter.find_containing_lanes(node);
        }
        if self.has_zero_rows() {
            return lanes.filter(|lane| self.thresholds[lane] >= ZERO_ROW_REDUCED_DISTANCE);
        }
        lanes
    }

    /// Compare `lanes` with `slots` of `tile`, leaving some pairs uncertain.
    #[inline(always)]
    pub fn compare(&self, lanes: LaneMask, tile: usize, slots: LaneMask, out: &mut TileComparison) {
        self.kernel.compare(lanes, tile, slots, out);
        if self.has_zero_rows() {
            self.for_each_zero_pair(lanes, tile, slots, |lane, slot, reduced| {
                let bit = LaneMask::from_lane(slot).0;
                out.uncertain.0[lane] &= !bit;
                out.certain.0[lane] &= !bit;
                out.certain.0[lane] |= if reduced <= self.thresholds[lane] { bit } else { 0 };
            });
        }
        if let Some(filter) = &self.time_filter {
            filter.restrict_pairs(self.search.references.layout.start(tile), out);
        }
    }

    /// In a self-join, compare the query tile with itself. In dense data its box decides all pairs.
    #[inline(always)]
    pub fn compare_with_itself<S: Simd>(&self, simd: S, out: &mut TileComparison) {
        let lanes = self.get_slots(self.query_tile);
        if self.find_containing_lanes(Node::leaf(self.query_tile)) & lanes == lanes {
            out.certain = PairMask::restricted(u16x16::splat(simd, u16::MAX), lanes, lanes);
            out.uncertain_lanes = LaneMask::NONE;
        } else {
            self.compare(lanes, self.query_tile, lanes, out);
        }
    }

    /// Compare `lanes` with `slots` of `tile`, and decide every pair.
    #[inline(always)]
    pub fn compare_exactly(
        &self,
        lanes: LaneMask,
        tile: usize,
        slots: LaneMask,
        out: &mut TileComparison,
    ) {
        self.compare(lanes, tile, slots, out);
        self.refine_pairs(tile, out, |_, _, _| true);
    }

    /// Add to the certain pairs the uncertain ones that are neighbors. A pair is verified only if
    /// `is_relevant(lane, slot, certain slots of the lane so far)`.
    #[inline(always)]
    pub fn refine_pairs(
        &self,
        tile: usize,
        masks: &mut TileComparison,
        mut is_relevant: impl FnMut(usize, usize, LaneMask) -> bool,
    ) {
        for lane in masks.uncertain_lanes.iter() {
            for slot in LaneMask(masks.uncertain.0[lane]).iter() {
                let certain = &mut masks.certain.0[lane];
                if is_relevant(lane, slot, LaneMask(*certain)) && self.verify_pair(lane, tile, slot)
                {
                    *certain |= 1 << slot;
                }
            }
        }
    }

    /// Whether an uncertain pair are neighbors, by the reference distance.
    pub fn verify_pair(&self, lane: usize, tile: usize, slot: usize) -> bool {
        let query = self.search.layout().start(self.query_tile) + lane;
        let reference = self.search.references.layout.start(tile) + slot;
        let (query, reference) = self.search.get_rows(query, reference);
        self.search.distance.is_within(query, reference, self.thresholds[lane])
    }

    /// Bound the distances from every lane to each of `slots` that may be within the threshold of
    /// one of `lanes`. Returns those slots.
    #[inline(always)]
    pub fn bound_distances(
        &self,
        lanes: LaneMask,
        tile: usize,
        slots: LaneMask,
        out: &mut DistanceBounds,
    ) -> LaneMask {
        let found = self.kernel.bound_distances(lanes, tile, slots, out);
        if self.has_zero_rows() {
            self.for_each_zero_pair(LaneMask::ALL, tile, found, |lane, slot, reduced| {
                (out.lower[slot][lane], out.upper[slot][lane]) = (reduced, reduced);
            });
        }
        if let Some(filter) = &self.time_filter {
            filter.restrict_distances(self.search.references.layout.start(tile), found, out);
        }
        found
    }

    #[inline(always)]
    fn has_zero_rows(&self) -> bool {
        self.search.has_zero_rows
    }

    /// Visit the pairs that include a zero row, with their reduced distance. The kernel, which sees
    /// a zero row at the origin, underestimates it.
    #[cold]
    fn for_each_zero_pair(
        &self,
        lanes: LaneMask,
        tile: usize,
        slots: LaneMask,
        mut visit: impl FnMut(usize, usize, f64),
    ) {
        let zero_lanes = self.search.queries.get_zero_lanes(self.query_tile);
        let zero_slots = self.search.references.get_zero_lanes(tile) & slots;
        let is_diagonal = self.search.is_self_join() && tile == self.query_tile;
        for lane in (if zero_slots.is_empty() { lanes & zero_lanes } else { lanes }).iter() {
            for slot in (if zero_lanes.contains(lane) { slots } else { zero_slots }).iter() {
                let is_same_row = is_diagonal && lane == slot;
                visit(lane, slot, if is_same_row { 0.0 } else { ZERO_ROW_REDUCED_DISTANCE });
            }
        }
    }
}
