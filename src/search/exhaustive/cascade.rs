//! One thread's comparison of two blocks: the choice, for each pair of tiles, of its cheapest test.

use fearless_simd::prelude::*;

use super::byte_product::QueryWords;
use super::prefix_filter::{PrefixDistances, PrefixFilter};
use super::prefix_length::{CLASS_COUNT, PrefixLength};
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
    /// As of the loading of the reference block.
    max_reference_radius: f32,
    lengths: [PrefixLength; CLASS_COUNT],
    /// What longer prefixes could have saved in the current class, apart from single survivors.
    avoidable_cost: usize,
}

impl<'a> Cascade<'a> {
    pub fn new(search: &'a Search, visitor: &'a dyn PairVisitor, is_triangle: bool) -> Self {
        let plan = &search.index.config.storage.get_encoder().plan;
        Self {
            refiner: Refiner::new(search, visitor, is_triangle),
            plan,
            costs: CascadeCosts::new(search.queries.embedded.columns()),
            lengths: [PrefixLength::new(plan); CLASS_COUNT],
            avoidable_cost: 0,
            max_reference_radius: 0.0,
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
        self.max_reference_radius = self.refiner.references.summarize().0;
        let mut prefixes = QueryPrefixes::default();
        for tile in 0..self.refiner.queries.tiles.len() {
            check_cancelled();
            self.refiner.set_query_tile(tile);
            prefixes.words.clear();
            vectorized!(simd => self.compare_query_tile(simd, &mut prefixes));
            self.refiner.visit_survivors();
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
        let classes =
            self.refiner.references.classify_tiles(simd, &self.refiner.queries, tile, end);
        // The nearest tiles come first, so that thresholds shrink early.
        for class in (0..CLASS_COUNT).rev() {
            if classes[class] != 0 {
                self.refiner.class = class;
                self.load_prefixes(simd, prefixes);
                self.compare_class(simd, prefixes, classes[class]);
                let false_cost =
                    std::mem::take(&mut self.refiner.false_counts[class]) * self.costs.survivor;
                let cost = std::mem::take(&mut self.avoidable_cost) + false_cost;
                self.lengths[class].record(classes[class].count_ones() as usize, cost, self.plan);
            }
        }
    }

    /// Compare the query tile with the tiles of the current class, whose bits `others` has.
    #[inline(always)]
    fn compare_class<S: Simd>(&mut self, simd: S, prefixes: &QueryPrefixes, mut others: u64) {
        let checkpoint = self.lengths[self.refiner.class].checkpoint;
        let mut filter = self.create_filter(simd, prefixes, checkpoint);
        // Inside a tight cluster the prefixes reject too few pairs, so ever more tiles go without them.
        let (mut dense_run_len, mut unfiltered_count) = (0, 0);
        let mut distances = PrefixDistances::new(simd);
        while others != 0 {
            // On the diagonal, the last tiles are the nearest.
            let other =
                if self.refiner.is_diagonal { others.ilog2() } else { others.trailing_zeros() }
                    as usize;
            others ^= 1 << other;
            if unfiltered_count > 0 {
                unfiltered_count -= 1;
                self.compare_whole_tiles(other, PairMask([u16::MAX; LANES]));
            } else {
                let previous_run_len = std::mem::take(&mut dense_run_len);
                let Some(pairs) =
                    self.apply_filter(simd, &filter, other, checkpoint, &mut distances)
                else {
                    continue;
                };
                let lanes = pairs.find_paired_lanes(simd, LaneMask::ALL);
                if lanes.len() < MIN_CROWDED_LANES {
                    self.refiner.push_survivors(other, &pairs, lanes);
                } else if let Some(pairs) = self.thin_out_survivors(prefixes, other, pairs) {
                    self.compare_whole_tiles(other, pairs);
                    (unfiltered_count, dense_run_len) =
                        (previous_run_len / 2, 2 * previous_run_len + 1);
                }
            }
            if self.refiner.has_full_batch() {
                self.refiner.visit_survivors();
                filter = self.create_filter(simd, prefixes, checkpoint);
            }
        }
    }

    /// The pairs with the tile `other` that pass `filter`, or `None` if it is quick to see that none does.
    #[inline(always)]
    fn apply_filter<S: Simd>(
        &self,
        simd: S,
        filter: &PrefixFilter<S>,
        other: usize,
        checkpoint: usize,
        distances: &mut PrefixDistances<S>,
    ) -> Option<PairMask> {
        let Refiner { queries, references, tile, .. } = &self.refiner;
        let (words, terms) = references.get_prefixes(other);
        if !filter.measure(simd, words, terms, distances) {
            return None;
        }
        let query_limits = queries.compute_limits(simd, *tile, checkpoint, 0.0);
        Some(distances.find_within(
            simd,
            &query_limits,
            &references.compute_limits(simd, other, checkpoint, 0.0),
        ))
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
        let limits = self.refiner.queries.compute_limits(
            simd,
            self.refiner.tile,
            checkpoint,
            self.max_reference_radius,
        );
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
        let mut is_full_length = self.lengths[self.refiner.class].checkpoint == last_checkpoint;
        vectorized!(simd => loop {
            pairs = self.refiner.remove_merged_pairs(simd, other, pairs.to_simd(simd));
            let cost = usize::from(pairs.to_simd(simd).count_ones().reduce_sum()) * self.costs.survivor;
            if !is_full_length && cost.min(self.costs.dense_tile) > 2 * full_cost {
                (is_full_length, self.avoidable_cost) = (true, self.avoidable_cost + full_cost);
                let filter = self.create_filter(simd, prefixes, last_checkpoint);
                let mut distances = PrefixDistances::new(simd);
                pairs = self.apply_filter(simd, &filter, other, last_checkpoint, &mut distances)?;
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
        self.avoidable_cost += self.costs.dense_tile.saturating_sub(true_cost);
    }
}
