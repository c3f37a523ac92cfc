//! The labels of non-cores and of new points, on the exhaustive driver.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::NO_LABEL;
use crate::Border;
use crate::runtime::buffer;
use crate::runtime::progress::ProgressShare;
use crate::search::Search;
use crate::search::best_match::{MatchCriterion, find_best_matches};
use crate::search::exhaustive::{BoundedPair, PairScan, PairVisitor, Role};

/// For each query that `is_requested`, the least label among the neighboring cores or, under
/// [`Border::Nearest`], among the nearest of them. Arrays are by sorted index.
pub fn find_border_labels(
    search: &Search,
    core_labels: &[u32],
    is_requested: &(dyn Fn(usize) -> bool + Sync),
    border: Border,
    progress: ProgressShare,
) -> Vec<u32> {
    let mut labels = buffer::from_fn(search.layout().rows.len(), |_| NO_LABEL);
    let labeler = Labeler {
        search,
        core_labels,
        is_requested,
        labels: AtomicU32::from_mut_slice(&mut labels),
    };
    if border == Border::Nearest {
        find_best_matches(search, &labeler, progress);
    } else {
        let queries = search.layout().list_points(is_requested);
        let cores = search.references.layout.list_points(|point| core_labels[point] != NO_LABEL);
        PairScan::rectangle(search, &queries, &cores, progress).run(&labeler);
    }
    labels
}

struct Labeler<'a> {
    search: &'a Search<'a>,
    core_labels: &'a [u32],
    is_requested: &'a (dyn Fn(usize) -> bool + Sync),
    labels: &'a [AtomicU32],
}

impl PairVisitor for Labeler<'_> {
    fn get_threshold(&self, _: usize) -> f64 {
        self.search.threshold
    }

    fn get_component(&self, point: usize, role: Role) -> u32 {
        if role == Role::Query { self.labels[point].load(Relaxed) } else { self.core_labels[point] }
    }

    fn visit(&self, pairs: &[BoundedPair]) {
        for pair in pairs {
            let (best, label) =
                (&self.labels[pair.query as usize], self.core_labels[pair.reference as usize]);
            if label < best.load(Relaxed) && pair.are_neighbors(self.search) {
                best.fetch_min(label, Relaxed);
            }
        }
    }
}

impl MatchCriterion for Labeler<'_> {
    type Key = (u64, u32);

    fn get_initial_threshold(&self, query: usize) -> f64 {
        if (self.is_requested)(query) { self.search.threshold } else { -1.0 }
    }

    fn get_threshold(&self, _: usize, reference: usize, max_distance: f64) -> Option<f64> {
        (self.core_labels[reference] != NO_LABEL)
            .then(|| self.search.distance.include_ties(max_distance))
    }

    fn get_key(&self, _: usize, reference: usize, reduced: f64) -> Self::Key {
        (self.search.distance.reduced_to_distance(reduced).to_bits(), self.core_labels[reference])
    }

    fn accept(&self, query: usize, reference: usize, _: f64) {
        self.labels[query].store(self.core_labels[reference], Relaxed);
    }
}
