//! The mutual reachability of two indexed points, refined only as far as a comparison needs.

use crate::search::Search;
use crate::search::candidates::Candidate;

/// The weight of the edge from `point` to `candidate`, or any value from `bound` up if it is
/// not below `bound`. `search` is a self-join, and all distances are reduced.
pub fn compute_mutual_reachability(
    search: &Search,
    core_distances: &[f64],
    point: usize,
    candidate: Candidate,
    bound: f64,
) -> f64 {
    let target = candidate.sorted_index as usize;
    let core_distance = core_distances[point].max(core_distances[target]);
    let (mut lower, mut upper) = (candidate.lower, candidate.upper);
    let is_decided =
        |lower: f64, upper: f64| lower == upper || upper <= core_distance || lower >= bound;
    let (a, b) = search.get_rows(point, target);
    if !is_decided(lower, upper) {
        (lower, upper) = search.distance.bound_reduced(a, b, bound);
    }
    if !is_decided(lower, upper) {
        lower = search.distance.compute_reduced(a, b);
    }
    lower.max(core_distance)
}
