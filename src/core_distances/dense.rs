//! Core distances of dense rows.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::source::check_arguments;
use crate::index::merged_rows::MergeRule;
use crate::index::{IndexOptions, SpatialIndex};
use crate::metric::distance::ZERO_ROW_REDUCED_DISTANCE;
use crate::runtime::buffer;
use crate::runtime::progress::ProgressShare;
use crate::search::Search;
use crate::search::knn::{self, NearestNeighbors};
use crate::search::rank::{NeighborRank, SortedWeights};
use crate::util::exact_sum::ExactSum;
use crate::util::mask::{LANES, LaneMask};
use crate::{Algorithm, Dataset, Error, NO_GROUP, Result, Runner};

impl Dataset<'_> {
    /// For each row, the least `eps` at which [`Self::cluster`] finds it a core: infinity if there
    /// is none, and NaN for a row that takes no part. A row that `query_mask` excludes gets 0 in
    /// place of a finite distance, which costs next to nothing.
    ///
    /// # Errors
    /// As for [`Self::cluster`], and if a weight is negative.
    pub fn k_distances(
        &self,
        min_samples: u64,
        query_mask: Option<&[bool]>,
        algorithm: Algorithm,
        runner: Runner,
    ) -> Result<Vec<f64>> {
        let row_count = self.points.rows();
        Error::check_length("query_mask", query_mask.map_or(row_count, <[bool]>::len), row_count)?;
        runner.run(self.validate_core_distances(min_samples)?, || {
            let embedded = self.embed()?;
            if min_samples == 1 && self.attributes.weights.is_none() {
                let is_excluded =
                    |row| embedded.is_missing(row) || self.attributes.group(row) == NO_GROUP;
                return Ok(buffer::from_fn(row_count, |row| {
                    if is_excluded(row) { f64::NAN } else { 0.0 }
                }));
            }
            let get_tag = |row: usize| query_mask.map_or(0, |mask| mask[row].into());
            let merge_rule = Some(MergeRule {
                get_tag: &get_tag,
                spans_times: true,
                ..MergeRule::new(min_samples)
            });
            let options = IndexOptions {
                eps: None,
                algorithm,
                is_self_join: true,
                query_count: None,
                merge_rule,
            };
            let index = SpatialIndex::build(embedded, self.attributes, options);
            let [index_progress, search_progress] = ProgressShare::WHOLE_JOB.split([0.1, 0.9]);
            index_progress.finish();

            let search = Search::self_join(&index);
            let weights = SortedWeights::new(&index, self.attributes);
            let rank = NeighborRank { min_samples, weights: weights.as_ref() };
            let mut distances = buffer::from_fn(row_count, |_| f64::NAN);
            let bits = AtomicU64::from_mut_slice(bytemuck::cast_slice_mut(&mut distances));
            let task = CoreDistanceSearch { search: &search, rank, search_rank: rank, query_mask };
            task.run(search_progress, std::iter::repeat(()), |(), tile, reduced, _| {
                search.layout().prefetch_rows(tile, bits);
                for (&row, &reduced) in index.points.get_tile_rows(tile).iter().zip(reduced) {
                    bits[row as usize]
                        .store(search.distance.convert_level(reduced).to_bits(), Relaxed);
                }
            });
            index.fill_merged_rows(&mut distances);
            Ok(distances)
        })
    }

    /// Check that core distances are defined, and return the work that they take.
    pub(crate) fn validate_core_distances(&self, min_samples: u64) -> Result<usize> {
        check_arguments(self.attributes, min_samples)?;
        Ok(self.work().saturating_mul(1 + min_samples as usize / 32))
    }
}

/// The distance of each query of a search to its neighbor at a rank.
pub struct CoreDistanceSearch<'a> {
    pub search: &'a Search<'a>,
    pub rank: NeighborRank<'a>,
    /// At least `rank`. A larger one yields more candidates for the consumer.
    pub search_rank: NeighborRank<'a>,
    pub query_mask: Option<&'a [bool]>,
}

impl CoreDistanceSearch<'_> {
    /// Call `consume` for each tile, with its task's item of `outputs`, its reduced core distances
    /// and the neighbors that were found.
    pub fn run<T: Send>(
        &self,
        progress: ProgressShare,
        outputs: impl IntoIterator<Item = T>,
        consume: impl Fn(&mut T, usize, &[f64; LANES], &mut NearestNeighbors) + Sync,
    ) {
        let Self { search, rank, .. } = *self;
        let (layout, points) = (search.layout(), search.queries);
        let is_attainable = find_attainable_tiles(search, rank);
        let get_requested_lanes = |tile: usize| match self.query_mask {
            _ if !is_attainable[tile] => LaneMask::NONE,
            Some(mask) => {
                layout.lanes(tile).filter(|lane| mask[points.get_tile_rows(tile)[lane] as usize])
            }
            None => layout.lanes(tile),
        };
        // No box prunes for a zero row, and among all rows of its group its distances are known.
        let get_known_lanes = |tile| {
            if points.times.is_none() { points.get_zero_lanes(tile) } else { LaneMask::NONE }
        };
        let get_lanes = |tile: usize| get_requested_lanes(tile) - get_known_lanes(tile);
        knn::for_each_query_tile(
            search,
            self.search_rank,
            progress,
            get_lanes,
            outputs,
            |output, tile, lanes, neighbors| {
                let mut reduced = [if is_attainable[tile] { 0.0 } else { f64::INFINITY }; LANES];
                for lane in lanes.iter() {
                    reduced[lane] = neighbors.find_exact_distance(search, lane, rank.min_samples);
                }
                for lane in (get_known_lanes(tile) & get_requested_lanes(tile)).iter() {
                    if !search.is_self_join()
                        || rank.get_weight(layout.start(tile) + lane) < rank.min_samples as f64
                    {
                        reduced[lane] = ZERO_ROW_REDUCED_DISTANCE;
                    }
                }
                consume(output, tile, &reduced, neighbors);
            },
        );
    }
}

/// For each tile, whether the groups that it searches have enough weight for a core.
fn find_attainable_tiles(search: &Search, rank: NeighborRank) -> Vec<bool> {
    let references = &search.references.layout;
    let mut is_attainable = buffer::zeroed(search.layout().len());
    for (group_index, group) in search.layout().groups.iter().enumerate() {
        let Some(reference_group) = search.find_reference_group(group_index) else { continue };
        let adjacent = &references.groups[search.index.get_adjacent_groups(reference_group)];
        let points =
            references.span(adjacent[0].tiles.start..adjacent[adjacent.len() - 1].tiles.end);
        let mut sum = ExactSum::default();
        let has_weight = match rank.get_weight_values() {
            None => points.len() as u64 >= rank.min_samples,
            Some(weights) => weights[points].iter().any(|&weight| {
                sum.add(weight);
                sum.value() >= rank.min_samples as f64
            }),
        };
        is_attainable[group.tiles.clone()].fill(has_weight);
    }
    is_attainable
}
