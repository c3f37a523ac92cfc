//! DBSCAN and prediction for sparse rows: the rules of any neighbor source, applied to the distinct
//! rows of an inverted index.

use super::source::expand_seeds;
use super::source_predict::{SourcePredictor, check_core_labels};
use crate::data::attributes::RowAttributes;
use crate::index::inverted::InvertedIndex;
use crate::neighbor_sources::sparse::SparseSource;
use crate::neighbor_sources::sparse_join::{
    PrefetchingSparseSource, SparseQueryLabeler, update_in_parallel,
};
use crate::runtime::buffer;
use crate::runtime::progress::ProgressShare;
use crate::{Border, Clustering, Params, Result, Runner, SparseDataset, SparsePoints};

impl SparseDataset<'_> {
    /// Run DBSCAN.
    ///
    /// # Errors
    /// As for [`Self::validate`].
    pub fn cluster(&self, params: &Params, runner: Runner) -> Result<Clustering> {
        self.attributes.check_length("may_be_core", params.may_be_core)?;
        runner.run(self.estimate_self_join_work(), || {
            let is_eligible = |row| params.may_be_core.is_none_or(|mask| mask[row]);
            let (index, merged_rows) = self.build_index(|row| Some(is_eligible(row).into()))?;
            let eligibility_mask =
                buffer::collect_exact(merged_rows.iter_first_rows().map(is_eligible));
            let weights = self.sum_merged_weights(&merged_rows);
            let mut seeds =
                buffer::collect_exact(merged_rows.iter_first_rows().zip(0..index.norms.len()));
            seeds.sort_unstable();

            // The queue can skip labeled rows only if it needs no distances, so the nearest cores
            // are found afterwards.
            let border =
                if params.border == Border::Nearest { Border::Noise } else { params.border };
            let mut result = expand_seeds(
                &mut PrefetchingSparseSource::new(&index),
                index.get_attributes(),
                weights.as_table(),
                &params.border(border).may_be_core(&eligibility_mask),
                seeds.iter().map(|&(_, row)| row),
            )?;
            if params.border == Border::Nearest {
                result.labels = label_nearest_borders(&index, &result, params)?;
            }
            Ok(Clustering {
                labels: merged_rows.scatter_values(&result.labels, -1, self.attributes.rows),
                is_core: merged_rows.scatter_values(&result.is_core, false, self.attributes.rows),
                clusters: result.clusters,
            })
        })
    }

    /// Index the cores of a clustering that `params` gave. Their labels need not be consecutive.
    ///
    /// # Errors
    /// As for [`Self::validate`] and [`SourcePredictor::new`].
    pub fn predictor(
        &self,
        labels: &[i64],
        is_core: &[bool],
        params: &Params,
        runner: Runner,
    ) -> Result<SparsePredictor> {
        check_core_labels(self.attributes, labels, is_core)?;
        runner.run(self.points.entry_count() + self.attributes.rows, || {
            let (index, merged_rows) =
                self.build_index(|row| is_core[row].then(|| labels[row] as u32))?;
            let labels =
                buffer::collect_exact(merged_rows.iter_first_rows().map(|row| labels[row]));
            let is_core = buffer::from_fn(labels.len(), |_| true);
            let cores = SourcePredictor::new(index.get_attributes(), &labels, &is_core, params)?;
            Ok(SparsePredictor {
                labeler: SparseQueryLabeler { index, skip_missing: self.skip_missing },
                cores,
            })
        })
    }
}

/// The labels of the index rows, given those of the cores.
fn label_nearest_borders(
    index: &InvertedIndex,
    cores: &Clustering,
    params: &Params,
) -> Result<Vec<i64>> {
    let attributes = index.get_attributes();
    let predictor = SourcePredictor::new(attributes, &cores.labels, &cores.is_core, params)?;
    let mut labels = buffer::copy(&cores.labels);
    let create_source = || SparseSource::for_self_join(index);
    update_in_parallel(
        &mut labels,
        ProgressShare::UNREPORTED,
        create_source,
        |source, row, label| {
            if !cores.is_core[row] {
                *label = predictor.predict_row(
                    source,
                    row,
                    attributes.get_scope(row),
                    &mut std::iter::empty(),
                )?;
            }
            Ok(())
        },
    )?;
    Ok(labels)
}

/// An index of labeled sparse cores.
pub struct SparsePredictor {
    labeler: SparseQueryLabeler,
    cores: SourcePredictor,
}

impl SparsePredictor {
    /// The cluster that each of `points` would be a border of, or -1. A point at distance 0 from a
    /// core takes its label under every border rule.
    ///
    /// # Errors
    /// As for [`SparseDataset::validate`], and if the column count or the time window differs
    /// from that of the cores.
    pub fn predict(
        &self,
        points: &SparsePoints,
        attributes: RowAttributes,
        runner: Runner,
    ) -> Result<Vec<i64>> {
        self.labeler.label_queries(points, attributes, runner, |source, row| {
            self.cores.predict_row(source, row, attributes.get_scope(row), &mut std::iter::empty())
        })
    }
}
