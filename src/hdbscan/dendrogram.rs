//! The single-linkage dendrogram, in which all merges of one level and component are one node.

use std::ops::Range;

use super::Edge;
use crate::index::groups::GroupPartition;
use crate::runtime::buffer::{self, PREFETCH_DISTANCE, prefetch_element};
use crate::runtime::executor::check_cancelled_periodically;
use crate::util::exact_sum::{ExactSum, split_into_bands};
use crate::{Error, NO_GROUP, Result};

/// A tree whose leaves are the rows. Each node has a greater index than its children.
///
/// | nodes | level | meaning |
/// |---|---|---|
/// | one per sorted edge | the edge's | the component that the edge completes |
/// | one per group | infinity | the root of the group |
/// | the last one | infinity | a sentinel: the parent of the roots and of the excluded rows |
///
/// Where several edges of equal level form one component, the last of them represents it. The
/// others have no children and size 0, so the tree does not depend on the order of ties.
#[derive(Clone, Debug)]
pub struct Dendrogram {
    row_count: usize,
    /// The parent node of each row, followed by that of each node.
    parents: Vec<u32>,
    /// The correctly rounded sum of the weights under each node; 0 for the sentinel.
    pub sizes: Vec<f64>,
    /// The least positive finite edge level or core distance in each group, or infinity.
    pub min_positive_levels: Vec<f64>,
}

impl Dendrogram {
    /// `edges` must be valid, finite and sorted by level.
    pub fn build(
        core_distances: &[f64],
        edges: &[Edge],
        weights: Option<&[f64]>,
        groups: Option<&[u32]>,
    ) -> Result<Self> {
        debug_assert!(edges.is_sorted_by_key(|edge| edge.level));
        let row_count = core_distances.len();
        let (group_indices, group_count) = groups.map(factorize_groups).unzip();
        let get_group =
            |row: usize| group_indices.as_ref().map_or(0, |indices| indices[row] as usize);
        let group_count = group_count.unwrap_or(1);

        let sentinel = (edges.len() + group_count) as u32;
        let get_root = |row: usize| (edges.len() + get_group(row)) as u32;
        let mut parents = link_parents(row_count, edges, sentinel, get_root)?;

        let mut min_positive_levels = buffer::from_fn(group_count, |_| f64::INFINITY);
        let mut include_level = |row: usize, level: f64| {
            if level > 0.0 && level < min_positive_levels[get_group(row)] {
                min_positive_levels[get_group(row)] = level;
            }
        };
        for (row, &core_distance) in core_distances.iter().enumerate() {
            check_cancelled_periodically(row);
            include_level(row, core_distance);
            if parents[row] == sentinel && !core_distance.is_nan() {
                parents[row] = get_root(row);
            }
        }
        for (index, edge) in edges.iter().enumerate() {
            check_cancelled_periodically(index);
            include_level(edge.rows[0] as usize, edge.level);
        }

        let sizes = compute_sizes(&parents, row_count, weights);
        Ok(Self { row_count, parents, sizes, min_positive_levels })
    }

    #[inline]
    pub fn row_parents(&self) -> &[u32] {
        &self.parents[..self.row_count]
    }

    #[inline]
    pub fn node_parents(&self) -> &[u32] {
        &self.parents[self.row_count..]
    }

    #[inline]
    pub fn sentinel(&self) -> usize {
        self.sizes.len() - 1
    }

    /// The root node of each group.
    #[inline]
    pub fn roots(&self) -> Range<usize> {
        self.sentinel() - self.min_positive_levels.len()..self.sentinel()
    }
}

/// A dense index for the group of each row, and the number of groups.
fn factorize_groups(groups: &[u32]) -> (Vec<u32>, usize) {
    let partition = GroupPartition::by_group(groups.len(), |row| groups[row]);
    let mut group_indices = buffer::from_fn(groups.len(), |_| NO_GROUP);
    for (group_index, group) in (0..).zip(&partition.list) {
        for sorted_index in group.range.clone() {
            check_cancelled_periodically(sorted_index);
            group_indices[partition.row(sorted_index)] = group_index;
        }
    }
    (group_indices, partition.list.len())
}

/// The parents of the rows and nodes. A row without edges is left with the `sentinel`.
fn link_parents(
    row_count: usize,
    edges: &[Edge],
    sentinel: u32,
    get_root: impl Fn(usize) -> u32,
) -> Result<Vec<u32>> {
    let merges = compute_merges(row_count, edges)?;
    let mut parents = buffer::from_fn(row_count + sentinel as usize + 1, |_| sentinel);
    // The last node whose level equals that of the current one.
    let mut last_tied_node = 0;
    for (node, edge) in edges.iter().enumerate().rev() {
        check_cancelled_periodically(node);
        for child in merges[node.saturating_sub(PREFETCH_DISTANCE)] {
            prefetch_element(&parents, child as usize);
        }
        if edges.get(node + 1).is_none_or(|next| next.level != edge.level) {
            last_tied_node = node as u32;
        }
        let parent = &mut parents[row_count + node];
        if *parent == sentinel {
            *parent = get_root(edge.rows[0] as usize);
        }
        let representative = if *parent <= last_tied_node { *parent } else { node as u32 };
        for child in merges[node] {
            parents[child as usize] = representative;
        }
    }
    Ok(parents)
}

/// For each edge in turn, the two components that it joins. As in a linkage matrix, a component is
/// identified by its only row, or by `row_count` plus the index of the edge that completed it.
pub fn compute_merges(row_count: usize, edges: &[Edge]) -> Result<Vec<[u32; 2]>> {
    // One word per row keeps the union-find in cache. With this flag, the word is the parent row.
    // Without it, the row is a root, and the word is 1 + the index of its last edge, or 0.
    const HAS_PARENT: u32 = 1 << 31;
    let mut words = buffer::zeroed::<u32>(row_count);
    let get_parent = |words: &[u32], row: u32| {
        let word = words[row as usize];
        std::hint::select_unpredictable(word >= HAS_PARENT, word & !HAS_PARENT, row)
    };
    let find_root = |words: &mut [u32], mut row: u32| loop {
        let parent = get_parent(words, row);
        let parent_word = words[parent as usize];
        if parent_word < HAS_PARENT {
            return (parent, parent_word);
        }
        words[row as usize] = parent_word;
        row = parent_word & !HAS_PARENT;
    };

    let mut merges = buffer::zeroed(edges.len());
    for (index, edge) in edges.iter().enumerate() {
        check_cancelled_periodically(index);
        if let Some(distant_edge) = edges.get(index + 2 * PREFETCH_DISTANCE) {
            // Prefetch the first three words on the paths of later edges, one word per stage.
            for side in 0..2 {
                let parent = get_parent(&words, edges[index + PREFETCH_DISTANCE].rows[side]);
                let near_row = edges[index + PREFETCH_DISTANCE / 2].rows[side];
                let grandparent = get_parent(&words, get_parent(&words, near_row));
                for row in [distant_edge.rows[side], parent, grandparent] {
                    prefetch_element(&words, row as usize);
                }
            }
        }
        let (left, left_word) = find_root(&mut words, edge.rows[0]);
        let (right, right_word) = find_root(&mut words, edge.rows[1]);
        if left == right {
            let (name, value) = ("edge row", edge.rows[1].into());
            return Err(Error::Parameter { name, expected: "on no cycle of edges", value });
        }
        let get_component = |root: u32, word: u32| {
            std::hint::select_unpredictable(word == 0, root, row_count as u32 - 1 + word)
        };
        merges[index] = [get_component(left, left_word), get_component(right, right_word)];
        // The component that grew last is usually the larger, which approximates union by size.
        let (root, child) =
            std::hint::select_unpredictable(left_word >= right_word, (left, right), (right, left));
        words[child as usize] = HAS_PARENT | root;
        words[root as usize] = index as u32 + 1;
    }
    Ok(merges)
}

/// The correctly rounded sum of the weights under each node.
fn compute_sizes(parents: &[u32], row_count: usize, weights: Option<&[f64]>) -> Vec<f64> {
    let Some(weights) = weights else { return sum_subtrees(parents, row_count, |_| 1.0) };
    let band_sums: Vec<_> = split_into_bands(weights)
        .map(|band| sum_subtrees(parents, row_count, |row| band[row]))
        .collect();
    buffer::from_fn(parents.len() - row_count, |node| {
        let terms = band_sums.iter().map(|sums| sums[node]);
        // A single addition is already correctly rounded.
        if terms.len() <= 2 { terms.sum() } else { terms.collect::<ExactSum>().value() }
    })
}

fn sum_subtrees(parents: &[u32], row_count: usize, get_weight: impl Fn(usize) -> f64) -> Vec<f64> {
    let mut sums = buffer::zeroed::<f64>(parents.len() - row_count);
    for (index, &parent) in parents.iter().enumerate() {
        check_cancelled_periodically(index);
        if let Some(&later_parent) = parents.get(index + PREFETCH_DISTANCE) {
            prefetch_element(&sums, later_parent as usize);
        }
        sums[parent as usize] += match index.checked_sub(row_count) {
            Some(node) => sums[node],
            None => get_weight(index),
        };
    }
    let sentinel = sums.len() - 1;
    sums[sentinel] = 0.0;
    sums
}
