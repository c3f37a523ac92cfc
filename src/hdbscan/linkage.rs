//! The dendrogram as a linkage matrix for `scipy.cluster.hierarchy`.

use super::dendrogram::compute_merges;
use super::{Edge, Hierarchy};
use crate::Result;
use crate::runtime::buffer;
use crate::runtime::executor::{check_cancelled, check_cancelled_periodically};

pub fn build_linkage(hierarchy: &Hierarchy) -> Result<Vec<[f64; 4]>> {
    let row_count = hierarchy.row_count();
    let edges = build_canonical_tree(hierarchy);
    let merges = compute_merges(row_count, &edges)?;
    let mut linkage = buffer::zeroed::<[f64; 4]>(edges.len());
    for (index, (edge, [left, right])) in edges.iter().zip(merges).enumerate() {
        check_cancelled_periodically(index);
        let count_rows =
            |id: u32| (id as usize).checked_sub(row_count).map_or(1.0, |merge| linkage[merge][3]);
        let size = count_rows(left) + count_rows(right);
        linkage[index] = [left.min(right).into(), left.max(right).into(), edge.level, size];
    }
    Ok(linkage)
}

/// A sorted spanning tree of all rows that depends on the dendrogram alone: at each node, the first
/// row of the node is joined to the first row of each other child.
fn build_canonical_tree(hierarchy: &Hierarchy) -> Vec<Edge> {
    const NO_ROW: u32 = u32::MAX;
    let dendrogram = &hierarchy.dendrogram;
    let mut first_rows = buffer::from_fn(dendrogram.sizes.len(), |_| NO_ROW);
    let mut edges = buffer::collect(hierarchy.row_count(), []);
    for (row, &parent) in (0..).zip(dendrogram.row_parents()) {
        check_cancelled_periodically(row as usize);
        // Each node is claimed once, so all these paths together take linear time.
        let mut node = parent as usize;
        while first_rows[node] == NO_ROW {
            check_cancelled_periodically(node);
            first_rows[node] = row;
            node = dendrogram.node_parents()[node] as usize;
        }
        if first_rows[node] != row {
            let level = hierarchy.get_node_level(node);
            edges.push(Edge { rows: [first_rows[node], row], level });
        }
    }
    let mut edges = super::edges::sort_edges(edges);
    let ties = edges.chunk_by_mut(|a, b| a.level == b.level).filter(|run| run.len() > 1);
    for run in ties {
        check_cancelled();
        run.sort_unstable_by_key(|edge| edge.rows);
    }
    edges
}
