//! Merging equal rows, so that a set of them costs about as much as one row.
//!
//! An inexact filter cannot decide a distance that is close to the threshold, and between two sets
//! of equal rows it would send every pair to the reference distance.

use super::groups::GroupPartition;
use crate::data::attributes::RowAttributes;
use crate::data::elements::with_values;
use crate::data::times::Times;
use crate::metric::embedding::EmbeddedPoints;
use crate::runtime::{buffer, parallel};
use crate::util::exact_sum::ExactSum;
use crate::util::hash::hash_words;
use crate::util::radix_sort::{Bits, sort};
use crate::util::sampling::sample_indices;

/// Rows are merged if, on average, a row equals at least this many others.
const MIN_MEAN_EQUAL_ROWS: usize = 16;
/// Up to this `min_samples`, keeping that many copies is faster than introducing weights.
const MAX_COPIES: u64 = 16;

/// What an algorithm needs a merged set of equal rows to preserve.
#[derive(Clone, Copy)]
pub struct MergeRule<'a> {
    /// The weight of a set matters up to this value.
    pub min_samples: u64,
    /// Rows with different tags are never merged.
    pub get_tag: &'a (dyn Fn(usize) -> u32 + Sync),
    /// Whether the search visits every tied point, so that even an exact filter needs the merge.
    pub visits_ties: bool,
    /// Whether a row with `min_samples` equal rows in its time window has the same result as they do.
    pub spans_times: bool,
}

impl MergeRule<'_> {
    pub fn new(min_samples: u64) -> Self {
        Self { min_samples, get_tag: &|_| 0, visits_ties: false, spans_times: false }
    }
}

/// Which rows were left out of an index because an equal row represents them.
pub struct MergedRows {
    /// For each row, the row that represents it: itself, or an earlier equal row.
    pub representatives: Vec<u32>,
    /// The weight of each indexed row, which includes that of the rows left out.
    pub weights: Option<Vec<f64>>,
}

impl MergedRows {
    /// Merge the equal rows of `partition`, if a sample shows many.
    pub fn find(
        embedded: &EmbeddedPoints,
        attributes: RowAttributes,
        partition: &GroupPartition,
        rule: MergeRule,
    ) -> Option<Self> {
        let keys = RowKeys { embedded, attributes, rule, includes_time: true };
        let mut merged =
            keys.has_many_equal_rows(partition).then(|| Self::merge_sets(&keys, partition));
        let keys = RowKeys { includes_time: false, ..keys };
        if let Some(times) = attributes.times
            && rule.spans_times
            && keys.has_many_equal_rows(partition)
            && attributes.weights.unwrap_or_default().iter().all(|&weight| weight >= 0.0)
        {
            let merged = merged.get_or_insert_with(|| Self {
                representatives: buffer::from_fn(embedded.rows(), |row| row as u32),
                weights: None,
            });
            for members in keys.find_equal_sets(partition) {
                merged.merge_across_times(members, times, attributes.weights, rule.min_samples);
            }
        }
        merged
    }

    fn merge_sets(keys: &RowKeys, partition: &GroupPartition) -> Self {
        let RowKeys { embedded, attributes, rule, .. } = *keys;
        let keeps_copies = attributes.weights.is_none() && rule.min_samples <= MAX_COPIES;
        let get_weight = |row: usize| attributes.weights.map_or(1.0, |weights| weights[row]);
        let mut representatives = buffer::from_fn(embedded.rows(), |row| row as u32);
        let mut weights = (!keeps_copies).then(|| buffer::from_fn(embedded.rows(), get_weight));
        for members in keys.find_equal_sets(partition) {
            let mut kept_count = rule.min_samples as usize;
            if let Some(weights) = &mut weights {
                let sum: ExactSum = members.iter().map(|&row| weights[row as usize]).collect();
                let terms = sum.into_terms();
                kept_count = terms.len();
                if kept_count < members.len() {
                    members.iter().zip(terms).for_each(|(&row, term)| weights[row as usize] = term);
                }
            }
            for &row in members.iter().skip(kept_count) {
                representatives[row as usize] = members[0];
            }
        }
        Self { representatives, weights }
    }

    /// Split equal `members` into runs that fit one time window, and leave out the middle of each.
    /// Any other row's window holds the start or the end of a run, and so still has enough weight.
    fn merge_across_times(
        &mut self,
        mut members: Vec<u32>,
        times: Times,
        input_weights: Option<&[f64]>,
        min_samples: u64,
    ) {
        members.retain(|&row| !self.is_merged(row as usize));
        members.sort_unstable_by_key(|&row| times.get_key(row as usize));
        let weights = self.weights.as_deref().or(input_weights);
        let count_sufficient = |rows: &mut dyn Iterator<Item = &u32>| {
            let mut sum = ExactSum::default();
            let position = rows
                .map(|&row| weights.map_or(1.0, |weights| weights[row as usize]))
                .position(|weight| {
                    sum.add(weight);
                    sum.value() >= min_samples as f64
                });
            position.map(|position| position + 1)
        };
        let mut remaining = &members[..];
        while let Some(&first) = remaining.first() {
            let window = times.window.find_key_range(times.get_key(first as usize));
            let run;
            (run, remaining) = remaining.split_at(
                remaining.partition_point(|&row| window.contains(&times.get_key(row as usize))),
            );
            if let Some(start) = count_sufficient(&mut run.iter())
                && let Some(end_len) = count_sufficient(&mut run.iter().rev())
                && let Some(&representative) = run.iter().min()
            {
                for &row in run.get(start..run.len() - end_len).unwrap_or_default() {
                    self.representatives[row as usize] = representative;
                }
            }
        }
    }

    pub fn is_merged(&self, row: usize) -> bool {
        self.representatives[row] as usize != row
    }

    /// Give each row that was left out the value of its representative.
    pub fn copy_from_representatives<T: Copy>(&self, values: &mut [T]) {
        for (row, &representative) in self.representatives.iter().enumerate() {
            values[row] = values[representative as usize];
        }
    }
}

/// Hashes and compares everything that tells two rows apart.
struct RowKeys<'a> {
    embedded: &'a EmbeddedPoints<'a>,
    attributes: RowAttributes<'a>,
    rule: MergeRule<'a>,
    includes_time: bool,
}

impl RowKeys<'_> {
    fn get_attributes(&self, row: usize) -> [u64; 3] {
        // Under cosine, zero rows are at distance 1 from each other.
        let identity = if self.embedded.is_zero_row(row) { row as u64 + 1 } else { 0 };
        let tag = (self.rule.get_tag)(row);
        let time = if self.includes_time { self.attributes.get_time_key(row) } else { 0 };
        [u64::from(self.attributes.group(row)) << 32 | u64::from(tag), identity, time as u64]
    }

    /// A 32-bit hash, followed by the row.
    fn compute_key(&self, row: usize) -> u64 {
        let hash = with_values!(self.embedded.points.get_row(row), point => {
            let words = point.iter().map(|&value| Into::<f64>::into(value).to_bits());
            hash_words(words.chain(self.get_attributes(row)))
        });
        hash >> 32 << 32 | row as u64
    }

    fn are_equal(&self, a: usize, b: usize) -> bool {
        let points = &self.embedded.points;
        self.get_attributes(a) == self.get_attributes(b) && points.get_row(a) == points.get_row(b)
    }

    /// In a sample of `sqrt(n)` rows, the number of equal ordered pairs estimates the mean number
    /// of equal rows.
    fn has_many_equal_rows(&self, partition: &GroupPartition) -> bool {
        let sample = sample_indices(partition.len(), partition.len().isqrt());
        let mut hashes: Vec<u64> =
            sample.map(|index| self.compute_key(partition.row(index)) >> 32).collect();
        hashes.sort_unstable();
        let pair_counts = hashes.chunk_by(u64::eq).map(|run| run.len() * (run.len() - 1));
        pair_counts.sum::<usize>() >= MIN_MEAN_EQUAL_ROWS
    }

    /// Disjoint sets of equal rows, each in ascending order. A hash collision only loses a set.
    fn find_equal_sets(&self, partition: &GroupPartition) -> Vec<Vec<u32>> {
        let mut keys =
            buffer::from_fn(partition.len(), |index| self.compute_key(partition.row(index)));
        sort(&mut keys, &mut buffer::zeroed(partition.len()), Bits::HIGH_WORD);
        let runs = keys.chunk_by(|a, b| a >> 32 == b >> 32).filter(|run| run.len() > 2);
        parallel::map(runs, |run| {
            let rows = run.iter().map(|&key| key as u32);
            let first = run[0] as u32 as usize;
            let mut members =
                buffer::collect(run.len(), rows.filter(|&row| self.are_equal(first, row as usize)));
            members.sort_unstable();
            members
        })
    }
}
