//! DBSCAN clusters from a horizontal cut of the dendrogram.

use super::Hierarchy;
use super::labels::number_by_first_row;
use crate::Clustering;
use crate::runtime::buffer;
use crate::runtime::executor::check_cancelled_periodically;

/// The components of the cores at `eps`, numbered by their first row.
pub fn cut_at_level(hierarchy: &Hierarchy, eps: f64) -> Clustering {
    // A row of infinite core distance is not a core even at infinite `eps`.
    let eps = eps.min(f64::MAX);
    let Hierarchy { core_distances, edges, dendrogram, .. } = hierarchy;
    let row_count = hierarchy.row_count();
    let node_count = edges.partition_point(|edge| edge.level <= eps);

    // A component's id is 1 + its highest node or, for a single row, follows those of the nodes.
    let mut node_ids = buffer::zeroed::<u32>(node_count);
    for (node, &parent) in dendrogram.node_parents()[..node_count].iter().enumerate().rev() {
        check_cancelled_periodically(node);
        node_ids[node] = node_ids.get(parent as usize).copied().unwrap_or(node as u32 + 1);
    }
    let is_core = buffer::from_fn(row_count, |row| core_distances[row] <= eps);
    let mut labels = buffer::from_fn(row_count, |row| {
        match node_ids.get(dendrogram.row_parents()[row] as usize) {
            Some(&id) => i64::from(id),
            None => i64::from(is_core[row]) * (1 + node_count + row) as i64,
        }
    });
    let clusters = number_by_first_row(&mut labels, 1 + node_count + row_count).len();
    Clustering { labels, is_core, clusters }
}
