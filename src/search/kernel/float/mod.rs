//! The kernel for floating-point tiles, generic over the norm, the element type and periodicity.

mod boxes;
mod pairs;

use std::marker::PhantomData;

use fearless_simd::prelude::*;

use super::interface::{DistanceBounds, DistanceKernel, TileComparison, Visit};
use crate::data::points::Real;
use crate::index::bvh::Node;
use crate::index::storage::tiles::TileView;
use crate::metric::norm::StaticNorm;
use crate::search::Search;
use crate::search::thresholds::FilterThresholds;
use crate::util::mask::{LANES, LaneMask};

/// The number of independent accumulator registers that keeps the arithmetic units busy.
const ACCUMULATOR_COUNT: usize = 8;
/// A sum ends early if, after a multiple of this many axes, it exceeds every threshold.
const AXIS_BLOCK: usize = 16;
/// As the parameter `D`: the number of axes is not known at compile time.
pub const DYNAMIC: usize = 0;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct QueryColumn<F>([F; LANES]);

pub struct FloatKernel<'a, S, F, N, const D: usize, const PERIODIC: bool = false> {
    simd: S,
    filter: FilterThresholds,
    default_threshold: f64,
    references: TileView<'a, F>,
    queries: TileView<'a, F>,
    query_columns: Vec<QueryColumn<F>>,
    /// Empty unless `PERIODIC`. An open axis has an infinite period.
    periods: Vec<F>,
    /// Up to this many lanes are faster to compare one by one.
    max_picked_lanes: usize,
    inner: [F; LANES],
    outer: [F; LANES],
    has_default_thresholds: bool,
    norm: PhantomData<N>,
}

impl<'a, S: Simd, F: Real, N: StaticNorm, const D: usize, const PERIODIC: bool>
    FloatKernel<'a, S, F, N, D, PERIODIC>
{
    /// The number of vectors that one column of a tile fills.
    const PARTS: usize = LANES / F::Wide::<S>::LEN;
    /// The number of points that are compared with a tile at once.
    const BATCH: usize = ACCUMULATOR_COUNT * F::Native::<S>::LEN / LANES;
    const HALF_BATCH: usize = Self::BATCH.div_ceil(2);
    /// The same for points that are picked from a mask, of which there are usually few.
    const SLOTS_PER_BATCH: usize = if D == DYNAMIC { Self::BATCH } else { Self::HALF_BATCH };

    pub fn new(simd: S, search: &Search<'a>) -> Self {
        let [references, queries] =
            [search.references, search.queries].map(|points| points.storage.view(&points.layout));
        let zeros = [F::default(); LANES];
        // Rough cycle counts: one point against a tile, 3 to pick it, and 24 to transpose masks.
        let point_cycles = (queries.shape.axis_count + 1) * ACCUMULATOR_COUNT / Self::BATCH / 2;
        let break_even = (LANES * point_cycles).saturating_sub(24) / (point_cycles + 3);
        Self {
            simd,
            filter: search.filter,
            default_threshold: search.threshold,
            references,
            queries,
            query_columns: vec![QueryColumn(zeros); queries.shape.width],
            periods: search
                .references
                .embedded
                .periods
                .iter()
                .map(|&period| F::from_f64(period))
                .collect(),
            max_picked_lanes: break_even / Self::HALF_BATCH * Self::HALF_BATCH,
            inner: zeros,
            outer: zeros,
            has_default_thresholds: false,
            norm: PhantomData,
        }
    }

    #[inline(always)]
    fn axis_count(&self) -> usize {
        if D == DYNAMIC { self.references.shape.axis_count } else { D }
    }

    #[inline(always)]
    fn get_corners(&self, node: Node) -> (&[F], &[F]) {
        let box_axis_count = if D == DYNAMIC { self.references.shape.box_axis_count } else { D };
        self.references.get_corners(node, box_axis_count)
    }

    #[inline(always)]
    fn get_error_bounds(&self) -> [F; LANES] {
        if F::IS_EXACT { [F::default(); LANES] } else { self.query_columns[self.axis_count()].0 }
    }

    #[inline(always)]
    fn load_part(&self, values: &[F; LANES], part: usize) -> F::Wide<S> {
        let len = LANES / Self::PARTS;
        SimdBase::from_slice(self.simd, &values[part % Self::PARTS * len..][..len])
    }

    #[inline(always)]
    fn load_lanes(&self, values: &[F; LANES]) -> [F::Wide<S>; 2] {
        [self.load_part(values, 0), self.load_part(values, 1)]
    }

    #[inline(always)]
    fn splat_lanes(&self, value: F) -> [F::Wide<S>; 2] {
        [SimdBase::splat(self.simd, value); 2]
    }

    /// Adding to -0 changes nothing, so the first addition is optimized away.
    #[inline(always)]
    fn create_accumulator(&self) -> F::Wide<S> {
        SimdBase::splat(self.simd, -F::default())
    }

    /// The shorter of `direct` and the way around the period of `axis` that complements `opposite`.
    #[inline(always)]
    fn wrap_difference(&self, axis: usize, direct: F::Wide<S>, opposite: F::Wide<S>) -> F::Wide<S> {
        if PERIODIC {
            // On an open axis, `around` is NaN if the difference overflows.
            let around = self.splat_lanes(self.periods[axis])[0] - opposite.abs();
            around.simd_lt(direct.abs()).select(around, direct.abs())
        } else {
            direct
        }
    }

    /// The lanes whose distance is at most their threshold.
    #[inline(always)]
    fn find_within(distances: &[F::Wide<S>], thresholds: [F::Wide<S>; 2]) -> LaneMask {
        let mut bits = 0;
        for part in 0..Self::PARTS {
            bits |= distances[part].simd_le(thresholds[part]).to_bitmask() << (8 * part);
        }
        LaneMask(bits as u16)
    }

    #[inline(always)]
    fn convert_thresholds(&mut self, thresholds: &[f64; LANES]) {
        if self.filter.is_exact {
            self.outer = std::array::from_fn(|lane| F::from_f64(thresholds[lane]));
            self.inner = self.outer;
            return;
        }
        let (filter, error_bounds) = (self.filter, self.get_error_bounds());
        for lane in 0..LANES {
            let (inner, outer) =
                filter.compute_thresholds(thresholds[lane], error_bounds[lane].into());
            (self.inner[lane], self.outer[lane]) = (F::from_f64(inner), F::from_f64(outer));
        }
    }
}

impl<S: Simd, F: Real, N: StaticNorm, const D: usize, const PERIODIC: bool> DistanceKernel
    for FloatKernel<'_, S, F, N, D, PERIODIC>
{
    fn set_query_tile(&mut self, tile: usize) {
        let tile = self.queries.get_tile(tile);
        let width = if D == DYNAMIC { self.query_columns.len() } else { D };
        let columns = &mut self.query_columns[..width];
        with_kernel_simd!(self => for (axis, column) in columns.iter_mut().enumerate() {
            column.0 = *tile.get_column(axis);
        });
        if !self.has_default_thresholds || !F::IS_EXACT {
            self.set_thresholds(&[self.default_threshold; LANES]);
            self.has_default_thresholds = true;
        }
    }

    fn set_thresholds(&mut self, thresholds: &[f64; LANES]) {
        self.has_default_thresholds = false;
        with_kernel_simd!(self => self.convert_thresholds(thresholds));
    }

    fn prune_nodes(&self, visits: &mut [Visit]) -> usize {
        with_kernel_simd!(self => {
            let (outer, mut kept_count) = (self.load_lanes(&self.outer), 0);
            for index in 0..visits.len() {
                let Visit { node, lanes } = visits[index];
                let lanes = lanes & Self::find_within(&self.measure_box(node, false), outer);
                visits[kept_count] = Visit { node, lanes };
                kept_count += usize::from(!lanes.is_empty());
            }
            kept_count
        })
    }

    fn find_containing_lanes(&self, node: Node) -> LaneMask {
        if self.references.shape.box_axis_count < self.axis_count() {
            return LaneMask::NONE;
        }
        with_kernel_simd!(self => {
            Self::find_within(&self.measure_box(node, true), self.load_lanes(&self.inner))
        })
    }

    fn prune_siblings(&self, lanes: LaneMask, nodes: [Node; 2]) -> [Visit; 2] {
        with_kernel_simd!(self => {
            let (first, second) = (self.measure_box(nodes[0], false), self.measure_box(nodes[1], false));
            let outer = self.load_lanes(&self.outer);
            let visits = [
                Visit { node: nodes[0], lanes: lanes & Self::find_within(&first, outer) },
                Visit { node: nodes[1], lanes: lanes & Self::find_within(&second, outer) },
            ];
            let is_first_nearer = Self::find_within(&first, second).contains(lanes.first().unwrap_or(0));
            [visits[usize::from(is_first_nearer)], visits[usize::from(!is_first_nearer)]]
        })
    }

    fn compare(&self, lanes: LaneMask, tile: usize, slots: LaneMask, out: &mut TileComparison) {
        with_kernel_simd!(self => self.compare_tile(lanes, tile, slots, out));
    }

    fn bound_distances(
        &self,
        lanes: LaneMask,
        tile: usize,
        mut slots: LaneMask,
        out: &mut DistanceBounds,
    ) -> LaneMask {
        if !F::IS_EXACT && lanes.len() <= self.max_picked_lanes {
            let mut masks = TileComparison::default();
            self.compare(lanes, tile, slots, &mut masks);
            let pairs = masks.certain.0.iter().chain(&masks.uncertain.0);
            slots = LaneMask(pairs.fold(0, |slots, lane_slots| slots | lane_slots));
        }
        with_kernel_simd!(self => self.measure_tile(tile, slots, out))
    }
}
