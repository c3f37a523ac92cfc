//! The last stage of the cascade: the products of whole rows, and the visits of the pairs that remain.

use fearless_simd::{f32x16, prelude::*, u16x16, u32x16};

use super::block::{Block, Tile};
use super::prefix_length::CLASS_COUNT;
use super::visitor::{BoundedPair, PairVisitor, Role};
use crate::index::storage::quantized::{TransposedRows, multiply_rows};
use crate::metric::distance::ZERO_ROW_REDUCED_DISTANCE;
use crate::runtime::executor::check_cancelled;
use crate::runtime::simd::vectorized;
use crate::search::Search;
use crate::util::mask::{LANES, LaneMask, PairMask, truncate};

/// `|a|² + |b|² - 2 a·b` errs by at most 24 roundings in `f32`, each 2^-24 of `|a|² + |b|²`.
const CANCELLATION_ERROR: f32 = 28.0 / (1 << 24) as f32;
/// Survivors are visited in batches of about this many, after which thresholds can shrink.
const BATCH_LEN: usize = 64;

/// A lane of the current query tile, and a slot of a reference tile.
#[derive(Clone, Copy)]
struct Survivor {
    /// The class of the two tiles.
    class: u8,
    tile: u8,
    lane: u8,
    slot: u8,
}

/// Compares one tile of `queries` with tiles of `references`.
pub struct Refiner<'a> {
    pub queries: Block<'a>,
    pub references: Block<'a>,
    pub tile: usize,
    /// Whether the two blocks are one, whose pairs count once.
    pub is_diagonal: bool,
    /// The class of the tiles being compared, and for each class the survivors that did not remain.
    pub class: usize,
    pub false_counts: [usize; CLASS_COUNT],
    search: &'a Search<'a>,
    visitor: &'a dyn PairVisitor,
    /// The rows of the query tile, once a reference tile has needed them all.
    transposed: TransposedRows,
    is_transposed: bool,
    prefetched_lanes: LaneMask,
    /// Pairs that have passed the prefixes, and those that have passed the whole rows too.
    survivors: Vec<Survivor>,
    pairs: Vec<BoundedPair>,
    /// The reference tiles of `pairs`.
    stale_tiles: Vec<u8>,
}

impl<'a> Refiner<'a> {
    pub fn new(search: &'a Search, visitor: &'a dyn PairVisitor, is_triangle: bool) -> Self {
        Self {
            queries: Block::new(search, visitor, Role::Query, true),
            references: Block::new(search, visitor, Role::Reference, is_triangle),
            tile: 0,
            is_diagonal: false,
            class: 0,
            false_counts: [0; CLASS_COUNT],
            search,
            visitor,
            transposed: TransposedRows::default(),
            is_transposed: false,
            prefetched_lanes: LaneMask::NONE,
            survivors: Vec::new(),
            pairs: Vec::new(),
            stale_tiles: Vec::new(),
        }
    }

    pub fn load_blocks(&mut self, queries: &[u32], references: &[u32], is_diagonal: bool) {
        self.is_diagonal = is_diagonal;
        for (block, points) in [(&mut self.queries, queries), (&mut self.references, references)] {
            vectorized!(simd => block.load(simd, points));
        }
    }

    pub fn set_query_tile(&mut self, tile: usize) {
        debug_assert!(self.survivors.is_empty() && self.pairs.is_empty());
        (self.tile, self.is_transposed, self.prefetched_lanes) = (tile, false, LaneMask::NONE);
    }

    #[inline(always)]
    pub fn has_full_batch(&self) -> bool {
        self.survivors.len() + self.pairs.len() >= BATCH_LEN
    }

    /// Those of `pairs` with the tile `other` whose points exist and have different components.
    #[inline(always)]
    pub fn remove_merged_pairs<S: Simd>(
        &self,
        simd: S,
        other: usize,
        pairs: u16x16<S>,
    ) -> PairMask {
        let (query, reference) = (&self.queries.tiles[self.tile], &self.references.tiles[other]);
        let components = u32x16::load_array_ref(simd, &query.components);
        let (mut unmerged, zero) = (u32x16::splat(simd, 0), u32x16::splat(simd, 0));
        for slot in 0..LANES {
            unmerged |= components
                .simd_eq(reference.components[slot])
                .select(zero, u32x16::splat(simd, 1 << slot));
        }
        PairMask::restricted(pairs & truncate(unmerged), query.lanes, reference.lanes)
    }

    /// Those of `slots` that `lane` is to be compared with: each pair once, and within the time window.
    #[inline(always)]
    fn restrict_slots(&self, lane: usize, other: usize, mut slots: LaneMask) -> LaneMask {
        let (query, reference) = (&self.queries.tiles[self.tile], &self.references.tiles[other]);
        if self.is_diagonal && self.tile == other {
            slots = slots & LaneMask::from_lane_count(lane);
        }
        if let Some(window) = self.search.time_window
            && let (Some(query_times), Some(reference_times)) =
                (&self.queries.indexed.times, &self.references.indexed.times)
        {
            let keys = window.find_key_range(query_times.keys[query.points[lane] as usize]);
            slots = slots.filter(|slot| {
                keys.contains(&reference_times.keys[reference.points[slot] as usize])
            });
        }
        slots & reference.lanes
    }

    #[inline(always)]
    fn create_survivor(&self, tile: usize, lane: usize, slot: usize) -> Survivor {
        Survivor { class: self.class as u8, tile: tile as u8, lane: lane as u8, slot: slot as u8 }
    }

    /// Queue the `pairs` of `lanes`. Their rows arrive in the cache while the next tiles are filtered.
    #[inline(always)]
    pub fn push_survivors(&mut self, other: usize, pairs: &PairMask, lanes: LaneMask) {
        let (query, reference) = (&self.queries.tiles[self.tile], &self.references.tiles[other]);
        for lane in (lanes & query.lanes).iter() {
            for slot in self.restrict_slots(lane, other, LaneMask(pairs.0[lane])).iter() {
                if query.components[lane] != reference.components[slot] {
                    self.references.prefetch_row(other, slot);
                    if !self.prefetched_lanes.contains(lane) {
                        self.prefetched_lanes |= LaneMask::from_lane(lane);
                        self.queries.prefetch_row(self.tile, lane);
                    }
                    self.survivors.push(self.create_survivor(other, lane, slot));
                }
            }
        }
    }

    /// Multiply all rows of two tiles, and record those of `pairs` that remain. Returns their number.
    pub fn compare_whole_tiles(&mut self, other: usize, pairs: &PairMask) -> usize {
        let previous_len = self.pairs.len();
        vectorized!(simd => self.multiply_tiles(simd, other, pairs));
        self.pairs.len() - previous_len
    }

    #[inline(always)]
    fn multiply_tiles<S: Simd>(&mut self, simd: S, other: usize, pairs: &PairMask) {
        let (query, reference) = (&self.queries.tiles[self.tile], &self.references.tiles[other]);
        if !std::mem::replace(&mut self.is_transposed, true) {
            self.transposed.load(&self.queries.indexed.quantized, &query.header.rows, usize::MAX);
        }
        let products = self.transposed.multiply(
            simd,
            &self.references.indexed.quantized,
            &reference.header.rows,
        );
        let pairs = find_possible_pairs(simd, query, reference, &products) & pairs.to_simd(simd);
        if pairs.simd_eq(0).all_true() {
            return;
        }
        let pairs = self.remove_merged_pairs(simd, other, pairs);
        for lane in pairs.find_paired_lanes(simd, LaneMask::ALL).iter() {
            for slot in self.restrict_slots(lane, other, LaneMask(pairs.0[lane])).iter() {
                self.push_pair(self.create_survivor(other, lane, slot), products[slot][lane]);
            }
        }
    }

    /// Multiply the rows of the survivors, visit the pairs that remain, and refresh their points.
    #[inline(never)]
    pub fn visit_survivors(&mut self) {
        vectorized!(simd => for index in 0..self.survivors.len() {
            let survivor = self.survivors[index];
            let query = self.queries.get_codes(self.tile, survivor.lane.into());
            let reference = self.references.get_codes(survivor.tile.into(), survivor.slot.into());
            let previous_len = self.pairs.len();
            self.push_pair(survivor, multiply_rows(simd, query, reference));
            self.false_counts[usize::from(survivor.class) % CLASS_COUNT] += 1 + previous_len - self.pairs.len();
        });
        self.survivors.clear();
        if !self.pairs.is_empty() {
            check_cancelled();
            self.visitor.visit(&self.pairs);
            self.pairs.clear();
            vectorized!(simd => {
                self.queries.refresh_tile(simd, self.tile);
                while let Some(other) = self.stale_tiles.pop() {
                    self.references.refresh_tile(simd, other.into());
                }
            });
        }
    }

    /// Record `survivor`, given the `product` of its rows' codes, unless it is beyond both thresholds.
    #[inline(always)]
    fn push_pair(&mut self, survivor: Survivor, product: f32) {
        let (lane, slot) = (usize::from(survivor.lane) % LANES, usize::from(survivor.slot) % LANES);
        let query = &mut self.queries.tiles[self.tile];
        let reference = &mut self.references.tiles[usize::from(survivor.tile)];
        let norm_sum = query.header.squared_norms[lane] + reference.header.squared_norms[slot];
        let square =
            norm_sum - product * (2.0 * query.header.scales[lane] * reference.header.scales[slot]);
        let (min_square, max_square) =
            (square - norm_sum * CANCELLATION_ERROR, square + norm_sum * CANCELLATION_ERROR);
        let error = query.header.error_bounds[lane] + reference.header.error_bounds[slot];
        let max_length = query.lengths[lane].max(reference.lengths[slot]) + error;
        if min_square > max_length * max_length.abs() {
            return;
        }
        let (mut lower, mut upper) = self.search.filter.compute_bounds(
            (min_square.max(0.0).sqrt() - error).into(),
            (max_square.sqrt() + error).into(),
        );
        let (query_point, reference_point) = (query.points[lane], reference.points[slot]);
        // The rows underestimate the distances of a zero row, which is at their origin.
        if query.zero_lanes.contains(lane) || reference.zero_lanes.contains(slot) {
            let is_same_row = self.search.is_self_join() && query_point == reference_point;
            lower = if is_same_row { 0.0 } else { ZERO_ROW_REDUCED_DISTANCE };
            upper = lower;
        }
        self.pairs.push(BoundedPair {
            query: query_point,
            reference: reference_point,
            lower,
            upper,
        });
        if reference.stale_lanes.is_empty() {
            self.stale_tiles.push(survivor.tile);
        }
        query.stale_lanes |= LaneMask::from_lane(lane);
        reference.stale_lanes |= LaneMask::from_lane(slot);
    }
}

/// The pairs that [`Refiner::push_pair`] may accept, given each slot's `products`.
#[inline(always)]
fn find_possible_pairs<S: Simd>(
    simd: S,
    query: &Tile,
    reference: &Tile,
    products: &[f32x16<S>; LANES],
) -> u16x16<S> {
    let squared_norms = f32x16::load_array_ref(simd, &query.header.squared_norms);
    let scales = f32x16::load_array_ref(simd, &query.header.scales) * 2.0;
    let error_bounds = f32x16::load_array_ref(simd, &query.header.error_bounds);
    let lengths = f32x16::load_array_ref(simd, &query.lengths);
    let (mut pairs, zero) = (u32x16::splat(simd, 0), u32x16::splat(simd, 0));
    for slot in 0..LANES {
        let norm_sums =
            (squared_norms + reference.header.squared_norms[slot]) * (1.0 - CANCELLATION_ERROR);
        let min_squares = norm_sums - products[slot] * (scales * reference.header.scales[slot]);
        let max_lengths = lengths.max(reference.lengths[slot])
            + error_bounds
            + reference.header.error_bounds[slot];
        pairs |= min_squares
            .simd_le(max_lengths * max_lengths.abs())
            .select(u32x16::splat(simd, 1 << slot), zero);
    }
    truncate(pairs)
}
