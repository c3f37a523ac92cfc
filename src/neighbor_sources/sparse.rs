//! An inverted index as a neighbor source.
//!
//! A query has two passes. The first accumulates overlaps along the posting lists of its columns,
//! and visits the rows whose overlap is positive. The second visits the other rows in order of norm,
//! until their lower bound exceeds the maximum distance. With times, both read only the time window.

use std::ops::Range;

use super::interface::{NeighborCollector, NeighborSource, Neighbour};
use crate::Result;
use crate::data::attributes::RowAttributes;
use crate::data::sparse::{SparsePoints, SparseRow};
use crate::index::inverted::{IndexedGroup, InvertedIndex};
use crate::metric::norm::{SAFE_SUM_RANGE, StaticNorm, with_norm};
use crate::metric::sparse::{SparseDistanceBounds, compute_overlap_term};
use crate::runtime::{buffer, simd::vectorized};

/// The second pass computes the distances to a whole group at once after it has compared this
/// fraction of the group pair by pair, which is many times slower per row.
const SCAN_DIVISOR: usize = 128;
const MIN_COMPARISONS_BEFORE_SCAN: usize = 16;

/// Searches an index on the calling thread.
pub struct SparseSource<'a> {
    index: &'a InvertedIndex,
    queries: &'a SparsePoints<'a>,
    attributes: RowAttributes<'a>,
    /// Whether the queries are the rows of the index.
    is_self_join: bool,
    /// One value for each row of the current group. All are zero between queries.
    overlaps: Vec<f64>,
    posting_ranges: Vec<Range<usize>>,
}

impl<'a> SparseSource<'a> {
    /// A source whose queries are new embedded rows.
    pub fn new(
        index: &'a InvertedIndex,
        queries: &'a SparsePoints,
        attributes: RowAttributes<'a>,
    ) -> Self {
        let (overlaps, posting_ranges) = Default::default();
        Self { index, queries, attributes, is_self_join: false, overlaps, posting_ranges }
    }

    /// A source whose queries are the rows of `index`.
    pub fn for_self_join(index: &'a InvertedIndex) -> Self {
        Self { is_self_join: true, ..Self::new(index, &index.rows, index.get_attributes()) }
    }

    /// `None` if the index has no row of the query's group.
    pub(super) fn prepare_query(&self, row: usize) -> Option<SparseQuery<'a>> {
        let index = self.index;
        let group = index.find_group(self.attributes.group(row))?;
        Some(SparseQuery {
            index,
            group,
            window: index.find_window(group, &self.attributes.get_scope(row)),
            bounds: SparseDistanceBounds::new(
                index.distance,
                self.queries.get_row(row),
                index.profile,
            ),
            own_row: self.is_self_join.then_some(row),
        })
    }

    pub(super) fn visit_overlapping(
        &mut self,
        query: &SparseQuery,
        collector: &mut dyn NeighborCollector,
    ) {
        let (index, group) = (self.index, query.group);
        if self.overlaps.len() < group.rows.len() {
            self.overlaps = buffer::zeroed(group.rows.len());
        }
        let (overlaps, norms) =
            (&mut self.overlaps[..group.rows.len()], &index.norms[group.rows.clone()]);
        self.posting_ranges.clear();
        for (column, value) in query.bounds.query.iter_entries() {
            let range = index.find_postings(group, column);
            let range = with_norm!(index.distance.norm, N => query.add_overlaps::<N>(value, range, overlaps));
            self.posting_ranges.push(range);
        }
        if let Some(row) = query.own_row {
            overlaps[row - group.rows.start] = 0.0;
            collector.push_neighbors(&[Neighbour { row: row as u32, distance: 0.0 }]);
        }
        let mut max_reduced = index.distance.bound_reduced(collector.get_max_distance());
        let mut visit_row = |row: usize| {
            let overlap = std::mem::take(&mut overlaps[row]);
            let (lower, upper) = query.bounds.bound_by_overlap(norms[row], overlap);
            if lower <= max_reduced && overlap > 0.0 {
                query.refine_candidate(group.rows.start + row, lower, upper, collector);
                max_reduced = index.distance.bound_reduced(collector.get_max_distance());
            }
        };
        if self.posting_ranges.iter().map(Range::len).sum::<usize>() < query.window.len() {
            for range in &self.posting_ranges {
                index.iter_postings(range.clone()).for_each(|(row, _)| visit_row(row));
            }
        } else {
            query.window.clone().for_each(visit_row);
        }
    }
}

impl NeighborSource for SparseSource<'_> {
    fn visit_neighbors(
        &mut self,
        row: usize,
        _upcoming: &mut dyn Iterator<Item = usize>,
        collector: &mut dyn NeighborCollector,
    ) -> Result<()> {
        if let Some(query) = self.prepare_query(row) {
            self.visit_overlapping(&query, collector);
            query.visit_non_overlapping(collector);
        }
        Ok(())
    }
}

/// One query row and the group that it is searched in.
pub(super) struct SparseQuery<'a> {
    index: &'a InvertedIndex,
    group: &'a IndexedGroup,
    /// The rows in the query's time window, relative to the group.
    window: Range<usize>,
    bounds: SparseDistanceBounds<'a>,
    /// The index row that is the query itself.
    own_row: Option<usize>,
}

impl SparseQuery<'_> {
    /// Add the contribution of one column, which has the query's `value` and the postings `range`.
    /// Returns the postings in the time window.
    fn add_overlaps<N: StaticNorm>(
        &self,
        value: f64,
        range: Range<usize>,
        overlaps: &mut [f64],
    ) -> Range<usize> {
        let dense_column = self.index.find_dense_column(self.group, &range);
        let range = self.index.restrict_postings(range, &self.window);
        if let Some(column) = dense_column {
            let (column, overlaps) =
                (&column[self.window.clone()], &mut overlaps[self.window.clone()]);
            vectorized!(_ => add_dense_overlaps::<N>(value, column, overlaps));
        } else {
            for (row, other) in self.index.iter_postings(range.clone()) {
                overlaps[row] += compute_overlap_term(N::NORM, value, other);
            }
        }
        range
    }

    /// Push `row` if it is a neighbor, given bounds on its reduced distance.
    #[inline(never)]
    fn refine_candidate(
        &self,
        row: usize,
        lower: f64,
        upper: f64,
        collector: &mut dyn NeighborCollector,
    ) {
        let (distance, max_distance) = (self.index.distance, collector.get_max_distance());
        let [lower, upper] =
            [lower.max(0.0), upper].map(|bound| distance.dense.reduced_to_distance(bound));
        if lower > max_distance || !collector.is_relevant(row, lower) {
            return;
        }
        let is_decided = lower == upper
            || (lower > 0.0 && upper <= max_distance && !collector.needs_exact_distances());
        let reference = self.index.rows.get_row(row);
        let distance = if is_decided {
            upper
        } else {
            distance.compute_distance(self.bounds.query, reference)
        };
        push_if_within(collector, row, distance);
    }

    pub(super) fn visit_non_overlapping(&self, collector: &mut dyn NeighborCollector) {
        if self.index.has_times() {
            return self.visit_window(collector);
        }
        let rows = &self.group.rows;
        let first_nonzero = rows.start + self.group.zero_row_count;
        self.visit_by_norm(rows.start..first_nonzero, usize::MAX, collector);
        let max_comparisons = if self.index.distance.is_zero_row(self.bounds.query) {
            usize::MAX
        } else {
            MIN_COMPARISONS_BEFORE_SCAN.max(rows.len() / SCAN_DIVISOR)
        };
        if let Some(row) = self.visit_by_norm(first_nonzero..rows.end, max_comparisons, collector) {
            self.visit_by_scan(row..rows.end, collector);
        }
    }

    /// The rows of a time window are not in order of norm, so each has its own bound.
    fn visit_window(&self, collector: &mut dyn NeighborCollector) {
        let (index, first_row) = (self.index, self.group.rows.start);
        let mut row = first_row + self.window.start;
        while row < first_row + self.window.end {
            let max_distance = collector.get_max_distance();
            let max_reduced = index.distance.bound_reduced(max_distance);
            let is_possible =
                |&norm: &f64| self.bounds.bound_by_overlap(norm, 0.0).0 <= max_reduced;
            if max_distance < 0.0 || !is_possible(&self.group.min_norm) {
                return;
            }
            let norms = &index.norms[row..first_row + self.window.end];
            let Some(offset) = norms.iter().position(is_possible) else { return };
            row += offset;
            let reference = index.rows.get_row(row);
            let min_distance = self.bounds.bound_without_overlap(reference, index.norms[row]);
            if min_distance <= max_distance && collector.is_relevant(row, min_distance) {
                self.compare_non_overlapping(row, reference, collector);
            }
            row = collector.find_next_relevant(row, 0.0).max(row + 1);
        }
    }

    /// Returns the next row to visit if `max_comparisons` did not suffice.
    fn visit_by_norm(
        &self,
        rows: Range<usize>,
        max_comparisons: usize,
        collector: &mut dyn NeighborCollector,
    ) -> Option<usize> {
        let (mut row, mut comparison_count) = (rows.start, 0);
        while row < rows.end {
            let reference = self.index.rows.get_row(row);
            let min_distance = self.bounds.bound_without_overlap(reference, self.index.norms[row]);
            if min_distance > collector.get_max_distance() {
                break;
            }
            let relevant_row = collector.find_next_relevant(row, min_distance);
            if relevant_row > row {
                row = relevant_row;
                continue;
            }
            if comparison_count == max_comparisons {
                return Some(row);
            }
            self.compare_non_overlapping(row, reference, collector);
            comparison_count += 1;
            row += 1;
        }
        None
    }

    /// Visit `rows` by their exact distances, computed for the whole group at once. This is for
    /// many distances within rounding of the maximum, which no bound can decide.
    fn visit_by_scan(&self, rows: Range<usize>, collector: &mut dyn NeighborCollector) {
        let reduced = with_norm!(self.index.distance.norm, N => self.compute_all_reduced::<N>());
        let (mut max_distance, mut max_reduced) = (f64::NAN, 0.0);
        let mut row = rows.start;
        while row < rows.end {
            if collector.get_max_distance() != max_distance {
                max_distance = collector.get_max_distance();
                let threshold = self.index.distance.dense.reduced_threshold(max_distance);
                max_reduced = threshold.max(*SAFE_SUM_RANGE.start());
            }
            let remaining = &reduced[row - self.group.rows.start..];
            let Some(offset) = remaining.iter().position(|&value| value <= max_reduced) else {
                break;
            };
            row += offset;
            let relevant_row = collector.find_next_relevant(row, 0.0);
            if relevant_row == row {
                self.compare_non_overlapping(row, self.index.rows.get_row(row), collector);
            }
            row = relevant_row.max(row + 1);
        }
    }

    fn compare_non_overlapping(
        &self,
        row: usize,
        reference: SparseRow,
        collector: &mut dyn NeighborCollector,
    ) {
        let (distance, query) = (self.index.distance, self.bounds.query);
        if self.own_row != Some(row) && distance.compute_overlap(query, reference) <= 0.0 {
            push_if_within(collector, row, distance.compute_distance(query, reference));
        }
    }

    /// The reference reduced distance to each row of the group, computed column by column.
    fn compute_all_reduced<N: StaticNorm>(&self) -> Vec<f64> {
        let index = self.index;
        let mut reduced = buffer::zeroed::<f64>(self.group.rows.len());
        let add_postings = |reduced: &mut [f64], range| {
            for (row, value) in index.iter_postings(range) {
                reduced[row] = N::NORM.fold(reduced[row], value);
            }
        };
        let mut remaining = index.get_group_postings(self.group);
        let mut shared = Vec::new();
        for (column, value) in self.bounds.query.iter_entries() {
            let range = index.find_postings(self.group, column);
            add_postings(&mut reduced, remaining.start..range.start);
            remaining.start = range.end;
            let postings = index.iter_postings(range);
            shared.extend(
                postings.map(|(row, other)| (row, N::NORM.fold(reduced[row], value - other))),
            );
            vectorized!(_ => for sum in &mut reduced {
                *sum = N::NORM.fold(*sum, value);
            });
            shared.drain(..).for_each(|(row, sum)| reduced[row] = sum);
        }
        add_postings(&mut reduced, remaining);
        reduced
    }
}

#[inline(always)]
fn add_dense_overlaps<N: StaticNorm>(value: f64, column: &[f64], overlaps: &mut [f64]) {
    for (overlap, &other) in overlaps.iter_mut().zip(column) {
        *overlap += compute_overlap_term(N::NORM, value, other);
    }
}

fn push_if_within(collector: &mut dyn NeighborCollector, row: usize, distance: f64) {
    if distance <= collector.get_max_distance() {
        collector.push_neighbors(&[Neighbour { row: row as u32, distance }]);
    }
}
