//! The hierarchy of any source of neighbors, in two passes over its rows.
//!
//! The first pass finds the core distances. The second streams the edges into a buffer, which
//! Kruskal's algorithm reduces to a spanning forest whenever it fills. An edge that the latest forest
//! already spans at its level is dropped on arrival. The two directions of a pair are parallel edges,
//! so the smaller distance prevails.

use super::edges::sort_edges;
use super::{Edge, Hierarchy};
use crate::Result;
use crate::core_distances::source::compute_k_distances;
use crate::data::attributes::{NeighborScope, RowAttributes};
use crate::neighbor_sources::interface::{NeighborCollector, NeighborSource, Neighbour};
use crate::runtime::{buffer, executor};

/// The DBSCAN clusters for every `eps`. Of an asymmetric pair the smaller distance is the edge, and
/// a negative distance counts as 0. Runs on the calling thread, and queries each row twice.
///
/// # Errors
/// As for [`compute_k_distances`].
///
/// # Panics
/// If the source returns a row index outside `attributes`.
pub fn build_hierarchy(
    source: &mut (impl NeighborSource + ?Sized),
    attributes: RowAttributes,
    min_samples: u64,
) -> Result<Hierarchy> {
    source.set_pass_count(2);
    let mut core_distances = compute_k_distances(source, attributes, min_samples)?;
    core_distances.iter_mut().for_each(|distance| *distance = distance.clamp(0.0, f64::INFINITY));
    executor::catch_error(|| {
        let cores = (0..attributes.rows).filter(|&row| core_distances[row].is_finite());
        let mut cores = buffer::collect(attributes.rows, cores);
        // In sorted data each row would improve the edges of all later rows, so scramble the order.
        cores.sort_unstable_by_key(|&row| (row as u32).wrapping_mul(0x9E37_79B9));
        let mut forest = StreamingForest::new(attributes, &core_distances);
        for (index, &row) in cores.iter().enumerate() {
            executor::check_cancelled();
            (forest.query, forest.scope) = (row, attributes.get_scope(row));
            source.visit_neighbors(row, &mut cores[index + 1..].iter().copied(), &mut forest)?;
        }
        forest.reduce_edges();
        let edges = forest.edges;
        Hierarchy::from_attributes(core_distances, edges, attributes)
    })
}

impl Hierarchy {
    pub(super) fn from_attributes(
        core_distances: Vec<f64>,
        edges: Vec<Edge>,
        attributes: RowAttributes,
    ) -> Result<Self> {
        let (weights, groups) =
            (attributes.weights.map(buffer::copy), attributes.groups.map(buffer::copy));
        Self::from_forest(core_distances, edges, weights, groups)
    }
}

struct StreamingForest<'a> {
    attributes: RowAttributes<'a>,
    core_distances: &'a [f64],
    query: usize,
    scope: NeighborScope,
    /// The latest forest, followed by the edges that may improve it.
    edges: Vec<Edge>,
    /// A union-find of the latest forest, by size and without path compression: each row's parent and
    /// the level of that union, which is infinite for a root. Levels ascend toward the root.
    parents: Vec<(u32, f64)>,
}

impl<'a> StreamingForest<'a> {
    fn new(attributes: RowAttributes<'a>, core_distances: &'a [f64]) -> Self {
        Self {
            attributes,
            core_distances,
            query: 0,
            scope: NeighborScope::default(),
            edges: Vec::new(),
            parents: buffer::from_fn(attributes.rows, |_| (0, f64::INFINITY)),
        }
    }

    /// The root of `row`'s component at the finite `level`.
    #[inline]
    fn find_root(&self, mut row: usize, level: f64) -> usize {
        while self.parents[row].1 <= level {
            row = self.parents[row].0 as usize;
        }
        row
    }

    /// The level of the edge from the query to `row`, unless that edge is redundant.
    #[inline]
    fn find_useful_level(&self, row: usize, distance: f64) -> Option<f64> {
        let level = distance.max(self.core_distances[self.query]).max(self.core_distances[row]);
        (level.is_finite() && self.find_root(self.query, level) != self.find_root(row, level))
            .then_some(level)
    }

    /// Kruskal's algorithm.
    fn reduce_edges(&mut self) {
        let mut edges = sort_edges(std::mem::take(&mut self.edges));
        let mut sizes = buffer::from_fn(self.parents.len(), |_| 1u32);
        self.parents.fill((0, f64::INFINITY));
        edges.retain(|edge| {
            let [a, b] = edge.rows.map(|row| self.find_root(row as usize, edge.level));
            if a != b {
                let (child, parent) = if sizes[a] < sizes[b] { (a, b) } else { (b, a) };
                self.parents[child] = (parent as u32, edge.level);
                sizes[parent] += sizes[child];
            }
            a != b
        });
        self.edges = edges;
    }
}

impl NeighborCollector for StreamingForest<'_> {
    fn push_neighbors(&mut self, neighbors: &[Neighbour]) {
        for &Neighbour { row, distance } in neighbors {
            if self.attributes.is_in_scope(row as usize, &self.scope)
                && let Some(level) = self.find_useful_level(row as usize, distance)
            {
                buffer::push(&mut self.edges, Edge { rows: [self.query as u32, row], level });
            }
        }
        if self.edges.len() >= 3 * self.parents.len() {
            self.reduce_edges();
        }
    }

    fn get_max_distance(&self) -> f64 {
        f64::MAX
    }

    fn is_relevant(&self, row: usize, min_distance: f64) -> bool {
        self.find_useful_level(row, min_distance).is_some()
    }
}
