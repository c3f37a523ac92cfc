//! An index as a neighbor source for the algorithms that take one row at a time.

use crate::Result;
use crate::neighbor_sources::interface::{Neighbour, Neighbourhoods};
use crate::runtime::buffer;
use crate::search::{Search, TileComparison, Traversal};
use crate::util::mask::{LANES, LaneMask};

/// Lists the neighbors of one row of a self-join at a time.
pub struct IndexNeighborSource<'a> {
    traversal: Traversal<'a>,
    /// Each row's sorted index plus one, or 0 if it is not indexed.
    sorted_indices: Vec<u32>,
    needs_distances: bool,
}

impl<'a> IndexNeighborSource<'a> {
    pub fn new(search: &'a Search, needs_distances: bool) -> Self {
        let mut sorted_indices = buffer::zeroed(search.references.embedded.rows());
        for (successor, &row) in (1..).zip(&search.layout().rows) {
            sorted_indices[row as usize] = successor;
        }
        Self { traversal: Traversal::new(search), sorted_indices, needs_distances }
    }

    /// Append the neighbors of `row`, including itself, to `out`.
    pub fn list_neighbors(&mut self, row: usize, out: &mut Vec<Neighbour>) {
        let Some(query) = (self.sorted_indices[row] as usize).checked_sub(1) else { return };
        let (traversal, mut masks) = (&mut self.traversal, TileComparison::default());
        let (search, layout) = (traversal.search(), traversal.search().layout());
        let tile = layout.find_tile(query);
        let lane = query - layout.start(tile);
        traversal.set_query_tile(tile);
        traversal.start_with_query_tile(LaneMask::from_lane(lane));
        while let Some((other, lanes)) = traversal.next_tile(|_| LaneMask::ALL) {
            traversal.compare_exactly(lanes, other, traversal.get_slots(other), &mut masks);
            buffer::reserve(out, LANES);
            out.extend(LaneMask(masks.certain.0[lane]).iter().map(|slot| {
                let (a, b) = search.get_rows(query, layout.start(other) + slot);
                let reduced =
                    if self.needs_distances { search.distance.compute_reduced(a, b) } else { 0.0 };
                Neighbour {
                    row: b.1 as u32,
                    distance: search.distance.reduced_to_distance(reduced),
                }
            }));
        }
    }
}

impl Neighbourhoods for IndexNeighborSource<'_> {
    fn neighbours(
        &mut self,
        row: usize,
        _: &mut dyn Iterator<Item = usize>,
        out: &mut Vec<Neighbour>,
    ) -> Result<()> {
        self.list_neighbors(row, out);
        Ok(())
    }
}
