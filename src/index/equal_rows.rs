//! The sets of equal sparse rows, each of which an inverted index stores as one row.

use crate::NO_GROUP;
use crate::data::attributes::RowAttributes;
use crate::data::sparse::SparsePoints;
use crate::metric::sparse::SparseDistance;
use crate::runtime::{buffer, executor, parallel};
use crate::util::hash::hash_words;

/// The input rows that each index row represents.
pub struct EqualRowSets {
    input_rows: Vec<u32>,
    offsets: Vec<usize>,
}

impl EqualRowSets {
    /// Sort the input rows into index order, and find the runs of equal rows.
    pub fn new(
        points: &SparsePoints,
        distance: SparseDistance,
        attributes: RowAttributes,
        get_tag: impl Fn(usize) -> Option<u32> + Sync,
    ) -> Self {
        let get_key = |row| {
            let (group, tag) =
                get_tag(row).map_or((NO_GROUP, 0), |tag| (attributes.group(row), tag));
            (group, attributes.get_time_key(row), tag)
        };
        let mut keys = buffer::zeroed::<(u32, i64, u64, u64, u32)>(points.row_count());
        parallel::for_each_row_chunk(&mut keys, 1, |rows, keys| {
            for (row, key) in rows.zip(keys) {
                let (entries, (group, time, tag)) = (points.get_row(row), get_key(row));
                let words = entries
                    .iter_entries()
                    .flat_map(|(column, value)| [column as u64, value.to_bits()]);
                let hash = hash_words(words.chain([tag.into()]));
                *key = (group, time, distance.compute_norm(entries).to_bits(), hash, row as u32);
            }
        });
        keys.retain(|key| key.0 != NO_GROUP);
        parallel::sort_by_key(&mut keys, |&key| key);
        let input_rows = buffer::collect_exact(keys.into_iter().map(|key| key.4));
        // A hash collision can split a set in two, which costs only time.
        let are_equal = |&a: &u32, &b: &u32| {
            let (a, b) = (a as usize, b as usize);
            get_key(a) == get_key(b)
                && points.get_row(a) == points.get_row(b)
                && !distance.is_zero_row(points.get_row(a))
        };
        let mut offsets = vec![0];
        for set in input_rows.chunk_by(are_equal) {
            executor::check_cancelled();
            let end = offsets[offsets.len() - 1] + set.len();
            buffer::push(&mut offsets, end);
        }
        Self { input_rows, offsets }
    }

    /// For each index row, its input rows in ascending order.
    pub fn iter_sets(&self) -> impl ExactSizeIterator<Item = &[u32]> + Clone {
        self.offsets.array_windows().map(|&[start, end]| &self.input_rows[start..end])
    }

    /// The input rows of the index row `row`.
    pub fn get_set(&self, row: usize) -> &[u32] {
        &self.input_rows[self.offsets[row]..self.offsets[row + 1]]
    }

    /// For each index row, its first input row.
    pub fn iter_first_rows(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.iter_sets().map(|set| set[0] as usize)
    }

    /// [`Self::iter_first_rows`] as an array.
    pub fn collect_first_rows(&self) -> Vec<u32> {
        buffer::collect_exact(self.iter_sets().map(|set| set[0]))
    }

    /// Copy the value of each index row to its input rows. Rows outside the index get `default`.
    pub fn scatter_values<T: Copy>(&self, values: &[T], default: T, row_count: usize) -> Vec<T> {
        let mut scattered = buffer::collect_exact(std::iter::repeat_n(default, row_count));
        for (set, &value) in self.iter_sets().zip(values) {
            set.iter().for_each(|&row| scattered[row as usize] = value);
        }
        scattered
    }
}
