//! The hierarchy of sparse rows, by Borůvka's algorithm.
//!
//! Unlike a single pass over all edges, a search for the lightest edge out of a component has a
//! tight distance bound, with which the inverted index skips most rows.

use super::boruvka::{Boruvka, EdgeFinder};
use super::{Edge, Hierarchy};
use crate::core_distances::source::check_arguments;
use crate::core_distances::sparse::compute_index_k_distances;
use crate::index::inverted::InvertedIndex;
use crate::neighbor_sources::interface::{NeighborCollector, NeighborSource, Neighbour};
use crate::neighbor_sources::sparse::SparseSource;
use crate::neighbor_sources::sparse_join::update_in_parallel;
use crate::runtime::buffer;
use crate::runtime::progress::ProgressShare;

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
            let row_count = self.attributes.rows;
            let first_rows = merged_rows.collect_first_rows();
            let mut edges = buffer::collect(row_count, []);
            Boruvka::new(&first_rows, &core_distances).find_forest(
                &index,
                f64::INFINITY,
                forest_progress,
                &mut edges,
            )?;
            edges.extend(merged_rows.iter_sets().zip(&core_distances).flat_map(|(set, &level)| {
                set[1..].iter().map(move |&row| Edge { rows: [set[0], row], level })
            }));
            let core_distances = merged_rows.scatter_values(&core_distances, f64::NAN, row_count);
            Hierarchy::from_attributes(core_distances, edges, self.attributes)
        })
    }
}

impl EdgeFinder for InvertedIndex {
    fn find_best_edges(&self, state: &Boruvka, progress: ProgressShare) -> Result<()> {
        let row_count = self.rows.row_count();
        let mut run_ends = buffer::collect(row_count, []);
        for run in state.components[..row_count].chunk_by(u32::eq) {
            let end = run_ends.len() + run.len();
            run_ends.resize(end, end as u32);
        }
        let create_source = || SparseSource::for_self_join(self);
        update_in_parallel(
            &mut vec![(); row_count],
            progress,
            create_source,
            |source, query, ()| {
                if !state.is_undecided(query) {
                    return Ok(());
                }
                let lower_bound = state.points[query].lower_bound.load();
                let weight = state.get_best_weight(query);
                let mut edge = LightestEdge {
                    state,
                    run_ends: &run_ends,
                    query,
                    lower_bound,
                    weight,
                    target: None,
                };
                source.visit_neighbors(query, &mut std::iter::empty(), &mut edge)?;
                state.points[query].lower_bound.store(edge.weight.max(lower_bound));
                if let Some(target) = edge.target {
                    state.record_edge(query, target, edge.weight);
                }
                Ok(())
            },
        )
    }
}

/// Collects the lightest edge from `query` to another component.
struct LightestEdge<'a> {
    state: &'a Boruvka<'a>,
    /// For each row, the next row of another component, or the row count.
    run_ends: &'a [u32],
    query: usize,
    /// A lower bound on the result, which is at least the query's core distance.
    lower_bound: f64,
    /// The weight of the edge to `target`, or without one the best weight of the query's component.
    weight: f64,
    target: Option<u32>,
}

impl LightestEdge<'_> {
    fn compute_mutual_reachability(&self, row: usize, distance: f64) -> f64 {
        distance.max(self.lower_bound).max(self.state.core_distances[row])
    }

    fn is_same_component(&self, row: usize) -> bool {
        self.state.components[row] == self.state.components[self.query]
    }
}

impl NeighborCollector for LightestEdge<'_> {
    fn push_neighbors(&mut self, neighbors: &[Neighbour]) {
        for &Neighbour { row, distance } in neighbors {
            if self.is_relevant(row as usize, distance) {
                (self.weight, self.target) =
                    (self.compute_mutual_reachability(row as usize, distance), Some(row));
            }
        }
    }

    fn get_max_distance(&self) -> f64 {
        if self.weight > self.lower_bound { self.weight } else { 0.0 }.next_down()
    }

    fn is_relevant(&self, row: usize, min_distance: f64) -> bool {
        !self.is_same_component(row)
            && self.compute_mutual_reachability(row, min_distance) < self.weight
    }

    fn find_next_relevant(&mut self, row: usize, min_distance: f64) -> usize {
        if self.is_same_component(row) {
            self.run_ends[row] as usize
        } else {
            row + usize::from(!self.is_relevant(row, min_distance))
        }
    }
}
