//! Nearest rows among sparse rows, with one search of an inverted index for each query.

use super::source::NearestCollector;
use super::{NearestRows, check_arguments};
use crate::data::attributes::RowAttributes;
use crate::index::sparse_rows::estimate_work;
use crate::neighbor_sources::interface::NeighborSource;
use crate::neighbor_sources::sparse::SparseSource;
use crate::neighbor_sources::sparse_join::update_in_parallel;
use crate::runtime::buffer;
use crate::runtime::progress::ProgressShare;
use crate::{Error, NO_GROUP, Result, Runner, SparseDataset, SparsePoints};

impl SparseDataset<'_> {
    /// As [`Dataset::find_nearest`](crate::Dataset::find_nearest).
    ///
    /// # Errors
    /// As for [`Dataset::find_nearest`](crate::Dataset::find_nearest) and [`Self::validate`].
    pub fn find_nearest(
        &self,
        queries: &SparsePoints,
        attributes: RowAttributes,
        eps: f64,
        runner: Runner,
    ) -> Result<NearestRows> {
        check_arguments(self.attributes, attributes, eps)?;
        Error::check_length("attributes", attributes.rows, queries.row_count())?;
        let (found, expected) = (queries.column_count(), self.points.column_count());
        if found != expected && queries.row_count() > 0 {
            return Err(Error::Columns { found, expected }.attribute_to_queries());
        }
        let index_work = self.points.entry_count() + self.attributes.rows;
        runner.run(estimate_work(queries, &self.points).saturating_add(index_work), || {
            let (index, merged_rows) = self.build_index(|_| Some(0))?;
            let input_rows = merged_rows.collect_first_rows();
            let (queries, is_missing) = (self.distance.embed(queries, self.skip_missing))
                .map_err(Error::attribute_to_queries)?;
            let mut matches = buffer::from_fn(attributes.rows, |_| (f64::INFINITY, -1));
            update_in_parallel(
                &mut matches,
                ProgressShare::WHOLE_JOB,
                || SparseSource::new(&index, &queries, attributes),
                |source, row, best| {
                    if is_missing[row] || attributes.group(row) == NO_GROUP {
                        return Ok(());
                    }
                    let (references, scope) = (index.get_attributes(), attributes.get_scope(row));
                    let mut collector =
                        NearestCollector::new(references, Some(&input_rows), scope, eps);
                    source.visit_neighbors(row, &mut std::iter::empty(), &mut collector)?;
                    if let Some((distance, reference_row)) = collector.get_match() {
                        *best = (distance, reference_row.into());
                    }
                    Ok(())
                },
            )?;
            Ok(NearestRows {
                indices: buffer::from_fn(matches.len(), |row| matches[row].1),
                distances: buffer::from_fn(matches.len(), |row| matches[row].0),
            })
        })
    }
}
