//! The minimum spanning forest under mutual reachability, by Borůvka's algorithm on the index.
//!
//! In each round, every component finds its lightest outgoing edge. A point searches only while the
//! lower bound on its own edges is below the best edge of its component, and skips each node that
//! lies inside its component or whose least core distance is too large. All weights are reduced
//! distances, and all arrays are by sorted index.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use bytemuck::Zeroable;

use super::Edge;
use super::edge_search::{EdgeSearch, NO_COMPONENT};
use super::neighbor_lists::NeighborLists;
use crate::data::attributes::RowAttributes;
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, parallel};
use crate::search::Search;
use crate::util::mask::LANES;
use crate::util::sampling::sample_indices;
use crate::util::union_find::UnionFind;

/// A weight that threads share. Non-negative doubles are ordered like their bits.
#[derive(Zeroable)]
pub struct AtomicWeight(AtomicU64);

impl AtomicWeight {
    #[inline(always)]
    pub fn load(&self) -> f64 {
        f64::from_bits(self.0.load(Relaxed))
    }

    #[inline(always)]
    pub fn store(&self, weight: f64) {
        self.0.store(weight.to_bits(), Relaxed);
    }

    #[inline(always)]
    pub fn lower_to(&self, weight: f64) {
        if weight < self.load() {
            self.0.fetch_min(weight.to_bits(), Relaxed);
        }
    }

    /// Returns `true` to one of the callers that pass the current weight.
    fn claim(&self, weight: f64) -> bool {
        self.load() == weight
            && self.0.compare_exchange(weight.to_bits(), u64::MAX, Relaxed, Relaxed).is_ok()
    }
}

/// What is known of one point's outgoing edges.
#[derive(Zeroable)]
pub struct PointEdges {
    /// No outgoing edge is lighter. It stays valid, because merging only removes outgoing edges.
    pub lower_bound: AtomicWeight,
    /// The lightest known outgoing edge, or infinity.
    pub weight: AtomicWeight,
    pub target: AtomicU32,
}

pub struct Boruvka<'a> {
    pub search: &'a Search<'a>,
    /// Padded with [`LANES`] values.
    pub core_distances: &'a [f64],
    pub points: Vec<PointEdges>,
    /// Each point's root at the start of the round, or [`NO_COMPONENT`] if it is never a core.
    /// Padded with [`LANES`] values.
    pub components: Vec<u32>,
    /// For each root, the weight of the lightest known edge that leaves its component.
    pub best_weights: Vec<AtomicWeight>,
    parents: Vec<AtomicU32>,
}

impl<'a> Boruvka<'a> {
    pub fn new(search: &'a Search, core_distances: &'a [f64]) -> Self {
        let point_count = search.layout().rows.len();
        let create_weight = |weight: f64| AtomicWeight(weight.to_bits().into());
        let points = buffer::from_fn(point_count, |point| PointEdges {
            lower_bound: create_weight(core_distances[point]),
            weight: create_weight(f64::INFINITY),
            target: 0.into(),
        });
        let components = buffer::from_fn(point_count + LANES, |point| {
            let is_core = point < point_count && core_distances[point].is_finite();
            if is_core { point as u32 } else { NO_COMPONENT }
        });
        let best_weights = buffer::from_fn(point_count, |_| create_weight(f64::INFINITY));
        let parents = buffer::from_fn(point_count, |point| (point as u32).into());
        Self { search, core_distances, points, components, best_weights, parents }
    }

    /// Append the edges of the forest to `edges`, which has the capacity for them.
    pub fn find_forest(
        mut self,
        lists: Option<&NeighborLists>,
        attributes: RowAttributes,
        mut progress: ProgressShare,
        edges: &mut Vec<Edge>,
    ) {
        let references = self.search.references;
        let find_min_core_distance = |tile| {
            self.core_distances[references.layout.range(tile)]
                .iter()
                .copied()
                .fold(f64::INFINITY, f64::min)
        };
        let min_core_distances = references.bvh.reduce_nodes(find_min_core_distance, f64::min);
        loop {
            // The number of rounds is unknown, so each takes a share of what remains.
            let round_progress;
            [round_progress, progress] = progress.split([0.25, 0.75]);
            self.reuse_known_edges(lists);
            EdgeSearch::new(&self, &min_core_distances).run(attributes, round_progress);
            let previous_count = edges.len();
            self.merge_components(edges);
            if edges.len() == previous_count {
                return;
            }
            self.start_next_round();
        }
    }

    /// Record an outgoing edge of `point`, which is one of its target's component too.
    #[inline(always)]
    pub fn record_edge(&self, point: usize, target: u32, weight: f64) {
        self.points[point].weight.store(weight);
        self.points[point].target.store(target, Relaxed);
        for end in [point, target as usize] {
            self.best_weights[self.components[end] as usize].lower_to(weight);
        }
    }

    /// Whether `point` may have an outgoing edge that is lighter than its component's best.
    #[inline(always)]
    pub fn is_undecided(&self, point: usize) -> bool {
        let best_weight = self.best_weights.get(self.components[point] as usize);
        best_weight.is_some_and(|best| self.points[point].lower_bound.load() < best.load())
    }

    fn for_each_point(&self, visit: impl Fn(usize) + Sync) {
        let layout = self.search.layout();
        parallel::for_each(layout.tasks(), |tiles| layout.span(tiles).for_each(&visit));
    }

    /// Seed the components' best weights from the edges of earlier rounds and from `lists`.
    fn reuse_known_edges(&self, lists: Option<&NeighborLists>) {
        self.for_each_point(|point| {
            let known = &self.points[point];
            let (weight, target) = (known.weight.load(), known.target.load(Relaxed));
            if weight.is_infinite() {
            } else if self.components[target as usize] == self.components[point] {
                known.weight.store(f64::INFINITY);
            } else {
                self.record_edge(point, target, weight);
            }
        });
        if let Some(lists) = lists {
            self.for_each_point(|point| lists.find_lightest_edge(self, point));
        }
    }

    /// Add one lightest outgoing edge of each component. A second edge of equal weight could
    /// displace a lighter edge between two other components.
    fn merge_components(&self, edges: &mut Vec<Edge>) {
        let layout = self.search.layout();
        let sets = UnionFind { parents: &self.parents, priorities: &layout.rows };
        let new_edges = parallel::map(layout.tasks(), |tiles| {
            let mut new_edges = Vec::new();
            for point in layout.span(tiles) {
                let known = &self.points[point];
                let (weight, target) = (known.weight.load(), known.target.load(Relaxed) as usize);
                if weight.is_infinite() {
                    continue;
                }
                let ends = [point, target].map(|end| self.components[end]);
                if ends.map(|end| self.best_weights[end as usize].claim(weight)) != [false; 2]
                    && let (root, replaced_root) = sets.union(ends[0], ends[1])
                    && root != replaced_root
                {
                    let rows = [layout.rows[point], layout.rows[target]];
                    let level = self.search.distance.reduced_to_distance(weight);
                    buffer::push(&mut new_edges, Edge { rows, level });
                }
            }
            new_edges
        });
        new_edges.into_iter().for_each(|new_edges| edges.extend(new_edges));
    }

    fn start_next_round(&mut self) {
        let sets = UnionFind { parents: &self.parents, priorities: &self.search.layout().rows };
        parallel::for_each_row_chunk(&mut self.components, 1, |points, components| {
            for (point, component) in
                points.zip(components).filter(|(_, root)| **root != NO_COMPONENT)
            {
                *component = sets.find(*component);
                if *component as usize == point {
                    self.best_weights[point].store(f64::INFINITY);
                }
            }
        });
        // One component may skip a round, because the others find its edges. The largest saves most.
        let sample = sample_indices(self.points.len(), 64).map(|point| self.components[point]);
        let mut roots: Vec<u32> = sample.filter(|&root| root != NO_COMPONENT).collect();
        roots.sort_unstable();
        if let Some(largest) = roots.chunk_by(u32::eq).max_by_key(|run| run.len()) {
            self.best_weights[largest[0] as usize].store(0.0);
        }
    }
}
