//! Packet traversal: one tile of queries descends the tree of boxes together.

use std::ops::Range;

use super::Search;
use super::kernel::create_kernel;
use super::kernel::interface::{DistanceKernel, Visit};
use super::start_nodes::{StartNodes, TileScope};
use super::time_filter::TimeFilter;
use crate::index::bvh::Node;
use crate::runtime::executor::check_cancelled;
use crate::util::mask::{LANES, LaneMask};

/// A node over at most this many tiles is expanded to its tiles, and a larger one to its children.
const MAX_FLATTENED_TILES: usize = 16;

/// Visits the nodes that may hold neighbors of a query tile. A lane leaves a subtree when it is too
/// far from the box or the caller's filter removes it, and the subtree is skipped with the last lane.
pub struct Traversal<'a> {
    pub(super) search: &'a Search<'a>,
    pub(super) kernel: Box<dyn DistanceKernel + 'a>,
    /// The inactive kernel. A query tile farther than the search radius from every periodic
    /// boundary uses the non-periodic kernel.
    spare_kernel: Option<Box<dyn DistanceKernel + 'a>>,
    /// Whether a neighbor of the query tile may lie across a periodic boundary.
    is_near_periodic_boundary: bool,
    pub(super) time_filter: Option<Box<TimeFilter<'a>>>,
    pub(super) query_tile: usize,
    pub(super) thresholds: [f64; LANES],
    start_nodes: StartNodes,
    /// Nodes that have passed the box test.
    stack: Vec<Visit>,
    /// The arguments of [`Self::start`], until the second batch of start nodes is taken.
    pending_start: Option<(LaneMask, TileScope)>,
    /// The visits below this stack height were tested before the thresholds last changed.
    stale_len: usize,
    /// Ordering the children of a node over at most this many tiles costs more than it saves.
    max_unordered_tiles: usize,
    step_count: u32,
}

#[expect(clippy::redundant_closure, reason = "a call through `&mut` is not inlined into SIMD code")]
impl<'a> Traversal<'a> {
    /// `search` must have at least one query.
    pub fn new(search: &'a Search<'a>) -> Self {
        Self {
            search,
            kernel: create_kernel(search, false),
            spare_kernel: search
                .references
                .embedded
                .is_periodic()
                .then(|| create_kernel(search, true)),
            is_near_periodic_boundary: false,
            time_filter: TimeFilter::new(search),
            query_tile: 0,
            thresholds: [search.threshold; LANES],
            start_nodes: StartNodes::default(),
            stack: Vec::with_capacity(128),
            pending_start: None,
            stale_len: 0,
            max_unordered_tiles: match search.references.embedded.columns() {
                _ if search.index.config.storage.has_weak_boxes() => usize::MAX,
                ..=3 => MAX_FLATTENED_TILES / 2,
                _ => 4 * MAX_FLATTENED_TILES,
            },
            step_count: 0,
        }
    }

    #[inline(always)]
    pub fn search(&self) -> &'a Search<'a> {
        self.search
    }

    #[inline(always)]
    pub fn query_tile(&self) -> usize {
        self.query_tile
    }

    /// All slots of a reference tile.
    #[inline(always)]
    pub fn get_slots(&self, tile: usize) -> LaneMask {
        self.search.references.layout.lanes(tile)
    }

    /// Load a tile of queries, with the search's threshold. Ascending order is fastest.
    #[inline(always)]
    pub fn set_query_tile(&mut self, tile: usize) {
        if tile < self.query_tile {
            self.start_nodes = StartNodes::default();
        }
        (self.query_tile, self.thresholds) = (tile, [self.search.threshold; LANES]);
        if let Some(spare_kernel) = &mut self.spare_kernel
            && is_near_periodic_boundary(self.search, tile) != self.is_near_periodic_boundary
        {
            std::mem::swap(&mut self.kernel, spare_kernel);
            self.is_near_periodic_boundary = !self.is_near_periodic_boundary;
        }
        self.kernel.set_query_tile(tile);
        if let Some(filter) = &mut self.time_filter {
            filter.load_queries(self.search.layout().start(tile));
        }
    }

    /// Give each lane its own threshold, until the next query tile. A negative one excludes the lane.
    #[inline(always)]
    pub fn set_thresholds(&mut self, thresholds: &[f64; LANES]) {
        (self.thresholds, self.stale_len) = (*thresholds, self.stack.len());
        self.kernel.set_thresholds(thresholds);
    }

    /// Start a search for `lanes`. All searches of one traversal must have the same `scope`.
    #[inline(always)]
    pub fn start(&mut self, lanes: LaneMask, scope: TileScope) {
        let stack = &mut self.stack;
        stack.clear();
        self.stale_len = 0;
        if let Some(adjacency) = self.search.adjacency {
            adjacency.push_visits(self.query_tile, lanes, scope, stack);
        } else {
            let push = |node| stack.push(Visit { node, lanes });
            self.start_nodes.push_near(
                self.search,
                self.query_tile,
                self.is_near_periodic_boundary,
                scope,
                push,
            );
            self.pending_start = Some((lanes, scope));
            self.prune_stack(0);
        }
    }

    /// Start a search of all tiles. In a self-join the query tile itself comes first.
    #[inline(always)]
    pub fn start_with_query_tile(&mut self, lanes: LaneMask) {
        self.start(lanes, TileScope::All { near_level: 0 });
        if self.search.is_self_join() {
            self.stack.push(Visit { node: Node::leaf(self.query_tile), lanes });
        }
    }

    /// Apply the box test to the stack from `base` up.
    #[inline(always)]
    fn prune_stack(&mut self, base: usize) {
        if self.stack.len() > base {
            if let Some(filter) = &self.time_filter {
                filter.restrict_visits(&mut self.stack[base..]);
            }
            let kept_count = self.kernel.prune_nodes(&mut self.stack[base..]);
            self.stack.truncate(base + kept_count);
        }
    }

    /// The next node that passes the box test for some lanes of `node_filter`, and those lanes. A
    /// range of tiles that `is_skippable` may be left out.
    #[inline(always)]
    pub fn next_node(
        &mut self,
        mut node_filter: impl FnMut(Node) -> LaneMask,
        mut is_skippable: impl FnMut(Range<usize>) -> bool,
    ) -> Option<(Node, LaneMask)> {
        self.step_count = self.step_count.wrapping_add(1);
        if self.step_count.is_multiple_of(256) {
            check_cancelled();
        }
        loop {
            while let Some(Visit { node, lanes }) = self.stack.pop() {
                let lanes = lanes & node_filter(node);
                if !lanes.is_empty() {
                    return Some((node, lanes));
                }
            }
            let ((lanes, scope), stack) = (self.pending_start.take()?, &mut self.stack);
            let push = |node| stack.push(Visit { node, lanes });
            self.start_nodes.push_far(self.search, self.query_tile, scope, &mut is_skippable, push);
            self.prune_stack(0);
            self.stale_len = 0;
        }
    }

    /// Visit the subtree of an internal node next, starting on the side of the query tile.
    #[inline(always)]
    pub fn descend(&mut self, node: Node, lanes: LaneMask) {
        self.expand_node(node, lanes, node < Node::leaf(self.query_tile));
    }

    #[inline(always)]
    fn expand_node(&mut self, node: Node, lanes: LaneMask, right_first: bool) {
        let (tiles, base) = (self.search.references.bvh.tiles(node), self.stack.len());
        if tiles.len() > MAX_FLATTENED_TILES {
            let (children, first) =
                (self.search.references.bvh.children(node), usize::from(right_first));
            let visit = |child: usize| Visit { node: children[child], lanes };
            self.stack.extend([visit(1 - first), visit(first)]);
        } else {
            self.stack.extend((0..tiles.len()).map(|step| {
                let tile = if right_first { tiles.start + step } else { tiles.end - 1 - step };
                Visit { node: Node::leaf(tile), lanes }
            }));
        }
        self.prune_stack(base);
    }

    /// The next tile that passes the box test for some lanes of `node_filter`, and those lanes.
    #[inline(always)]
    pub fn next_tile(
        &mut self,
        mut node_filter: impl FnMut(Node) -> LaneMask,
    ) -> Option<(usize, LaneMask)> {
        loop {
            let (node, lanes) = self.next_node(
                #[inline(always)]
                |node| node_filter(node),
                |_| false,
            )?;
            match node.tile() {
                Some(tile) => return Some((tile, lanes)),
                // Memory order lets the processor prefetch.
                None => self.expand_node(node, lanes, false),
            }
        }
    }

    /// [`Self::next_tile`] for thresholds that shrink during the search: the nearer child is first.
    #[inline(always)]
    pub fn next_nearest_tile(
        &mut self,
        mut node_filter: impl FnMut(Node) -> LaneMask,
    ) -> Option<(usize, LaneMask)> {
        loop {
            let (node, mut lanes) = self.next_node(
                #[inline(always)]
                |node| node_filter(node),
                |_| false,
            )?;
            if self.stack.len() < self.stale_len {
                self.stale_len = self.stack.len();
                let mut visit = [Visit { node, lanes }];
                self.kernel.prune_nodes(&mut visit);
                lanes = visit[0].lanes;
            }
            match node.tile() {
                _ if lanes.is_empty() => {}
                Some(tile) => return Some((tile, lanes)),
                None if self.search.references.bvh.tiles(node).len()
                    <= self.max_unordered_tiles =>
                {
                    self.descend(node, lanes);
                }
                None => {
                    let mut visits = self
                        .kernel
                        .prune_siblings(lanes, self.search.references.bvh.children(node));
                    if let Some(filter) = &self.time_filter {
                        filter.restrict_visits(&mut visits);
                    }
                    self.stack.extend(visits);
                }
            }
        }
    }
}

#[inline]
fn is_near_periodic_boundary(search: &Search, tile: usize) -> bool {
    let periods = &search.queries.embedded.periods;
    let radius = search.index.predicate.search_radius.unwrap_or(f64::INFINITY);
    let view = search.queries.storage.view::<f64>(search.layout());
    let (low, high) = view.get_corners(Node::leaf(tile), periods.len());
    (0..periods.len()).filter(|&axis| periods[axis].is_finite()).any(|axis| {
        // The margin covers the rounding of a difference, which is relative to the period.
        let margin = radius + (radius + periods[axis]) * 1e-12;
        low[axis] <= margin || high[axis] >= periods[axis] - margin
    })
}
