//! Labels for new points: the border phase, against an index of the cores alone.

use std::sync::atomic::Ordering::Relaxed;

use super::borders::LabeledCores;
use super::exhaustive_borders::find_border_labels;
use crate::data::attributes::RowAttributes;
use crate::index::config::SearchStrategy;
use crate::index::merged_rows::MergeRule;
use crate::index::queries::QueryLabeler;
use crate::index::{IndexOptions, SpatialIndex};
use crate::runtime::{buffer, parallel};
use crate::search::Search;
use crate::util::mask::LANES;
use crate::{Border, Dataset, Error, MAX_ROWS, Params, Points, Result, Runner};

/// An index of labelled cores.
pub struct Predictor {
    index: SpatialIndex<'static>,
    cores: LabeledCores,
    border: Border,
    labeler: QueryLabeler,
}

impl Dataset<'_> {
    /// Index the cores of a clustering that `params` gave. Their labels need not be consecutive.
    ///
    /// # Errors
    /// As for [`Self::cluster`], and if a core's label is negative or not below [`MAX_ROWS`].
    pub fn predictor(
        &self,
        labels: &[i64],
        is_core: &[bool],
        params: &Params,
        runner: Runner,
    ) -> Result<Predictor> {
        Error::check_length("labels", labels.len(), self.points.rows())?;
        Error::check_length("is_core", is_core.len(), self.points.rows())?;
        runner.run(self.work(), || {
            let core_rows = list_core_rows(labels, is_core)?;
            let core_labels =
                buffer::from_fn(core_rows.len(), |core| labels[core_rows[core] as usize] as u32);
            let get_label = |core: usize| core_labels[core];
            let core_attributes = self.attributes.select(&core_rows);
            let options = IndexOptions {
                eps: Some(params.eps),
                algorithm: params.algorithm,
                is_self_join: false,
                query_count: None,
                merge_rule: Some(MergeRule { get_tag: &get_label, ..MergeRule::new(1) }),
            };
            let embedded = self
                .clone()
                .skip_missing(false)
                .embed_points(self.points.select(&core_rows))
                .map_err(|error| error.map_row(|core| core_rows[core] as usize))?;
            let index = SpatialIndex::build(embedded, core_attributes.as_attributes(), options);
            let order = &index.points.layout.rows;
            let sorted_labels = buffer::from_fn(order.len() + LANES, |sorted_index| {
                order.get(sorted_index).map_or(0, |&core| get_label(core as usize))
            });
            let cores = LabeledCores::new(&index.points, sorted_labels);
            Ok(Predictor { index, cores, border: params.border, labeler: QueryLabeler::new(self) })
        })
    }
}

fn list_core_rows(labels: &[i64], is_core: &[bool]) -> Result<Vec<u32>> {
    let chunks = parallel::map(parallel::ranges(labels.len(), parallel::CHUNK), |rows| {
        let (mut core_rows, mut count) = (buffer::zeroed(rows.len() + 1), 0);
        for row in rows {
            core_rows[count] = row as u32;
            count += usize::from(is_core[row]);
            if is_core[row] & !(0..MAX_ROWS as i64).contains(&labels[row]) {
                return Err(Error::Label { row, value: labels[row] });
            }
        }
        core_rows.truncate(count);
        Ok(core_rows)
    });
    let chunks = chunks.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(buffer::concatenate(&chunks))
}

impl Predictor {
    /// The cluster that each of `points` would be a border of, or -1. A point at distance 0 from a
    /// core takes its label whatever the border rule.
    ///
    /// # Errors
    /// As for [`Dataset::cluster`], and if the number of columns is not that of the cores.
    pub fn predict(
        &self,
        points: &Points,
        groups: Option<&[u32]>,
        runner: Runner,
    ) -> Result<Vec<i64>> {
        self.predict_with_attributes(
            points,
            RowAttributes::new(points.rows(), None, groups)?,
            runner,
        )
    }

    /// [`Self::predict`] for rows that may also have times. Their weights are ignored.
    ///
    /// # Errors
    /// As for [`Self::predict`], and unless the times are like those of the cores.
    pub fn predict_with_attributes(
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
                let mut search = Search::join(&self.index, queries);
                if self.border == Border::Noise {
                    search = search.restrict_to_coincident();
                }
                if search.strategy() == SearchStrategy::Exhaustive {
                    let labels = find_border_labels(
                        &search,
                        &self.cores.labels,
                        &|_| true,
                        self.border,
                        progress,
                    );
                    for (&row, label) in queries.layout.rows.iter().zip(labels) {
                        packed_labels[row as usize].store(label.wrapping_add(1), Relaxed);
                    }
                    return;
                }
                search.for_each_tile_range(
                    progress,
                    std::iter::repeat(()),
                    |traversal, tiles, ()| {
                        let mut labeler = self.cores.create_labeler(&search, self.border);
                        for tile in tiles {
                            let labels =
                                labeler.label_tile(traversal, tile, queries.layout.lanes(tile));
                            queries.layout.prefetch_rows(tile, packed_labels);
                            for (&row, label) in queries.get_tile_rows(tile).iter().zip(labels) {
                                packed_labels[row as usize].store(label.wrapping_add(1), Relaxed);
                            }
                        }
                    },
                );
            },
        )
    }
}
