//! The condensed tree as plain arrays.

use super::condensed_tree::{Cluster, CondensedTree, NO_CLUSTER, RowExits};
use super::selection::Selection;
use crate::runtime::buffer;
use crate::runtime::executor::check_cancelled_periodically;

/// The clusters of the condensed tree, one per index, in order of birth and then of first row. So a
/// cluster follows its parent. Each group of at least `min_cluster_size` has one root.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClusterTree {
    /// The index of the parent, or -1 for a root.
    pub parents: Vec<i64>,
    /// The lambda (`1 / eps`) at which the cluster is born: 0 for a root.
    pub birth_lambdas: Vec<f64>,
    /// The lambda at which the cluster splits or ends.
    pub death_lambdas: Vec<f64>,
    /// The sum of the weights of the cluster's rows at birth.
    pub sizes: Vec<f64>,
    /// The weighted sum, over those rows, of the lambda at which they leave minus that of birth.
    pub stabilities: Vec<f64>,
    /// The cluster's value in [`HdbscanClustering::labels`](super::HdbscanClustering::labels), or
    /// -1 if it is not selected.
    pub labels: Vec<i64>,
    /// For each row, the index of the last cluster that contains it, or -1 if none does.
    pub row_clusters: Vec<i64>,
    /// For each row, the lambda at which it leaves that cluster, or 0 if it has none.
    pub row_lambdas: Vec<f64>,
}

impl ClusterTree {
    pub(super) fn new(tree: &CondensedTree, selection: &Selection, row_exits: &RowExits) -> Self {
        let clusters = &tree.clusters;
        let mut first_rows = buffer::from_fn(clusters.len(), |_| u32::MAX);
        let mut labels = buffer::from_fn(clusters.len(), |_| -1);
        let mut label_count = 0;
        for (row, (&cluster, &level)) in
            row_exits.clusters.iter().zip(&row_exits.levels).enumerate()
        {
            check_cancelled_periodically(row);
            first_rows[cluster as usize] = first_rows[cluster as usize].min(row as u32);
            let selected = selection.selected_ancestors[cluster as usize] as usize;
            if selected != NO_CLUSTER as usize
                && labels[selected] < 0
                && level <= selection.get_max_exit_level(&clusters[selected])
            {
                labels[selected] = label_count;
                label_count += 1;
            }
        }
        for (index, cluster) in clusters.iter().enumerate().rev() {
            let parent = cluster.parent as usize;
            first_rows[parent] = first_rows[parent].min(first_rows[index]);
        }

        let mut order = buffer::collect_exact(1..clusters.len());
        order.sort_unstable_by(|&a, &b| {
            let by_birth = clusters[b].birth_level.total_cmp(&clusters[a].birth_level);
            by_birth.then_with(|| (first_rows[a], a).cmp(&(first_rows[b], b)))
        });
        let mut new_indices = buffer::from_fn(clusters.len(), |_| -1);
        (0..).zip(&order).for_each(|(new_index, &index)| new_indices[index] = new_index);
        let collect_field = |get_field: fn(&Cluster) -> f64| {
            buffer::from_fn(order.len(), |new_index| get_field(&clusters[order[new_index]]))
        };
        Self {
            parents: buffer::from_fn(order.len(), |new_index| {
                new_indices[clusters[order[new_index]].parent as usize]
            }),
            birth_lambdas: collect_field(|cluster| cluster.compute_lambda(cluster.birth_level)),
            death_lambdas: collect_field(|cluster| cluster.compute_lambda(cluster.end_level)),
            sizes: collect_field(|cluster| cluster.size),
            stabilities: collect_field(|cluster| cluster.stability),
            labels: buffer::from_fn(order.len(), |new_index| labels[order[new_index]]),
            row_clusters: buffer::from_fn(row_exits.clusters.len(), |row| {
                new_indices[row_exits.clusters[row] as usize]
            }),
            row_lambdas: buffer::from_fn(row_exits.clusters.len(), |row| {
                clusters[row_exits.clusters[row] as usize].compute_lambda(row_exits.levels[row])
            }),
        }
    }
}
