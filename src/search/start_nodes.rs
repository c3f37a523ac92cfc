//! Where a traversal starts: nodes that together hold all neighbors of a query tile. This is the
//! only part of a search that depends on the kind of index.
//!
//! Start nodes are produced in two batches. Adjacent tiles come first, because they often reach
//! `min_samples` and the second batch is then skipped.

use std::ops::Range;

use super::Search;
use crate::index::bvh::{Bvh, Node};
use crate::index::config::IndexKind;
use crate::index::grid::{CellRangeCursor, Grid, MAX_TILE_RANGES};

/// Fewer tiles than this are faster to test one by one than through common boxes.
const MIN_GROUPED_TILES: usize = 5;
/// In a tree, the first batch is the rest of the ancestor this many levels up.
const NEAR_LEVELS: usize = 3;
/// Indices into [`StartNodes::roots`].
const PREVIOUS_SLAB: usize = 0;
const NEXT_SLAB: usize = 1;
const OWN_GROUP: usize = 2;

/// Which reference tiles to visit. In a self-join, neither includes the query tile.
#[derive(Clone, Copy, PartialEq)]
pub enum TileScope {
    /// All tiles. In a grid, about `2^near_level` around the query tile come first.
    All { near_level: u32 },
    /// The tiles before the query tile, so that a self-join visits each pair of tiles once.
    Preceding,
}

/// Follows the query tiles, which must come in ascending order.
#[derive(Default)]
pub struct StartNodes {
    /// The index and the tiles of the current group among the queries.
    group_index: usize,
    group_tiles: Range<usize>,
    /// The roots of the references' groups to search: the time slabs before and after, then the
    /// group itself.
    roots: [Option<Node>; 3],
    cursors: [CellRangeCursor; 3],
    /// Whether the cells around the query tile hold all its neighbors.
    uses_cells: bool,
    /// In a grid, the tiles of the first batch and, in a self-join, the query tile.
    near_tiles: Range<usize>,
    /// In a tree, each ancestor of the query tile below the root, with its sibling.
    path: Vec<[Node; 2]>,
}

impl StartNodes {
    /// Push the first batch for `tile`, roughly the nearest last.
    #[inline(always)]
    pub fn push_near(
        &mut self,
        search: &Search,
        tile: usize,
        is_near_periodic_boundary: bool,
        scope: TileScope,
        mut push: impl FnMut(Node),
    ) {
        if !self.group_tiles.contains(&tile) {
            self.enter_group(search, tile);
        }
        self.uses_cells =
            matches!(search.index.config.kind, IndexKind::Grid(_)) && !is_near_periodic_boundary;
        self.near_tiles = 0..0;
        let Some(root) = self.roots[OWN_GROUP] else { return };
        if !search.is_self_join() {
            if self.uses_cells && root.tile().is_none() {
                let Range { start: first, end } = search.references.bvh.tiles(root);
                let cells = &search.references.cells[..end];
                let middle = self.cursors[OWN_GROUP].find_middle_tile(
                    search.queries.cells[tile],
                    cells,
                    first,
                );
                self.near_tiles = middle.saturating_sub(1).max(first)..end.min(middle + 1);
                self.near_tiles.clone().for_each(|tile| push(Node::leaf(tile)));
            }
        } else if self.uses_cells {
            let Range { start: first, end } = self.group_tiles;
            let mut near_tiles = tile.saturating_sub(1).max(first)..tile + 1;
            if let TileScope::All { near_level } = scope {
                let block = first + ((tile - first) >> near_level << near_level);
                near_tiles =
                    near_tiles.start.min(block)..end.min((tile + 2).max(block + (1 << near_level)));
            }
            push_aligned_nodes(tile + 1..near_tiles.end, first, &mut push);
            push_aligned_nodes(near_tiles.start..tile, first, &mut push);
            self.near_tiles = near_tiles;
        } else {
            self.update_path(&search.references.bvh, root, tile);
            push_siblings(&self.path[self.path.len().saturating_sub(NEAR_LEVELS)..], scope, push);
        }
    }

    /// Push the second batch. A range of tiles that `is_skippable` may be left out.
    #[inline(always)]
    pub fn push_far(
        &mut self,
        search: &Search,
        tile: usize,
        scope: TileScope,
        mut is_skippable: impl FnMut(Range<usize>) -> bool,
        mut push: impl FnMut(Node),
    ) {
        let first_group = if search.index.slabs.is_some() { PREVIOUS_SLAB } else { OWN_GROUP };
        for group in first_group..=OWN_GROUP {
            let Some(root) = self.roots[group] else { continue };
            match &search.index.config.kind {
                _ if group == NEXT_SLAB && scope == TileScope::Preceding => {}
                IndexKind::Grid(grid) if self.uses_cells && root.tile().is_none() => {
                    self.push_cell_ranges(
                        search,
                        grid,
                        (group, root),
                        (tile, scope),
                        &mut is_skippable,
                        &mut push,
                    );
                }
                _ if group == OWN_GROUP && search.is_self_join() => {
                    push_siblings(
                        &self.path[..self.path.len().saturating_sub(NEAR_LEVELS)],
                        scope,
                        &mut push,
                    );
                }
                _ => push(root),
            }
        }
    }

    #[inline(always)]
    fn push_cell_ranges(
        &mut self,
        search: &Search,
        grid: &Grid,
        (group, root): (usize, Node),
        (tile, scope): (usize, TileScope),
        mut is_skippable: impl FnMut(Range<usize>) -> bool,
        mut push: impl FnMut(Node),
    ) {
        let (references, near_tiles) = (search.references, &self.near_tiles);
        let Range { start: first, end } = references.bvh.tiles(root);
        let cells = &references.cells
            [..if scope == TileScope::Preceding { near_tiles.start.min(end) } else { end }];
        let mut ranges = [(0, 0); MAX_TILE_RANGES];
        let ranges = self.cursors[group].find_tile_ranges(
            grid,
            search.queries.cells[tile],
            cells,
            first,
            &mut ranges,
        );
        for step in 0..ranges.len() {
            // From both ends toward the middle range, which is the nearest.
            let (start, end) =
                ranges[if step % 2 == 0 { step / 2 } else { ranges.len() - 1 - step / 2 }];
            let overlaps_near = start < near_tiles.end && near_tiles.start < end;
            for part in 0..=usize::from(overlaps_near) {
                let parts = [
                    start..if overlaps_near { near_tiles.start } else { end },
                    near_tiles.end..end,
                ];
                let tiles = parts[part].clone();
                if tiles.len() < MIN_GROUPED_TILES {
                    tiles.for_each(|tile| push(Node::leaf(tile)));
                } else if !is_skippable(tiles.clone()) {
                    push_aligned_nodes(tiles, first, &mut push);
                }
            }
        }
    }

    /// Make the path end at `tile`.
    #[inline(always)]
    fn update_path(&mut self, bvh: &Bvh, root: Node, tile: usize) {
        while self.path.pop_if(|[node, _]| !bvh.tiles(*node).contains(&tile)).is_some() {}
        let (mut node, leaf) = (self.path.last().map_or(root, |step| step[0]), Node::leaf(tile));
        while node != leaf {
            let [left, right] = bvh.children(node);
            let step = if leaf < node { [left, right] } else { [right, left] };
            self.path.push(step);
            node = step[0];
        }
    }

    fn enter_group(&mut self, search: &Search, tile: usize) {
        let groups = &search.layout().groups;
        // With many small groups, it is usually the next one.
        let next = self.group_index + 1;
        self.group_index = match groups.get(next) {
            Some(group) if group.tiles.contains(&tile) => next,
            _ => groups.partition_point(|group| group.tiles.end <= tile),
        };
        let (group, references) = (&groups[self.group_index], search.references);
        self.group_tiles = group.tiles.clone();
        self.path.clear();
        self.roots = [None; 3];
        if let Some(own) = search.find_reference_group(self.group_index) {
            let adjacent = search.index.get_adjacent_groups(own);
            let get_root =
                |index: usize| adjacent.contains(&index).then(|| references.bvh.roots[index]);
            self.roots = [own.wrapping_sub(1), own + 1, own].map(get_root);
        }
    }
}

/// The siblings of a tile's ancestors hold every other tile of its group.
#[inline(always)]
fn push_siblings(path: &[[Node; 2]], scope: TileScope, mut push: impl FnMut(Node)) {
    for &[ancestor, sibling] in path {
        if scope != TileScope::Preceding || sibling < ancestor {
            push(sibling);
        }
    }
}

/// Push nodes that hold exactly `tiles`, of a group that starts at the tile `first`.
#[inline(always)]
fn push_aligned_nodes(mut tiles: Range<usize>, first: usize, push: &mut impl FnMut(Node)) {
    while !tiles.is_empty() {
        let len = 1 << (tiles.start - first).trailing_zeros().min(tiles.len().ilog2());
        push(Node::aligned(tiles.start..tiles.start + len));
        tiles.start += len;
    }
}
