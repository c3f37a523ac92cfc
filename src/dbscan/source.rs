//! The expansion queue: DBSCAN as published, over any source of neighbors.
//!
//! Neighborhoods need not be symmetric. Each core that is still unlabeled, in input order, starts a
//! cluster of all unlabeled rows that are reachable from it through the neighborhoods of cores.

use std::collections::VecDeque;

use crate::data::attributes::NeighborScope;
pub use crate::data::attributes::RowAttributes;
use crate::data::weights::{WeightSum, WeightTable};
use crate::neighbor_sources::interface::{NeighborCollector, NeighborSource};
pub use crate::neighbor_sources::interface::{Neighbour, Neighbourhoods};
use crate::runtime::{buffer, executor};
use crate::{Border, Clustering, NO_GROUP, Params, Result};

/// Cluster on the calling thread. `source` applies the distance threshold: a [`Neighbourhoods`]
/// implementation has its own, and any other source reads `params`' from the collector.
///
/// # Errors
/// If the source fails, or memory runs out.
///
/// # Panics
/// If the source returns a row index outside `attributes`.
pub fn expand(
    source: &mut (impl NeighborSource + ?Sized),
    attributes: RowAttributes,
    params: &Params,
) -> Result<Clustering> {
    attributes.check_length("may_be_core", params.may_be_core)?;
    let weights = WeightTable::new(attributes.weights);
    executor::catch_error(|| expand_seeds(source, attributes, weights, params, 0..attributes.rows))
}

/// As [`expand`], with `weights` in place of those of `attributes`, and `seeds` (a permutation of
/// the rows) as the input order.
pub(crate) fn expand_seeds(
    source: &mut (impl NeighborSource + ?Sized),
    attributes: RowAttributes,
    weights: WeightTable,
    params: &Params,
    mut seeds: impl Iterator<Item = usize> + Clone,
) -> Result<Clustering> {
    let row_count = attributes.rows;
    let mut frontier = Frontier::new(attributes, params);
    let mut labeler = Labeler::new(attributes, weights, params);
    while let Some(seed) = seeds.next() {
        let mut next_row = frontier.is_unvisited[seed].then_some(seed);
        frontier.is_unvisited[seed] = false;
        while let Some(row) = next_row {
            executor::check_cancelled();
            let queued = frontier.queue.iter().map(|&row| row as usize);
            let unvisited = seeds.clone().filter(|&row| frontier.is_unvisited[row]);
            labeler.start_query(row);
            source.visit_neighbors(row, &mut queued.chain(unvisited), &mut labeler)?;
            if labeler.is_query_core() {
                labeler.expand_core(row, &mut frontier);
            }
            executor::report_progress(1.0 / row_count as f64);
            next_row = frontier.queue.pop_front().map(|row| row as usize);
        }
        let result = &mut labeler.result;
        result.clusters += usize::from(result.labels[seed] == result.clusters as i64);
    }
    Ok(labeler.apply_border_rule())
}

/// The rows that are still to be queried.
struct Frontier {
    /// Whether a row can be a core and has been neither queued nor queried.
    is_unvisited: Vec<bool>,
    queue: VecDeque<u32>,
}

impl Frontier {
    fn new(attributes: RowAttributes, params: &Params) -> Self {
        let is_eligible = |row| {
            attributes.group(row) != NO_GROUP && params.may_be_core.is_none_or(|mask| mask[row])
        };
        Self {
            is_unvisited: buffer::from_fn(attributes.rows, is_eligible),
            queue: buffer::collect(attributes.rows, []).into(),
        }
    }

    fn enqueue(&mut self, row: u32) {
        if std::mem::take(&mut self.is_unvisited[row as usize]) {
            self.queue.push_back(row);
        }
    }
}

/// The labels so far, and the neighborhood of the current query row.
struct Labeler<'a> {
    attributes: RowAttributes<'a>,
    weights: WeightTable<'a>,
    params: &'a Params<'a>,
    /// Whether a partial sum that reaches `min_samples` proves a core.
    is_weight_monotone: bool,
    result: Clustering,
    /// Under [`Border::Nearest`], the distance and the label of each row's nearest core.
    nearest_cores: Vec<(f64, i64)>,
    /// For each labeled row, a number of directly following rows that are labeled too.
    labeled_run_lengths: Vec<u32>,
    scope: NeighborScope,
    neighbor_weight: WeightSum<'a>,
    /// The neighbors whose label the query row can change.
    neighbors: Vec<Neighbour>,
}

impl<'a> Labeler<'a> {
    fn new(attributes: RowAttributes<'a>, weights: WeightTable<'a>, params: &'a Params) -> Self {
        let row_count = attributes.rows;
        let tracked_count = if params.border == Border::Nearest { row_count } else { 0 };
        let labels = buffer::from_fn(row_count, |_| -1);
        Self {
            attributes,
            weights,
            params,
            is_weight_monotone: !weights.has_negative_weight(),
            result: Clustering { labels, is_core: buffer::zeroed(row_count), clusters: 0 },
            nearest_cores: buffer::from_fn(tracked_count, |_| (f64::NAN, -1)),
            labeled_run_lengths: buffer::zeroed(row_count),
            scope: NeighborScope::default(),
            neighbor_weight: WeightSum::new(weights),
            neighbors: Vec::new(),
        }
    }

    fn start_query(&mut self, row: usize) {
        self.scope = self.attributes.get_scope(row);
        self.neighbor_weight = WeightSum::new(self.weights);
        self.neighbors.clear();
    }

    fn is_query_core(&self) -> bool {
        self.neighbor_weight.get_value() >= self.params.min_samples as f64
    }

    /// Add `core` and its unlabeled neighbors to the current cluster.
    fn expand_core(&mut self, core: usize, frontier: &mut Frontier) {
        let label = self.result.clusters as i64;
        (self.result.labels[core], self.result.is_core[core]) = (label, true);
        for &Neighbour { row, distance } in &self.neighbors {
            if self.result.labels[row as usize] < 0 {
                self.result.labels[row as usize] = label;
                frontier.enqueue(row);
            }
            // Labels ascend, so a tie keeps the lower one.
            if let Some(nearest) = self.nearest_cores.get_mut(row as usize)
                && (nearest.1 < 0 || distance < nearest.0)
            {
                *nearest = (distance, label);
            }
        }
    }

    fn apply_border_rule(mut self) -> Clustering {
        if self.params.border != Border::First {
            for row in (0..self.attributes.rows).filter(|&row| !self.result.is_core[row]) {
                self.result.labels[row] = self.nearest_cores.get(row).map_or(-1, |core| core.1);
            }
        }
        self.result
    }
}

impl NeighborCollector for Labeler<'_> {
    fn push_neighbors(&mut self, neighbors: &[Neighbour]) {
        for chunk in neighbors.chunks(64) {
            let needs_weight = !(self.is_weight_monotone && self.is_query_core());
            for &neighbor in chunk {
                let row = neighbor.row as usize;
                if !self.attributes.is_in_scope(row, &self.scope) {
                    continue;
                }
                if needs_weight {
                    self.neighbor_weight.add_row(row);
                }
                if self.result.labels[row] < 0 || self.needs_exact_distances() {
                    buffer::push(&mut self.neighbors, neighbor);
                }
            }
        }
    }

    fn get_max_distance(&self) -> f64 {
        self.params.eps
    }

    fn needs_exact_distances(&self) -> bool {
        self.params.border == Border::Nearest
    }

    fn get_label(&self, row: usize) -> Option<i64> {
        Some(self.result.labels[row]).filter(|&label| label >= 0)
    }

    fn get_missing_weight(&self) -> f64 {
        if self.is_weight_monotone && !self.needs_exact_distances() {
            self.params.min_samples as f64 - self.neighbor_weight.get_value()
        } else {
            f64::INFINITY
        }
    }

    fn find_next_relevant(&mut self, row: usize, _min_distance: f64) -> usize {
        if self.get_missing_weight() > 0.0 {
            return row;
        }
        let mut unlabeled = row;
        while self.result.labels.get(unlabeled).is_some_and(|&label| label >= 0) {
            unlabeled += 1 + self.labeled_run_lengths[unlabeled] as usize;
        }
        // Path compression.
        let mut current = row;
        while current < unlabeled {
            let run_length = (unlabeled - current - 1) as u32;
            current +=
                1 + std::mem::replace(&mut self.labeled_run_lengths[current], run_length) as usize;
        }
        unlabeled
    }
}
