//! HDBSCAN labels for new rows, from any source of neighbors and from sparse rows.

use super::model::{FittedRows, HdbscanModel, RowMatch};
use crate::core_distances::source::{CoreDistanceCollector, check_arguments};
use crate::data::attributes::{NeighborScope, RowAttributes, SelectedRows};
use crate::data::weights::OwnedWeights;
use crate::dbscan::source_predict::label_queries;
use crate::neighbor_sources::interface::{NeighborCollector, NeighborSource, Neighbour};
use crate::neighbor_sources::sparse_join::SparseQueryLabeler;
use crate::runtime::{buffer, executor};
use crate::{Metric, Result, Runner, SparseDataset, SparsePoints};

/// The rows of an HDBSCAN clustering, without their distances.
pub struct SourceHdbscanPredictor {
    attributes: SelectedRows,
    weights: OwnedWeights,

    /// The input row of each row of the source, which breaks ties.
    input_rows: Vec<u32>,
    fitted: FittedRows,
}

impl SourceHdbscanPredictor {
    /// Store `model`, which was fitted to `attributes`.
    ///
    /// # Errors
    /// If `model` has a wrong length or label, its `min_samples` is 0, a weight is negative, or
    /// memory runs out.
    pub fn new(attributes: RowAttributes, model: HdbscanModel) -> Result<Self> {
        model.validate(attributes)?;
        check_arguments(attributes, model.min_samples)?;
        executor::catch_error(|| {
            let input_rows = buffer::from_fn(attributes.rows, |row| row as u32);
            Ok(Self::from_rows(
                attributes,
                model,
                input_rows,
                OwnedWeights::copy_from(attributes.weights),
            ))
        })
    }

    fn from_rows(
        attributes: RowAttributes,
        model: HdbscanModel,
        input_rows: Vec<u32>,
        weights: OwnedWeights,
    ) -> Self {
        Self {
            attributes: attributes.select(&input_rows),
            weights,
            fitted: FittedRows::new(model, &input_rows),
            input_rows,
        }
    }

    /// The groups and times of the fitted rows.
    #[must_use]
    pub fn get_fitted_rows(&self) -> RowAttributes<'_> {
        self.attributes.as_attributes()
    }

    /// The label of each of `queries`, as for [`HdbscanPredictor::predict`](super::HdbscanPredictor::predict).
    /// `source` finds the fitted rows near a query, which equals one at distance 0 and at its time.
    ///
    /// `equal_rows` is for distances under which equal rows need not be at 0. For each query it holds
    /// the index of an equal fitted row, whose label the query takes, or -1.
    ///
    /// # Errors
    /// As for [`SourcePredictor::predict`](crate::source::SourcePredictor::predict).
    ///
    /// # Panics
    /// If the source returns an index that is not a fitted row's.
    pub fn predict(
        &self,
        source: &mut (impl NeighborSource + ?Sized),
        queries: RowAttributes,
        equal_rows: Option<&[i64]>,
    ) -> Result<Vec<i64>> {
        queries.check_time_window(self.get_fitted_rows().get_time_window())?;
        label_queries(
            queries,
            equal_rows,
            |row| self.fitted.labels.get(row).copied(),
            |row, upcoming| self.predict_row(source, queries, row, upcoming),
        )
    }

    fn predict_row(
        &self,
        source: &mut (impl NeighborSource + ?Sized),
        queries: RowAttributes,
        row: usize,
        upcoming: &mut dyn Iterator<Item = usize>,
    ) -> Result<i64> {
        let (references, scope) = (self.get_fitted_rows(), queries.get_scope(row));
        // The query counts itself with weight 1.
        let mut nearest = CoreDistanceCollector::new(
            references,
            self.weights.as_table(),
            self.fitted.min_samples - 1,
        );
        nearest.start_query(scope.clone());
        let mut collector = ReachabilityCollector {
            predictor: self,
            scope,
            nearest,
            min_reachability: f64::INFINITY,
            candidates: Vec::new(),
        };
        source.visit_neighbors(row, upcoming, &mut collector)?;

        let core_distance = collector.nearest.finish_query();
        let matches = collector.candidates.iter().map(|neighbor| {
            let (index, distance) = (neighbor.row as usize, neighbor.distance.max(0.0).abs());
            let is_equal =
                distance == 0.0 && references.get_time_key(index) == queries.get_time_key(row);
            RowMatch { index, input_row: self.input_rows[index], distance, is_equal }
        });
        Ok(self.fitted.choose_label(core_distance, matches))
    }
}

/// Finds a query's core distance, and the rows that can have the least mutual reachability.
struct ReachabilityCollector<'a> {
    predictor: &'a SourceHdbscanPredictor,
    scope: NeighborScope,
    nearest: CoreDistanceCollector<'a>,
    /// The least mutual reachability so far, if the query's core distance is disregarded.
    min_reachability: f64,
    candidates: Vec<Neighbour>,
}

impl NeighborCollector for ReachabilityCollector<'_> {
    fn push_neighbors(&mut self, neighbors: &[Neighbour]) {
        self.nearest.push_neighbors(neighbors);
        let fitted = self.predictor.get_fitted_rows();
        for &neighbor in neighbors {
            let row = neighbor.row as usize;
            if neighbor.distance <= self.get_max_distance() && fitted.is_in_scope(row, &self.scope)
            {
                let reachability = neighbor.distance.max(self.predictor.fitted.core_distances[row]);
                self.min_reachability = self.min_reachability.min(reachability);
                buffer::push(&mut self.candidates, neighbor);
            }
        }
    }

    fn get_max_distance(&self) -> f64 {
        let core_distance = self.nearest.get_max_distance().next_up();
        core_distance.max(self.min_reachability).min(self.predictor.fitted.max_reachability)
    }
}

/// An index of the sparse rows of an HDBSCAN clustering.
pub struct SparseHdbscanPredictor {
    labeler: SparseQueryLabeler,
    rows: SourceHdbscanPredictor,
}

impl SparseDataset<'_> {
    /// Index a copy of the rows, to which `model` was fitted.
    ///
    /// # Errors
    /// As for [`Self::validate`] and [`SourceHdbscanPredictor::new`].
    pub fn hdbscan_predictor(
        &self,
        model: HdbscanModel,
        runner: Runner,
    ) -> Result<SparseHdbscanPredictor> {
        model.validate(self.attributes)?;
        check_arguments(self.attributes, model.min_samples)?;
        runner.run(self.points.entry_count() + self.attributes.rows, || {
            let (index, merged_rows) = self.build_index(|_| Some(0))?;
            let input_rows = merged_rows.collect_first_rows();
            let weights = self.sum_merged_weights(&merged_rows);
            Ok(SparseHdbscanPredictor {
                labeler: SparseQueryLabeler { index, skip_missing: self.skip_missing },
                rows: SourceHdbscanPredictor::from_rows(
                    self.attributes,
                    model,
                    input_rows,
                    weights,
                ),
            })
        })
    }
}

impl SparseHdbscanPredictor {
    /// The label of each of `points`, as for [`HdbscanPredictor::predict`](super::HdbscanPredictor::predict).
    ///
    /// # Errors
    /// As for [`SparsePredictor::predict`](crate::SparsePredictor::predict).
    pub fn predict(
        &self,
        points: &SparsePoints,
        attributes: RowAttributes,
        runner: Runner,
    ) -> Result<Vec<i64>> {
        let index = &self.labeler.index;
        self.labeler.label_queries(points, attributes, runner, |source, row| {
            // Under cosine, zero rows are equal although their distance is 1.
            if index.distance.metric == Metric::Cosine
                && points.get_row(row).values.iter().all(|&value| value == 0.0)
                && let Some(equal_row) =
                    index.find_zero_row(attributes.group(row), attributes.get_time_key(row))
            {
                return Ok(self.rows.fitted.labels[equal_row]);
            }
            self.rows.predict_row(source, attributes, row, &mut std::iter::empty())
        })
    }
}
