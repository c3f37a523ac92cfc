//! Labels, membership probabilities and outlier scores from the selected clusters.

use bytemuck::Zeroable;

use super::condensed_tree::{CondensedTree, NO_CLUSTER, RowExits, compute_lambda};
use super::selection::Selection;
use crate::runtime::executor::check_cancelled_periodically;
use crate::runtime::{buffer, parallel};

/// The result of HDBSCAN.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct HdbscanClustering {
    /// The cluster of each row, or -1 for noise. Clusters are numbered by their first row.
    pub labels: Vec<i64>,
    /// The lambda of each row over that at which its cluster ends or splits, at most 1; 0 for noise.
    pub probabilities: Vec<f64>,
    /// The GLOSH score of each row, from 0 to 1, or NaN if the row is excluded.
    pub outlier_scores: Vec<f64>,
    /// For each cluster, the greatest mutual reachability at which a new row joins it (inclusive).
    /// This is the float just below the cluster's birth level or, if that is infinite, the greatest
    /// finite level at which its labelled rows split or leave (0 if there is none).
    pub reachability_thresholds: Vec<f64>,
    /// The stability of each cluster, as in [`ClusterTree`](super::ClusterTree::stabilities).
    pub stabilities: Vec<f64>,
}

impl HdbscanClustering {
    /// The number of clusters.
    #[must_use]
    pub fn cluster_count(&self) -> usize {
        self.reachability_thresholds.len()
    }
}

/// All that a row needs to know about its last cluster, so that it makes one random access.
#[derive(Clone, Copy, Zeroable)]
struct ExitCluster {
    selected_ancestor: u32,
    /// The rows whose exit level exceeds this are noise.
    max_exit_level: f64,
    selected_end_lambda: f64,
    max_subtree_lambda: f64,
    zero_level_lambda: f64,
}

pub fn label_rows(
    tree: &CondensedTree,
    selection: &Selection,
    row_exits: RowExits,
    core_distances: &[f64],
) -> HdbscanClustering {
    let exit_clusters = tabulate_exit_clusters(tree, selection);
    let thresholds = compute_reachability_thresholds(tree, &exit_clusters, &row_exits);

    // The probabilities overwrite the exit levels, which lowers the peak memory.
    let RowExits { levels: mut probabilities, clusters } = row_exits;
    let mut labels = buffer::zeroed::<i64>(clusters.len());
    let mut outlier_scores = buffer::zeroed::<f64>(clusters.len());
    let chunk_len = parallel::get_chunk_len();
    let chunks = (parallel::ranges(clusters.len(), chunk_len).zip(labels.chunks_mut(chunk_len)))
        .zip(probabilities.chunks_mut(chunk_len).zip(outlier_scores.chunks_mut(chunk_len)));
    parallel::for_each(chunks, |((rows, labels), (probabilities, outlier_scores))| {
        for (offset, row) in rows.enumerate() {
            if let Some(&later_cluster) = clusters.get(row + buffer::PREFETCH_DISTANCE) {
                buffer::prefetch_element(&exit_clusters, later_cluster as usize);
            }
            let (cluster, level) = (&exit_clusters[clusters[row] as usize], probabilities[offset]);
            let lambda = compute_lambda(level, cluster.zero_level_lambda);
            // `min` also maps 0 / 0, of a cluster that ends at an infinite level, to 1.
            let divide_lambda_by = |limit: f64| (lambda / limit).min(1.0);
            let is_labeled = level <= cluster.max_exit_level;
            labels[offset] = i64::from(is_labeled) * i64::from(cluster.selected_ancestor);
            probabilities[offset] =
                f64::from(is_labeled) * divide_lambda_by(cluster.selected_end_lambda);
            outlier_scores[offset] = if core_distances[row].is_nan() {
                f64::NAN
            } else {
                1.0 - divide_lambda_by(cluster.max_subtree_lambda)
            };
        }
    });
    let selected_clusters = number_by_first_row(&mut labels, tree.clusters.len());
    let reachability_thresholds =
        buffer::collect_exact(selected_clusters.iter().map(|&index| thresholds[index as usize]));
    let stabilities = buffer::collect_exact(
        selected_clusters.iter().map(|&index| tree.clusters[index as usize].stability),
    );
    HdbscanClustering {
        labels,
        probabilities,
        outlier_scores,
        reachability_thresholds,
        stabilities,
    }
}

fn tabulate_exit_clusters(tree: &CondensedTree, selection: &Selection) -> Vec<ExitCluster> {
    let mut table = buffer::from_fn(tree.clusters.len(), |index| {
        let (cluster, selected_ancestor) =
            (&tree.clusters[index], selection.selected_ancestors[index]);
        let selected = &tree.clusters[selected_ancestor as usize];
        ExitCluster {
            selected_ancestor,
            max_exit_level: match selected_ancestor {
                NO_CLUSTER => f64::NEG_INFINITY,
                _ => selection.get_max_exit_level(selected),
            },
            selected_end_lambda: selected.compute_lambda(selected.end_level),
            max_subtree_lambda: cluster.compute_lambda(cluster.end_level),
            zero_level_lambda: cluster.zero_level_lambda,
        }
    });
    for (index, cluster) in tree.clusters.iter().enumerate().rev() {
        check_cancelled_periodically(index);
        if !cluster.is_root() {
            let lambda = table[index].max_subtree_lambda;
            let parent = &mut table[cluster.parent as usize];
            parent.max_subtree_lambda = parent.max_subtree_lambda.max(lambda);
        }
    }
    table
}

/// [`HdbscanClustering::reachability_thresholds`] by cluster index, valid for the selected ones.
fn compute_reachability_thresholds(
    tree: &CondensedTree,
    exit_clusters: &[ExitCluster],
    row_exits: &RowExits,
) -> Vec<f64> {
    let mut thresholds = buffer::collect_exact(tree.clusters.iter().map(|cluster| {
        if cluster.birth_level.is_finite() { cluster.birth_level.next_down() } else { 0.0 }
    }));
    let is_selected_at_infinity = |index: usize| {
        exit_clusters[index].selected_ancestor as usize == index
            && tree.clusters[index].birth_level.is_infinite()
    };
    if (1..tree.clusters.len()).any(is_selected_at_infinity) {
        // This leaves the other thresholds unchanged: a subtree's levels are below its birth level.
        let end_levels = (0..).zip(tree.clusters.iter().map(|cluster| cluster.end_level));
        let exit_levels = row_exits.clusters.iter().copied().zip(row_exits.levels.iter().copied());
        for (index, (cluster, level)) in exit_levels.chain(end_levels).enumerate() {
            check_cancelled_periodically(index);
            let cluster = &exit_clusters[cluster as usize];
            if level.is_finite() && level <= cluster.max_exit_level {
                let threshold = &mut thresholds[cluster.selected_ancestor as usize];
                *threshold = threshold.max(level);
            }
        }
    }
    thresholds
}

/// Replace ids below `id_count` by labels in order of first occurrence, and id 0 by -1 (noise).
/// Returns the id of each label.
pub fn number_by_first_row(ids: &mut [i64], id_count: usize) -> Vec<u32> {
    // Each id's label plus this offset, so that 0 means unassigned and noise needs no branch.
    const LABEL_OFFSET: u32 = 2;
    let mut offset_labels = buffer::zeroed::<u32>(id_count);
    offset_labels[0] = LABEL_OFFSET - 1;
    let mut ids_by_label = Vec::new();
    for (row, id) in ids.iter_mut().enumerate() {
        check_cancelled_periodically(row);
        let offset_label = &mut offset_labels[*id as usize];
        if *offset_label == 0 {
            *offset_label = ids_by_label.len() as u32 + LABEL_OFFSET;
            buffer::push(&mut ids_by_label, *id as u32);
        }
        *id = i64::from(*offset_label) - i64::from(LABEL_OFFSET);
    }
    ids_by_label
}
