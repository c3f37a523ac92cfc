//! k-distances from any source of neighbors.

use crate::data::attributes::{NeighborScope, RowAttributes};
use crate::data::weights::WeightTable;
use crate::neighbor_sources::interface::{NeighborCollector, NeighborSource, Neighbour};
use crate::runtime::{buffer, executor};
use crate::{Error, Result};

/// For each row, the least `eps` at which [`expand`](crate::queue::expand) finds it a core:
/// infinity if there is none, and NaN for an excluded row. Runs on the calling thread.
///
/// # Errors
/// If `min_samples` is 0, a weight is negative, the source fails, or memory runs out.
///
/// # Panics
/// If the source returns a row index outside `attributes`.
pub fn compute_k_distances(
    source: &mut (impl NeighborSource + ?Sized),
    attributes: RowAttributes,
    min_samples: u64,
) -> Result<Vec<f64>> {
    check_arguments(attributes, min_samples)?;
    executor::catch_error(|| {
        let mut distances = buffer::from_fn(attributes.rows, |_| f64::NAN);
        let weights = WeightTable::new(attributes.weights);
        let mut nearest = CoreDistanceCollector::new(attributes, weights, min_samples);
        let mut rows = attributes.iter_included_rows();
        while let Some(row) = rows.next() {
            distances[row] = nearest.compute_k_distance(source, row, &mut rows.clone())?;
        }
        Ok(distances)
    })
}

/// Check that k-distances are defined: with a negative weight, a larger `eps` can lose a core.
pub(crate) fn check_arguments(attributes: RowAttributes, min_samples: u64) -> Result<()> {
    if min_samples == 0 {
        return Err(Error::Parameter { name: "min_samples", expected: "above 0", value: 0.0 });
    }
    let mut weights = attributes.weights.into_iter().flatten().enumerate();
    let negative = weights.find(|&(_, &weight)| weight < 0.0);
    negative.map_or(Ok(()), |(row, &value)| Err(Error::NegativeWeight { row, value }))
}

/// The nearest neighbors of one query, up to a total weight of `min_samples`.
pub(crate) struct CoreDistanceCollector<'a> {
    attributes: RowAttributes<'a>,
    weights: WeightTable<'a>,
    min_samples: u64,
    scope: NeighborScope,
    candidates: Vec<Neighbour>,
    /// The number of candidates at which they are next truncated.
    truncation_length: usize,
    /// An upper bound on the k-distance, which is exact after a truncation.
    k_distance: f64,
}

impl<'a> CoreDistanceCollector<'a> {
    pub fn new(attributes: RowAttributes<'a>, weights: WeightTable<'a>, min_samples: u64) -> Self {
        let (scope, candidates, truncation_length, k_distance) = Default::default();
        Self { attributes, weights, min_samples, scope, candidates, truncation_length, k_distance }
    }

    pub fn compute_k_distance(
        &mut self,
        source: &mut (impl NeighborSource + ?Sized),
        row: usize,
        upcoming: &mut dyn Iterator<Item = usize>,
    ) -> Result<f64> {
        executor::check_cancelled();
        self.start_query(self.attributes.get_scope(row));
        source.visit_neighbors(row, upcoming, self)?;
        Ok(self.finish_query())
    }

    pub fn start_query(&mut self, scope: NeighborScope) {
        self.scope = scope;
        self.candidates.clear();
        self.truncation_length =
            if self.weights.is_unweighted() { self.min_samples as usize } else { 1 };
        self.k_distance = if self.min_samples == 0 { f64::NEG_INFINITY } else { f64::INFINITY };
    }

    /// The k-distance of the current query.
    pub fn finish_query(&mut self) -> f64 {
        if !self.candidates.is_empty() {
            self.truncate_candidates();
        }
        self.k_distance
    }

    /// Keep the nearest candidates whose weight reaches `min_samples`, if there are such.
    fn truncate_candidates(&mut self) {
        let compare = |a: &Neighbour, b: &Neighbour| a.distance.total_cmp(&b.distance);
        let last_index =
            self.weights.select_kth(&mut self.candidates, self.min_samples, compare, |candidate| {
                candidate.row
            });
        if let Some(index) = last_index {
            self.k_distance = self.candidates[index].distance;
            self.candidates.truncate(index + 1);
        }
        self.truncation_length = 2 * self.candidates.len();
    }
}

impl NeighborCollector for CoreDistanceCollector<'_> {
    fn push_neighbors(&mut self, neighbors: &[Neighbour]) {
        for &neighbor in neighbors {
            if neighbor.distance < self.k_distance
                && self.attributes.is_in_scope(neighbor.row as usize, &self.scope)
            {
                buffer::push(&mut self.candidates, neighbor);
                if self.candidates.len() >= self.truncation_length {
                    self.truncate_candidates();
                }
            }
        }
    }

    /// A tie with the current bound cannot lower it.
    fn get_max_distance(&self) -> f64 {
        self.k_distance.next_down()
    }
}
