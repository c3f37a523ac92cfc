//! DBSCAN of dense rows in four phases, none of which depends on the kind of index.

use super::border_pairs::BorderPairs;
use super::borders::LabeledCores;
use super::component_runs::ComponentRun;
use super::cores::{CorePredicate, TileClassification};
use super::pair_records::PairRecords;
use super::row_labels::{PackedClustering, label_rows};
use super::source::expand;
use super::{components, exhaustive, labels};
use crate::index::config::SearchStrategy;
use crate::index::merged_rows::MergeRule;
use crate::index::{IndexOptions, SpatialIndex};
use crate::neighbor_sources::dense::IndexNeighborSource;
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, simd::vectorized};
use crate::search::{Search, TileComparison};
use crate::util::mask::LANES;
use crate::{Algorithm, Border, Clustering, Dataset, Error, Params, Result, Runner};

impl Dataset<'_> {
    /// Run DBSCAN.
    ///
    /// # Errors
    /// If the points do not suit the metric, memory runs out, or the progress callback cancels.
    pub fn cluster(&self, params: &Params, runner: Runner) -> Result<Clustering> {
        let (row_count, eligibility) = (self.points.rows(), params.may_be_core);
        Error::check_length(
            "may_be_core",
            eligibility.map_or(row_count, <[bool]>::len),
            row_count,
        )?;
        runner.run(self.work(), || {
            let uses_queue = params.algorithm == Algorithm::Queue;
            let get_tag = |row: usize| eligibility.map_or(0, |mask| mask[row].into());
            let merge_rule = MergeRule {
                get_tag: &get_tag,
                spans_times: eligibility.is_none(),
                ..MergeRule::new(params.min_samples)
            };
            let options = IndexOptions {
                eps: Some(params.eps),
                algorithm: params.algorithm,
                is_self_join: true,
                query_count: None,
                merge_rule: (!uses_queue).then_some(merge_rule),
            };
            let index = SpatialIndex::build(self.embed()?, self.attributes, options);
            let search = Search::self_join(&index);
            if uses_queue && search.layout().len() > 0 {
                let mut source =
                    IndexNeighborSource::new(&search, params.border == Border::Nearest);
                return expand(&mut source, self.attributes, params);
            }
            let [index_progress, phases_progress] = ProgressShare::WHOLE_JOB.split([0.1, 0.9]);
            index_progress.finish();
            let weights = index.get_weights(self.attributes);
            let mut packed = match search.strategy() {
                SearchStrategy::Pruned => run_phases(search, params, weights, phases_progress),
                SearchStrategy::Exhaustive => {
                    exhaustive::cluster(&search, params, weights, phases_progress)
                }
            };
            index.fill_merged_rows(&mut packed.packed_labels);
            // Freeing the index before the result grows keeps the peak memory low.
            drop(index);
            Ok(packed.unpack())
        })
    }
}

fn run_phases(
    search: Search,
    params: &Params,
    weights: Option<&[f64]>,
    progress: ProgressShare,
) -> PackedClustering {
    let predicate = CorePredicate::new(search.references, params, weights);
    let [prepass_progress, _] = progress.split([0.85, 0.15]);
    let records = PairRecords::plan(&search, &predicate, params.border, prepass_progress);
    let remaining_progress = progress.scale(if records.has_prepass { 0.15 } else { 1.0 });
    let [core_progress, union_progress, border_progress] =
        remaining_progress.split([0.5, 0.35, 0.15]);
    let search = &search.with_adjacency(records.adjacency.as_ref());

    let mut border_pairs = BorderPairs::create_for_tasks(search, records.border_records_per_tile);
    let (classifications, runs, mut parents) =
        classify_cores_and_union_within_tiles(search, &predicate, &mut border_pairs, core_progress);
    components::union_between_tiles(search, &classifications, &runs, &mut parents, union_progress);
    let cluster_count = labels::assign_labels(
        search.layout(),
        |tile| !classifications[tile].cores.is_empty(),
        &mut parents,
    );
    let labeled_cores = LabeledCores::new(search.references, parents);
    let packed_labels = label_rows(
        search,
        &classifications,
        &labeled_cores,
        border_pairs,
        params.border,
        border_progress,
    );
    PackedClustering { packed_labels, cluster_count }
}

/// Phase 1, and the part of phase 2 that needs only the pairs within a tile, which are at hand.
///
/// The last result has each point's parent in a forest of cores, whose roots are the first cores in
/// input order. It is padded with [`LANES`] values for vector loads.
fn classify_cores_and_union_within_tiles(
    search: &Search,
    predicate: &CorePredicate,
    border_pairs: &mut [BorderPairs],
    progress: ProgressShare,
) -> (Vec<TileClassification>, Vec<ComponentRun>, Vec<u32>) {
    let layout = search.layout();
    let mut classifications = buffer::zeroed::<TileClassification>(layout.len());
    let mut runs = buffer::zeroed::<ComponentRun>(layout.len());
    let mut parents = buffer::zeroed(layout.rows.len() + LANES);
    let outputs = layout
        .split_by_tile(&mut classifications, 1)
        .zip(layout.split_by_tile(&mut runs, 1))
        .zip(layout.split(&mut parents, 1))
        .zip(border_pairs);
    search.for_each_tile_range(progress, outputs, |traversal, tiles, output| {
        let (((classifications, runs), mut parents), shared_pairs) = output;
        // A local value shares no cache line with those of other tasks.
        let (mut masks, mut border_pairs) = (TileComparison::default(), std::mem::take(shared_pairs));
        vectorized!(simd => for ((tile, classification), run) in tiles.zip(classifications).zip(runs) {
            let tile_parents;
            (tile_parents, parents) = std::mem::take(&mut parents).split_at_mut(layout.range(tile).len());
            traversal.set_query_tile(tile);
            traversal.compare_with_itself(simd, &mut masks);
            *classification =
                predicate.classify(simd, traversal, &mut masks, &mut border_pairs);
            let cores = classification.cores;
            let unmerged = components::union_within_tile(simd, traversal, &masks, cores, tile_parents);
            run.initialize(layout, tile, cores, unmerged);
        });
        *shared_pairs = border_pairs;
    });
    (classifications, runs, parents)
}
