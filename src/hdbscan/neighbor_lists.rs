//! The candidates from the core-distance search, which decide most Borůvka edges without another.

use bytemuck::Zeroable;

use super::boruvka::Boruvka;
use super::reachability::compute_mutual_reachability;
use crate::index::layout::TileLayout;
use crate::runtime::buffer;
use crate::search::Search;
use crate::search::candidates::Candidate;
use crate::search::knn::NearestNeighbors;
use crate::util::mask::LANES;

/// Each point's nearest neighbors, by sorted index.
pub struct NeighborLists {
    capacity: usize,
    candidates: Vec<Candidate>,
    headers: Vec<ListHeader>,
}

#[derive(Clone, Copy, Zeroable)]
struct ListHeader {
    len: usize,
    /// No point outside the list is nearer than this reduced distance.
    radius: f64,
}

/// Fills the lists of consecutive tiles.
pub struct ListWriter<'a> {
    candidates: std::slice::ChunksMut<'a, Candidate>,
    headers: std::slice::IterMut<'a, ListHeader>,
}

impl NeighborLists {
    pub fn new(point_count: usize, capacity: usize) -> Self {
        let candidates = buffer::zeroed(point_count * capacity);
        Self { capacity, candidates, headers: buffer::zeroed(point_count) }
    }

    /// One writer for each task of `layout`.
    pub fn create_writers<'a>(
        &'a mut self,
        layout: &'a TileLayout,
    ) -> impl Iterator<Item = ListWriter<'a>> {
        let capacity = self.capacity;
        let parts =
            layout.split(&mut self.candidates, capacity).zip(layout.split(&mut self.headers, 1));
        parts.map(move |(candidates, headers)| ListWriter {
            candidates: candidates.chunks_mut(capacity),
            headers: headers.iter_mut(),
        })
    }

    /// The list of `point`, and a reduced distance that no point outside it is below.
    pub fn get(&self, point: usize) -> (&[Candidate], f64) {
        let ListHeader { len, radius } = self.headers[point];
        (&self.candidates[point * self.capacity..][..len], radius)
    }

    /// Record the lightest listed edge that leaves the component of `point`, if it beats that
    /// component's best, and raise the lower bound of `point` as far as the list proves.
    pub fn find_lightest_edge(&self, search: &Search, state: &Boruvka, point: usize) {
        if !state.is_undecided(point) {
            return;
        }
        let ((candidates, radius), component) = (self.get(point), state.components[point]);
        let lower_bound = state.points[point].lower_bound.load();
        let mut bound = state.get_best_weight(point);
        // The least weight that a rejected candidate may have.
        let mut min_weight = radius;
        for &candidate in candidates {
            let target = candidate.sorted_index as usize;
            if state.components[target] == component {
                continue;
            }
            let mut weight = candidate.lower.max(state.core_distances[target]).max(lower_bound);
            if weight < bound {
                weight = compute_mutual_reachability(
                    search,
                    state.core_distances,
                    point,
                    candidate,
                    bound,
                );
            }
            if weight < bound {
                bound = weight;
                state.record_edge(point, candidate.sorted_index, weight);
            }
            min_weight = min_weight.min(weight);
        }
        state.points[point].lower_bound.store(lower_bound.max(min_weight));
    }
}

impl ListWriter<'_> {
    /// Store the nearest candidates of the first `lane_count` lanes. If `is_exhaustive`, the search
    /// has left out no point nearer than its bounds.
    pub fn write_tile(
        &mut self,
        neighbors: &mut NearestNeighbors,
        lane_count: usize,
        is_exhaustive: bool,
    ) {
        for ((lane, out), header) in
            (0..lane_count.min(LANES)).zip(&mut self.candidates).zip(&mut self.headers)
        {
            let (candidates, mut radius) = neighbors.get_candidates(lane);
            candidates.sort_unstable_by_key(|candidate| candidate.lower.to_bits());
            let len =
                candidates.partition_point(|candidate| candidate.lower <= radius).min(out.len());
            out[..len].copy_from_slice(&candidates[..len]);
            if let Some(first_omitted) = candidates.get(len) {
                radius = radius.min(first_omitted.lower);
            }
            *header = ListHeader { len, radius: if is_exhaustive { radius } else { 0.0 } };
        }
    }
}
