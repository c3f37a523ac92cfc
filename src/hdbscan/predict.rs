//! Labels for new points, from the fitted row of least mutual reachability.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::model::{FittedRows, HdbscanModel, MatchKey, RowMatch};
use super::node_summaries::{NodeSummary, summarize_nodes};
use crate::core_distances::dense::CoreDistanceSearch;
use crate::data::attributes::RowAttributes;
use crate::index::bvh::Node;
use crate::index::merged_rows::MergeRule;
use crate::index::points::IndexedPoints;
use crate::index::queries::QueryLabeler;
use crate::index::{IndexOptions, SpatialIndex};
use crate::runtime::buffer;
use crate::runtime::progress::ProgressShare;
use crate::search::Search;
use crate::search::best_match::{MatchCriterion, find_best_matches};
use crate::search::rank::{NeighborRank, SortedWeights};
use crate::util::mask::LaneMask;
use crate::{Algorithm, Dataset, Points, Result, Runner};

/// An index of the rows of an HDBSCAN clustering.
pub struct HdbscanPredictor {
    index: SpatialIndex<'static>,
    labeler: QueryLabeler,
    weights: Option<SortedWeights>,
    /// By sorted index.
    fitted: FittedRows,
    nodes: Vec<NodeSummary>,
}

impl Dataset<'_> {
    /// Index a copy of the rows, to which `model` was fitted.
    ///
    /// # Errors
    /// As for [`Self::build_hierarchy`], and if `model` has a wrong length or label.
    pub fn hdbscan_predictor(
        &self,
        model: HdbscanModel,
        algorithm: Algorithm,
        runner: Runner,
    ) -> Result<HdbscanPredictor> {
        model.validate(self.attributes)?;
        runner.run(self.validate_core_distances(model.min_samples)?, || {
            let merge_rule = MergeRule { visits_ties: true, ..MergeRule::new(model.min_samples) };
            let options = IndexOptions {
                eps: None,
                algorithm,
                is_self_join: false,
                query_count: None,
                merge_rule: Some(merge_rule),
            };
            let index = SpatialIndex::build(
                self.embed_points(self.points.to_owned())?,
                self.attributes,
                options,
            );
            let fitted = FittedRows::new(model, &index.points.layout.rows);
            Ok(HdbscanPredictor {
                labeler: QueryLabeler::new(self),
                weights: SortedWeights::new(&index, self.attributes),
                nodes: summarize_nodes(&index.points, &fitted.core_distances),
                fitted,
                index,
            })
        })
    }
}

impl HdbscanPredictor {
    /// The label of each of `points`. One that equals a fitted row takes its label. Any other takes
    /// that of the fitted row of least mutual reachability, if that is within the cluster's threshold.
    ///
    /// # Errors
    /// As for [`Predictor::predict_with_attributes`](crate::Predictor::predict_with_attributes).
    pub fn predict(
        &self,
        points: &Points,
        attributes: RowAttributes,
        runner: Runner,
    ) -> Result<Vec<i64>> {
        self.labeler.label_queries(
            &self.index,
            points,
            attributes,
            runner,
            |queries, packed_labels, progress| {
                let search = Search::join(&self.index, queries);
                let [core_progress, match_progress] = progress.split([0.5, 0.5]);
                let criterion = LeastReachability {
                    fitted: &self.fitted,
                    nodes: &self.nodes,
                    search: &search,
                    core_distances: self.find_core_distances(&search, core_progress),
                    packed_labels,
                };
                find_best_matches(&search, &criterion, match_progress);
            },
        )
    }

    /// The core distances of the queries, each of which counts itself with weight 1.
    fn find_core_distances(&self, search: &Search, progress: ProgressShare) -> Vec<f64> {
        let mut distances = buffer::zeroed(search.layout().rows.len());
        if self.fitted.min_samples > 1 {
            let rank = NeighborRank {
                min_samples: self.fitted.min_samples - 1,
                weights: self.weights.as_ref(),
            };
            let task = CoreDistanceSearch { search, rank, search_rank: rank, query_mask: None };
            task.run(
                progress,
                search.layout().split(&mut distances, 1),
                |out, tile, reduced, _| {
                    let out =
                        out.split_off_mut(..search.layout().range(tile).len()).unwrap_or_default();
                    out.iter_mut()
                        .zip(reduced)
                        .for_each(|(out, &reduced)| *out = search.distance.convert_level(reduced));
                },
            );
        }
        distances
    }
}

struct LeastReachability<'a> {
    fitted: &'a FittedRows,
    nodes: &'a [NodeSummary],
    search: &'a Search<'a>,
    core_distances: Vec<f64>,
    packed_labels: &'a [AtomicU32],
}

impl LeastReachability<'_> {
    fn create_match(&self, query: usize, reference: usize, reduced: f64) -> RowMatch {
        RowMatch {
            index: reference,
            input_row: self.search.references.layout.rows[reference],
            distance: self.search.distance.reduced_to_distance(reduced),
            is_equal: self.are_equal(query, reference, reduced),
        }
    }

    fn are_equal(&self, query: usize, reference: usize, reduced: f64) -> bool {
        let get_time = |points: &IndexedPoints, index: usize| {
            points.times.as_ref().map(|times| times.keys[index])
        };
        let (a, b) = self.search.get_rows(query, reference);
        (reduced == 0.0 || (a.0.is_zero_row(a.1) && b.0.is_zero_row(b.1)))
            && get_time(self.search.queries, query) == get_time(self.search.references, reference)
    }
}

impl MatchCriterion for LeastReachability<'_> {
    type Key = MatchKey;

    fn get_initial_threshold(&self, query: usize) -> f64 {
        // A query that is too isolated for any cluster can still equal a fitted row.
        let is_isolated = self.core_distances[query] > self.fitted.max_reachability;
        let (queries, row) = self.search.get_rows(query, 0).0;
        let max_distance = if queries.is_zero_row(row) {
            1.0
        } else if is_isolated {
            0.0
        } else {
            self.fitted.max_reachability
        };
        self.search.distance.overestimate_reduced(max_distance)
    }

    fn get_threshold(&self, query: usize, reference: usize, max_distance: f64) -> Option<f64> {
        let distance = self.search.distance;
        let reachability = self.fitted.compute_reachability(
            self.core_distances[query],
            reference,
            distance.convert_level(max_distance),
        );
        // No reachability is below the query's core distance, and of those that equal it the nearest wins.
        let is_minimal = reachability <= self.core_distances[query];
        Some(if is_minimal {
            distance.include_ties(max_distance)
        } else {
            distance.overestimate_reduced(reachability)
        })
    }

    fn get_key(&self, query: usize, reference: usize, reduced: f64) -> MatchKey {
        self.fitted
            .get_key(self.core_distances[query], self.create_match(query, reference, reduced))
    }

    #[inline(always)]
    fn find_equidistant_lanes(&self, query_tile: usize, node: Node) -> LaneMask {
        if self.nodes[node.index()].has_equal_coordinates {
            LaneMask::ALL
        } else {
            self.search.queries.get_zero_lanes(query_tile)
        }
    }

    fn bound_key(&self, query: usize, node: Node) -> Option<MatchKey> {
        let (search, summary) = (self.search, self.nodes[node.index()]);
        let query_row = search.get_rows(query, 0).0;
        let reference_row = (&search.references.embedded, summary.min_input_row as usize);
        let reduced = search.distance.compute_reduced(query_row, reference_row);
        let distance = search.distance.reduced_to_distance(reduced);
        let times = search.queries.times.as_ref().zip(search.references.times.as_ref());
        let may_be_equal = (reduced == 0.0
            || (summary.has_zero_row && query_row.0.is_zero_row(query_row.1)))
            && times.is_none_or(|(queries, references)| {
                let [min_key, max_key] = references.node_ranges[node.index()];
                (min_key..=max_key).contains(&queries.keys[query])
            });
        let reachability =
            distance.max(self.core_distances[query]).max(summary.min_core_distance).abs();
        let reachability_bits = (!may_be_equal).then_some(reachability.to_bits());
        Some((reachability_bits, distance.to_bits(), summary.min_input_row, i64::MIN))
    }

    fn accept(&self, query: usize, reference: usize, reduced: f64) {
        let matches = std::iter::once(self.create_match(query, reference, reduced));
        let label = self.fitted.choose_label(self.core_distances[query], matches);
        self.packed_labels[self.search.layout().rows[query] as usize]
            .store((label + 1) as u32, Relaxed);
    }
}
