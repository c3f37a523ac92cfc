//! An inverted index of sparse rows, with one set of posting lists for each group.
//!
//! Equal rows are stored once. Index rows are numbered in order of group, then norm, so the rows
//! that can be near a query without sharing a column with it are a prefix of its group. With times,
//! the order is group, time, norm, so a time window is a range of rows and of each posting list.

use std::ops::Range;

use super::equal_rows::EqualRowSets;
use crate::Result;
use crate::data::attributes::{NeighborScope, RowAttributes, SelectedRows};
use crate::data::sparse::SparsePoints;
use crate::metric::sparse::{SparseDistance, ValueProfile};
use crate::runtime::{buffer, executor, parallel};

/// The distinct rows of a data set, by row and by column.
pub struct InvertedIndex {
    pub distance: SparseDistance,
    pub rows: SparsePoints<'static>,
    pub norms: Vec<f64>,
    attributes: SelectedRows,
    /// Empty if the rows have no times.
    time_keys: Vec<i64>,
    pub profile: ValueProfile,
    /// In ascending order of id.
    pub groups: Vec<IndexedGroup>,
    /// The column of each posting list, ascending within a group.
    list_columns: Vec<usize>,
    list_offsets: Vec<usize>,
    /// Relative to the first row of the group.
    posting_rows: Vec<u32>,
    posting_values: Vec<f64>,
    /// For each long posting list, its first posting and its value in every row of the group.
    dense_columns: Vec<(usize, Vec<f64>)>,
}

/// The index rows and the posting lists of one group.
pub struct IndexedGroup {
    id: u32,
    pub rows: Range<usize>,
    /// Under cosine and without times, the group starts with this many zero rows.
    pub zero_row_count: usize,
    pub min_norm: f64,
    lists: Range<usize>,
}

impl InvertedIndex {
    /// Index embedded `points`. A row is omitted if it has no group or `get_tag` returns `None`.
    /// Equal rows are merged only if their groups, times and tags are equal too.
    pub fn build(
        points: SparsePoints,
        distance: SparseDistance,
        attributes: RowAttributes,
        get_tag: impl Fn(usize) -> Option<u32> + Sync,
    ) -> Result<(Self, EqualRowSets)> {
        let merged_rows = EqualRowSets::new(&points, distance, attributes, get_tag);
        let first_rows = merged_rows.collect_first_rows();
        let timed_rows = if attributes.times.is_some() { first_rows.as_slice() } else { &[] };
        let rows = points.copy_rows(merged_rows.iter_first_rows(), |_, _| Ok(()))?;
        drop(points);
        let mut index = Self {
            distance,
            norms: buffer::from_fn(rows.row_count(), |row| {
                distance.compute_norm(rows.get_row(row))
            }),
            attributes: attributes.select(&first_rows),
            time_keys: buffer::collect_exact(
                timed_rows.iter().map(|&row| attributes.get_time_key(row as usize)),
            ),
            profile: ValueProfile::EMPTY,
            groups: Vec::new(),
            list_columns: Vec::new(),
            list_offsets: vec![0],
            posting_rows: buffer::collect(rows.entry_count(), []),
            posting_values: buffer::collect(rows.entry_count(), []),
            dense_columns: Vec::new(),
            rows,
        };
        let mut start = 0;
        let get_group = |&row: &u32| attributes.group(row as usize);
        for rows in first_rows.chunk_by(|a, b| get_group(a) == get_group(b)) {
            index.add_group(get_group(&rows[0]), start..start + rows.len());
            start += rows.len();
        }
        Ok((index, merged_rows))
    }

    fn add_group(&mut self, id: u32, rows: Range<usize>) {
        let entry_count = rows.clone().map(|row| self.rows.get_row(row).values.len()).sum();
        let mut postings = buffer::collect(entry_count, []);
        let mut zero_row_count = 0;
        for row in rows.clone() {
            executor::check_cancelled();
            let (entries, local_row) = (self.rows.get_row(row), (row - rows.start) as u32);
            postings
                .extend(entries.iter_entries().map(|(column, value)| (column, local_row, value)));
            self.profile = self.profile.include_row(entries, self.norms[row]);
            zero_row_count += usize::from(self.distance.is_zero_row(entries));
        }
        parallel::sort_by_key(&mut postings, |posting| posting.0);
        let first_list = self.list_columns.len();
        for list in postings.chunk_by_mut(|a, b| a.0 == b.0) {
            executor::check_cancelled();
            // Ascending rows make the accumulation cache-friendly.
            parallel::sort_by_key(list, |posting| posting.1);
            if is_long_list(list.len(), rows.len()) {
                let mut values = buffer::zeroed(rows.len());
                list.iter().for_each(|&(_, row, value)| values[row as usize] = value);
                buffer::push(&mut self.dense_columns, (self.posting_rows.len(), values));
            }
            self.posting_rows.extend(list.iter().map(|posting| posting.1));
            self.posting_values.extend(list.iter().map(|posting| posting.2));
            buffer::push(&mut self.list_columns, list[0].0);
            buffer::push(&mut self.list_offsets, self.posting_rows.len());
        }
        let lists = first_list..self.list_columns.len();
        let min_norm = self.norms[rows.clone()].iter().copied().fold(f64::INFINITY, f64::min);
        buffer::push(&mut self.groups, IndexedGroup { id, rows, zero_row_count, min_norm, lists });
    }

    pub fn find_group(&self, id: u32) -> Option<&IndexedGroup> {
        let index = self.groups.binary_search_by_key(&id, |group| group.id).ok()?;
        Some(&self.groups[index])
    }

    /// The groups and times of the index rows.
    pub fn get_attributes(&self) -> RowAttributes<'_> {
        self.attributes.as_attributes()
    }

    pub fn has_times(&self) -> bool {
        !self.time_keys.is_empty()
    }

    /// The rows of `group` that are in the time window of `scope`, relative to the group.
    pub fn find_window(&self, group: &IndexedGroup, scope: &NeighborScope) -> Range<usize> {
        let Some(keys) = self.time_keys.get(group.rows.clone()) else { return 0..group.rows.len() };
        keys.partition_point(|key| key < scope.time_keys.start())
            ..keys.partition_point(|key| key <= scope.time_keys.end())
    }

    /// The part of the posting list `range` whose rows are in `window`.
    #[inline]
    pub fn restrict_postings(&self, range: Range<usize>, window: &Range<usize>) -> Range<usize> {
        if !self.has_times() {
            return range;
        }
        let rows = &self.posting_rows[range.clone()];
        let find_posting =
            |limit| range.start + rows.partition_point(|&row| (row as usize) < limit);
        find_posting(window.start)..find_posting(window.end)
    }

    /// Under cosine, the first zero row of the group `id` whose time key is `time_key`.
    pub fn find_zero_row(&self, id: u32, time_key: i64) -> Option<usize> {
        let group = self.find_group(id)?;
        let scope = NeighborScope { group: id, time_key, time_keys: time_key..=time_key };
        let row = group.rows.start + self.find_window(group, &scope).next()?;
        self.distance.is_zero_row(self.rows.get_row(row)).then_some(row)
    }

    /// The range of all postings of `group`, which are in column order.
    pub fn get_group_postings(&self, group: &IndexedGroup) -> Range<usize> {
        self.list_offsets[group.lists.start]..self.list_offsets[group.lists.end]
    }

    /// The range of the postings of `column`. An empty range is at its position in column order.
    #[inline]
    pub fn find_postings(&self, group: &IndexedGroup, column: usize) -> Range<usize> {
        let offsets = &self.list_offsets[group.lists.start..];
        match self.list_columns[group.lists.clone()].binary_search(&column) {
            Ok(list) => offsets[list]..offsets[list + 1],
            Err(list) => offsets[list]..offsets[list],
        }
    }

    /// The dense form of the posting list `range` of `group`, if it has one.
    #[inline]
    pub fn find_dense_column(&self, group: &IndexedGroup, range: &Range<usize>) -> Option<&[f64]> {
        is_long_list(range.len(), group.rows.len()).then(|| {
            let index = self.dense_columns.partition_point(|column| column.0 < range.start);
            self.dense_columns[index].1.as_slice()
        })
    }

    /// The row, relative to its group, and the value of each posting in `range`.
    #[inline(always)]
    pub fn iter_postings(&self, range: Range<usize>) -> impl Iterator<Item = (usize, f64)> {
        let rows = self.posting_rows[range.clone()].iter().map(|&row| row as usize);
        rows.zip(self.posting_values[range].iter().copied())
    }
}

/// Whether a vector loop over all rows is faster than a scatter. In text, the few columns that pass
/// account for most of the pairs that share a column.
fn is_long_list(posting_count: usize, row_count: usize) -> bool {
    posting_count >= (row_count / 4).max(32)
}
