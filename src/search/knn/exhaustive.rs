//! Nearest neighbors on the exhaustive driver.
//!
//! Until a query has met its neighbors, its threshold lets most pairs through. So a large search starts
//! from estimated bounds, and is repeated without them for the few queries whose bound was too low.

use std::ops::Range;
use std::sync::Mutex;

use crate::runtime::buffer;
use crate::runtime::parallel::{self, lock};
use crate::runtime::progress::ProgressShare;
use crate::search::Search;
use crate::search::candidates::{Candidate, CandidateList};
use crate::search::exhaustive::{BoundedPair, PairScan, PairVisitor};
use crate::search::rank::NeighborRank;
use crate::search::thresholds::get_strict_threshold;
use crate::util::atomic_distance::AtomicDistance;
use crate::util::sampling::sample_indices;

/// With fewer queries or references, a pilot search costs more than it saves.
const MIN_PILOT_POINTS: usize = 2048;
/// At a small rank, every query's bound is a little above the largest of this many queries.
const PILOT_QUERY_COUNT: usize = 32;
const PILOT_MARGIN: f64 = 1.1;
/// From this rank on, each query's bound comes from one reference in [`REFERENCE_STRIDE`].
const MIN_SAMPLED_RANK: u64 = 96;
const REFERENCE_STRIDE: usize = 10;
const QUERIES_PER_TASK: usize = 256;

/// The candidates of consecutive queries.
pub struct CandidateLists<'a> {
    search: &'a Search<'a>,
    rank: NeighborRank<'a>,
    first_query: usize,
    is_triangle: bool,
    lists: Vec<Mutex<CandidateList>>,
    /// Only a point nearer than this can change a query's result.
    bounds: Vec<AtomicDistance>,
}

impl<'a> CandidateLists<'a> {
    /// Search for the neighbors of `queries`, which are some of `range`.
    pub fn find(
        search: &'a Search,
        rank: NeighborRank<'a>,
        range: Range<usize>,
        queries: &[u32],
        progress: ProgressShare,
    ) -> Self {
        let references = search.references.layout.list_points(|_| true);
        let mut result = Self::new(search, rank, range.clone());
        let estimates = result.estimate_bounds(queries, &references);
        result.is_triangle = search.is_self_join()
            && range.len() == references.len()
            && 2 * queries.len() > references.len();
        result.scan(queries, &references, |index| estimates[index], progress);

        let failed = queries.iter().zip(estimates).filter(|&(&query, estimate)| {
            estimate.is_finite() && result.get_bound(query as usize).load() >= estimate
        });
        let failed = buffer::collect_all(failed.map(|(&query, _)| query));
        if !failed.is_empty() {
            result.is_triangle = false;
            result.scan(&failed, &references, |_| f64::INFINITY, ProgressShare::UNREPORTED);
        }
        result
    }

    fn new(search: &'a Search, rank: NeighborRank<'a>, range: Range<usize>) -> Self {
        Self {
            search,
            rank,
            first_query: range.start,
            is_triangle: false,
            lists: buffer::collect_exact(range.clone().map(|_| Mutex::default())),
            bounds: buffer::zeroed(range.len()),
        }
    }

    /// For each of `queries`, a reduced distance that its neighbor at the rank is probably below.
    fn estimate_bounds(&self, queries: &[u32], references: &[u32]) -> Vec<f64> {
        let range = self.first_query..self.first_query + self.lists.len();
        let sample = |points: &[u32], len| {
            buffer::collect_exact(sample_indices(points.len(), len).map(|index| points[index]))
        };
        let find_bounds = |min_samples, queries: &[u32], references: &[u32]| {
            let pilot = Self::new(self.search, NeighborRank { min_samples, ..self.rank }, range);
            pilot.scan(queries, references, |_| f64::INFINITY, ProgressShare::UNREPORTED);
            buffer::from_fn(queries.len(), |index| {
                pilot.get_bound(queries[index] as usize).load().next_up()
            })
        };
        if self.rank.min_samples >= MIN_SAMPLED_RANK {
            // The number of sampled neighbors is rarely this many standard deviations above its mean.
            let mean = self.rank.min_samples as f64 / REFERENCE_STRIDE as f64;
            let references = sample(references, references.len() / REFERENCE_STRIDE);
            return find_bounds((mean + 2.5 * mean.sqrt() + 1.0) as u64, queries, &references);
        }
        let mut bound = f64::INFINITY;
        if queries.len().min(references.len()) >= MIN_PILOT_POINTS {
            let bounds =
                find_bounds(self.rank.min_samples, &sample(queries, PILOT_QUERY_COUNT), references);
            bound = (PILOT_MARGIN * bounds.into_iter().fold(0.0, f64::max)).next_up();
        }
        buffer::from_fn(queries.len(), |_| bound)
    }

    /// Search anew for each of `queries`, below `get_bound` of its index among them.
    fn scan(
        &self,
        queries: &[u32],
        references: &[u32],
        get_bound: impl Fn(usize) -> f64,
        progress: ProgressShare,
    ) {
        for (index, &query) in queries.iter().enumerate() {
            self.get_bound(query as usize).store(get_bound(index));
            *lock(&self.lists[query as usize - self.first_query]) = CandidateList::default();
            if self.is_triangle {
                self.offer(query, Candidate { lower: 0.0, upper: 0.0, sorted_index: query });
            }
        }
        if self.is_triangle {
            PairScan::triangle(self.search, references, progress).run(self);
        } else {
            PairScan::rectangle(self.search, queries, references, progress).run(self);
        }
        parallel::for_each(queries.chunks(QUERIES_PER_TASK), |queries| {
            for &query in queries {
                self.compact(
                    query as usize,
                    &mut lock(&self.lists[query as usize - self.first_query]),
                );
            }
        });
    }

    fn compact(&self, query: usize, list: &mut CandidateList) {
        let bound = self.get_bound(query);
        bound.lower_to(list.compact(self.search, query, self.rank, bound.load(), false));
        list.compact_sooner();
    }

    /// The candidates of `query`, and a reduced distance that no other point of positive weight is below.
    pub fn take(&self, query: usize) -> (CandidateList, f64) {
        let list = std::mem::take(&mut *lock(&self.lists[query - self.first_query]));
        (list, self.get_bound(query).load())
    }

    fn get_bound(&self, query: usize) -> &AtomicDistance {
        &self.bounds[query - self.first_query]
    }

    fn offer(&self, query: u32, mut candidate: Candidate) {
        let (query, reference) = (query as usize, candidate.sorted_index as usize);
        let bound = self.get_bound(query);
        if candidate.lower >= bound.load() || self.rank.get_weight(reference) == 0.0 {
            return;
        }
        candidate.refine_near_zero(self.search, query);
        let mut list = lock(&self.lists[query - self.first_query]);
        if list.push(candidate) {
            self.compact(query, &mut list);
        }
    }
}

impl PairVisitor for CandidateLists<'_> {
    fn get_threshold(&self, query: usize) -> f64 {
        get_strict_threshold(self.get_bound(query).load())
    }

    fn visit(&self, pairs: &[BoundedPair]) {
        for &BoundedPair { query, reference, lower, upper } in pairs {
            self.offer(query, Candidate { lower, upper, sorted_index: reference });
            if self.is_triangle {
                self.offer(reference, Candidate { lower, upper, sorted_index: query });
            }
        }
    }
}
