//! A tile of queries against a reference tile.

use fearless_simd::prelude::*;

use super::{ACCUMULATOR_COUNT, AXIS_BLOCK, DYNAMIC, FloatKernel};
use crate::data::points::{Real, fast_max};
use crate::index::storage::tiles::TileColumns;
use crate::metric::norm::StaticNorm;
use crate::search::{DistanceBounds, TileComparison};
use crate::util::mask::{LANES, LaneMask, PairMask};

impl<S: Simd, F: Real, N: StaticNorm, const D: usize, const PERIODIC: bool>
    FloatKernel<'_, S, F, N, D, PERIODIC>
{
    /// The reduced distances from the `picked` points of one tile to all points of the other, or
    /// `None` once all exceed `cutoffs`. The picked are lanes if `PICKS_LANES`, and else slots.
    #[inline(always)]
    fn compute_distances<const PICKS_LANES: bool>(
        &self,
        tile: TileColumns<F>,
        picked: &[usize],
        cutoffs: [F::Wide<S>; 2],
    ) -> Option<[[F::Wide<S>; 2]; ACCUMULATOR_COUNT]> {
        let mut sums = [[self.create_accumulator(); 2]; ACCUMULATOR_COUNT];
        let (columns, mut start) = (&self.query_columns[..self.axis_count()], 0);
        loop {
            let end = columns.len().min(start + AXIS_BLOCK);
            if !F::IS_EXACT
                && let Some(queries) = columns[start..].first_chunk::<AXIS_BLOCK>()
                && let Some(references) = tile.get_full_columns::<AXIS_BLOCK>(start)
            {
                for axis in 0..AXIS_BLOCK {
                    let (query, reference) = (&queries[axis].0, &references[axis]);
                    self.add_axis::<PICKS_LANES>(query, reference, start + axis, picked, &mut sums);
                }
            } else {
                for axis in start..end {
                    let (query, reference) = (&columns[axis].0, tile.get_column(axis));
                    self.add_axis::<PICKS_LANES>(query, reference, axis, picked, &mut sums);
                }
            }
            if end == self.axis_count() {
                return Some(sums);
            }
            if Self::are_all_beyond(&sums[..picked.len()], cutoffs) {
                return None;
            }
            // A tile that is still a candidate here will probably be read to its end.
            if end >= 4 * AXIS_BLOCK {
                tile.prefetch(end + AXIS_BLOCK..end + 2 * AXIS_BLOCK);
            }
            start = end;
        }
    }

    #[inline(always)]
    fn add_axis<const PICKS_LANES: bool>(
        &self,
        query: &[F; LANES],
        reference: &[F; LANES],
        axis: usize,
        picked: &[usize],
        sums: &mut [[F::Wide<S>; 2]; ACCUMULATOR_COUNT],
    ) {
        let (scalars, column) = if PICKS_LANES { (query, reference) } else { (reference, query) };
        let column = self.load_lanes(column);
        for i in 0..picked.len() {
            for part in 0..Self::PARTS {
                let difference = column[part] - scalars[picked[i] % LANES];
                let difference = self.wrap_difference(axis, difference, difference);
                sums[i][part] = N::NORM.fold_lanes(sums[i][part], difference);
            }
        }
    }

    #[inline(always)]
    pub(super) fn compare_tile(
        &self,
        lanes: LaneMask,
        tile: usize,
        slots: LaneMask,
        out: &mut TileComparison,
    ) {
        let (simd, tile) = (self.simd, self.references.get_tile(tile));
        if lanes.len() <= self.max_picked_lanes {
            self.compare_picked_lanes(lanes, tile, slots, out);
        } else if F::IS_EXACT && self.filter.is_exact {
            let [certain] = self.compare_all_lanes(lanes, tile, slots, [&self.outer]);
            (out.certain, out.uncertain_lanes) = (certain, LaneMask::NONE);
        } else {
            let thresholds = [&self.outer, &self.inner];
            let [possible, certain] = self.compare_all_lanes(lanes, tile, slots, thresholds);
            out.certain = certain;
            out.uncertain = PairMask((possible.to_simd(simd) ^ certain.to_simd(simd)).to_array());
            out.uncertain_lanes = out.uncertain.find_paired_lanes(simd, LaneMask::ALL);
        }
    }

    /// The pairs within each set of `thresholds`, of which the first is the loosest. Each slot is
    /// compared with all lanes at once, so that narrow rows need no branch.
    #[inline(always)]
    fn compare_all_lanes<const T: usize>(
        &self,
        lanes: LaneMask,
        tile: TileColumns<F>,
        slots: LaneMask,
        thresholds: [&[F; LANES]; T],
    ) -> [PairMask; T] {
        let zero = self.splat_lanes(F::default())[0];
        let mut bits = [[zero.to_bits(); 2]; T];
        for first in (0..LANES / Self::BATCH).map(|batch| batch * Self::BATCH) {
            if D == DYNAMIC
                && self.axis_count() > AXIS_BLOCK
                && (slots.0 >> first).is_multiple_of(1 << Self::BATCH)
            {
                continue;
            }
            let picked: [usize; ACCUMULATOR_COUNT] = std::array::from_fn(|i| first + i);
            let (picked, cutoffs) = (&picked[..Self::BATCH], self.load_lanes(thresholds[0]));
            let Some(sums) = self.compute_distances::<false>(tile, picked, cutoffs) else {
                continue;
            };
            for i in 0..Self::BATCH {
                let bit = self.splat_lanes(F::from_low_bits(1 << picked[i]))[0];
                for t in 0..T {
                    for part in 0..Self::PARTS {
                        let is_within = sums[i][part].simd_le(self.load_part(thresholds[t], part));
                        bits[t][part] |= is_within.select(bit, zero).to_bits();
                    }
                }
            }
        }
        let mut pairs = [PairMask::default(); T];
        for t in 0..T {
            let parts = [F::Wide::<S>::from_bits(bits[t][0]), F::Wide::<S>::from_bits(bits[t][1])];
            pairs[t] = PairMask::restricted(F::low_bits(parts), lanes, slots);
        }
        pairs
    }

    /// Compare each of a few lanes with all slots at once.
    #[inline(always)]
    fn compare_picked_lanes(
        &self,
        mut lanes: LaneMask,
        tile: TileColumns<F>,
        slots: LaneMask,
        out: &mut TileComparison,
    ) {
        (out.certain, out.uncertain_lanes) = Default::default();
        while D == DYNAMIC && lanes.len() > Self::HALF_BATCH {
            let picked = &lanes.pop_batch::<ACCUMULATOR_COUNT>(Self::BATCH)[..Self::BATCH];
            self.compare_batch(picked, tile, slots, out);
        }
        while !lanes.is_empty() {
            let picked =
                &lanes.pop_batch::<ACCUMULATOR_COUNT>(Self::HALF_BATCH)[..Self::HALF_BATCH];
            self.compare_batch(picked, tile, slots, out);
        }
    }

    #[inline(always)]
    fn compare_batch(
        &self,
        picked: &[usize],
        tile: TileColumns<F>,
        slots: LaneMask,
        out: &mut TileComparison,
    ) {
        let mut cutoff = self.outer[picked[0] % LANES];
        for i in 1..picked.len() {
            cutoff = fast_max(cutoff, self.outer[picked[i] % LANES]);
        }
        let cutoffs = self.splat_lanes(cutoff);
        let Some(sums) = self.compute_distances::<true>(tile, picked, cutoffs) else { return };
        // In many columns, most tiles that pass the box test hold no neighbor.
        if D == DYNAMIC && Self::are_all_beyond(&sums[..picked.len()], cutoffs) {
            return;
        }
        for i in 0..picked.len() {
            let lane = picked[i] % LANES;
            let possible = Self::find_within(&sums[i], self.splat_lanes(self.outer[lane])) & slots;
            if F::IS_EXACT && self.filter.is_exact {
                out.certain.0[lane] = possible.0;
                continue;
            }
            let certain = Self::find_within(&sums[i], self.splat_lanes(self.inner[lane])) & slots;
            (out.certain.0[lane], out.uncertain.0[lane]) = (certain.0, (possible - certain).0);
            out.uncertain_lanes.0 |= u16::from(possible != certain) << lane;
        }
    }

    #[inline(always)]
    fn are_all_beyond(sums: &[[F::Wide<S>; 2]], cutoffs: [F::Wide<S>; 2]) -> bool {
        let mut least = sums[0];
        for i in 1..sums.len() {
            least = [least[0].min(sums[i][0]), least[1].min(sums[i][1])];
        }
        Self::find_within(&least, cutoffs).is_empty()
    }

    #[inline(always)]
    pub(super) fn measure_tile(
        &self,
        tile: usize,
        mut slots: LaneMask,
        out: &mut DistanceBounds,
    ) -> LaneMask {
        let tile = self.references.get_tile(tile);
        let (mut found, outer) = (LaneMask::NONE, self.load_lanes(&self.outer));
        while !slots.is_empty() {
            let picked = &slots.pop_batch::<ACCUMULATOR_COUNT>(Self::SLOTS_PER_BATCH)
                [..Self::SLOTS_PER_BATCH];
            let Some(sums) = self.compute_distances::<false>(tile, picked, outer) else { continue };
            for i in 0..Self::SLOTS_PER_BATCH {
                let slot = picked[i] % LANES;
                found.0 |= u16::from(!Self::find_within(&sums[i], outer).is_empty()) << slot;
                let parts = out.upper[slot].chunks_mut(LANES / Self::PARTS);
                for (out, sums) in parts.zip(&sums[i]) {
                    out.iter_mut().zip(sums.as_slice()).for_each(|(out, &sum)| *out = sum.into());
                }
            }
        }
        if !(F::IS_EXACT && self.filter.is_exact) {
            self.convert_to_bounds(found, out);
        }
        found
    }

    /// Replace the approximate distances in `out.upper` by bounds on the reference distances.
    #[inline(always)]
    fn convert_to_bounds(&self, slots: LaneMask, out: &mut DistanceBounds) {
        let (filter, error_bounds) = (self.filter, self.get_error_bounds());
        for slot in slots.iter() {
            for lane in 0..LANES {
                let length = N::NORM.to_length(out.upper[slot][lane]);
                let error = filter.bound_pair_error(error_bounds[lane].into());
                (out.lower[slot][lane], out.upper[slot][lane]) =
                    filter.compute_bounds(length - error, length + error);
            }
        }
    }
}
