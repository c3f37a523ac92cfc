//! Nearest rows among dense points: a best-match search in an index that borrows the reference.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use super::{NearestRows, check_arguments};
use crate::data::attributes::RowAttributes;
use crate::index::merged_rows::MergeRule;
use crate::index::{IndexOptions, MAX_QUERY_ROWS, SpatialIndex};
use crate::metric::distance::{ExactDistance, ZERO_ROW_REDUCED_DISTANCE};
use crate::metric::embedding::EmbeddedPoints;
use crate::metric::predicate::NeighborPredicate;
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, parallel};
use crate::search::Search;
use crate::search::best_match::{MatchCriterion, find_best_matches};
use crate::{Algorithm, Dataset, Error, Points, Result, Runner};

impl Dataset<'_> {
    /// For each of `queries`, the nearest row of this data set within `eps`, which may be infinite.
    /// `attributes` has the groups and times of `queries`. Weights are ignored.
    ///
    /// # Errors
    /// As for [`Self::cluster`], with [`Error::Queries`] for an invalid query row; and unless
    /// `queries` have the column count and the time window of this data set.
    pub fn find_nearest(
        &self,
        queries: &Points,
        attributes: RowAttributes,
        eps: f64,
        algorithm: Algorithm,
        runner: Runner,
    ) -> Result<NearestRows> {
        let (query_count, column_count) = (queries.rows(), self.points.columns());
        check_arguments(self.attributes, attributes, eps)?;
        Error::check_length("attributes", attributes.rows, query_count)?;
        if queries.columns() != column_count && query_count > 0 {
            let error = Error::Columns { found: queries.columns(), expected: column_count };
            return Err(error.attribute_to_queries());
        }
        // At worst, each query is compared with every reference row.
        let scan_work = query_count.saturating_mul(column_count + self.work() / 256);
        runner.run(self.work().saturating_add(scan_work), || {
            let references = self.embed()?;
            let mut result = NearestRows::create_unmatched(query_count);
            if query_count > 0 {
                let queries =
                    self.embed_points(queries.borrowed()).map_err(Error::attribute_to_queries)?;
                let index = build_index(references, self.attributes, &queries, eps, algorithm);
                search_batches(&index, &queries, attributes, &mut result);
            }
            Ok(result)
        })
    }
}

fn build_index<'a>(
    references: EmbeddedPoints<'a>,
    attributes: RowAttributes,
    queries: &EmbeddedPoints,
    eps: f64,
    algorithm: Algorithm,
) -> SpatialIndex<'a> {
    let needs_rescaling = references.has_extreme_values() || queries.has_extreme_values();
    let distance = ExactDistance::new(references.metric, needs_rescaling);
    // The nearest row is usually far inside `eps`, so the index is not sized for that radius.
    let predicate = NeighborPredicate {
        distance,
        threshold: distance.reduced_threshold(eps),
        search_radius: None,
        time_window: attributes.get_time_window(),
    };
    // Of equal rows only the first can be a result.
    let merge_rule = Some(MergeRule { visits_ties: true, ..MergeRule::new(1) });
    let options = IndexOptions {
        eps: None,
        algorithm,
        is_self_join: false,
        query_count: Some(queries.rows()),
        merge_rule,
    };
    let attributes = RowAttributes { weights: None, ..attributes };
    SpatialIndex::build_with_predicate(references, attributes, options, predicate)
}

fn search_batches(
    index: &SpatialIndex,
    queries: &EmbeddedPoints,
    attributes: RowAttributes,
    result: &mut NearestRows,
) {
    if index.points.layout.len() == 0 {
        return;
    }
    for rows in parallel::ranges(queries.rows(), MAX_QUERY_ROWS) {
        let batch = queries.select(&buffer::collect_exact(rows.start as u32..rows.end as u32));
        let batch = index.sort_queries(batch, attributes.slice(rows.clone()));
        let search = Search::join(index, &batch);
        let distance_bits = bytemuck::cast_slice_mut(&mut result.distances[rows.clone()]);
        let criterion = LeastDistance {
            search: &search,
            indices: AtomicI64::from_mut_slice(&mut result.indices[rows.clone()]),
            distance_bits: AtomicU64::from_mut_slice(distance_bits),
        };
        let progress = ProgressShare::WHOLE_JOB.scale(rows.len() as f64 / queries.rows() as f64);
        criterion.match_zero_rows();
        find_best_matches(&search, &criterion, progress);
    }
}

struct LeastDistance<'a> {
    search: &'a Search<'a>,
    /// These two are by row of the batch.
    indices: &'a [AtomicI64],
    distance_bits: &'a [AtomicU64],
}

impl LeastDistance<'_> {
    /// Whether `query` is a zero row under cosine that ties with every row of its group.
    fn ties_with_group(&self, query: usize) -> bool {
        let queries = self.search.queries;
        queries.times.is_none() && queries.embedded.is_zero_row(queries.layout.rows[query] as usize)
    }

    /// Match each such query with the first row of its group. A search would visit all the ties.
    fn match_zero_rows(&self) {
        let (queries, references) = (self.search.layout(), &self.search.references.layout);
        if !self.search.queries.embedded.has_zero_rows() {
            return;
        }
        for (group_index, group) in queries.groups.iter().enumerate() {
            let first_reference = self.search.find_reference_group(group_index).and_then(|index| {
                let members = references.span(references.groups[index].tiles.clone());
                members.min_by_key(|&reference| references.rows[reference])
            });
            let Some(reference) = first_reference else { continue };
            (queries.span(group.tiles.clone()).filter(|&query| self.ties_with_group(query)))
                .for_each(|query| self.accept(query, reference, ZERO_ROW_REDUCED_DISTANCE));
        }
    }
}

impl MatchCriterion for LeastDistance<'_> {
    /// The bits of the distance, and the reference row.
    type Key = (u64, u32);

    fn get_initial_threshold(&self, query: usize) -> f64 {
        if self.ties_with_group(query) { -1.0 } else { self.search.threshold }
    }

    fn get_threshold(&self, _query: usize, _reference: usize, max_distance: f64) -> Option<f64> {
        Some(self.search.distance.include_ties(max_distance))
    }

    fn get_key(&self, _query: usize, reference: usize, reduced: f64) -> Self::Key {
        let distance = self.search.distance.reduced_to_distance(reduced);
        (distance.to_bits(), self.search.references.layout.rows[reference])
    }

    fn accept(&self, query: usize, reference: usize, reduced: f64) {
        if reduced.is_finite() {
            let row = self.search.layout().rows[query] as usize;
            let (distance_bits, reference_row) = self.get_key(query, reference, reduced);
            self.indices[row].store(reference_row.into(), Relaxed);
            self.distance_bits[row].store(distance_bits, Relaxed);
        }
    }
}
