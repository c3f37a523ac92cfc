//! A minimum spanning forest of the edges seen so far, whose weights may be known only by bounds.

use super::Edge;
use crate::runtime::executor::check_cancelled_periodically;
use crate::runtime::{buffer, parallel};
use crate::search::Search;
use crate::util::radix_sort::{Bits, sort};

/// The exact weights of this many edges are one parallel task.
const TASK_EDGES: usize = 64;

#[derive(Clone, Copy, bytemuck::Zeroable)]
pub struct BoundedEdge {
    pub ends: [u32; 2],
    /// Bounds on the weight, which are equal once it is known.
    pub lower: f64,
    pub upper: f64,
}

impl BoundedEdge {
    /// The edge between input rows, once its weight is known.
    pub fn convert(&self, search: &Search) -> Edge {
        let rows = self.ends.map(|end| search.layout().rows[end as usize]);
        Edge { rows, level: search.distance.reduced_to_distance(self.upper) }
    }
}

/// The forest, and the union-find in which Kruskal's algorithm built it. That is by size and
/// without path compression, so its paths are short and their weights ascend.
pub struct KruskalForest {
    /// Their weights are known.
    pub edges: Vec<BoundedEdge>,
    parents: Vec<u32>,
    /// The weight of the edge that gave each point its parent, and infinity for a root.
    link_weights: Vec<f64>,
}

impl KruskalForest {
    /// Links `edges` in the given order, each at the largest upper bound so far.
    fn build(point_count: usize, edges: impl Iterator<Item = BoundedEdge>) -> Self {
        let mut forest = Self::new(point_count);
        let (mut sizes, mut weight) = (buffer::from_fn(point_count, |_| 1u32), 0.0f64);
        for (index, edge) in edges.take_while(|edge| edge.upper.is_finite()).enumerate() {
            check_cancelled_periodically(index);
            let [a, b] = edge.ends.map(|end| forest.find_root(end as usize));
            if a != b {
                let (root, child) = if sizes[a] < sizes[b] { (b, a) } else { (a, b) };
                weight = weight.max(edge.upper);
                (forest.parents[child], forest.link_weights[child]) = (root as u32, weight);
                sizes[root] += sizes[child];
                forest.edges.push(edge);
            }
        }
        forest
    }

    pub fn new(point_count: usize) -> Self {
        Self {
            edges: buffer::collect(point_count, []),
            parents: buffer::from_fn(point_count, |point| point as u32),
            link_weights: buffer::from_fn(point_count, |_| f64::INFINITY),
        }
    }

    /// Add `edges`. Only those that may belong to the forest are passed to `compute_weight`.
    pub fn insert(
        &mut self,
        mut edges: Vec<BoundedEdge>,
        compute_weight: impl Fn(&BoundedEdge) -> f64 + Sync,
    ) {
        if edges.is_empty() {
            return;
        }
        buffer::reserve(&mut edges, self.edges.len());
        edges.append(&mut self.edges);
        // Any order gives a forest whose links bound the true ones, so the high bits will do.
        let mut order = buffer::from_fn(edges.len(), |index| {
            edges[index].upper.to_bits() >> 32 << 32 | index as u64
        });
        sort(&mut order, &mut buffer::zeroed(edges.len()), Bits::HIGH_WORD);
        let sorted = order.iter().map(|&key| edges[key as u32 as usize]);
        let mut estimate = Self::build(self.parents.len(), sorted);

        let mut contenders = parallel::map(edges.chunks(parallel::CHUNK), |edges| {
            let is_contender =
                |edge: &&BoundedEdge| edge.lower < estimate.find_bottleneck(edge.ends);
            edges.iter().filter(is_contender).copied().collect()
        });
        contenders.push(std::mem::take(&mut estimate.edges));
        let mut edges = buffer::concatenate(&contenders);
        parallel::sort_by_key(&mut edges, |edge| edge.ends);
        edges.dedup_by_key(|edge| edge.ends);
        parallel::for_each(edges.chunks_mut(TASK_EDGES), |edges| {
            for edge in edges.iter_mut().filter(|edge| edge.lower < edge.upper) {
                edge.upper = compute_weight(edge);
                edge.lower = edge.upper;
            }
        });
        parallel::sort_by_key(&mut edges, |edge| edge.upper.to_bits());
        *self = Self::build(self.parents.len(), edges.into_iter());
    }

    /// The heaviest edge on the path between two points, or infinity if there is none. Only a
    /// lighter edge between them would change the forest.
    pub fn find_bottleneck(&self, ends: [u32; 2]) -> f64 {
        let ([mut a, mut b], mut weight) = (ends.map(|end| end as usize), 0.0f64);
        while a != b && weight.is_finite() {
            if self.link_weights[b] < self.link_weights[a] {
                (a, b) = (b, a);
            }
            (weight, a) = (self.link_weights[a], self.parents[a] as usize);
        }
        weight
    }

    /// The root of the component of `point` under the edges of at most `max_weight`, which is finite.
    pub fn find_component(&self, mut point: usize, max_weight: f64) -> usize {
        while self.link_weights[point] <= max_weight {
            point = self.parents[point] as usize;
        }
        point
    }

    fn find_root(&self, point: usize) -> usize {
        self.find_component(point, f64::MAX)
    }
}
