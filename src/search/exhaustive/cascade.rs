//! One thread's comparison of two blocks: from boxes to prefixes to whole rows.

use fearless_simd::{f32x16, prelude::*, u16x16, u32x16};

use super::block::{Block, Tile};
use super::prefix_filter::filter_tiles;
use super::schedule::{BlockSummary, MIXED_COMPONENTS};
use super::visitor::{BoundedPair, PairVisitor, Role};
use crate::index::cost_model::CascadeCosts;
use crate::index::storage::quantized::{TransposedRows, multiply_rows};
use crate::metric::distance::ZERO_ROW_REDUCED_DISTANCE;
use crate::runtime::executor::check_cancelled;
use crate::runtime::{buffer, simd::vectorized};
use crate::search::Search;
use crate::util::mask::{LANES, LaneMask, PairMask, truncate};

/// `|a|² + |b|² - 2 a·b` errs by at most 24 roundings in `f32`, each 2^-24 of `|a|² + |b|²`.
const CANCELLATION_ERROR: f32 = 28.0 / (1 << 24) as f32;
/// Survivors are visited in batches of about this many, after which thresholds can shrink.
const BATCH_LEN: usize = 64;
/// Two tiles with survivors in fewer lanes than this have too few to count.
const MIN_CROWDED_LANES: usize = 6;
/// The processor prefetches the rest of a longer row by itself.
const MAX_PREFETCHED_LINES: usize = 16;
/// The prefix length is reconsidered after this many pairs of tiles.
const ADAPTATION_INTERVAL: usize = 128;
const MAX_COOLDOWN: usize = 16;

/// A lane of the current query tile, and a slot of a reference tile.
#[derive(Clone, Copy)]
struct Survivor {
    tile: u16,
    lane: u8,
    slot: u8,
}

impl Survivor {
    #[inline(always)]
    fn new(tile: usize, lane: usize, slot: usize) -> Self {
        Self { tile: tile as u16, lane: lane as u8, slot: slot as u8 }
    }
}

pub struct Cascade<'a> {
    search: &'a Search<'a>,
    visitor: &'a dyn PairVisitor,
    queries: Block<'a>,
    references: Block<'a>,
    costs: CascadeCosts,
    /// The rows of the current query tile, once a reference tile has needed them all.
    transposed: TransposedRows,
    is_transposed: bool,
    is_diagonal: bool,
    /// Since the last adaptation: the pairs of tiles, and the cost that a longer prefix could save.
    tile_pair_count: usize,
    avoidable_cost: usize,
    /// The number of adaptations before the prefix may shrink again.
    cooldown: usize,
    /// Pairs that have passed the prefixes, and those that have passed the whole rows too.
    survivors: Vec<Survivor>,
    pairs: Vec<BoundedPair>,
    stale_tiles: Vec<u16>,
}

impl<'a> Cascade<'a> {
    pub fn new(search: &'a Search, visitor: &'a dyn PairVisitor, is_triangle: bool) -> Self {
        Self {
            search,
            visitor,
            queries: Block::new(search, visitor, Role::Query, true),
            references: Block::new(search, visitor, Role::Reference, is_triangle),
            costs: CascadeCosts::new(search.queries.embedded.columns()),
            transposed: TransposedRows::default(),
            is_transposed: false,
            is_diagonal: false,
            tile_pair_count: 0,
            avoidable_cost: 0,
            cooldown: 0,
            survivors: Vec::new(),
            pairs: Vec::new(),
            stale_tiles: Vec::new(),
        }
    }

    pub fn compare_blocks(&mut self, queries: &BlockSummary, references: &BlockSummary) {
        let radius = queries.get_max_radius().max(references.get_max_radius());
        if are_merged(queries.get_component(Role::Query), references.get_component(Role::Reference))
            || !vectorized!(simd => queries.bounds.is_within(simd, &references.bounds, radius))
        {
            return;
        }
        self.is_diagonal = std::ptr::eq(queries, references);
        for (block, summary) in [(&mut self.queries, queries), (&mut self.references, references)] {
            vectorized!(simd => block.load(simd, summary.points));
        }
        for tile in 0..self.queries.tiles.len() {
            self.is_transposed = false;
            vectorized!(simd => self.compare_query_tile(simd, tile));
            self.visit_survivors(tile);
            self.adapt_prefix_length();
        }
        for (block, summary) in [(&self.references, references), (&self.queries, queries)] {
            let (max_radius, component) = block.summarize();
            summary.update(block.role, max_radius, component);
        }
    }

    #[inline(always)]
    fn compare_query_tile<S: Simd>(&mut self, simd: S, tile: usize) {
        let end = if self.is_diagonal { tile + 1 } else { self.references.tiles.len() };
        // On the diagonal, descending order starts with the nearest tiles. Elsewhere, ascending
        // order lets the processor prefetch.
        let (group_count, is_descending) = (end.div_ceil(LANES), self.is_diagonal);
        // Inside a tight cluster the prefixes reject too few pairs, so ever more tiles go without them.
        let (mut dense_run_len, mut unfiltered_count) = (0, 0);
        for step in 0..group_count {
            let group = if is_descending { group_count - 1 - step } else { step };
            let mut others = self.references.find_near_tiles(simd, group, &self.queries, tile)
                & LaneMask::from_lane_count((end - group * LANES).min(LANES));
            self.tile_pair_count += others.len();
            while let Some(lane) = if is_descending { others.pop_last() } else { others.pop() } {
                let other = group * LANES + lane;
                if unfiltered_count > 0 {
                    unfiltered_count -= 1;
                    self.compare_whole_tiles(tile, other, PairMask([u16::MAX; LANES]));
                } else {
                    let pairs = self.filter_prefixes(simd, tile, other);
                    let lanes = pairs.find_paired_lanes(simd, LaneMask::ALL);
                    if lanes.len() < MIN_CROWDED_LANES {
                        self.push_survivors(tile, other, &pairs, lanes);
                        dense_run_len = 0;
                    } else if let Some(pairs) = self.thin_out_survivors(tile, other, pairs) {
                        self.compare_whole_tiles(tile, other, pairs);
                        (unfiltered_count, dense_run_len) =
                            (dense_run_len / 2, 2 * dense_run_len + 1);
                    } else {
                        dense_run_len = 0;
                    }
                }
                if self.survivors.len() + self.pairs.len() >= BATCH_LEN {
                    self.visit_survivors(tile);
                }
            }
        }
    }

    /// The pairs that pass at the blocks' checkpoint.
    #[inline(always)]
    fn filter_prefixes<S: Simd>(&self, simd: S, tile: usize, other: usize) -> PairMask {
        let Self { queries, references, .. } = self;
        filter_tiles(
            simd,
            &queries.get_prefixes(tile, queries.checkpoint, &queries.tiles[tile].limits),
            &references.get_prefixes(other, queries.checkpoint, &references.tiles[other].limits),
        )
    }

    #[inline(always)]
    fn filter_at_checkpoint<S: Simd>(
        &self,
        simd: S,
        tile: usize,
        other: usize,
        checkpoint: usize,
    ) -> PairMask {
        let Self { queries, references, .. } = self;
        filter_tiles(
            simd,
            &queries.get_prefixes(
                tile,
                checkpoint,
                &queries.compute_limits(simd, tile, checkpoint),
            ),
            &references.get_prefixes(
                other,
                checkpoint,
                &references.compute_limits(simd, other, checkpoint),
            ),
        )
    }

    /// Those of `slots` that `lane` is to be compared with: each pair once, and within the time window.
    #[inline(always)]
    fn restrict_slots(
        &self,
        tile: usize,
        lane: usize,
        other: usize,
        mut slots: LaneMask,
    ) -> LaneMask {
        let (query, reference) = (&self.queries.tiles[tile], &self.references.tiles[other]);
        if self.is_diagonal && tile == other {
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

    /// Queue the `pairs` of `lanes`. Their rows arrive in the cache while the next tiles are filtered.
    #[inline(always)]
    fn push_survivors(&mut self, tile: usize, other: usize, pairs: &PairMask, lanes: LaneMask) {
        let (query, reference) = (&self.queries.tiles[tile], &self.references.tiles[other]);
        for lane in (lanes & query.lanes).iter() {
            for slot in self.restrict_slots(tile, lane, other, LaneMask(pairs.0[lane])).iter() {
                if query.components[lane] != reference.components[slot] {
                    let codes = self.references.get_codes(other, slot);
                    for line in codes.iter().step_by(2).take(MAX_PREFETCHED_LINES) {
                        buffer::prefetch_line(line);
                    }
                    self.survivors.push(Survivor::new(other, lane, slot));
                }
            }
        }
    }

    /// Queue the many survivors of two tiles, after a longer prefix if that pays. Returns them instead if
    /// multiplying the whole tiles is cheaper.
    #[inline(never)]
    fn thin_out_survivors(
        &mut self,
        tile: usize,
        other: usize,
        pairs: PairMask,
    ) -> Option<PairMask> {
        let last_checkpoint =
            self.search.index.config.storage.get_encoder().plan.checkpoint_count - 1;
        let (full_cost, mut is_full_length) =
            (self.get_filter_cost(last_checkpoint), self.queries.checkpoint == last_checkpoint);
        vectorized!(simd => { let mut pairs = pairs; loop {
            let (query, reference) = (&self.queries.tiles[tile], &self.references.tiles[other]);
            pairs = PairMask::restricted(pairs.to_simd(simd) & find_unmerged_pairs(simd, query, reference), query.lanes, reference.lanes);
            let cost = usize::from(pairs.to_simd(simd).count_ones().reduce_sum()) * self.costs.survivor;
            if !is_full_length && cost.min(self.costs.dense_tile) > 2 * full_cost {
                pairs = self.filter_at_checkpoint(simd, tile, other, last_checkpoint);
                (is_full_length, self.avoidable_cost) = (true, self.avoidable_cost + full_cost);
            } else if cost > self.costs.dense_tile {
                return Some(pairs);
            } else {
                self.push_survivors(tile, other, &pairs, pairs.find_paired_lanes(simd, LaneMask::ALL));
                return None;
            }
        }})
    }

    /// Multiply all rows of two tiles, and record those of `pairs` that remain.
    #[inline(never)]
    fn compare_whole_tiles(&mut self, tile: usize, other: usize, pairs: PairMask) {
        let previous_len = self.pairs.len();
        vectorized!(simd => self.multiply_tiles(simd, tile, other, &pairs));
        // A longer prefix would not remove the true pairs.
        let true_cost = (self.pairs.len() - previous_len) * self.costs.survivor;
        self.avoidable_cost += self.costs.dense_tile.saturating_sub(true_cost);
    }

    #[inline(always)]
    fn multiply_tiles<S: Simd>(&mut self, simd: S, tile: usize, other: usize, pairs: &PairMask) {
        let (query, reference) = (&self.queries.tiles[tile], &self.references.tiles[other]);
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
        let pairs = PairMask((pairs & find_unmerged_pairs(simd, query, reference)).to_array());
        for lane in (pairs.find_paired_lanes(simd, LaneMask::ALL) & query.lanes).iter() {
            for slot in self.restrict_slots(tile, lane, other, LaneMask(pairs.0[lane])).iter() {
                self.push_pair(tile, Survivor::new(other, lane, slot), products[slot][lane]);
            }
        }
    }

    /// Multiply the rows of the survivors, visit the pairs that remain, and refresh their points.
    fn visit_survivors(&mut self, tile: usize) {
        let previous_len = self.pairs.len();
        vectorized!(simd => for index in 0..self.survivors.len() {
            let survivor = self.survivors[index];
            let query = self.queries.get_codes(tile, survivor.lane.into());
            let reference = self.references.get_codes(survivor.tile.into(), survivor.slot.into());
            self.push_pair(tile, survivor, multiply_rows(simd, query, reference));
        });
        let false_count = self.survivors.len() - (self.pairs.len() - previous_len);
        self.avoidable_cost += false_count * self.costs.survivor;
        self.survivors.clear();
        if self.pairs.is_empty() {
            return;
        }
        check_cancelled();
        self.visitor.visit(&self.pairs);
        self.pairs.clear();
        vectorized!(simd => {
            self.queries.refresh_tile(simd, tile);
            while let Some(other) = self.stale_tiles.pop() {
                self.references.refresh_tile(simd, other.into());
            }
        });
    }

    /// Record `survivor`, given the `product` of its rows' codes, unless it is beyond both thresholds.
    #[inline(always)]
    fn push_pair(&mut self, tile: usize, survivor: Survivor, product: f32) {
        let (lane, slot) = (usize::from(survivor.lane) % LANES, usize::from(survivor.slot) % LANES);
        let query = &mut self.queries.tiles[tile];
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

    fn get_filter_cost(&self, checkpoint: usize) -> usize {
        let step = self.search.index.config.storage.get_encoder().plan.step;
        CascadeCosts::filter_tile((checkpoint + 1) * step)
    }

    /// False survivors fall about exponentially with the length of the prefix, so the total cost is
    /// least where theirs is about that of one more step.
    fn adapt_prefix_length(&mut self) {
        if self.tile_pair_count < ADAPTATION_INTERVAL {
            return;
        }
        let (checkpoint, plan) =
            (self.queries.checkpoint, &self.search.index.config.storage.get_encoder().plan);
        let step_cost = std::mem::take(&mut self.tile_pair_count) * plan.step * LANES * LANES;
        let ratio = std::mem::take(&mut self.avoidable_cost) as f32 / step_cost as f32;
        self.cooldown = self.cooldown.saturating_sub(1);
        let next = match ratio {
            ..0.5 if self.cooldown == 0 => checkpoint.saturating_sub(1),
            1.2.. => (checkpoint + 1).min(plan.checkpoint_count - 1),
            _ => checkpoint,
        };
        // Where survivors rise steeply, both neighbors of the best length would lead to each other.
        if next > checkpoint {
            self.cooldown = (ratio as usize).min(MAX_COOLDOWN / 2) * 2;
        }
        if next != checkpoint {
            vectorized!(simd => for block in [&mut self.queries, &mut self.references] {
                block.set_checkpoint(simd, next);
            });
        }
    }
}

#[inline(always)]
fn are_merged(component: u32, other: u32) -> bool {
    component == other && component != MIXED_COMPONENTS
}

/// The pairs whose points have different components.
#[inline(always)]
fn find_unmerged_pairs<S: Simd>(simd: S, query: &Tile, reference: &Tile) -> u16x16<S> {
    let components = u32x16::load_array_ref(simd, &query.components);
    let (mut pairs, zero) = (u32x16::splat(simd, 0), u32x16::splat(simd, 0));
    for slot in 0..LANES {
        pairs |= components
            .simd_eq(reference.components[slot])
            .select(zero, u32x16::splat(simd, 1 << slot));
    }
    truncate(pairs)
}

/// The pairs that [`Cascade::push_pair`] may accept, given each slot's `products`.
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
