//! The kernel for quantized tiles: thresholds and error bounds around an integer product.

use fearless_simd::{f32x16, prelude::*};

use super::float::{DYNAMIC, FloatKernel};
use super::interface::{DistanceBounds, DistanceKernel, TileComparison, Visit};
use super::tile_product::{CANCELLATION_ERROR, TileProduct};
use crate::index::bvh::Node;
use crate::index::storage::quantized::{QuantizedTile, QuantizedTiles, WHOLE_ROW};
use crate::metric::norm::SquaredL2;
use crate::search::Search;
use crate::search::thresholds::FilterThresholds;
use crate::util::mask::{LANES, LaneMask, PairMask};

pub struct QuantizedKernel<'a, S> {
    simd: S,
    /// Tests the boxes, which are on the leading principal directions.
    box_kernel: FloatKernel<'a, S, f32, SquaredL2, DYNAMIC>,
    tests_boxes: bool,
    filter: FilterThresholds,
    default_threshold: f64,
    references: &'a QuantizedTiles,
    queries: &'a QuantizedTiles,
    query: QuantizedTile<'a>,
    /// Each lane's inner and outer length, before error bounds are applied.
    inner: [f32; LANES],
    outer: [f32; LANES],
}

impl<'a, S: Simd> QuantizedKernel<'a, S> {
    pub fn new(simd: S, search: &Search<'a>, tests_boxes: bool) -> Self {
        let queries = &search.queries.quantized;
        Self {
            simd,
            box_kernel: FloatKernel::new(simd, search),
            tests_boxes,
            filter: search.filter,
            default_threshold: search.threshold,
            references: &search.references.quantized,
            queries,
            query: queries.get_tile(0),
            inner: [0.0; LANES],
            outer: [0.0; LANES],
        }
    }

    #[inline(always)]
    fn load(&self, values: &[f32; LANES]) -> f32x16<S> {
        f32x16::load_array_ref(self.simd, values)
    }

    /// The upper bound that corresponds to the `estimate` for `point` of `scalars`.
    #[inline(always)]
    fn add_cancellation_error(
        &self,
        estimate: f32x16<S>,
        (scalars, point): (QuantizedTile, usize),
        vectors: QuantizedTile,
    ) -> f32x16<S> {
        let norm_sums = self.load(&vectors.header.squared_norms[WHOLE_ROW])
            + scalars.header.squared_norms[WHOLE_ROW][point];
        estimate + norm_sums * (2.0 * CANCELLATION_ERROR)
    }

    /// Where a squared distance is within a length. None is within a negative length.
    #[inline(always)]
    fn find_within(squared_distances: f32x16<S>, lengths: f32x16<S>) -> LaneMask {
        LaneMask::from_simd(squared_distances.simd_le(lengths * lengths.abs()))
    }

    #[inline(always)]
    fn compare_tile(
        &self,
        lanes: LaneMask,
        tile: usize,
        slots: LaneMask,
        out: &mut TileComparison,
    ) {
        let (simd, query, reference) = (self.simd, self.query, self.references.get_tile(tile));
        let slot_errors = self.load(&reference.header.error_bounds);
        let outer = (self.load(&self.outer) + self.load(&query.header.error_bounds)).to_array();
        (out.certain, out.uncertain_lanes) = Default::default();
        let product = TileProduct { simd, scalars: query, vectors: reference };
        let Some(estimates) =
            product.estimate_distances(lanes, Some((self.load(&outer), slot_errors)))
        else {
            return;
        };
        let mut possible = PairMask::default();
        for lane in 0..LANES {
            possible.0[lane] = Self::find_within(estimates[lane], slot_errors + outer[lane]).0;
        }
        let possible = PairMask::restricted(possible.to_simd(simd), lanes, slots);
        for lane in possible.find_paired_lanes(simd, slots).iter() {
            let upper = self.add_cancellation_error(estimates[lane], (query, lane), reference);
            let inner = -slot_errors + (self.inner[lane] - query.header.error_bounds[lane]);
            let certain = Self::find_within(upper, inner).0 & possible.0[lane];
            (out.certain.0[lane], out.uncertain.0[lane]) = (certain, possible.0[lane] ^ certain);
            out.uncertain_lanes.0 |= u16::from(certain != possible.0[lane]) << lane;
        }
    }

    #[inline(always)]
    fn measure_tile(
        &self,
        (lanes, tile, slots): (LaneMask, usize, LaneMask),
        slot_thresholds: Option<&[f64; LANES]>,
        out: &mut DistanceBounds,
    ) -> LaneMask {
        let (filter, query, reference) = (self.filter, self.query, self.references.get_tile(tile));
        let mut slot_outer = [f32::NEG_INFINITY; LANES];
        if let Some(thresholds) = slot_thresholds {
            for slot in 0..LANES {
                slot_outer[slot] = filter.compute_lengths(thresholds[slot]).1 as f32;
            }
        }
        let (lane_outer, lane_errors) =
            (self.load(&self.outer), self.load(&query.header.error_bounds));
        let mut found = LaneMask::NONE;
        // A slot's own threshold does not split into a term for each tile.
        let radii = slot_thresholds
            .is_none()
            .then_some((self.load(&reference.header.error_bounds), lane_outer + lane_errors));
        let product = TileProduct { simd: self.simd, scalars: reference, vectors: query };
        let Some(estimates) = product.estimate_distances(slots, radii) else { return found };
        for slot in 0..LANES {
            let errors = lane_errors + reference.header.error_bounds[slot];
            let within =
                Self::find_within(estimates[slot], lane_outer.max(slot_outer[slot]) + errors);
            found.0 |= u16::from(!(within & lanes).is_empty()) << slot;
        }
        for slot in (found & slots).iter() {
            let errors = lane_errors + reference.header.error_bounds[slot];
            let upper = self.add_cancellation_error(estimates[slot], (reference, slot), query);
            let min_lengths = (estimates[slot].max(0.0).sqrt() - errors).to_array();
            let max_lengths = (upper.sqrt() + errors).to_array();
            for lane in 0..LANES {
                (out.lower[slot][lane], out.upper[slot][lane]) =
                    filter.compute_bounds(min_lengths[lane].into(), max_lengths[lane].into());
            }
        }
        found & slots
    }

    #[inline(always)]
    fn convert_thresholds(&mut self, thresholds: &[f64; LANES]) {
        let filter = self.filter;
        for lane in 0..LANES {
            let (inner, outer) = filter.compute_lengths(thresholds[lane]);
            (self.inner[lane], self.outer[lane]) = (inner as f32, outer as f32);
        }
    }
}

impl<S: Simd> DistanceKernel for QuantizedKernel<'_, S> {
    fn set_query_tile(&mut self, tile: usize) {
        if self.tests_boxes {
            self.box_kernel.set_query_tile(tile);
        }
        self.query = self.queries.get_tile(tile);
        with_kernel_simd!(self => self.convert_thresholds(&[self.default_threshold; LANES]));
    }

    fn set_thresholds(&mut self, thresholds: &[f64; LANES]) {
        if self.tests_boxes {
            self.box_kernel.set_thresholds(thresholds);
        }
        with_kernel_simd!(self => self.convert_thresholds(thresholds));
    }

    fn prune_nodes(&self, visits: &mut [Visit]) -> usize {
        if self.tests_boxes { self.box_kernel.prune_nodes(visits) } else { visits.len() }
    }

    /// A box of projections bounds distances only from below.
    fn find_containing_lanes(&self, _: Node) -> LaneMask {
        LaneMask::NONE
    }

    fn prune_siblings(&self, lanes: LaneMask, nodes: [Node; 2]) -> [Visit; 2] {
        if self.tests_boxes {
            self.box_kernel.prune_siblings(lanes, nodes)
        } else {
            nodes.map(|node| Visit { node, lanes })
        }
    }

    fn compare(&self, lanes: LaneMask, tile: usize, slots: LaneMask, out: &mut TileComparison) {
        with_kernel_simd!(self => self.compare_tile(lanes, tile, slots, out));
    }

    fn bound_distances(
        &self,
        lanes: LaneMask,
        tile: usize,
        slots: LaneMask,
        slot_thresholds: Option<&[f64; LANES]>,
        out: &mut DistanceBounds,
    ) -> LaneMask {
        with_kernel_simd!(self => self.measure_tile((lanes, tile, slots), slot_thresholds, out))
    }
}
