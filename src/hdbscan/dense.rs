//! The hierarchy of dense points: index, core distances, spanning forest, dendrogram.

use super::boruvka::Boruvka;
use super::edge_search::DenseEdgeFinder;
use super::neighbor_lists::NeighborLists;
use super::separated::{choose_part_level, has_separated_parts, join_separated_parts};
use super::{Edge, Hierarchy, exhaustive};
use crate::core_distances::dense::CoreDistanceSearch;
use crate::index::config::SearchStrategy;
use crate::index::merged_rows::MergeRule;
use crate::index::{IndexOptions, SpatialIndex};
use crate::runtime::buffer;
use crate::runtime::progress::ProgressShare;
use crate::search::rank::{NeighborRank, SortedWeights};
use crate::search::{Search, knn};
use crate::util::mask::LANES;
use crate::{Algorithm, Dataset, Result, Runner};

/// The most neighbors of a point that are kept for the spanning forest.
const MAX_LIST_LEN: u64 = 32;
/// Where a search compares nearly all pairs, longer lists save more searches than they cost.
const MIN_EXHAUSTIVE_RANK: u64 = 10;

impl Dataset<'_> {
    /// The DBSCAN clusters for every `eps`, from which HDBSCAN selects.
    ///
    /// # Errors
    /// As for [`Self::k_distances`].
    pub fn build_hierarchy(
        &self,
        min_samples: u64,
        algorithm: Algorithm,
        runner: Runner,
    ) -> Result<Hierarchy> {
        runner.run(self.validate_core_distances(min_samples)?.saturating_mul(4), || {
            let [index_progress, core_progress, forest_progress, _] =
                ProgressShare::WHOLE_JOB.split([0.05, 0.4, 0.45, 0.1]);
            let merge_rule = Some(MergeRule { spans_times: true, ..MergeRule::new(min_samples) });
            let options = IndexOptions {
                eps: None,
                algorithm,
                is_self_join: true,
                query_count: None,
                merge_rule,
            };
            let index = SpatialIndex::build(self.embed()?, self.attributes, options);
            index_progress.finish();

            let search = Search::self_join(&index);
            let weights = SortedWeights::new(&index, self.attributes);
            let rank = NeighborRank { min_samples, weights: weights.as_ref() };
            let (reduced, lists) = find_core_distances(&search, rank, core_progress);
            let mut edges = buffer::collect(self.points.rows(), []);
            if let (SearchStrategy::Exhaustive, Some(lists)) = (search.strategy(), &lists) {
                exhaustive::find_forest(&search, &reduced, lists, forest_progress, &mut edges);
            } else {
                find_forest_by_rounds(
                    &search,
                    &reduced,
                    lists.as_ref(),
                    forest_progress,
                    &mut edges,
                )?;
            }

            let mut core_distances = buffer::from_fn(self.points.rows(), |_| f64::NAN);
            buffer::scatter(&mut core_distances, &index.points.layout.rows, |point| {
                search.distance.convert_level(reduced[point])
            });
            index.fill_merged_rows(&mut core_distances);
            edges.extend(connect_merged_rows(&index, &core_distances));
            drop((index, reduced, lists));
            Hierarchy::from_attributes(core_distances, edges, self.attributes)
        })
    }
}

/// Append the edges of the forest to `edges`. Between far-apart clusters, every point would search in
/// every round, so rounds first stay inside them.
fn find_forest_by_rounds(
    search: &Search,
    core_distances: &[f64],
    lists: Option<&NeighborLists>,
    mut progress: ProgressShare,
    edges: &mut Vec<Edge>,
) -> Result<()> {
    let finder = DenseEdgeFinder::new(search, lists, core_distances);
    let mut boruvka = Boruvka::new(&search.layout().rows, core_distances);
    let level = choose_part_level(search, core_distances);
    if has_separated_parts(search, core_distances, level) {
        progress = progress.scale(0.5);
        boruvka.find_forest(&finder, level, progress, edges)?;
        if let Some(joining_edges) =
            join_separated_parts(search, core_distances, &boruvka.components, level)
        {
            edges.extend(joining_edges.iter().map(|edge| edge.convert(search)));
            return Ok(());
        }
    }
    boruvka.find_forest(&finder, f64::INFINITY, progress, edges)
}

/// The reduced core distances by sorted index, padded with [`LANES`] values, and the neighbor lists
/// if the search keeps any.
fn find_core_distances(
    search: &Search,
    rank: NeighborRank,
    progress: ProgressShare,
) -> (Vec<f64>, Option<NeighborLists>) {
    let layout = search.layout();
    let mut search_rank = rank;
    if search.strategy() == SearchStrategy::Exhaustive && rank.weights.is_none() {
        search_rank.min_samples = rank.min_samples.max(MIN_EXHAUSTIVE_RANK);
    }
    let list_capacity = search_rank.min_samples.min(MAX_LIST_LEN) as usize + 2;
    // An exact kernel repeats a search faster than lists are written and read.
    let mut lists = (!search.is_exact() && knn::keeps_all_candidates(search, search_rank))
        .then(|| NeighborLists::new(layout.rows.len(), list_capacity));
    let is_exhaustive = !rank.get_weight_values().unwrap_or_default().contains(&0.0);
    let mut reduced = buffer::zeroed(layout.rows.len() + LANES);
    let writers = lists.iter_mut().flat_map(|lists| lists.create_writers(layout)).map(Some);
    let outputs = layout.split(&mut reduced, 1).zip(writers.chain(std::iter::repeat_with(|| None)));
    let task = CoreDistanceSearch { search, rank, search_rank, query_mask: None };
    task.run(progress, outputs, |(out, writer), tile, reduced, neighbors| {
        let lane_count = layout.range(tile).len();
        let out = out.split_off_mut(..lane_count).expect("the task holds the tile");
        out.copy_from_slice(&reduced[..lane_count]);
        if let Some(writer) = writer {
            writer.write_tile(neighbors, lane_count, is_exhaustive);
        }
    });
    (reduced, lists)
}

/// An edge from each row that the index merged to its equal representative.
fn connect_merged_rows(index: &SpatialIndex, core_distances: &[f64]) -> impl Iterator<Item = Edge> {
    let representatives =
        index.merged_rows.iter().flat_map(|merged_rows| (0..).zip(&merged_rows.representatives));
    representatives.filter(|&(row, &representative)| row != representative).map(
        |(row, &representative)| Edge {
            rows: [row, representative],
            level: core_distances[row as usize],
        },
    )
}
