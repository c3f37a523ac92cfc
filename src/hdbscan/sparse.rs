//! The hierarchy of sparse rows, by Borůvka's algorithm.
//!
//! Unlike a single pass over all edges, a search for the cheapest edge out of a component has a
//! tight distance bound, with which the inverted index skips most rows.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::{Edge, Hierarchy};
use crate::core_distances::source::check_arguments;
use crate::core_distances::sparse::compute_index_k_distances;
use crate::index::inverted::InvertedIndex;
use crate::neighbor_sources::interface::{NeighborCollector, NeighborSource, Neighbour};
use crate::neighbor_sources::sparse::SparseSource;
use crate::neighbor_sources::sparse_join::update_in_parallel;
use crate::runtime::buffer;
use crate::runtime::progress::ProgressShare;
use crate::util::union_find::UnionFind;
use crate::{Result, Runner, SparseDataset};

impl SparseDataset<'_> {
    /// The DBSCAN clusters for every `eps`, from which HDBSCAN selects.
    ///
    /// # Errors
    /// As for [`Self::k_distances`].
    pub fn build_hierarchy(&self, min_samples: u64, runner: Runner) -> Result<Hierarchy> {
        check_arguments(self.attributes, min_samples)?;
        runner.run(self.estimate_self_join_work().saturating_mul(4), || {
            let [core_progress, forest_progress] = ProgressShare::WHOLE_JOB.split([0.3, 0.7]);
            let (index, merged_rows) = self.build_index(|_| Some(0))?;
            let weights = self.sum_merged_weights(&merged_rows);
            let core_distances = compute_index_k_distances(
                &index,
                weights.as_table(),
                min_samples,
                core_progress,
                |_| true,
            )?;
            let forest = find_forest(&index, &core_distances, forest_progress)?;
            let set_edges = forest.into_iter().map(|Edge { rows, level }| Edge {
                rows: rows.map(|row| merged_rows.get_set(row as usize)[0]),
                level,
            });
            let duplicate_edges =
                merged_rows.iter_sets().zip(&core_distances).flat_map(|(set, &level)| {
                    set[1..].iter().map(move |&row| Edge { rows: [set[0], row], level })
                });
            let row_count = self.attributes.rows;
            let edges = buffer::collect(row_count, set_edges.chain(duplicate_edges));
            let core_distances = merged_rows.scatter_values(&core_distances, f64::NAN, row_count);
            Hierarchy::from_attributes(core_distances, edges, self.attributes)
        })
    }
}

/// A row's cheapest edge to another component. Without a `target`, `level` is a lower bound.
#[derive(Clone, Copy)]
struct BestEdge {
    level: f64,
    target: Option<u32>,
}

/// A minimum spanning forest of the index rows under mutual reachability.
fn find_forest(
    index: &InvertedIndex,
    core_distances: &[f64],
    mut progress: ProgressShare,
) -> Result<Vec<Edge>> {
    let row_count = core_distances.len();
    let ranks = buffer::from_fn(row_count, |row| row as u32);
    let parents = buffer::from_fn(row_count, |row| AtomicU32::new(row as u32));
    let sets = UnionFind { parents: &parents, priorities: &ranks };
    let mut candidates =
        buffer::collect_exact(core_distances.iter().map(|&level| BestEdge { level, target: None }));
    let mut edges = buffer::collect(row_count, []);
    loop {
        let round_progress;
        [round_progress, progress] = progress.split([0.4, 0.6]);
        let round =
            Round::new(core_distances, buffer::from_fn(row_count, |row| sets.find(row as u32)));
        for (row, candidate) in candidates.iter_mut().enumerate() {
            candidate
                .target
                .take_if(|target| round.components[*target as usize] == round.components[row]);
            round.offer_candidate(row, *candidate);
        }
        let create_source = || SparseSource::for_self_join(index);
        update_in_parallel(
            &mut candidates,
            round_progress,
            create_source,
            |source, row, candidate| round.update_candidate(source, row, candidate),
        )?;

        let previous_count = edges.len();
        for (row, &BestEdge { level, target }) in candidates.iter().enumerate() {
            if let Some(target) = target
                && round.take_if_cheapest(row, level)
            {
                // Equal levels can close a cycle.
                let (root, child) = sets.union(row as u32, target);
                edges.extend((root != child).then_some(Edge { rows: [row as u32, target], level }));
            }
        }
        if edges.len() == previous_count {
            return Ok(edges);
        }
    }
}

/// The components at the start of one round.
struct Round<'a> {
    core_distances: &'a [f64],
    components: Vec<u32>,
    /// For each row, the next row of another component, or the row count.
    run_ends: Vec<u32>,
    /// It is not searched from: the other components find their edges to it.
    largest_component: Option<usize>,
    /// For each component, the bits of the least level of an outgoing edge so far.
    min_levels: Vec<AtomicU64>,
}

impl<'a> Round<'a> {
    fn new(core_distances: &'a [f64], components: Vec<u32>) -> Self {
        let row_count = components.len();
        let (mut run_ends, mut sizes) =
            (buffer::collect(row_count, []), buffer::zeroed::<usize>(row_count));
        for run in components.chunk_by(u32::eq) {
            let end = run_ends.len() + run.len();
            run_ends.resize(end, end as u32);
            sizes[run[0] as usize] += run.len();
        }
        let largest_component = (0..row_count).max_by_key(|&component| sizes[component]);
        let min_levels = buffer::from_fn(row_count, |_| f64::INFINITY.to_bits().into());
        Self { core_distances, components, run_ends, largest_component, min_levels }
    }

    /// Non-negative doubles are ordered like their bits.
    fn get_min_level(&self, row: usize) -> Option<&AtomicU64> {
        let component = self.components[row] as usize;
        (self.largest_component != Some(component)).then(|| &self.min_levels[component])
    }

    fn offer_candidate(&self, row: usize, candidate: BestEdge) {
        if let Some(min_level) = self.get_min_level(row)
            && candidate.target.is_some()
        {
            min_level.fetch_min(candidate.level.to_bits(), Relaxed);
        }
    }

    /// Search from `row` if it may have a cheaper edge than its component's cheapest so far.
    fn update_candidate(
        &self,
        source: &mut SparseSource,
        row: usize,
        candidate: &mut BestEdge,
    ) -> Result<()> {
        let level = self.get_min_level(row).map_or(0.0, |bits| f64::from_bits(bits.load(Relaxed)));
        if candidate.level < level {
            let best = BestEdge { level, target: None };
            let mut search =
                CheapestEdge { round: self, query: row, min_level: candidate.level, best };
            source.visit_neighbors(row, &mut std::iter::empty(), &mut search)?;
            *candidate = search.best;
            self.offer_candidate(row, *candidate);
        }
        Ok(())
    }

    /// Whether `level` is the least of `row`'s component. True at most once for a component.
    fn take_if_cheapest(&self, row: usize, level: f64) -> bool {
        self.get_min_level(row).is_some_and(|bits| {
            bits.compare_exchange(level.to_bits(), u64::MAX, Relaxed, Relaxed).is_ok()
        })
    }
}

struct CheapestEdge<'a> {
    round: &'a Round<'a>,
    query: usize,
    /// A lower bound on the result, which is at least the query's core distance.
    min_level: f64,
    best: BestEdge,
}

impl CheapestEdge<'_> {
    fn compute_level(&self, row: usize, distance: f64) -> f64 {
        distance.max(self.min_level).max(self.round.core_distances[row])
    }

    fn is_same_component(&self, row: usize) -> bool {
        self.round.components[row] == self.round.components[self.query]
    }
}

impl NeighborCollector for CheapestEdge<'_> {
    fn push_neighbors(&mut self, neighbors: &[Neighbour]) {
        for &Neighbour { row, distance } in neighbors {
            if self.is_relevant(row as usize, distance) {
                self.best = BestEdge {
                    level: self.compute_level(row as usize, distance),
                    target: Some(row),
                };
            }
        }
    }

    fn get_max_distance(&self) -> f64 {
        if self.best.level > self.min_level { self.best.level } else { 0.0 }.next_down()
    }

    fn is_relevant(&self, row: usize, min_distance: f64) -> bool {
        !self.is_same_component(row) && self.compute_level(row, min_distance) < self.best.level
    }

    fn find_next_relevant(&mut self, row: usize, min_distance: f64) -> usize {
        if self.is_same_component(row) {
            self.round.run_ends[row] as usize
        } else {
            row + usize::from(!self.is_relevant(row, min_distance))
        }
    }
}
