//! Nearest neighbors on the exhaustive driver.

use std::ops::Range;
use std::sync::Mutex;

use crate::runtime::buffer;
use crate::runtime::parallel::lock;
use crate::runtime::progress::ProgressShare;
use crate::search::Search;
use crate::search::candidates::{Candidate, CandidateList, NeighborRank};
use crate::search::exhaustive::{BoundedPair, PairScan, PairVisitor};
use crate::search::thresholds::get_strict_threshold;
use crate::util::atomic_distance::AtomicDistance;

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
        let is_triangle = search.is_self_join()
            && range.len() == references.len()
            && 2 * queries.len() > references.len();
        let result = Self {
            search,
            rank,
            first_query: range.start,
            is_triangle,
            lists: buffer::collect_exact(range.clone().map(|_| Mutex::default())),
            bounds: buffer::zeroed(range.len()),
        };
        for &query in queries {
            result.bounds[query as usize - range.start].store(f64::INFINITY);
            if is_triangle {
                result.offer(query, Candidate { lower: 0.0, upper: 0.0, sorted_index: query });
            }
        }
        if is_triangle {
            PairScan::triangle(search, &references, progress).run(&result);
        } else {
            PairScan::rectangle(search, queries, &references, progress).run(&result);
        }
        result
    }

    /// The candidates of `query`, and a reduced distance that no other point of positive weight is below.
    pub fn take(&self, query: usize) -> (CandidateList, f64) {
        let mut list = std::mem::take(&mut *lock(&self.lists[query - self.first_query]));
        let bound =
            list.compact(self.search, query, self.rank, self.get_bound(query).load(), false);
        (list, bound)
    }

    fn get_bound(&self, query: usize) -> &AtomicDistance {
        &self.bounds[query - self.first_query]
    }

    fn offer(&self, query: u32, mut candidate: Candidate) {
        let (query, reference) = (query as usize, candidate.sorted_index as usize);
        let bound = self.get_bound(query);
        if candidate.lower >= bound.load()
            || self.rank.weights.is_some_and(|weights| weights[reference] == 0.0)
        {
            return;
        }
        candidate.refine_near_zero(self.search, query);
        let mut list = lock(&self.lists[query - self.first_query]);
        if list.push(candidate) {
            bound.lower_to(list.compact(self.search, query, self.rank, bound.load(), false));
            list.compact_sooner();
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
