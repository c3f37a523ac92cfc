//! The graph of tiles that contain a pair of neighbors.
//!
//! In many columns, most tiles that pass the box test hold no neighbor, and each phase would compare
//! them all again. One pass over a triangle of the tile pairs lets the phases skip them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::Simd;

use super::tile_lists::{ListPart, TileLists};
use super::{Search, TileComparison, TileScope, Traversal, Visit};
use crate::index::bvh::Node;
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, parallel, simd::vectorized};
use crate::util::mask::{LANES, LaneMask};
use crate::util::sampling::sample_indices;

/// The lanes of a tile that have a neighbor in the tile `other`, and the slots of those neighbors.
#[derive(Clone, Copy)]
pub struct TileEdge {
    pub other: u32,
    pub lanes: LaneMask,
    pub slots: LaneMask,
}

impl TileEdge {
    /// The edge between the query tile and `other`. Only `lanes` can have a neighbor there.
    #[inline(always)]
    fn find<S: Simd>(
        simd: S,
        traversal: &Traversal,
        other: usize,
        lanes: LaneMask,
        masks: &mut TileComparison,
    ) -> Self {
        traversal.compare(lanes, other, traversal.get_slots(other), masks);
        let mut slots = masks.certain.find_paired_slots(simd, LaneMask::ALL);
        for lane in masks.uncertain_lanes.iter() {
            for slot in LaneMask(masks.uncertain.0[lane]).iter() {
                let extends_edge = masks.certain.0[lane] == 0 || !slots.contains(slot);
                if extends_edge && traversal.verify_pair(lane, other, slot) {
                    masks.certain.0[lane] |= 1 << slot;
                    slots |= LaneMask::from_lane(slot);
                }
            }
        }
        Self { other: other as u32, lanes: masks.certain.find_paired_lanes(simd, slots), slots }
    }
}

/// For each tile of a self-join, its edges to other tiles.
pub struct TileAdjacency {
    preceding: TileLists<TileEdge>,
    following: TileLists<Visit>,
}

impl TileAdjacency {
    /// All edges, unless a tile has more than `max_mean_degree` on average.
    pub fn build(search: &Search, max_mean_degree: usize, progress: ProgressShare) -> Option<Self> {
        let tile_count = search.layout().len();
        let (max_edge_count, edge_count) = (tile_count * max_mean_degree / 2, AtomicUsize::new(0));
        let mut parts: Vec<_> = search.layout().tasks().map(|_| ListPart::default()).collect();
        search.for_each_tile_range(progress, &mut parts, |traversal, tiles, shared_part| {
            let mut part = ListPart::default();
            let mut masks = TileComparison::default();
            let mut found = Vec::new();
            vectorized!(simd => for tile in tiles {
                if edge_count.load(Relaxed) > max_edge_count {
                    break;
                }
                traversal.set_query_tile(tile);
                traversal.start(traversal.get_slots(tile), TileScope::Preceding);
                while let Some((other, lanes)) = traversal.next_tile(|_| LaneMask::ALL) {
                    let edge = TileEdge::find(simd, traversal, other, lanes, &mut masks);
                    // Pushing and truncating avoids an unpredictable branch.
                    buffer::push(&mut found, edge);
                    found.truncate(found.len() - usize::from(edge.lanes.is_empty()));
                }
                edge_count.fetch_add(found.len(), Relaxed);
                part.push_list(found.drain(..));
            });
            *shared_part = part.shrink();
        });
        (edge_count.into_inner() <= max_edge_count).then(|| {
            let preceding = TileLists::new(parts);
            let following = preceding.transpose(|tile, edge| {
                (edge.other as usize, Visit { node: Node::leaf(tile), lanes: edge.slots })
            });
            Self { preceding, following }
        })
    }

    /// Push a visit for each edge of `tile`, restricted to `lanes`.
    #[inline(always)]
    pub fn push_visits(
        &self,
        tile: usize,
        lanes: LaneMask,
        scope: TileScope,
        visits: &mut Vec<Visit>,
    ) {
        let visit = |node, edge_lanes| Visit { node, lanes: lanes & edge_lanes };
        if scope != TileScope::Preceding {
            let following = self.following.get(tile).iter().rev();
            visits.extend(following.map(|edge| visit(edge.node, edge.lanes)));
        }
        let preceding = self.preceding.get(tile).iter().rev();
        visits.extend(preceding.map(|edge| visit(Node::leaf(edge.other as usize), edge.lanes)));
    }
}

/// Numbers of reference tiles, summed over a sample of query tiles.
pub struct TraversalCost {
    /// Those compared until every lane has the required number of neighbors.
    pub until_cores_known: usize,
    /// All that pass the box test.
    pub total: usize,
    /// Those that hold a neighbor.
    pub degree: usize,
}

impl TraversalCost {
    /// A sampled traversal ends at `max_degree` edges.
    pub fn estimate(
        search: &Search,
        sample_size: usize,
        required_neighbor_count: f64,
        max_degree: usize,
    ) -> Self {
        let costs = parallel::map(sample_indices(search.layout().len(), sample_size), |tile| {
            let (mut traversal, mut masks) = (Traversal::new(search), TileComparison::default());
            let (lanes, mut counts) = (traversal.get_slots(tile), [0; LANES]);
            let mut cost = Self { until_cores_known: 0, total: 0, degree: 0 };
            traversal.set_query_tile(tile);
            traversal.start_with_query_tile(lanes);
            vectorized!(simd => while cost.degree <= max_degree
                && let Some((other, near_lanes)) = traversal.next_tile(|_| LaneMask::ALL)
            {
                let edge = TileEdge::find(simd, &traversal, other, near_lanes, &mut masks);
                let is_short = |lane: usize| f64::from(counts[lane]) < required_neighbor_count;
                cost.until_cores_known += usize::from(lanes.iter().any(is_short));
                cost.total += 1;
                cost.degree += usize::from(!edge.lanes.is_empty());
                for (count, slots) in counts.iter_mut().zip(masks.certain.0) {
                    *count += slots.count_ones();
                }
            });
            cost
        });
        let sum = |field: fn(&Self) -> usize| costs.iter().map(field).sum();
        Self {
            until_cores_known: sum(|cost| cost.until_cores_known),
            total: sum(|cost| cost.total),
            degree: sum(|cost| cost.degree),
        }
    }
}
