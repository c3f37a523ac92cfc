//! Near-duplicates among dense points, in linear memory.
//!
//! Where neighbors are few, their pairs are listed and the greedy rule runs on the list. Elsewhere
//! the visit order is split: the rows kept in its first part remove their duplicates from the
//! second, whose other rows are then sparser.
//!
//! A *visit index* is an index into the visit order.

use std::ops::Range;

use super::NearDuplicates;
use super::matches::KeptMatches;
use super::pairs::list_neighbor_pairs;
use crate::data::attributes::RowAttributes;
use crate::index::{IndexOptions, MAX_QUERY_ROWS, SpatialIndex};
use crate::metric::embedding::EmbeddedPoints;
use crate::neighbor_sources::dense::IndexNeighborSource;
use crate::runtime::executor::check_cancelled_periodically;
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, parallel};
use crate::search::Search;
use crate::search::best_match::{MatchCriterion, find_best_matches};
use crate::util::sampling::sample_indices;
use crate::{Algorithm, Dataset, Params, Result, Runner};

/// All pairs of up to this many rows may be listed.
const MAX_UNSPLIT_ROWS: usize = 128;
/// In up to this many columns, searching for one row at a time is fast.
const MAX_SEQUENTIAL_COLUMNS: usize = 3;

impl Dataset<'_> {
    /// Visit the rows in `visit_order`, and keep each unless a row already kept is within `eps`.
    /// Missing rows and rows of no group are kept.
    ///
    /// # Errors
    /// As for [`Self::cluster`], and unless `visit_order` is a permutation of the rows.
    pub fn find_duplicates(
        &self,
        eps: f64,
        visit_order: Option<&[u32]>,
        algorithm: Algorithm,
        runner: Runner,
    ) -> Result<NearDuplicates> {
        Params::new(eps, 1)?;
        let row_count = self.points.rows();
        runner.run(self.work(), || {
            let finder = DuplicateFinder {
                embedded: self.embed()?,
                attributes: self.attributes,
                options: IndexOptions {
                    eps: Some(eps),
                    algorithm,
                    is_self_join: true,
                    query_count: None,
                    merge_rule: None,
                },
                matches: KeptMatches::new(visit_order, row_count)?,
            };
            finder.decide_visit_indices(0..row_count, ProgressShare::WHOLE_JOB);
            Ok(finder.matches.collect_result())
        })
    }
}

struct DuplicateFinder<'a> {
    embedded: EmbeddedPoints<'a>,
    attributes: RowAttributes<'a>,
    options: IndexOptions<'a>,
    matches: KeptMatches,
}

impl DuplicateFinder<'_> {
    /// Decide `visit_indices`, which are already matched with all rows kept before them.
    fn decide_visit_indices(&self, mut visit_indices: Range<usize>, progress: ProgressShare) {
        // Limit the pair list (8 bytes a pair) to about half the size of `f32` rows. Packed rows
        // leave less room, because their index is as large as they are.
        let columns_per_pair = if self.embedded.points.is_packed() { 64 } else { 4 };
        let max_pairs_per_row = 8 + self.embedded.columns() / columns_per_pair;
        let (progress_per_visit_index, mut previous_count) =
            (progress.scale(1.0 / visit_indices.len() as f64), usize::MAX);
        loop {
            let (unmatched, progress) = (
                self.list_visit_indices(visit_indices.clone(), false),
                progress_per_visit_index.scale(visit_indices.len() as f64),
            );
            let max_pair_count = (unmatched.len() * max_pairs_per_row).max(MAX_UNSPLIT_ROWS.pow(2));
            let pair_count = self.estimate_pair_count(&unmatched);
            if pair_count <= max_pair_count as f64 {
                let matched = self.list_visit_indices(visit_indices.clone(), true);
                if self.decide_by_pairs(&unmatched, 2 * max_pair_count, progress) {
                    let kept = unmatched
                        .into_iter()
                        .filter(|&visit_index| !self.matches.has_match(visit_index));
                    return self
                        .match_with_kept(&matched, &buffer::collect(visit_indices.len(), kept));
                }
            }
            // A prefix that is just sparse enough usually removes most rows. If not, halve.
            let share = if unmatched.len() > previous_count / 2 {
                0.5
            } else {
                (0.25 * max_pair_count as f64 / pair_count).min(0.5)
            };
            let middle = unmatched
                [((unmatched.len() as f64 * share) as usize).max(MAX_UNSPLIT_ROWS / 2)]
                as usize;
            self.decide_visit_indices(
                visit_indices.start..middle,
                progress_per_visit_index.scale((middle - visit_indices.start) as f64),
            );
            let later = buffer::collect_exact(middle as u32..visit_indices.end as u32);
            self.match_with_kept(
                &later,
                &self.list_visit_indices(visit_indices.start..middle, false),
            );
            (visit_indices.start, previous_count) = (middle, unmatched.len());
        }
    }

    fn list_visit_indices(&self, visit_indices: Range<usize>, has_match: bool) -> Vec<u32> {
        let selected = visit_indices
            .clone()
            .map(|visit_index| visit_index as u32)
            .filter(|&visit_index| self.matches.has_match(visit_index) == has_match);
        buffer::collect(visit_indices.len(), selected)
    }

    /// An index whose row `i` is the row at `visit_indices[i]`.
    fn build_index(&self, visit_indices: &[u32], is_self_join: bool) -> SpatialIndex<'_> {
        let rows = buffer::gather(&self.matches.order, visit_indices);
        let options = IndexOptions { is_self_join, ..self.options };
        SpatialIndex::build(
            self.embedded.select(&rows),
            self.attributes.select(&rows).as_attributes(),
            options,
        )
    }

    /// The number of pairs of neighbors among `visit_indices`, from a sample.
    fn estimate_pair_count(&self, visit_indices: &[u32]) -> f64 {
        if visit_indices.len() <= MAX_UNSPLIT_ROWS {
            return 0.0;
        }
        let sample: Vec<u32> = sample_indices(visit_indices.len(), visit_indices.len().isqrt())
            .map(|index| visit_indices[index])
            .collect();
        let index = self.build_index(&sample, true);
        let pairs =
            list_neighbor_pairs(&Search::self_join(&index), usize::MAX, ProgressShare::UNREPORTED);
        pairs.unwrap_or_default().len() as f64
            * (visit_indices.len() as f64 / sample.len() as f64).powi(2)
    }

    /// Apply the greedy rule to `visit_indices`. It may return `false` if they have more than `max_pair_count`
    /// pairs.
    fn decide_by_pairs(
        &self,
        visit_indices: &[u32],
        max_pair_count: usize,
        progress: ProgressShare,
    ) -> bool {
        let index = self.build_index(visit_indices, true);
        let search = Search::self_join(&index);
        let Some(mut pairs) = list_neighbor_pairs(&search, max_pair_count, progress) else {
            // The sample misses neighbors that are close in the visit order, as in a track.
            let is_sequential = self.embedded.columns() <= MAX_SEQUENTIAL_COLUMNS;
            if is_sequential {
                self.decide_sequentially(&search, visit_indices);
            }
            return is_sequential;
        };
        let mut is_dropped = buffer::zeroed::<bool>(visit_indices.len());
        pairs.retain(|&pair| {
            let is_earlier_kept = !is_dropped[pair as u32 as usize];
            is_dropped[(pair >> 32) as usize] |= is_earlier_kept;
            is_earlier_kept
        });
        let rows = &index.points.embedded;
        let runs = buffer::collect(pairs.len(), pairs.chunk_by(|a, b| a >> 32 == b >> 32));
        parallel::for_each(runs.chunks(256), |runs| {
            for run in runs {
                let later = (run[0] >> 32) as usize;
                for earlier in run.iter().map(|&pair| pair as u32 as usize) {
                    let reduced = search.distance.compute_reduced((rows, later), (rows, earlier));
                    let distance = search.distance.reduced_to_distance(reduced);
                    self.matches.offer_match(
                        visit_indices[later],
                        visit_indices[earlier],
                        distance,
                    );
                }
            }
        });
        true
    }

    /// Apply the greedy rule to `visit_indices`, the rows of `search`, with one search for each kept row.
    fn decide_sequentially(&self, search: &Search, visit_indices: &[u32]) {
        let (mut source, mut neighbors) = (IndexNeighborSource::new(search, false), Vec::new());
        let mut is_dropped = buffer::zeroed::<bool>(visit_indices.len());
        let (mut kept, mut dropped) = (Vec::new(), Vec::new());
        for (row, &visit_index) in visit_indices.iter().enumerate() {
            check_cancelled_periodically(row);
            if is_dropped[row] {
                buffer::push(&mut dropped, visit_index);
                continue;
            }
            buffer::push(&mut kept, visit_index);
            source.list_neighbors(row, &mut neighbors);
            neighbors.drain(..).for_each(|neighbor| is_dropped[neighbor.row as usize] = true);
        }
        self.match_with_kept(&dropped, &kept);
    }

    /// Match each of `queries` with those of `kept` that are visited before it.
    fn match_with_kept(&self, queries: &[u32], kept: &[u32]) {
        if queries.is_empty() || kept.is_empty() {
            return;
        }
        let index = self.build_index(kept, false);
        for queries in queries.chunks(MAX_QUERY_ROWS).filter(|_| index.points.layout.len() > 0) {
            let rows = buffer::gather(&self.matches.order, queries);
            let points = index.sort_queries(
                self.embedded.select(&rows),
                self.attributes.select(&rows).as_attributes(),
            );
            let search = Search::join(&index, &points);
            let (query_visit_indices, kept_visit_indices) =
                (points.sort_values(queries), index.points.sort_values(kept));
            let criterion = NearestKept {
                matches: &self.matches,
                search: &search,
                query_visit_indices,
                kept_visit_indices,
            };
            find_best_matches(&search, &criterion, ProgressShare::UNREPORTED);
        }
    }
}

struct NearestKept<'a> {
    matches: &'a KeptMatches,
    search: &'a Search<'a>,
    /// These two are by sorted index.
    query_visit_indices: Vec<u32>,
    kept_visit_indices: Vec<u32>,
}

impl MatchCriterion for NearestKept<'_> {
    type Key = (u64, u32);

    fn get_initial_threshold(&self, query: usize) -> f64 {
        let previous = self.matches.get_match(self.query_visit_indices[query]);
        let max_distance = previous.map_or(f64::INFINITY, |(distance, _)| distance);
        self.search.threshold.min(self.search.distance.overestimate_reduced(max_distance))
    }

    fn get_threshold(&self, query: usize, reference: usize, max_distance: f64) -> Option<f64> {
        let distance = self.search.distance;
        let is_earlier = self.kept_visit_indices[reference] < self.query_visit_indices[query];
        is_earlier.then(|| distance.include_ties(max_distance))
    }

    fn get_key(&self, _: usize, reference: usize, reduced: f64) -> Self::Key {
        (
            self.search.distance.reduced_to_distance(reduced).to_bits(),
            self.kept_visit_indices[reference],
        )
    }

    fn accept(&self, query: usize, reference: usize, reduced: f64) {
        let distance = self.search.distance.reduced_to_distance(reduced);
        self.matches.offer_match(
            self.query_visit_indices[query],
            self.kept_visit_indices[reference],
            distance,
        );
    }
}
