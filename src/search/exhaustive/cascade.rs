//! One thread's comparison of two blocks: the choice, for each pair of tiles, of its cheapest test.

use fearless_simd::prelude::*;

use super::byte_product::QueryWords;
use super::prefix_filter::PrefixFilter;
use super::prefix_length::PrefixLength;
use super::refiner::Refiner;
use super::schedule::{BlockSummary, MIXED_COMPONENTS};
use super::visitor::{PairVisitor, Role};
use crate::index::cost_model::CascadeCosts;
use crate::index::storage::prefixes::{COLUMNS_PER_WORD, PrefixPlan, PrefixTerms};
use crate::runtime::executor::check_cancelled;
use crate::runtime::simd::vectorized;
use crate::search::Search;
use crate::util::mask::{LANES, LaneMask, PairMask};

/// Two tiles with survivors in fewer lanes than this have too few to count.
const MIN_CROWDED_LANES: usize = 6;

/// The prefixes of the current query tile, as an operand of the filter.
#[derive(Default)]
struct QueryPrefixes {
    words: Vec<QueryWords>,
    terms: Vec<PrefixTerms>,
}

pub struct Cascade<'a> {
    refiner: Refiner<'a>,
    plan: &'a PrefixPlan,
    costs: CascadeCosts,
    length: PrefixLength,
}

impl<'a> Cascade<'a> {
    pub fn new(search: &'a Search, visitor: &'a dyn PairVisitor, is_triangle: bool) -> Self {
        Self {
            refiner: Refiner::new(search, visitor, is_triangle),
            plan: &search.index.config.storage.get_encoder().plan,
            costs: CascadeCosts::new(search.queries.embedded.columns()),
            length: PrefixLength::default(),
        }
    }

    pub fn compare_blocks(&mut self, queries: &BlockSummary, references: &BlockSummary) {
        let radius = queries.get_max_radius().max(references.get_max_radius());
        let component = queries.get_component(Role::Query);
        if (component != MIXED_COMPONENTS && component == references.get_component(Role::Reference))
            || !vectorized!(simd => queries.bounds.is_within(simd, &references.bounds, radius))
        {
            return;
        }
        self.refiner.load_blocks(
            queries.points,
            references.points,
            std::ptr::eq(queries, references),
        );
        let mut prefixes = QueryPrefixes::default();
        for tile in 0..self.refiner.queries.tiles.len() {
            check_cancelled();
            self.refiner.set_query_tile(tile);
            prefixes.words.clear();
            vectorized!(simd => self.compare_query_tile(simd, &mut prefixes));
            self.visit_survivors();
            let checkpoint = self.length.adapt(self.refiner.queries.checkpoint, self.plan);
            self.refiner.queries.set_checkpoint(checkpoint);
            self.refiner.references.set_checkpoint(checkpoint);
        }
        for (block, summary) in
            [(&self.refiner.references, references), (&self.refiner.queries, queries)]
        {
            let (max_radius, component) = block.summarize();
            summary.update(block.role, max_radius, component);
        }
    }

    #[inline(always)]
    fn compare_query_tile<S: Simd>(&mut self, simd: S, prefixes: &mut QueryPrefixes) {
        let Refiner { tile, is_diagonal, .. } = self.refiner;
        let end = if is_diagonal { tile + 1 } else { self.refiner.references.tiles.len() };
        let (group_count, checkpoint) = (end.div_ceil(LANES), self.refiner.queries.checkpoint);
        // Inside a tight cluster the prefixes reject too few pairs, so ever more tiles go without them.
        let (mut dense_run_len, mut unfiltered_count) = (0, 0);
        for step in 0..group_count {
            // On the diagonal, descending order starts with the nearest tiles. Elsewhere, ascending
            // order lets the processor prefetch.
            let group = if is_diagonal { group_count - 1 - step } else { step };
            let mut others =
                self.refiner.references.find_near_tiles(simd, group, &self.refiner.queries, tile)
                    & LaneMask::from_lane_count((end - group * LANES).min(LANES));
            if others.is_empty() {
                continue;
            }
            self.length.tile_pair_count += others.len();
            self.load_prefixes(simd, prefixes);
            let mut filter = self.create_filter(simd, prefixes, checkpoint);
            while let Some(lane) = if is_diagonal { others.pop_last() } else { others.pop() } {
                let other = group * LANES + lane;
                if unfiltered_count > 0 {
                    unfiltered_count -= 1;
                    self.compare_whole_tiles(other, PairMask([u16::MAX; LANES]));
                } else {
                    let references = &self.refiner.references;
                    let (words, terms) = references.get_prefixes(other);
                    let pairs = filter.filter(simd, words, terms, &references.tiles[other].limits);
                    let lanes = pairs.find_paired_lanes(simd, LaneMask::ALL);
                    let previous_run_len = std::mem::take(&mut dense_run_len);
                    if lanes.is_empty() {
                        continue;
                    } else if lanes.len() < MIN_CROWDED_LANES {
                        self.refiner.push_survivors(other, &pairs, lanes);
                    } else if let Some(pairs) = self.thin_out_survivors(prefixes, other, pairs) {
                        self.compare_whole_tiles(other, pairs);
                        (unfiltered_count, dense_run_len) =
                            (previous_run_len / 2, 2 * previous_run_len + 1);
                    }
                }
                if self.refiner.has_full_batch() {
                    self.visit_survivors();
                    filter = self.create_filter(simd, prefixes, checkpoint);
                }
            }
        }
    }

    /// Fill `prefixes`, unless they already hold the query tile.
    #[inline(always)]
    fn load_prefixes<S: Simd>(&self, simd: S, prefixes: &mut QueryPrefixes) {
        if prefixes.words.is_empty() {
            let (words, terms) = self.refiner.queries.get_prefixes(self.refiner.tile);
            for word in &words[..self.plan.word_count()] {
                prefixes.words.push(QueryWords::new(simd, word));
            }
            terms[..self.plan.checkpoint_count].clone_into(&mut prefixes.terms);
        }
    }

    #[inline(always)]
    fn create_filter<'p, S: Simd>(
        &self,
        simd: S,
        prefixes: &'p QueryPrefixes,
        checkpoint: usize,
    ) -> PrefixFilter<'p, S> {
        let words = &prefixes.words[..(checkpoint + 1) * self.plan.step / COLUMNS_PER_WORD];
        let limits = self.refiner.queries.compute_limits(simd, self.refiner.tile, checkpoint);
        PrefixFilter::new(simd, words, &prefixes.terms[..=checkpoint], &limits)
    }

    /// Queue the many survivors of two tiles, after the longest prefix if that pays. Returns them
    /// instead if multiplying the whole tiles is cheaper.
    #[inline(never)]
    fn thin_out_survivors(
        &mut self,
        prefixes: &QueryPrefixes,
        other: usize,
        mut pairs: PairMask,
    ) -> Option<PairMask> {
        let last_checkpoint = self.plan.checkpoint_count - 1;
        let full_cost = CascadeCosts::filter_tile(self.plan.column_count());
        let mut is_full_length = self.refiner.queries.checkpoint == last_checkpoint;
        vectorized!(simd => loop {
            pairs = self.refiner.remove_merged_pairs(simd, other, pairs.to_simd(simd));
            let cost = usize::from(pairs.to_simd(simd).count_ones().reduce_sum()) * self.costs.survivor;
            if !is_full_length && cost.min(self.costs.dense_tile) > 2 * full_cost {
                let references = &self.refiner.references;
                let (words, terms) = references.get_prefixes(other);
                let limits = references.compute_limits(simd, other, last_checkpoint);
                pairs = self.create_filter(simd, prefixes, last_checkpoint).filter(simd, words, terms, &limits);
                is_full_length = true;
                self.length.avoidable_cost += full_cost;
            } else if cost > self.costs.dense_tile {
                return Some(pairs);
            } else {
                self.refiner.push_survivors(other, &pairs, pairs.find_paired_lanes(simd, LaneMask::ALL));
                return None;
            }
        })
    }

    #[inline(never)]
    fn compare_whole_tiles(&mut self, other: usize, pairs: PairMask) {
        // A longer prefix would not remove the true pairs.
        let true_cost = self.refiner.compare_whole_tiles(other, &pairs) * self.costs.survivor;
        self.length.avoidable_cost += self.costs.dense_tile.saturating_sub(true_cost);
    }

    #[inline(never)]
    fn visit_survivors(&mut self) {
        self.length.avoidable_cost += self.refiner.visit_survivors() * self.costs.survivor;
    }
}
