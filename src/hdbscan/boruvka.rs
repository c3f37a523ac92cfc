//! The minimum spanning forest under mutual reachability, by Borůvka's algorithm.
//!
//! In each round, an [`EdgeFinder`] finds the lightest outgoing edge of every component, and the
//! components merge along these edges. A point needs a search only while the lower bound on its own
//! edges is below the best edge of its component. All arrays are by the finder's point index.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytemuck::Zeroable;

use super::Edge;
use crate::Result;
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, parallel};

use crate::util::atomic_distance::AtomicDistance;
use crate::util::mask::LANES;
use crate::util::sampling::sample_indices;
use crate::util::union_find::UnionFind;

/// The component of a point that is never a core.
pub const NO_COMPONENT: u32 = u32::MAX;
/// The number of points from which the largest component is estimated.
const COMPONENT_SAMPLE_LEN: usize = 64;

/// The search of one round, for one kind of index.
pub trait EdgeFinder: Sync {
    /// For each component that has an outgoing edge below its entry of [`Boruvka::best_weights`],
    /// pass a lightest one to [`Boruvka::record_edge`]. It may raise the points' lower bounds.
    fn find_best_edges(&self, state: &Boruvka, progress: ProgressShare) -> Result<()>;

    /// The level of an edge, if weights are a monotone function of distances.
    fn convert_to_level(&self, weight: f64) -> f64 {
        weight
    }
}

/// What is known of one point's outgoing edges.
#[derive(Zeroable)]
pub struct PointEdges {
    /// No outgoing edge is lighter. It stays valid, because merging only removes outgoing edges.
    pub lower_bound: AtomicDistance,
    /// The lightest known outgoing edge, or infinity.
    weight: AtomicDistance,
    target: AtomicU32,
}

impl PointEdges {
    /// The target and the weight of the lightest known outgoing edge.
    #[inline(always)]
    fn get_edge(&self) -> Option<(u32, f64)> {
        let weight = self.weight.load();
        weight.is_finite().then(|| (self.target.load(Relaxed), weight))
    }
}

/// The components, and what is known of their outgoing edges.
pub struct Boruvka<'a> {
    /// The input row of each point.
    rows: &'a [u32],
    /// As edge weights. It may have padding after the last point.
    pub core_distances: &'a [f64],
    pub points: Vec<PointEdges>,
    /// Each point's root at the start of the round, or [`NO_COMPONENT`] if it is never a core.
    /// Padded with [`LANES`] values.
    pub components: Vec<u32>,
    /// For each root, the weight of the lightest known edge that leaves its component.
    pub best_weights: Vec<AtomicDistance>,
    parents: Vec<AtomicU32>,
}

impl<'a> Boruvka<'a> {
    pub fn new(rows: &'a [u32], core_distances: &'a [f64]) -> Self {
        let point_count = rows.len();
        let points = buffer::from_fn(point_count, |point| PointEdges {
            lower_bound: AtomicDistance::new(core_distances[point]),
            weight: AtomicDistance::new(f64::INFINITY),
            target: 0.into(),
        });
        let components = buffer::from_fn(point_count + LANES, |point| {
            let is_core = point < point_count && core_distances[point].is_finite();
            if is_core { point as u32 } else { NO_COMPONENT }
        });
        let best_weights = buffer::zeroed(point_count);
        let parents = buffer::from_fn(point_count, |point| (point as u32).into());
        Self { rows, core_distances, points, components, best_weights, parents }
    }

    /// Append the forest's remaining edges below `max_weight` to `edges`, which has the capacity for them.
    pub fn find_forest(
        &mut self,
        finder: &dyn EdgeFinder,
        max_weight: f64,
        mut progress: ProgressShare,
        edges: &mut Vec<Edge>,
    ) -> Result<()> {
        parallel::for_each(self.best_weights.chunks(parallel::get_chunk_len()), |weights| {
            weights.iter().for_each(|weight| weight.store(max_weight));
        });
        loop {
            // The number of rounds is unknown, so each takes a share of what remains.
            let round_progress;
            [round_progress, progress] = progress.split([0.25, 0.75]);
            self.reuse_known_edges();
            finder.find_best_edges(self, round_progress)?;
            let previous_count = edges.len();
            self.merge_components(finder, edges);
            if edges.len() == previous_count {
                return Ok(());
            }
            self.start_next_round(max_weight);
        }
    }

    /// Record an outgoing edge of `point`, which is one of its target's component too.
    #[inline(always)]
    pub fn record_edge(&self, point: usize, target: u32, weight: f64) {
        debug_assert_ne!(self.components[point], self.components[target as usize]);
        debug_assert!(
            weight >= self.core_distances[point].max(self.core_distances[target as usize])
        );
        self.points[point].weight.store(weight);
        self.points[point].target.store(target, Relaxed);
        for end in [point, target as usize] {
            self.best_weights[self.components[end] as usize].lower_to(weight);
        }
    }

    /// The weight of the lightest known edge that leaves the component of `point`, which is a core.
    #[inline(always)]
    pub fn get_best_weight(&self, point: usize) -> f64 {
        self.best_weights[self.components[point] as usize].load()
    }

    /// Whether `point` may have an outgoing edge that is lighter than its component's best.
    #[inline(always)]
    pub fn is_undecided(&self, point: usize) -> bool {
        let best_weight = self.best_weights.get(self.components[point] as usize);
        best_weight.is_some_and(|best| self.points[point].lower_bound.load() < best.load())
    }

    /// The point range of each parallel task.
    fn split_points(&self) -> impl Iterator<Item = Range<usize>> {
        let step = self.points.len() / (16 * parallel::get_thread_count());
        parallel::ranges(self.points.len(), step.max(LANES).min(parallel::get_chunk_len()))
    }

    /// Seed the components' best weights from the edges of earlier rounds that are still outgoing.
    fn reuse_known_edges(&self) {
        parallel::for_each(self.split_points(), |points| {
            for point in points {
                let Some((target, weight)) = self.points[point].get_edge() else { continue };
                if self.components[target as usize] == self.components[point] {
                    self.points[point].weight.store(f64::INFINITY);
                } else {
                    self.record_edge(point, target, weight);
                }
            }
        });
    }

    /// Add one lightest outgoing edge of each component. A second edge of equal weight could
    /// displace a lighter edge between two other components.
    fn merge_components(&self, finder: &dyn EdgeFinder, edges: &mut Vec<Edge>) {
        let sets = UnionFind { parents: &self.parents, priorities: self.rows };
        let new_edges = parallel::map(self.split_points(), |points| {
            let mut new_edges = Vec::new();
            for point in points {
                let Some((target, weight)) = self.points[point].get_edge() else { continue };
                let ends = [point, target as usize].map(|end| self.components[end]);
                if ends.map(|end| self.best_weights[end as usize].claim(weight)) != [false; 2]
                    && let (root, replaced_root) = sets.union(ends[0], ends[1])
                    && root != replaced_root
                {
                    let rows = [self.rows[point], self.rows[target as usize]];
                    let level = finder.convert_to_level(weight);
                    buffer::push(&mut new_edges, Edge { rows, level });
                }
            }
            new_edges
        });
        new_edges.into_iter().for_each(|new_edges| edges.extend(new_edges));
    }

    fn start_next_round(&mut self, max_weight: f64) {
        let sets = UnionFind { parents: &self.parents, priorities: self.rows };
        parallel::for_each_row_chunk(&mut self.components, 1, |points, components| {
            for (point, component) in
                points.zip(components).filter(|(_, root)| **root != NO_COMPONENT)
            {
                *component = sets.find(*component);
                if *component as usize == point {
                    self.best_weights[point].store(max_weight);
                }
            }
        });
        // One component may skip a round, because the others find its edges. Skipping the largest
        // saves the most searches.
        let sample = sample_indices(self.points.len(), COMPONENT_SAMPLE_LEN)
            .map(|point| self.components[point]);
        let mut roots: Vec<u32> = sample.filter(|&root| root != NO_COMPONENT).collect();
        roots.sort_unstable();
        if let Some(largest) = roots.chunk_by(u32::eq).max_by_key(|run| run.len()) {
            self.best_weights[largest[0] as usize].store(0.0);
        }
    }
}
