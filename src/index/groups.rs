//! The included rows, sorted by group.

use std::ops::Range;

use crate::NO_GROUP;
use crate::runtime::{buffer, parallel};
use crate::util::radix_sort::{Bits, sort};

/// The sorted indices of one group's rows.
pub struct GroupRange {
    pub group: u32,
    pub range: Range<usize>,
}

/// A permutation of the rows in which each group is contiguous, in ascending order of group id.
pub struct GroupPartition {
    /// The row at each sorted index, or `None` for the identity permutation.
    rows: Option<Vec<u32>>,
    pub list: Vec<GroupRange>,
}

impl GroupPartition {
    /// All of the rows, as group 0.
    pub fn whole(row_count: usize) -> Self {
        let only_group = (row_count > 0).then_some(GroupRange { group: 0, range: 0..row_count });
        Self { rows: None, list: only_group.into_iter().collect() }
    }

    /// The rows sorted by `get_group`, without those of [`NO_GROUP`].
    pub fn by_group(row_count: usize, get_group: impl Fn(usize) -> u32 + Sync) -> Self {
        let extract_group = |key: u64| (key >> 32) as u32;
        let mut keys =
            buffer::from_fn(row_count, |row| u64::from(get_group(row)) << 32 | row as u64);
        // Excluded rows are removed first, so that input sorted by group needs no sort.
        if keys.iter().any(|&key| extract_group(key) == NO_GROUP) {
            keys.retain(|&key| extract_group(key) != NO_GROUP);
        }
        if !keys.is_sorted() {
            let mut scratch = buffer::zeroed(keys.len());
            sort(&mut keys, &mut scratch, Bits::HIGH_WORD);
        }
        let is_last_of_group = |index: usize| {
            keys.get(index + 1)
                .is_none_or(|&next_key| extract_group(next_key) != extract_group(keys[index]))
        };
        let last_indices =
            parallel::map(parallel::ranges(keys.len(), parallel::get_chunk_len()), |range| {
                range.filter(|&index| is_last_of_group(index)).collect::<Vec<_>>()
            });
        let mut start = 0;
        let list = last_indices.iter().flatten().map(|&last| {
            let range = std::mem::replace(&mut start, last + 1)..last + 1;
            GroupRange { group: extract_group(keys[last]), range }
        });
        let list = buffer::collect(last_indices.iter().map(Vec::len).sum(), list);
        Self { rows: Some(buffer::from_fn(keys.len(), |index| keys[index] as u32)), list }
    }

    /// The number of included rows.
    pub fn len(&self) -> usize {
        self.list.last().map_or(0, |last| last.range.end)
    }

    pub fn is_in_input_order(&self) -> bool {
        self.rows.is_none()
    }

    #[inline(always)]
    pub fn row(&self, sorted_index: usize) -> usize {
        self.rows.as_ref().map_or(sorted_index, |rows| rows[sorted_index] as usize)
    }

    /// Split `values`, which has one entry per sorted index, by group.
    pub fn split<'a, T>(&self, values: &'a mut [T]) -> impl Iterator<Item = &'a mut [T]> {
        parallel::split_by_lengths(values, self.list.iter().map(|group| group.range.len()))
    }
}
