//! The selection of disjoint clusters from the condensed tree.

use super::condensed_tree::{Cluster, CondensedTree, NO_CLUSTER};
use super::{HdbscanParams, SelectionMethod};
use crate::runtime::buffer;
use crate::runtime::executor::check_cancelled_periodically;
use crate::util::exact_sum::ExactSum;

/// The selected clusters, none of which is an ancestor of another.
pub struct Selection {
    /// For each cluster, the selected one among itself and its ancestors, or [`NO_CLUSTER`].
    pub selected_ancestors: Vec<u32>,
    epsilon: f64,
}

impl Selection {
    pub fn new(tree: &CondensedTree, params: &HdbscanParams) -> Self {
        let is_eligible = |cluster: &Cluster| params.allow_single_cluster || !cluster.is_root();
        let mut is_kept = match params.selection_method {
            SelectionMethod::ExcessOfMass => compare_stabilities(tree, |cluster| {
                is_eligible(cluster) && cluster.size <= params.max_cluster_size
            }),
            SelectionMethod::Leaf => buffer::collect_exact(
                tree.clusters.iter().map(|cluster| is_eligible(cluster) && cluster.is_leaf()),
            ),
        };
        let mut selected_ancestors = find_highest_kept_ancestors(tree, &is_kept);

        let epsilon = params.selection_epsilon;
        if epsilon > 0.0 {
            let mut has_replaced_descendant = buffer::zeroed::<bool>(tree.clusters.len());
            for (index, cluster) in tree.clusters.iter().enumerate().skip(1).rev() {
                check_cancelled_periodically(index);
                let is_selected = selected_ancestors[index] as usize == index;
                let is_replaced = (is_selected && cluster.birth_level < epsilon)
                    || (has_replaced_descendant[index] && cluster.birth_level <= epsilon);
                let parent = cluster.parent as usize;
                if is_replaced && !cluster.is_root() && is_eligible(&tree.clusters[parent]) {
                    (has_replaced_descendant[parent], is_kept[parent]) = (true, true);
                }
            }
            selected_ancestors = find_highest_kept_ancestors(tree, &is_kept);
        }
        Self { selected_ancestors, epsilon }
    }

    /// A selected `cluster` labels the rows of its subtree whose exit level is at most this.
    pub fn get_max_exit_level(&self, cluster: &Cluster) -> f64 {
        match cluster.is_root() {
            true if self.epsilon > 0.0 => self.epsilon,
            true => cluster.end_level,
            false => f64::INFINITY,
        }
    }
}

/// Whether each cluster is a candidate and at least as stable as the best selection below it.
fn compare_stabilities(tree: &CondensedTree, is_candidate: impl Fn(&Cluster) -> bool) -> Vec<bool> {
    let mut is_kept = buffer::zeroed(tree.clusters.len());
    let mut best_stabilities = buffer::zeroed::<f64>(tree.clusters.len());
    for (index, cluster) in tree.clusters.iter().enumerate().skip(1).rev() {
        check_cancelled_periodically(index);
        // The order of the children depends on the row order, so their sum has to be exact.
        let sum: ExactSum =
            tree.iter_children(cluster).map(|child| best_stabilities[child]).collect();
        // `min` maps the NaN of an overflowed sum to infinity.
        let descendant_stability = sum.value().min(f64::INFINITY);
        is_kept[index] = is_candidate(cluster) && cluster.stability >= descendant_stability;
        best_stabilities[index] =
            if is_kept[index] { cluster.stability } else { descendant_stability };
    }
    is_kept
}

fn find_highest_kept_ancestors(tree: &CondensedTree, is_kept: &[bool]) -> Vec<u32> {
    let mut ancestors = buffer::zeroed(tree.clusters.len());
    for (index, cluster) in tree.clusters.iter().enumerate().skip(1) {
        check_cancelled_periodically(index);
        ancestors[index] = match ancestors[cluster.parent as usize] {
            NO_CLUSTER if is_kept[index] => index as u32,
            ancestor => ancestor,
        };
    }
    ancestors
}
