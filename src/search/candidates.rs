//! The candidates for one query's k-th nearest neighbor, each with bounds on its distance.
//!
//! Only the few whose bounds overlap those of the k-th need the reference distance.

use super::Search;
use super::rank::NeighborRank;
use crate::data::weights::WeightTable;
use crate::runtime::buffer;

/// A list is compacted no sooner than at this length.
const MIN_COMPACTION_LEN: usize = 32;
/// More near-ties than this are decided at once, which keeps a list short.
const MAX_UNDECIDED: usize = 256;

#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct Candidate {
    /// Bounds on the reduced distance, which are equal once it is known.
    pub lower: f64,
    pub upper: f64,
    pub sorted_index: u32,
}

impl Candidate {
    /// The same candidate with its exact distance from the point at the sorted index `query`.
    pub fn resolve(self, search: &Search, query: usize) -> Self {
        if self.lower == self.upper {
            return self;
        }
        let (a, b) = search.get_rows(query, self.sorted_index as usize);
        let reduced = search.distance.compute_reduced(a, b);
        Self { lower: reduced, upper: reduced, ..self }
    }

    /// Tighten the bounds at a fraction of the exact distance's cost, unless both are above `threshold`.
    pub fn tighten(&mut self, search: &Search, query: usize, threshold: f64) {
        if self.lower < self.upper {
            let (a, b) = search.get_rows(query, self.sorted_index as usize);
            let (lower, upper) = search.distance.bound_reduced(a, b, threshold);
            (self.lower, self.upper) = (self.lower.max(lower), self.upper.min(upper));
        }
    }

    /// Tighten bounds that include 0. They could never lower a threshold below near-equal rows.
    pub fn refine_near_zero(&mut self, search: &Search, query: usize) {
        if self.lower == 0.0 && self.upper > 0.0 {
            self.tighten(search, query, self.upper);
            if self.lower == 0.0 {
                *self = self.resolve(search, query);
            }
        }
    }
}

#[derive(Default)]
pub struct CandidateList {
    pub candidates: Vec<Candidate>,
    compaction_len: usize,
}

impl CandidateList {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.candidates.clear();
        self.compaction_len = MIN_COMPACTION_LEN;
    }

    /// Returns whether the list is due for [`Self::compact`].
    #[inline(always)]
    pub fn push(&mut self, candidate: Candidate) -> bool {
        if self.candidates.len() == self.candidates.capacity() {
            buffer::reserve(&mut self.candidates, MIN_COMPACTION_LEN);
        }
        self.candidates.push(candidate);
        self.candidates.len() >= self.compaction_len
    }

    /// Drop the candidates that cannot matter, given an upper `bound` on the distance at `rank`.
    /// Returns a bound that is no larger. `query` is the query's sorted index. If `is_bound_tight`,
    /// no selection among the candidates would lower it.
    pub fn compact(
        &mut self,
        search: &Search,
        query: usize,
        rank: NeighborRank,
        mut bound: f64,
        is_bound_tight: bool,
    ) -> f64 {
        self.candidates.retain(|candidate| candidate.lower <= bound);
        if !is_bound_tight || self.candidates.len() > MAX_UNDECIDED {
            bound = bound.min(self.drop_beyond_rank(rank));
            let undecided = self
                .candidates
                .iter()
                .filter(|candidate| candidate.lower < candidate.upper && candidate.upper >= bound);
            if undecided.count() > MAX_UNDECIDED {
                self.find_exact_distance(search, query, rank);
                bound = bound.min(self.drop_beyond_rank(rank));
            }
        }
        self.compaction_len = MIN_COMPACTION_LEN.max(2 * self.candidates.len());
        bound
    }

    /// Make the next compaction due after few candidates, where each costs more than a compaction.
    pub fn compact_sooner(&mut self) {
        self.compaction_len = self.candidates.len() + self.candidates.len() / 3 + 2;
    }

    /// Returns the upper bound at `rank`.
    fn drop_beyond_rank(&mut self, rank: NeighborRank) -> f64 {
        let Some(index) = self.select_by_upper_bound(rank) else { return f64::INFINITY };
        let (bound, mut seen_count) = (self.candidates[index].upper, 0);
        self.candidates.retain(|candidate| {
            seen_count += 1;
            seen_count <= index + 1 || candidate.lower < bound
        });
        bound
    }

    /// The reduced distance at `rank`, or infinity if the candidates lack the weight.
    pub fn find_exact_distance(
        &mut self,
        search: &Search,
        query: usize,
        rank: NeighborRank,
    ) -> f64 {
        let (mut is_filtered, mut is_exact) = (false, false);
        loop {
            let Some(index) = self.select_by_upper_bound(rank) else { return f64::INFINITY };
            // The candidates before `index` lack the weight, so one of the others is within the answer.
            let upper = self.candidates[index].upper;
            let lower = self.candidates[index..]
                .iter()
                .fold(upper, |min, candidate| min.min(candidate.lower));
            // After the exact pass the two are equal, unless another thread is writing to the rows.
            if lower == upper || is_exact {
                return upper;
            }
            let is_undecided = |other: &&mut Candidate| {
                other.lower < other.upper && other.upper >= lower && other.lower <= upper
            };
            // A single undecided candidate is the answer, which the filter cannot supply.
            is_filtered |= self.candidates.iter_mut().filter(is_undecided).count() == 1;
            for candidate in self.candidates.iter_mut().filter(is_undecided) {
                if is_filtered {
                    let exact = candidate.resolve(search, query);
                    (candidate.lower, candidate.upper) =
                        (candidate.lower.max(exact.lower), candidate.upper.min(exact.upper));
                } else {
                    candidate.tighten(search, query, upper);
                }
            }
            (is_filtered, is_exact) = (true, is_filtered);
        }
    }

    /// Partition the candidates by upper bound around the one at `rank`, and return its index.
    fn select_by_upper_bound(&mut self, rank: NeighborRank) -> Option<usize> {
        // Non-negative doubles are ordered like their bits.
        let compare = |a: &Candidate, b: &Candidate| a.upper.to_bits().cmp(&b.upper.to_bits());
        WeightTable::new(rank.get_weight_values()).select_kth(
            &mut self.candidates,
            rank.min_samples,
            compare,
            |candidate| candidate.sorted_index,
        )
    }
}
