//! The search for each query's best indexed point, by a criterion that grows with distance and
//! whose ties the caller breaks.

use std::sync::Mutex;

use super::candidates::Candidate;
use super::exhaustive::{BoundedPair, PairScan, PairVisitor};
use super::{DistanceBounds, Search};
use crate::index::bvh::Node;
use crate::index::config::SearchStrategy;
use crate::runtime::parallel::{self, lock};
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, simd::vectorized};
use crate::util::atomic_distance::AtomicDistance;
use crate::util::mask::{LANES, LaneMask, find_below};

/// More candidates than this are ties, which are decided at once to keep the memory linear.
const MAX_CANDIDATES: usize = 32;

/// Queries and references are given by sorted index, and distances are reduced.
pub trait MatchCriterion: Sync {
    type Key: Ord;

    /// The greatest distance of a useful match for `query`. If it is negative, `query` is skipped.
    fn get_initial_threshold(&self, query: usize) -> f64;
    /// The greatest distance of a match as good as `reference`, which is at most `max_distance`
    /// away. `None` if `reference` is not eligible.
    fn get_threshold(&self, query: usize, reference: usize, max_distance: f64) -> Option<f64>;
    /// The best match has the least key. For one pair, it does not fall as `reduced` grows.
    fn get_key(&self, query: usize, reference: usize, reduced: f64) -> Self::Key;
    /// Lanes that are equally far from all points of `node`, so that no threshold separates those.
    #[inline(always)]
    fn find_equidistant_lanes(&self, _query_tile: usize, _node: Node) -> LaneMask {
        LaneMask::NONE
    }
    /// A lower bound on the keys in `node`, for a query of [`Self::find_equidistant_lanes`].
    fn bound_key(&self, _query: usize, _node: Node) -> Option<Self::Key> {
        None
    }
    /// Receive the best match of a query that has one.
    fn accept(&self, query: usize, reference: usize, reduced: f64);
}

/// Pass the best match of every query of `search` to `criterion`.
pub fn find_best_matches(
    search: &Search,
    criterion: &impl MatchCriterion,
    progress: ProgressShare,
) {
    let matcher = Matcher { search, criterion };
    match search.strategy() {
        SearchStrategy::Pruned => matcher.traverse(progress),
        SearchStrategy::Exhaustive => matcher.scan(progress),
    }
}

struct Matcher<'a, C> {
    search: &'a Search<'a>,
    criterion: &'a C,
}

impl<C: MatchCriterion> Matcher<'_, C> {
    fn traverse(&self, progress: ProgressShare) {
        let search = self.search;
        search.for_each_tile_range(progress, std::iter::repeat(()), |traversal, tiles, ()| {
            let mut distances = DistanceBounds::default();
            let mut candidates: [Vec<Candidate>; LANES] = Default::default();
            vectorized!(simd => for tile in tiles {
                let (start, lanes) = (search.layout().start(tile), search.layout().lanes(tile));
                let mut thresholds = [-1.0; LANES];
                for lane in lanes.iter() {
                    thresholds[lane] = self.criterion.get_initial_threshold(start + lane);
                }
                let mut best_keys: [Option<C::Key>; LANES] = Default::default();
                traversal.set_query_tile(tile);
                traversal.set_thresholds(&thresholds);
                traversal.start_with_query_tile(lanes);
                while let Some((other, near_lanes)) = traversal.next_nearest_tile(
                    #[inline(always)]
                    |node| lanes - self.find_dominated_lanes(tile, node, &best_keys),
                ) {
                    let slots = traversal.get_slots(other);
                    let found = traversal.bound_distances(near_lanes, other, slots, &mut distances);
                    for slot in found.iter() {
                        let upper = &distances.upper[slot];
                        let lower = if search.is_exact() { upper } else { &distances.lower[slot] };
                        let sorted_index = (search.references.layout.start(other) + slot) as u32;
                        for lane in (near_lanes - find_below(simd, &thresholds, lower)).iter() {
                            let candidate = Candidate { lower: lower[lane], upper: upper[lane], sorted_index };
                            self.offer(start + lane, candidate, &mut thresholds[lane], &mut candidates[lane]);
                        }
                    }
                    if !found.is_empty() {
                        for lane in (near_lanes & self.criterion.find_equidistant_lanes(tile, Node::leaf(other))).iter() {
                            best_keys[lane] = self.keep_best(start + lane, thresholds[lane], &mut candidates[lane]);
                        }
                        traversal.set_thresholds(&thresholds);
                    }
                }
                for lane in lanes.iter() {
                    self.finish(start + lane, thresholds[lane], &mut candidates[lane]);
                }
            });
        });
    }

    /// Lanes whose entry of `best_keys` is less than every key in `node`.
    #[inline(always)]
    fn find_dominated_lanes(
        &self,
        query_tile: usize,
        node: Node,
        best_keys: &[Option<C::Key>; LANES],
    ) -> LaneMask {
        self.criterion.find_equidistant_lanes(query_tile, node).filter(|lane| {
            let query = self.search.layout().start(query_tile) + lane;
            best_keys[lane].is_some() && best_keys[lane] < self.criterion.bound_key(query, node)
        })
    }

    fn scan(&self, progress: ProgressShare) {
        let layout = self.search.layout();
        let initial =
            buffer::from_fn(layout.rows.len(), |query| self.criterion.get_initial_threshold(query));
        let queries = layout.list_points(|query| initial[query] >= 0.0);
        let scan = MatchScan {
            matcher: self,
            thresholds: buffer::from_fn(initial.len(), |query| {
                AtomicDistance::new(initial[query].max(0.0))
            }),
            candidates: buffer::collect_exact(initial.iter().map(|_| Mutex::default())),
        };
        let references = self.search.references.layout.list_points(|_| true);
        PairScan::rectangle(self.search, &queries, &references, progress).run(&scan);
        parallel::for_each(layout.tasks(), |tiles| {
            for query in layout.span(tiles) {
                self.finish(
                    query,
                    scan.thresholds[query].load(),
                    &mut lock(&scan.candidates[query]),
                );
            }
        });
    }

    /// Add `candidate`, which may be within `threshold`, and lower that as far as it proves.
    #[inline(always)]
    fn offer(
        &self,
        query: usize,
        candidate: Candidate,
        threshold: &mut f64,
        candidates: &mut Vec<Candidate>,
    ) {
        let reference = candidate.sorted_index as usize;
        if candidate.lower.is_finite()
            && let Some(new_threshold) =
                self.criterion.get_threshold(query, reference, candidate.upper)
        {
            *threshold = threshold.min(new_threshold);
            buffer::push(candidates, candidate);
            if candidates.len() > MAX_CANDIDATES {
                self.keep_best(query, *threshold, candidates);
            }
        }
    }

    fn finish(&self, query: usize, threshold: f64, candidates: &mut Vec<Candidate>) {
        if let Some(best) = self.take_best(query, threshold, candidates) {
            self.criterion.accept(query, best.sorted_index as usize, best.lower);
        }
    }

    /// Reduce `candidates` to the best within `threshold`, and return its key.
    fn keep_best(
        &self,
        query: usize,
        threshold: f64,
        candidates: &mut Vec<Candidate>,
    ) -> Option<C::Key> {
        let best = self.take_best(query, threshold, candidates)?;
        candidates.push(best);
        Some(self.criterion.get_key(query, best.sorted_index as usize, best.lower))
    }

    /// Empty `candidates`, and return the best within `threshold`, with its exact distance.
    fn take_best(
        &self,
        query: usize,
        threshold: f64,
        candidates: &mut Vec<Candidate>,
    ) -> Option<Candidate> {
        let get_key = |candidate: &Candidate, reduced| {
            self.criterion.get_key(query, candidate.sorted_index as usize, reduced)
        };
        // Keys grow with distance, so bounds rule out most candidates before their exact distance.
        for is_filtered in [false, true] {
            candidates.retain(|candidate| candidate.lower <= threshold);
            if candidates.len() < 2 || self.search.is_exact() {
                break;
            }
            let certain = candidates.iter().filter(|candidate| candidate.upper <= threshold);
            if let Some(max_key) =
                certain.map(|candidate| get_key(candidate, candidate.upper)).min()
            {
                candidates.retain(|candidate| get_key(candidate, candidate.lower) <= max_key);
            }
            if !is_filtered && candidates.len() > 1 {
                candidates
                    .iter_mut()
                    .for_each(|candidate| candidate.tighten(self.search, query, threshold));
            }
        }
        (candidates.drain(..).map(|candidate| candidate.resolve(self.search, query)))
            .filter(|candidate| candidate.lower <= threshold)
            .min_by_key(|best| get_key(best, best.lower))
    }
}

/// The state of all queries during an exhaustive search.
struct MatchScan<'a, C> {
    matcher: &'a Matcher<'a, C>,
    thresholds: Vec<AtomicDistance>,
    candidates: Vec<Mutex<Vec<Candidate>>>,
}

impl<C: MatchCriterion> PairVisitor for MatchScan<'_, C> {
    fn get_threshold(&self, query: usize) -> f64 {
        self.thresholds[query].load()
    }

    fn visit(&self, pairs: &[BoundedPair]) {
        for &BoundedPair { query, reference, lower, upper } in pairs {
            let (query, candidate) =
                (query as usize, Candidate { lower, upper, sorted_index: reference });
            let mut threshold = self.thresholds[query].load();
            if lower <= threshold {
                let mut candidates = lock(&self.candidates[query]);
                candidates.retain(|candidate| candidate.lower <= threshold);
                self.matcher.offer(query, candidate, &mut threshold, &mut candidates);
                self.thresholds[query].lower_to(threshold);
            }
        }
    }
}
