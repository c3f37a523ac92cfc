//! The minimum spanning forest on the exhaustive driver, in about one scan of the pairs.
//!
//! Borůvka's algorithm would scan once in each round. Here the neighbor lists and a few searches
//! give a forest that is nearly minimal, and a scan looks only for the edges that improve it.
//!
//! A point's *height* is its bottleneck to the root of its tree. The bottleneck between two points
//! is at most the greater of their heights, which is the form that the driver's thresholds take. All
//! weights are reduced distances, and all arrays are by sorted index.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::Edge;
use super::kruskal::{BoundedEdge, KruskalForest};
use super::neighbor_lists::NeighborLists;
use super::separated::{choose_part_level, has_separated_parts, join_separated_parts};
use crate::runtime::buffer;
use crate::runtime::parallel::{self, lock};
use crate::runtime::progress::ProgressShare;
use crate::search::Search;
use crate::search::exhaustive::{BoundedPair, PairScan, PairVisitor, Role};
use crate::search::thresholds::get_strict_threshold;
use crate::util::atomic_distance::AtomicDistance;

/// Append the edges of the forest to `edges`, which has the capacity for them.
pub fn find_forest(
    search: &Search,
    core_distances: &[f64],
    lists: &NeighborLists,
    progress: ProgressShare,
    edges: &mut Vec<Edge>,
) {
    let layout = search.layout();
    let cores = layout.list_points(|point| core_distances[point].is_finite());
    if cores.is_empty() {
        return;
    }
    let min_weights =
        buffer::from_fn(layout.rows.len(), |point| core_distances[point].max(lists.get(point).1));
    let graph = Graph { search, core_distances, min_weights, cores };
    let mut forest = KruskalForest::new(layout.rows.len());
    graph.insert(&mut forest, graph.list_known_edges(lists));
    let trees = graph.connect_trees(&mut forest);

    // Each part is made minimal on its own, because all pairs inside a separate cluster are within
    // its height in the whole forest.
    let level = choose_part_level(search, core_distances);
    let parts = graph.list_components(&forest, level);
    let [part_progress, tree_progress] = progress.split([0.3, 0.7]);
    let points = buffer::from_fn(parts.len(), |point| point as u32);
    let heights = list_heights(&forest, &parts);
    graph.improve(&mut forest, &heights, &points, part_progress);
    if has_separated_parts(search, core_distances, level)
        && let Some(joining_edges) = join_separated_parts(search, core_distances, &parts, level)
    {
        graph.insert(&mut forest, joining_edges);
    } else if graph.has_several(&parts) {
        let heights = list_heights(&forest, &graph.list_components(&forest, f64::MAX));
        graph.improve(&mut forest, &heights, &parts, tree_progress);
    }
    // Heights say nothing of the pairs between trees, which times can hide from the trees' roots.
    if graph.has_several(&trees) {
        let bounds = buffer::from_fn(trees.len(), |_| f64::INFINITY);
        graph.improve(&mut forest, &bounds, &trees, ProgressShare::UNREPORTED);
    }
    edges.extend(forest.edges.iter().map(|edge| edge.convert(search)));
}

/// Each point's bottleneck to its entry of `roots`.
fn list_heights(forest: &KruskalForest, roots: &[u32]) -> Vec<f64> {
    buffer::from_fn(roots.len(), |point| forest.find_bottleneck([point as u32, roots[point]]))
}

/// The complete graph of the cores under mutual reachability.
struct Graph<'a> {
    search: &'a Search<'a>,
    core_distances: &'a [f64],
    /// A point's edges that are not in a neighbor list weigh at least this.
    min_weights: Vec<f64>,
    cores: Vec<u32>,
}

impl Graph<'_> {
    /// The edge between two points, given bounds on their distance.
    fn create_edge(&self, a: u32, b: u32, lower: f64, upper: f64) -> BoundedEdge {
        let core_distance = self.core_distances[a as usize].max(self.core_distances[b as usize]);
        BoundedEdge {
            ends: [a.min(b), a.max(b)],
            lower: lower.max(core_distance),
            upper: upper.max(core_distance),
        }
    }

    fn insert(&self, forest: &mut KruskalForest, edges: Vec<BoundedEdge>) {
        forest.insert(edges, |edge| {
            let (a, b) = self.search.get_rows(edge.ends[0] as usize, edge.ends[1] as usize);
            self.search.distance.compute_reduced(a, b).max(edge.lower)
        });
    }

    /// The root of each point under the edges of at most `max_weight`.
    fn list_components(&self, forest: &KruskalForest, max_weight: f64) -> Vec<u32> {
        buffer::from_fn(self.min_weights.len(), |point| {
            forest.find_component(point, max_weight) as u32
        })
    }

    fn has_several(&self, components: &[u32]) -> bool {
        self.cores
            .iter()
            .any(|&core| components[core as usize] != components[self.cores[0] as usize])
    }

    fn list_known_edges(&self, lists: &NeighborLists) -> Vec<BoundedEdge> {
        buffer::concatenate(&parallel::map(self.cores.chunks(1024), |cores| {
            let edges = cores.iter().flat_map(|&core| {
                let others = lists
                    .get(core as usize)
                    .0
                    .iter()
                    .filter(move |other| other.sorted_index != core);
                others.map(move |other| {
                    self.create_edge(core, other.sorted_index, other.lower, other.upper)
                })
            });
            buffer::collect_all(edges.filter(|edge| edge.lower.is_finite()))
        }))
    }

    /// Give each root its lightest edge to another tree, until none has one. Returns each point's tree.
    fn connect_trees(&self, forest: &mut KruskalForest) -> Vec<u32> {
        loop {
            let trees = self.list_components(forest, f64::MAX);
            let roots = buffer::collect_all(
                self.cores.iter().copied().filter(|&core| trees[core as usize] == core),
            );
            if roots.len() == 1 {
                return trees;
            }
            let visitor = RootEdges {
                graph: self,
                weights: buffer::from_fn(trees.len(), |_| AtomicDistance::new(f64::INFINITY)),
                targets: buffer::zeroed(trees.len()),
                trees: &trees,
            };
            PairScan::rectangle(self.search, &roots, &self.cores, ProgressShare::UNREPORTED)
                .run(&visitor);
            let edges =
                roots.into_iter().filter(|&root| visitor.weights[root as usize].load().is_finite());
            let edges = edges.map(|root| {
                self.create_edge(
                    root,
                    visitor.targets[root as usize].load(Relaxed),
                    0.0,
                    f64::INFINITY,
                )
            });
            let previous_len = forest.edges.len();
            self.insert(forest, buffer::collect_all(edges));
            if forest.edges.len() == previous_len {
                return trees;
            }
        }
    }

    /// Insert the edges between `components` that are lighter than one of their ends' `bounds`.
    fn improve(
        &self,
        forest: &mut KruskalForest,
        bounds: &[f64],
        components: &[u32],
        progress: ProgressShare,
    ) {
        let is_active = |point: usize| self.min_weights[point] < bounds[point];
        let queries = self.search.layout().list_points(is_active);
        let scan = if 2 * queries.len() > self.cores.len() {
            PairScan::triangle(self.search, &self.cores, progress)
        } else {
            PairScan::rectangle(self.search, &queries, &self.cores, progress)
        };
        loop {
            let visitor =
                ImprovingEdges { graph: self, forest, bounds, components, edges: Mutex::default() };
            scan.run(&visitor);
            let (is_finished, edges) =
                (!visitor.is_full(), std::mem::take(&mut *lock(&visitor.edges)));
            self.insert(forest, edges);
            if is_finished {
                return;
            }
        }
    }
}

/// Finds a light edge from each root to another tree. A race may keep one that is not the lightest.
struct RootEdges<'a> {
    graph: &'a Graph<'a>,
    trees: &'a [u32],
    weights: Vec<AtomicDistance>,
    targets: Vec<AtomicU32>,
}

impl PairVisitor for RootEdges<'_> {
    fn get_threshold(&self, root: usize) -> f64 {
        let weight = self.weights[root].load();
        if weight > self.graph.core_distances[root] { get_strict_threshold(weight) } else { -1.0 }
    }

    fn get_component(&self, point: usize, _: Role) -> u32 {
        self.trees[point]
    }

    fn visit(&self, pairs: &[BoundedPair]) {
        for &BoundedPair { query, reference, lower, upper } in pairs {
            let weight = self.graph.create_edge(query, reference, lower, upper).upper;
            if weight < self.weights[query as usize].load() {
                self.weights[query as usize].lower_to(weight);
                self.targets[query as usize].store(reference, Relaxed);
            }
        }
    }
}

/// Collects the edges that may be lighter than the bottleneck between their ends.
struct ImprovingEdges<'a> {
    graph: &'a Graph<'a>,
    forest: &'a KruskalForest,
    bounds: &'a [f64],
    components: &'a [u32],
    edges: Mutex<Vec<BoundedEdge>>,
}

impl PairVisitor for ImprovingEdges<'_> {
    fn get_threshold(&self, point: usize) -> f64 {
        let bound = self.bounds[point];
        if self.graph.min_weights[point] < bound { get_strict_threshold(bound) } else { -1.0 }
    }

    fn get_component(&self, point: usize, _: Role) -> u32 {
        self.components[point]
    }

    fn visit(&self, pairs: &[BoundedPair]) {
        let min_weights = &self.graph.min_weights;
        let improving = pairs.iter().filter(|pair| {
            let min_weight =
                min_weights[pair.query as usize].max(min_weights[pair.reference as usize]);
            pair.lower.max(min_weight) < self.forest.find_bottleneck([pair.query, pair.reference])
        });
        for &BoundedPair { query, reference, lower, upper } in improving {
            buffer::push(
                &mut lock(&self.edges),
                self.graph.create_edge(query, reference, lower, upper),
            );
        }
    }

    fn is_full(&self) -> bool {
        lock(&self.edges).len() > self.bounds.len()
    }
}
