//! Validating sparse rows and building their index.

use super::equal_rows::EqualRowSets;
use super::inverted::InvertedIndex;
use crate::data::weights::OwnedWeights;
use crate::{Result, Runner, SparseDataset, SparsePoints};

impl SparseDataset<'_> {
    /// Check the values.
    ///
    /// # Errors
    /// If a value is not finite, or the largest magnitude in a row is so large or small that sums
    /// could overflow or underflow; if memory runs out; or if the progress callback cancels.
    pub fn validate(&self, runner: Runner) -> Result<()> {
        runner.run(self.points.entry_count(), || self.embed().map(drop))
    }

    pub(crate) fn estimate_self_join_work(&self) -> usize {
        estimate_work(&self.points, &self.points)
    }

    /// The embedded rows, and the mask of the missing ones.
    pub(crate) fn embed(&self) -> Result<(SparsePoints<'static>, Vec<bool>)> {
        self.distance.embed(&self.points, self.skip_missing)
    }

    /// Index the rows for which `get_tag` returns a tag. Equal rows with equal tags are merged.
    pub(crate) fn build_index(
        &self,
        get_tag: impl Fn(usize) -> Option<u32> + Sync,
    ) -> Result<(InvertedIndex, EqualRowSets)> {
        let (points, is_missing) = self.embed()?;
        let get_tag = |row: usize| get_tag(row).filter(|_| !is_missing[row]);
        InvertedIndex::build(points, self.distance, self.attributes, get_tag)
    }

    pub(crate) fn sum_merged_weights(&self, merged_rows: &EqualRowSets) -> OwnedWeights {
        OwnedWeights::sum_sets(self.attributes.weights, merged_rows.iter_sets())
    }
}

/// Roughly the number of values that a join reads, if few postings share a column with each query.
pub fn estimate_work(queries: &SparsePoints, references: &SparsePoints) -> usize {
    let work_per_query = 1 + (references.entry_count() + references.row_count()) / 16;
    queries.row_count().saturating_mul(work_per_query).saturating_add(queries.entry_count())
}
