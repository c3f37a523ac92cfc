//! A list for each tile, stored in parts that threads build separately.

use bytemuck::Zeroable;

use crate::runtime::{buffer, parallel};

/// The lists of consecutive tiles.
pub struct ListPart<T> {
    values: Vec<T>,
    /// The offset of each list in `values`, followed by their length.
    starts: Vec<usize>,
}

impl<T> Default for ListPart<T> {
    fn default() -> Self {
        Self { values: Vec::new(), starts: vec![0] }
    }
}

impl<T> ListPart<T> {
    pub fn push_list(&mut self, list: impl ExactSizeIterator<Item = T>) {
        buffer::reserve(&mut self.values, list.len());
        self.values.extend(list);
        buffer::push(&mut self.starts, self.values.len());
    }

    /// The same lists without spare capacity.
    pub fn shrink(self) -> Self {
        Self { values: buffer::collect_exact(self.values.into_iter()), ..self }
    }

    fn len(&self) -> usize {
        self.starts.len() - 1
    }
}

pub struct TileLists<T> {
    parts: Vec<ListPart<T>>,
    /// The number of tiles in each part but the last.
    part_len: usize,
}

impl<T: Sync> TileLists<T> {
    /// All `parts` have the same length, except that the last may be shorter.
    pub fn new(parts: Vec<ListPart<T>>) -> Self {
        Self { part_len: parts.first().map_or(1, ListPart::len), parts }
    }

    #[inline(always)]
    pub fn get(&self, tile: usize) -> &[T] {
        let (part, index) = (&self.parts[tile / self.part_len], tile % self.part_len);
        &part.values[part.starts[index]..part.starts[index + 1]]
    }

    /// New lists, in which `reverse(tile, value)` gives each value an earlier tile and a new value.
    pub fn transpose<U: Zeroable + Send + Sync>(
        &self,
        reverse: impl Fn(usize, &T) -> (usize, U) + Sync,
    ) -> TileLists<U> {
        let tile_count: usize = self.parts.iter().map(ListPart::len).sum();
        // Each part scans all later lists, so there are few parts.
        let part_len = tile_count.div_ceil(2 * parallel::get_thread_count() - 1).max(1);
        TileLists::new(parallel::map(parallel::ranges(tile_count, part_len), |tiles| {
            let list_entries = || {
                (tiles.start..tile_count)
                    .flat_map(|tile| self.get(tile).iter().map(move |value| (tile, value)))
                    .map(|(tile, value)| reverse(tile, value))
                    .filter(|(tile, _)| tiles.contains(tile))
            };
            // Shifted by one, the counts become cursors that end at the offsets of the next lists.
            let mut starts = buffer::zeroed(tiles.len() + 2);
            list_entries().for_each(|(tile, _)| starts[tile - tiles.start + 2] += 1);
            (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
            let mut values = buffer::zeroed(starts.pop().unwrap_or(0));
            list_entries().for_each(|(tile, value)| {
                let cursor = &mut starts[tile - tiles.start + 1];
                values[*cursor] = value;
                *cursor += 1;
            });
            ListPart { values, starts }
        }))
    }
}
