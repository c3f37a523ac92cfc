//! The condensed tree: the dendrogram without its components below `min_cluster_size`.
//!
//! A node is *large* if its size is at least `min_cluster_size`. Going down, a large node continues
//! its parent's cluster if it is the only large child, and otherwise starts a new cluster.

use bytemuck::Zeroable;

use super::Hierarchy;
use crate::runtime::buffer::{self, PREFETCH_DISTANCE, prefetch_element};
use crate::runtime::executor::check_cancelled_periodically;
use crate::runtime::parallel;

/// The index of a sentinel cluster: the parent of the roots, and the last cluster of the rows that
/// are excluded or whose whole group is below `min_cluster_size`.
pub const NO_CLUSTER: u32 = 0;

/// A cluster of the condensed tree. It fills one cache line.
#[derive(Clone, Copy, Zeroable)]
pub struct Cluster {
    pub parent: u32,
    first_child: u32,
    next_sibling: u32,
    pub birth_level: f64,
    /// The level of the last step, in which the cluster splits or ends.
    pub end_level: f64,
    /// The size at birth.
    pub size: f64,
    /// The size before the last step.
    end_size: f64,
    pub stability: f64,
    /// The lambda of level 0 in the cluster's group, which no other level's lambda exceeds.
    pub zero_level_lambda: f64,
}

impl Cluster {
    pub fn is_root(&self) -> bool {
        self.parent == NO_CLUSTER
    }

    pub fn is_leaf(&self) -> bool {
        self.first_child == NO_CLUSTER
    }

    #[inline]
    pub fn compute_lambda(&self, level: f64) -> f64 {
        compute_lambda(level, self.zero_level_lambda)
    }

    /// Add to the stability the rows that leave at `end_level`, after which `remaining_size` is left.
    #[inline]
    fn shrink_to(&mut self, remaining_size: f64) {
        let lifetime = self.compute_lambda(self.end_level) - self.compute_lambda(self.birth_level);
        self.stability += (self.end_size - remaining_size) * lifetime;
        self.end_size = remaining_size;
    }
}

/// `1 / level`, limited to `zero_level_lambda` so that it is finite.
#[inline]
pub fn compute_lambda(level: f64, zero_level_lambda: f64) -> f64 {
    (1.0 / level.abs()).min(zero_level_lambda)
}

/// The last cluster that contains a node or a row, and the level at which it leaves that cluster.
#[derive(Clone, Copy, Zeroable)]
#[repr(C, packed(4))]
struct Exit {
    level: f64,
    cluster: u32,
}

/// For each row, the last cluster that contains it and the level at which it leaves that cluster.
pub struct RowExits {
    pub levels: Vec<f64>,
    pub clusters: Vec<u32>,
}

/// The clusters, each after its parent. The order of unrelated clusters is unspecified.
pub struct CondensedTree {
    pub clusters: Vec<Cluster>,
}

impl CondensedTree {
    pub fn build(hierarchy: &Hierarchy, min_cluster_size: f64) -> (Self, RowExits) {
        let dendrogram = &hierarchy.dendrogram;
        let (parents, roots) = (dendrogram.node_parents(), dendrogram.roots());
        let (large_child_counts, cluster_count) = count_large_children(hierarchy, min_cluster_size);
        let mut tree = Self { clusters: buffer::collect(cluster_count + 1, [Cluster::zeroed()]) };

        let mut exits = buffer::zeroed::<Exit>(parents.len());
        exits[dendrogram.sentinel()].level = f64::INFINITY;
        for node in (0..dendrogram.sentinel()).rev() {
            check_cancelled_periodically(node);
            let later_parent = parents[node.saturating_sub(2 * PREFETCH_DISTANCE)] as usize;
            prefetch_element(&exits, later_parent);
            prefetch_element(&large_child_counts, later_parent);
            let next_parent = parents[node.saturating_sub(PREFETCH_DISTANCE)] as usize;
            prefetch_element(&tree.clusters, exits[next_parent].cluster as usize);

            let (parent, size) = (parents[node] as usize, dendrogram.sizes[node]);
            let mut exit = exits[parent];
            if size >= min_cluster_size {
                let level = hierarchy.get_node_level(node);
                exit = tree.add_step(exit.cluster, large_child_counts[parent] == 1, level, size);
                if roots.contains(&node) {
                    let min_level = dendrogram.min_positive_levels[node - roots.start];
                    tree.clusters[exit.cluster as usize].zero_level_lambda =
                        if min_level.is_finite() { (2.0 / min_level).min(f64::MAX) } else { 1.0 };
                }
            }
            exits[node] = exit;
        }

        let mut row_exits = gather_row_exits(dendrogram.row_parents(), &exits);
        for_each_large_row(hierarchy, min_cluster_size, |row, parent, weight| {
            let (is_only_child, level) =
                (large_child_counts[parent] == 1, hierarchy.core_distances[row]);
            let exit = tree.add_step(row_exits.clusters[row], is_only_child, level, weight);
            (row_exits.levels[row], row_exits.clusters[row]) = (exit.level, exit.cluster);
        });
        tree.clusters.iter_mut().for_each(|cluster| cluster.shrink_to(0.0));
        (tree, row_exits)
    }

    /// Record a large component of `size` that lasts down to `level`, and whose parent node is in
    /// `parent_cluster`.
    #[inline]
    fn add_step(
        &mut self,
        parent_cluster: u32,
        is_only_child: bool,
        level: f64,
        size: f64,
    ) -> Exit {
        let new_index = self.clusters.len() as u32;
        let parent = &mut self.clusters[parent_cluster as usize];
        if is_only_child {
            parent.shrink_to(size);
            parent.end_level = level;
            return Exit { level, cluster: parent_cluster };
        }
        let child = Cluster {
            parent: parent_cluster,
            first_child: NO_CLUSTER,
            next_sibling: std::mem::replace(&mut parent.first_child, new_index),
            birth_level: if parent_cluster == NO_CLUSTER { level } else { parent.end_level },
            end_level: level,
            size,
            end_size: size,
            stability: 0.0,
            zero_level_lambda: parent.zero_level_lambda,
        };
        self.clusters.push(child);
        Exit { level, cluster: new_index }
    }

    /// The indices of the children of `cluster`.
    pub fn iter_children(&self, cluster: &Cluster) -> impl Iterator<Item = usize> {
        let get_next = |&child: &u32| Some(self.clusters[child as usize].next_sibling);
        std::iter::successors(Some(cluster.first_child), get_next)
            .take_while(|&child| child != NO_CLUSTER)
            .map(|child| child as usize)
    }
}

/// The saturating count of each node's large children (0 for the sentinel), and the cluster count.
fn count_large_children(hierarchy: &Hierarchy, min_cluster_size: f64) -> (Vec<u8>, usize) {
    let dendrogram = &hierarchy.dendrogram;
    let mut counts = buffer::zeroed::<u8>(dendrogram.sizes.len());
    // Each cluster ends at one large row, or at one large node without exactly one large child.
    let mut cluster_count = 0;
    for_each_large_row(hierarchy, min_cluster_size, |_, parent, _| {
        counts[parent] = counts[parent].saturating_add(1);
        cluster_count += 1;
    });
    for (node, &parent) in dendrogram.node_parents().iter().enumerate() {
        check_cancelled_periodically(node);
        let is_large = dendrogram.sizes[node] >= min_cluster_size;
        cluster_count += usize::from(is_large && (counts[node] != 1));
        counts[parent as usize] = counts[parent as usize].saturating_add(is_large.into());
    }
    counts[dendrogram.sentinel()] = 0;
    (counts, cluster_count)
}

/// Call `visit` with the index, parent node and weight of each row that is a large component by
/// itself: its weight suffices, and it is still a core below its parent's level.
fn for_each_large_row(
    hierarchy: &Hierarchy,
    min_cluster_size: f64,
    mut visit: impl FnMut(usize, usize, f64),
) {
    if hierarchy.weights.is_none() && min_cluster_size > 1.0 {
        return;
    }
    for (row, &parent) in hierarchy.dendrogram.row_parents().iter().enumerate() {
        check_cancelled_periodically(row);
        let weight = hierarchy.weights().map_or(1.0, |weights| weights[row]);
        if weight >= min_cluster_size
            && hierarchy.core_distances[row] < hierarchy.get_node_level(parent as usize)
        {
            visit(row, parent as usize, weight);
        }
    }
}

fn gather_row_exits(row_parents: &[u32], node_exits: &[Exit]) -> RowExits {
    let mut levels = buffer::zeroed(row_parents.len());
    let mut clusters = buffer::zeroed(row_parents.len());
    let chunk_len = parallel::get_chunk_len();
    let outputs = levels.chunks_mut(chunk_len).zip(clusters.chunks_mut(chunk_len));
    let chunks = row_parents.chunks(chunk_len).zip(outputs);
    parallel::for_each(chunks, |(parents, (levels, clusters))| {
        for (index, (level, cluster)) in levels.iter_mut().zip(clusters).enumerate() {
            if let Some(&later_parent) = parents.get(index + 2 * PREFETCH_DISTANCE) {
                prefetch_element(node_exits, later_parent as usize);
            }
            let exit = node_exits[parents[index] as usize];
            (*level, *cluster) = (exit.level, exit.cluster);
        }
    });
    RowExits { levels, clusters }
}
