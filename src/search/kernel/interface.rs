//! The operations that a traversal needs on coordinates. Only their implementations are compiled
//! for each norm, element type and instruction set.

use bytemuck::Zeroable;

use crate::index::bvh::Node;
use crate::util::mask::{LANES, LaneMask, PairMask};

/// The result of comparing two tiles.
#[derive(Default)]
pub struct TileComparison {
    /// Pairs that are neighbors.
    pub certain: PairMask,
    /// Pairs that only the reference distance can decide. Valid in `uncertain_lanes` alone.
    pub uncertain: PairMask,
    pub uncertain_lanes: LaneMask,
}

/// A node, and the query lanes that are to visit it.
#[derive(Clone, Copy, Zeroable)]
#[repr(align(8))]
pub struct Visit {
    pub node: Node,
    pub lanes: LaneMask,
}

/// For each slot of a reference tile, bounds on its reduced distance to each query lane.
#[derive(Default)]
#[repr(align(64))]
pub struct DistanceBounds {
    /// Not written by an exact search, where it would equal `upper`.
    pub lower: [[f64; LANES]; LANES],
    pub upper: [[f64; LANES]; LANES],
}

/// Compares a tile of queries with boxes and tiles of an index. A point of the query tile is a
/// *lane*, and one of a reference tile is a *slot*. Each lane has a threshold on reduced distances.
pub trait DistanceKernel {
    /// Load a tile of queries, and give every lane the search's threshold.
    fn set_query_tile(&mut self, tile: usize);
    fn set_thresholds(&mut self, thresholds: &[f64; LANES]);
    /// Restrict each visit to the lanes that may have a neighbor in its box. The visits to keep move
    /// to the front; returns their number.
    fn prune_nodes(&self, visits: &mut [Visit]) -> usize;
    /// Lanes whose threshold certainly contains the whole box of `node`.
    fn find_containing_lanes(&self, node: Node) -> LaneMask;
    /// The visits of `lanes` to two nodes after the box test, the nearer to the first lane last.
    fn prune_siblings(&self, lanes: LaneMask, nodes: [Node; 2]) -> [Visit; 2];
    /// Compare `lanes` with `slots` of `tile`.
    fn compare(&self, lanes: LaneMask, tile: usize, slots: LaneMask, out: &mut TileComparison);
    /// Bound the distances from every lane to each of `slots` that may be within the threshold of
    /// one of `lanes`. Returns those slots.
    fn bound_distances(
        &self,
        lanes: LaneMask,
        tile: usize,
        slots: LaneMask,
        out: &mut DistanceBounds,
    ) -> LaneMask;
}
