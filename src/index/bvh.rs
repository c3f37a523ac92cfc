//! A bounding volume hierarchy: a binary tree whose leaves are the tiles.
//!
//! Nodes are numbered in order: tile `t` is node `2t`, and the internal node between tiles `t` and
//! `t + 1` is node `2t + 1`. A subtree is therefore a contiguous slice of any per-node array.

use std::ops::Range;

use bytemuck::Zeroable;

use super::layout::{Group, TileLayout};
use crate::runtime::{buffer, parallel};

/// Subtrees of up to this many tiles are processed on one thread.
const MAX_SEQUENTIAL_TILE_COUNT: usize = 1024;

/// The index of a leaf or an internal node.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Zeroable)]
pub struct Node(u32);

impl Node {
    #[inline(always)]
    pub fn leaf(tile: usize) -> Self {
        Self(2 * tile as u32)
    }

    /// The node that covers exactly `tiles` in a tree from [`Bvh::aligned`].
    #[inline(always)]
    pub fn aligned(tiles: Range<usize>) -> Self {
        Self((tiles.start + tiles.end - 1) as u32)
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The tile of a leaf, or `None` for an internal node.
    #[inline(always)]
    pub fn tile(self) -> Option<usize> {
        self.0.is_multiple_of(2).then_some(self.index() / 2)
    }
}

#[derive(Clone, Copy, Zeroable)]
struct InternalNode {
    children: [Node; 2],
    tiles: [u32; 2],
}

/// The topology of the tree over a [`TileLayout`]. Each group is one subtree.
pub struct Bvh {
    internal_nodes: Vec<InternalNode>,
    root: Node,
    /// The root of each group.
    pub roots: Vec<Node>,
}

impl Bvh {
    /// A tree with a node for each run of `2^k` tiles whose offset in its group is a multiple of `2^k`.
    pub fn aligned(layout: &TileLayout) -> Self {
        Self::new(layout, &|tiles| tiles.start + (1 << (tiles.len() - 1).ilog2()))
    }

    /// `split` gives the first tile of the right child, for two or more tiles of one group.
    pub fn new(layout: &TileLayout, split: &(dyn Fn(Range<usize>) -> usize + Sync)) -> Self {
        let mut internal_nodes = buffer::zeroed(layout.len());
        let mut roots = buffer::zeroed(layout.groups.len());
        let root = match layout.len() {
            0 => Node(0),
            _ => build_group_subtrees(&layout.groups, &mut roots, &mut internal_nodes, split),
        };
        Self { internal_nodes, root, roots }
    }

    /// The length of a per-node array.
    pub fn len(&self) -> usize {
        2 * self.internal_nodes.len()
    }

    #[inline(always)]
    pub fn children(&self, parent: Node) -> [Node; 2] {
        self.internal_nodes[parent.index() / 2].children
    }

    #[inline(always)]
    pub fn tiles(&self, node: Node) -> Range<usize> {
        let [start, end] = match node.tile() {
            Some(tile) => [tile, tile + 1],
            None => self.internal_nodes[node.index() / 2].tiles.map(|tile| tile as usize),
        };
        start..end
    }

    /// A value for each node: `compute_leaf` for a tile, and `merge` of the children otherwise.
    pub fn reduce_nodes<T: Zeroable + Copy + Send>(
        &self,
        compute_leaf: impl Fn(usize) -> T + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Vec<T> {
        let mut values = buffer::zeroed(self.len());
        let compute_leaf = |tile, out: &mut [T]| out[0] = compute_leaf(tile);
        self.reduce_bottom_up(&mut values, 1, compute_leaf, |a, b, out| out[0] = merge(a[0], b[0]));
        values
    }

    /// Fill `values`, which has `width` entries per node, bottom-up.
    pub fn reduce_bottom_up<T: Send>(
        &self,
        values: &mut [T],
        width: usize,
        compute_leaf: impl Fn(usize, &mut [T]) + Sync,
        merge: impl Fn(&[T], &[T], &mut [T]) + Sync,
    ) {
        if !self.internal_nodes.is_empty() {
            self.fold_subtree(self.root, 0, values, &(width, compute_leaf, merge));
        }
    }

    /// `values` starts at the entries of node `first_node`.
    fn fold_subtree<T: Send>(
        &self,
        node: Node,
        first_node: usize,
        values: &mut [T],
        reducer: &(usize, impl Fn(usize, &mut [T]) + Sync, impl Fn(&[T], &[T], &mut [T]) + Sync),
    ) {
        let (width, compute_leaf, merge) = (reducer.0, &reducer.1, &reducer.2);
        let (left_subtree, rest) = values.split_at_mut((node.index() - first_node) * width);
        let (node_values, right_subtree) = rest.split_at_mut(width);
        if let Some(tile) = node.tile() {
            return compute_leaf(tile, node_values);
        }
        let ([left, right], first_right_node) = (self.children(node), node.index() + 1);
        parallel::join(
            self.tiles(node).len() > MAX_SEQUENTIAL_TILE_COUNT,
            || self.fold_subtree(left, first_node, left_subtree, reducer),
            || self.fold_subtree(right, first_right_node, right_subtree, reducer),
        );
        let left = &left_subtree[(left.index() - first_node) * width..][..width];
        merge(
            left,
            &right_subtree[(right.index() - first_right_node) * width..][..width],
            node_values,
        );
    }
}

type SplitFn<'a> = &'a (dyn Fn(Range<usize>) -> usize + Sync);

fn build_group_subtrees(
    groups: &[Group],
    roots: &mut [Node],
    internal_nodes: &mut [InternalNode],
    split: SplitFn,
) -> Node {
    let tiles = groups[0].tiles.start..groups[groups.len() - 1].tiles.end;
    if let [root] = roots {
        *root = build_subtree(tiles, internal_nodes, split);
        return *root;
    }
    let (left, right) = groups.split_at(groups.len() / 2);
    let (left_roots, right_roots) = roots.split_at_mut(left.len());
    build_internal_node(
        tiles,
        right[0].tiles.start,
        internal_nodes,
        |internal_nodes| build_group_subtrees(left, left_roots, internal_nodes, split),
        |internal_nodes| build_group_subtrees(right, right_roots, internal_nodes, split),
    )
}

fn build_subtree(tiles: Range<usize>, internal_nodes: &mut [InternalNode], split: SplitFn) -> Node {
    if tiles.len() == 1 {
        return Node::leaf(tiles.start);
    }
    let (Range { start, end }, middle) = (tiles.clone(), split(tiles.clone()));
    build_internal_node(
        tiles,
        middle,
        internal_nodes,
        |subtree| build_subtree(start..middle, subtree, split),
        |subtree| build_subtree(middle..end, subtree, split),
    )
}

/// Build a node and both its subtrees. `internal_nodes` starts at index `tiles.start`.
fn build_internal_node(
    tiles: Range<usize>,
    middle: usize,
    internal_nodes: &mut [InternalNode],
    build_left: impl FnOnce(&mut [InternalNode]) -> Node + Send,
    build_right: impl FnOnce(&mut [InternalNode]) -> Node + Send,
) -> Node {
    let (left_subtree, right_subtree) = internal_nodes.split_at_mut(middle - tiles.start);
    let (mut left, mut right) = (Node(0), Node(0));
    parallel::join(
        tiles.len() > MAX_SEQUENTIAL_TILE_COUNT,
        || left = build_left(left_subtree),
        || right = build_right(right_subtree),
    );
    let span = [tiles.start as u32, tiles.end as u32];
    left_subtree[left_subtree.len() - 1] = InternalNode { children: [left, right], tiles: span };
    Node(2 * middle as u32 - 1)
}
