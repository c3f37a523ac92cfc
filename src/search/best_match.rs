//! The search for each query's best indexed point, by a criterion that grows with distance and
//! whose ties the caller breaks.

use super::candidates::Candidate;
use super::knn::find_below;
use super::{DistanceBounds, Search};
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, simd::vectorized};
use crate::util::mask::LANES;

/// Queries and references are given by sorted index, and distances are reduced.
pub trait MatchCriterion: Sync {
    /// The greatest distance of a useful match for `query`.
    fn get_initial_threshold(&self, query: usize) -> f64;
    /// The greatest distance of a match as good as `reference`, which is at most `max_distance`
    /// away. `None` if `reference` is not eligible.
    fn get_threshold(&self, query: usize, reference: usize, max_distance: f64) -> Option<f64>;
    /// Choose among `matches`: each eligible reference within the final threshold, and its distance.
    fn choose(&self, query: usize, matches: impl Iterator<Item = (usize, f64)>);
}

/// Let `criterion` choose a match for every query of `search`.
pub fn find_best_matches(
    search: &Search,
    criterion: &impl MatchCriterion,
    progress: ProgressShare,
) {
    search.for_each_tile_range(progress, std::iter::repeat(()), |traversal, tiles, ()| {
        let mut distances = DistanceBounds::default();
        let mut candidates: [Vec<Candidate>; LANES] = Default::default();
        vectorized!(simd => for tile in tiles {
            let (start, lanes) = (search.layout().start(tile), search.layout().lanes(tile));
            let mut thresholds = [-1.0; LANES];
            lanes.iter().for_each(|lane| thresholds[lane] = criterion.get_initial_threshold(start + lane));
            traversal.set_query_tile(tile);
            traversal.set_thresholds(&thresholds);
            traversal.start_with_query_tile(lanes);
            while let Some((other, near_lanes)) = traversal.next_nearest_tile(|_| lanes) {
                let found = traversal.bound_distances(near_lanes, other, traversal.get_slots(other), None, &mut distances);
                for slot in found.iter() {
                    let upper = &distances.upper[slot];
                    let lower = if search.is_exact() { upper } else { &distances.lower[slot] };
                    let reference = search.references.layout.start(other) + slot;
                    for lane in (near_lanes - find_below(simd, &thresholds, lower)).filter(|lane| lower[lane].is_finite()).iter() {
                        if let Some(threshold) = criterion.get_threshold(start + lane, reference, upper[lane]) {
                            thresholds[lane] = thresholds[lane].min(threshold);
                            let sorted_index = reference as u32;
                            buffer::push(&mut candidates[lane], Candidate { lower: lower[lane], upper: upper[lane], sorted_index });
                        }
                    }
                }
                if !found.is_empty() {
                    traversal.set_thresholds(&thresholds);
                }
            }
            for lane in lanes.iter() {
                choose_match(search, criterion, (start + lane, thresholds[lane]), &mut candidates[lane]);
            }
        });
    });
}

fn choose_match(
    search: &Search,
    criterion: &impl MatchCriterion,
    (query, threshold): (usize, f64),
    candidates: &mut Vec<Candidate>,
) {
    let matches =
        candidates.drain(..).filter(|candidate| candidate.lower <= threshold).map(|candidate| {
            let reference = candidate.sorted_index as usize;
            let (a, b) = search.get_rows(query, reference);
            let is_known = candidate.lower == candidate.upper;
            (
                reference,
                if is_known { candidate.lower } else { search.distance.compute_reduced(a, b) },
            )
        });
    criterion.choose(query, matches.filter(|&(_, reduced)| reduced <= threshold));
}
