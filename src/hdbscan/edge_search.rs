//! The search of one Borůvka round among dense rows: each undecided point's lightest edge to
//! another component.
//!
//! A point skips each node that lies inside its component or whose least core distance is too
//! large. All weights are reduced distances, and all arrays are by sorted index.

use fearless_simd::{f64x8, mask64x8, prelude::*, u32x16};

use super::boruvka::{Boruvka, EdgeFinder, NO_COMPONENT};
use super::neighbor_lists::NeighborLists;
use super::reachability::compute_mutual_reachability;
use crate::Result;
use crate::index::bvh::Node;
use crate::metric::distance::ZERO_ROW_REDUCED_DISTANCE;
use crate::runtime::progress::ProgressShare;
use crate::runtime::{parallel, simd::vectorized};
use crate::search::candidates::Candidate;
use crate::search::thresholds::get_strict_threshold;
use crate::search::{DistanceBounds, Search, Traversal};
use crate::util::mask::{LANES, LaneMask, find_below};

/// The component of a node that holds several.
const MIXED_COMPONENTS: u32 = u32::MAX - 1;

/// Finds edges in the neighbor lists, then by traversing the index.
pub struct DenseEdgeFinder<'a> {
    search: &'a Search<'a>,
    lists: Option<&'a NeighborLists>,
    /// By node.
    min_core_distances: Vec<f64>,
}

impl<'a> DenseEdgeFinder<'a> {
    pub fn new(
        search: &'a Search,
        lists: Option<&'a NeighborLists>,
        core_distances: &[f64],
    ) -> Self {
        let find_tile_minimum = |tile| {
            core_distances[search.layout().range(tile)]
                .iter()
                .copied()
                .fold(f64::INFINITY, f64::min)
        };
        let min_core_distances = search.references.bvh.reduce_nodes(find_tile_minimum, f64::min);
        Self { search, lists, min_core_distances }
    }
}

impl EdgeFinder for DenseEdgeFinder<'_> {
    fn find_best_edges(&self, state: &Boruvka, progress: ProgressShare) -> Result<()> {
        let layout = self.search.layout();
        if let Some(lists) = self.lists {
            parallel::for_each(layout.tasks(), |tiles| {
                layout
                    .span(tiles)
                    .for_each(|point| lists.find_lightest_edge(self.search, state, point));
            });
        }
        EdgeSearch::new(self.search, state, &self.min_core_distances).run(progress);
        Ok(())
    }

    fn convert_to_level(&self, weight: f64) -> f64 {
        self.search.distance.reduced_to_distance(weight)
    }
}

/// The traversals of one round.
struct EdgeSearch<'a> {
    self_join: &'a Search<'a>,
    state: &'a Boruvka<'a>,
    min_core_distances: &'a [f64],
    /// By node: the one component of its cores, [`MIXED_COMPONENTS`] or [`NO_COMPONENT`].
    node_components: Vec<u32>,
}

/// The lanes of a query tile during a search.
struct QueryLanes {
    points: [u32; LANES],
    components: [u32; LANES],
    lower_bounds: [f64; LANES],
    /// Only a lighter edge matters: the best of the lane's component so far.
    upper_bounds: [f64; LANES],
    /// The lightest edge that each lane has found.
    weights: [f64; LANES],
    targets: [u32; LANES],
}

impl<'a> EdgeSearch<'a> {
    fn new(self_join: &'a Search, state: &'a Boruvka, min_core_distances: &'a [f64]) -> Self {
        let merge = |a: u32, b: u32| {
            if a == b || a.max(b) == NO_COMPONENT { a.min(b) } else { MIXED_COMPONENTS }
        };
        let points = self_join.references;
        let merge_tile = |tile| {
            state.components[points.layout.range(tile)].iter().copied().fold(NO_COMPONENT, merge)
        };
        Self {
            self_join,
            state,
            min_core_distances,
            node_components: points.bvh.reduce_nodes(merge_tile, merge),
        }
    }

    fn run(&self, progress: ProgressShare) {
        let search = self.self_join;
        search.for_each_tile_range(progress, std::iter::repeat(()), |traversal, tiles, ()| {
            let mut distances = DistanceBounds::default();
            vectorized!(simd => for tile in tiles {
                let range = search.layout().range(tile);
                let points = std::array::from_fn(|lane| (range.start + lane).min(range.end - 1) as u32);
                let lanes = search.layout().lanes(tile).filter(#[inline(always)] |lane| self.state.is_undecided(points[lane] as usize));
                if !lanes.is_empty() {
                    traversal.set_query_tile(tile);
                    self.search_tile(simd, traversal, points, lanes, &mut distances);
                }
            });
        });
    }

    #[inline(always)]
    fn search_tile<S: Simd>(
        &self,
        simd: S,
        traversal: &mut Traversal,
        points: [u32; LANES],
        lanes: LaneMask,
        distances: &mut DistanceBounds,
    ) {
        let state = self.state;
        let zero_lanes = traversal.search().queries.get_zero_lanes(traversal.query_tile());
        let mut query = QueryLanes::new(state, points, lanes, zero_lanes);
        let mut undecided_lanes = query.update_thresholds(simd, traversal);
        traversal.start_with_query_tile(undecided_lanes);
        while let Some((tile, near_lanes)) = traversal.next_nearest_tile(
            #[inline(always)]
            |node| undecided_lanes & self.filter_node(simd, &query, node),
        ) {
            let improved_lanes =
                self.visit_tile(simd, traversal, (tile, near_lanes), &mut query, distances);
            if !improved_lanes.is_empty() {
                query.share_upper_bounds(simd, improved_lanes);
                undecided_lanes = query.update_thresholds(simd, traversal);
                if undecided_lanes.is_empty() {
                    break;
                }
            }
        }
        for lane in lanes.iter() {
            let point = points[lane] as usize;
            state.points[point]
                .lower_bound
                .store(query.upper_bounds[lane].max(query.lower_bounds[lane]));
            if query.weights[lane].is_finite() {
                state.record_edge(point, query.targets[lane], query.weights[lane]);
            }
        }
    }

    /// The lanes that may have a useful edge into `node`, whatever its distance.
    #[inline(always)]
    fn filter_node<S: Simd>(&self, simd: S, query: &QueryLanes, node: Node) -> LaneMask {
        query.find_outside(simd, self.node_components[node.index()])
            & find_below(simd, &[self.min_core_distances[node.index()]; LANES], &query.upper_bounds)
    }

    /// Returns the lanes that found a lighter edge in `tile`.
    #[inline(always)]
    fn visit_tile<S: Simd>(
        &self,
        simd: S,
        traversal: &Traversal,
        (tile, lanes): (usize, LaneMask),
        query: &mut QueryLanes,
        distances: &mut DistanceBounds,
    ) -> LaneMask {
        let (state, search) = (self.state, traversal.search());
        let start = search.references.layout.start(tile);
        let core_distances = state.core_distances[start..].first_chunk().expect("it is padded");
        let components = u32x16::from_slice(simd, &state.components[start..][..LANES]);
        let mut slots = traversal.get_slots(tile);
        // The first lane's bound was loaded first, so no other of its component is looser.
        let first_lane = lanes.first().unwrap_or_default();
        if (lanes & query.find_outside(simd, query.components[first_lane])).is_empty() {
            slots = slots
                & LaneMask::from_simd(components.simd_ne(query.components[first_lane]))
                & find_below(simd, core_distances, &[query.upper_bounds[first_lane]; LANES]);
        }
        let mut improved_lanes = LaneMask::NONE;
        if slots.is_empty() {
            return improved_lanes;
        }
        for slot in traversal.bound_distances(lanes, tile, slots, distances).iter() {
            let lower =
                if search.is_exact() { &distances.upper[slot] } else { &distances.lower[slot] };
            let mut weights = query.bound_weights(simd, lower, core_distances[slot]);
            let mut lighter = lanes
                & query.find_outside(simd, components[slot])
                & find_below(simd, &weights, &query.upper_bounds);
            let target = (start + slot) as u32;
            if !search.is_exact() {
                lighter = lighter.filter(|lane| {
                    let candidate = Candidate {
                        lower: lower[lane],
                        upper: distances.upper[slot][lane],
                        sorted_index: target,
                    };
                    weights[lane] = compute_mutual_reachability(
                        self.self_join,
                        state.core_distances,
                        query.points[lane] as usize,
                        candidate,
                        query.upper_bounds[lane],
                    );
                    weights[lane] < query.upper_bounds[lane]
                });
            }
            query.accept_edges(simd, lighter, &weights, target);
            improved_lanes |= lighter;
        }
        improved_lanes
    }
}

impl QueryLanes {
    #[inline(always)]
    fn new(state: &Boruvka, points: [u32; LANES], lanes: LaneMask, zero_lanes: LaneMask) -> Self {
        let mut query = Self {
            points,
            components: [NO_COMPONENT; LANES],
            lower_bounds: [0.0; LANES],
            upper_bounds: [0.0; LANES],
            weights: [f64::INFINITY; LANES],
            targets: [0; LANES],
        };
        for lane in lanes.iter() {
            let (point, component) =
                (points[lane] as usize, state.components[points[lane] as usize]);
            query.components[lane] = component;
            query.lower_bounds[lane] = state.points[point].lower_bound.load();
            query.upper_bounds[lane] = state.get_best_weight(point);
        }
        for lane in zero_lanes.iter() {
            query.lower_bounds[lane] = query.lower_bounds[lane].max(ZERO_ROW_REDUCED_DISTANCE);
        }
        query
    }

    /// The lanes that are not in `component`.
    #[inline(always)]
    fn find_outside<S: Simd>(&self, simd: S, component: u32) -> LaneMask {
        LaneMask::from_simd(u32x16::load_array_ref(simd, &self.components).simd_ne(component))
    }

    /// Each lane's edge weight, given its distance and the target's core distance. A lane's lower
    /// bound stands in for its core distance: it is at least that, and at most any outgoing weight.
    #[inline(always)]
    fn bound_weights<S: Simd>(
        &self,
        simd: S,
        distances: &[f64; LANES],
        core_distance: f64,
    ) -> [f64; LANES] {
        let mut weights = [0.0; LANES];
        for half in [0..LANES / 2, LANES / 2..LANES] {
            let distances = f64x8::from_slice(simd, &distances[half.clone()]);
            let lower_bounds = f64x8::from_slice(simd, &self.lower_bounds[half.clone()]);
            distances.max(lower_bounds).max(core_distance).store_slice(&mut weights[half]);
        }
        weights
    }

    #[inline(always)]
    fn accept_edges<S: Simd>(
        &mut self,
        simd: S,
        lanes: LaneMask,
        weights: &[f64; LANES],
        target: u32,
    ) {
        assign_lanes(simd, &mut self.weights, lanes, weights);
        assign_lanes(simd, &mut self.upper_bounds, lanes, weights);
        let targets = u32x16::load_array_ref(simd, &self.targets);
        self.targets = lanes.to_simd(simd).select(u32x16::splat(simd, target), targets).to_array();
    }

    /// Give all lanes of a component the least upper bound among its `improved_lanes`.
    #[inline(always)]
    fn share_upper_bounds<S: Simd>(&mut self, simd: S, mut improved_lanes: LaneMask) {
        while let Some(lane) = improved_lanes.first() {
            let members = LaneMask::ALL - self.find_outside(simd, self.components[lane]);
            if members.len() > 1 {
                let bounds = (members & improved_lanes).iter().map(|lane| self.upper_bounds[lane]);
                let bound = bounds.fold(f64::INFINITY, f64::min);
                let looser = members & find_below(simd, &[bound; LANES], &self.upper_bounds);
                assign_lanes(simd, &mut self.upper_bounds, looser, &[bound; LANES]);
            }
            improved_lanes -= members;
        }
    }

    /// Returns the lanes that may still find a lighter edge.
    #[inline(always)]
    fn update_thresholds<S: Simd>(&self, simd: S, traversal: &mut Traversal) -> LaneMask {
        let undecided_lanes = find_below(simd, &self.lower_bounds, &self.upper_bounds);
        let mut bounds = [0.0; LANES];
        assign_lanes(simd, &mut bounds, undecided_lanes, &self.upper_bounds);
        traversal.set_thresholds(&std::array::from_fn(|lane| get_strict_threshold(bounds[lane])));
        undecided_lanes
    }
}

#[inline(always)]
fn assign_lanes<S: Simd>(
    simd: S,
    values: &mut [f64; LANES],
    lanes: LaneMask,
    source: &[f64; LANES],
) {
    let halves = values
        .as_chunks_mut::<{ LANES / 2 }>()
        .0
        .iter_mut()
        .zip(source.as_chunks::<{ LANES / 2 }>().0);
    for ((values, source), bits) in halves.zip(lanes.0.to_le_bytes()) {
        let mask = mask64x8::from_bitmask(simd, bits.into());
        mask.select(f64x8::from_slice(simd, source), f64x8::from_slice(simd, values))
            .store_slice(values);
    }
}
