//! Validating new rows and sorting them, batch by batch, for a predictor's index.

use std::sync::atomic::AtomicU32;

use super::points::IndexedPoints;
use super::{MAX_QUERY_ROWS, SpatialIndex};
use crate::data::attributes::RowAttributes;
use crate::metric::embedding::EmbeddedPoints;
use crate::runtime::progress::ProgressShare;
use crate::runtime::{buffer, parallel};
use crate::util::mask::LANES;
use crate::{Dataset, Error, Points, Result, Runner};

/// What new rows must have in common with the fitted data set.
pub struct QueryLabeler {
    column_count: usize,
    skip_missing: bool,
}

impl QueryLabeler {
    pub fn new(fitted: &Dataset) -> Self {
        Self { column_count: fitted.points.columns(), skip_missing: fitted.skip_missing }
    }

    /// The labels of `points`. `label_batch` stores the label plus one of each row that has one.
    pub fn label_queries(
        &self,
        index: &SpatialIndex,
        points: &Points,
        attributes: RowAttributes,
        runner: Runner,
        label_batch: impl Fn(&IndexedPoints, &[AtomicU32], ProgressShare) + Sync,
    ) -> Result<Vec<i64>> {
        let (row_count, references) = (points.rows(), &index.points.embedded);
        Error::check_length("attributes", attributes.rows, row_count)?;
        attributes.check_time_window(index.predicate.time_window)?;
        if points.columns() != self.column_count && row_count > 0 {
            return Err(Error::Columns { found: points.columns(), expected: self.column_count });
        }
        // At worst, each tile of new rows is compared with every indexed row.
        let scan_work = row_count.div_ceil(LANES).saturating_mul(references.rows() / 4096);
        runner.run((row_count + scan_work).saturating_mul(self.column_count.max(2)), || {
            let mut labels = buffer::zeroed(row_count);
            let batches = parallel::ranges(row_count, MAX_QUERY_ROWS);
            for (rows, labels) in batches.zip(labels.chunks_mut(MAX_QUERY_ROWS)) {
                let embedded = EmbeddedPoints::new(
                    points.slice(rows.clone()),
                    references.metric,
                    self.skip_missing,
                )
                .map_err(|error| error.map_row(|row| rows.start + row))?
                .wrap_axes(&references.periods);
                let mut packed_labels = buffer::zeroed(rows.len());
                if index.points.layout.len() > 0 {
                    let progress =
                        ProgressShare::WHOLE_JOB.scale(rows.len() as f64 / row_count as f64);
                    let queries = index.sort_queries(embedded, attributes.slice(rows));
                    label_batch(&queries, AtomicU32::from_mut_slice(&mut packed_labels), progress);
                }
                parallel::for_each_row_chunk(labels, 1, |rows, labels| {
                    labels
                        .iter_mut()
                        .zip(&packed_labels[rows])
                        .for_each(|(label, &packed_label)| *label = i64::from(packed_label) - 1);
                });
            }
            Ok(labels)
        })
    }
}
