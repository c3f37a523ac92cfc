//! Labels for new rows, from any source of neighbors.

use super::NO_LABEL;
use crate::data::attributes::{NeighborScope, RowAttributes, SelectedRows};
use crate::neighbor_sources::interface::{NeighborCollector, NeighborSource, Neighbour};
use crate::runtime::{buffer, executor};
use crate::{Border, Error, MAX_ROWS, Params, Result};

/// The labeled cores of a clustering, without their distances.
pub struct SourcePredictor {
    labels: Vec<u32>,
    /// Rows other than cores have no group.
    cores: SelectedRows,
    /// For each row, the next row with a lower label, or the row count.
    next_lower_label: Vec<u32>,
    eps: f64,
    border: Border,
}

impl SourcePredictor {
    /// Store the cores of a clustering that `params` gave. Their labels need not be consecutive.
    ///
    /// # Errors
    /// If a length differs from the row count, a core's label is negative or not below
    /// [`MAX_ROWS`], or memory runs out.
    pub fn new(
        attributes: RowAttributes,
        labels: &[i64],
        is_core: &[bool],
        params: &Params,
    ) -> Result<Self> {
        check_core_labels(attributes, labels, is_core)?;
        let row_count = attributes.rows;
        executor::catch_error(|| {
            let labels = buffer::from_fn(row_count, |row| {
                if is_core[row] { labels[row] as u32 } else { NO_LABEL }
            });
            let cores = attributes.mask_rows(|row| is_core[row]);
            let mut next_lower_label = buffer::zeroed::<u32>(row_count);
            for row in (0..row_count).rev() {
                next_lower_label[row] =
                    find_label_below(&labels, &next_lower_label, row + 1, labels[row]) as u32;
            }
            Ok(Self { labels, cores, next_lower_label, eps: params.eps, border: params.border })
        })
    }

    /// The clustered rows, of which all but the cores are excluded.
    #[must_use]
    pub fn get_cores(&self) -> RowAttributes<'_> {
        self.cores.as_attributes()
    }

    /// For each of `queries`, the cluster that it would be a border of, or -1. `source` finds the
    /// clustered rows near a query. A query at distance 0 from a core of its own time takes that
    /// core's label under every border rule.
    ///
    /// `equal_cores` is for distances under which equal rows need not be at 0. For each query it
    /// holds the index of an equal core, whose label the query takes, or -1.
    ///
    /// # Errors
    /// If the source fails, `equal_cores` is invalid, the times are unlike those of the cores,
    /// or memory runs out.
    ///
    /// # Panics
    /// If the source returns an index that is not a clustered row's.
    pub fn predict(
        &self,
        source: &mut (impl NeighborSource + ?Sized),
        queries: RowAttributes,
        equal_cores: Option<&[i64]>,
    ) -> Result<Vec<i64>> {
        queries.check_time_window(self.get_cores().get_time_window())?;
        let get_label = |core: usize| {
            self.labels.get(core).filter(|&&label| label != NO_LABEL).map(|&label| label.into())
        };
        label_queries(queries, equal_cores, get_label, |row, upcoming| {
            self.predict_row(source, row, queries.get_scope(row), upcoming)
        })
    }

    pub(crate) fn predict_row(
        &self,
        source: &mut (impl NeighborSource + ?Sized),
        row: usize,
        scope: NeighborScope,
        upcoming: &mut dyn Iterator<Item = usize>,
    ) -> Result<i64> {
        let mut best_core =
            BestCore { predictor: self, scope, effective_distance: f64::INFINITY, label: NO_LABEL };
        source.visit_neighbors(row, upcoming, &mut best_core)?;
        Ok(if best_core.label == NO_LABEL { -1 } else { best_core.label.into() })
    }
}

/// The label of each of `queries`: -1 if it is excluded, `get_label` of its entry in `equal_rows`
/// unless that is -1, and otherwise the result of `predict_row`, which also gets the upcoming rows.
pub(crate) fn label_queries(
    queries: RowAttributes,
    equal_rows: Option<&[i64]>,
    get_label: impl Fn(usize) -> Option<i64>,
    mut predict_row: impl FnMut(usize, &mut dyn Iterator<Item = usize>) -> Result<i64>,
) -> Result<Vec<i64>> {
    queries.check_length("equal_cores", equal_rows)?;
    let get_equal_row = |row: usize| equal_rows.map(|rows| rows[row]).filter(|&row| row != -1);
    executor::catch_error(|| {
        let mut labels = buffer::from_fn(queries.rows, |_| -1);
        let mut rows = queries.iter_included_rows();
        while let Some(row) = rows.next() {
            executor::check_cancelled();
            labels[row] = match get_equal_row(row) {
                Some(equal_row) => get_label(equal_row as usize).ok_or(Error::Parameter {
                    name: "equal_cores",
                    expected: "-1 or the index of a core",
                    value: equal_row as f64,
                })?,
                None => {
                    predict_row(row, &mut rows.clone().filter(|&row| get_equal_row(row).is_none()))?
                }
            };
        }
        Ok(labels)
    })
}

/// Check the arguments that describe a fitted clustering.
pub(crate) fn check_core_labels(
    attributes: RowAttributes,
    labels: &[i64],
    is_core: &[bool],
) -> Result<()> {
    attributes.check_length("labels", Some(labels))?;
    attributes.check_length("is_core", Some(is_core))?;
    let is_invalid = |&row: &usize| is_core[row] && !(0..MAX_ROWS as i64).contains(&labels[row]);
    let invalid_row = (0..attributes.rows).find(is_invalid);
    invalid_row.map_or(Ok(()), |row| Err(Error::Label { row, value: labels[row] }))
}

/// The first row from `row` on whose label is below `limit`, or the row count.
fn find_label_below(labels: &[u32], next_lower_label: &[u32], mut row: usize, limit: u32) -> usize {
    while labels.get(row).is_some_and(|&label| label >= limit) {
        row = next_lower_label[row] as usize;
    }
    row
}

/// The core with the least `(effective_distance, label)` among a query's neighbors so far.
struct BestCore<'a> {
    predictor: &'a SourcePredictor,
    scope: NeighborScope,
    effective_distance: f64,
    label: u32,
}

impl BestCore<'_> {
    /// The distance by which cores are compared. Except under [`Border::Nearest`], it is `eps` for
    /// every core that does not coincide with the query.
    fn compute_effective_distance(&self, distance: f64, is_same_time: bool) -> f64 {
        match self.predictor.border {
            Border::Nearest => distance,
            _ if distance > 0.0 || !is_same_time => self.predictor.eps,
            _ => 0.0,
        }
    }
}

impl NeighborCollector for BestCore<'_> {
    fn push_neighbors(&mut self, neighbors: &[Neighbour]) {
        let (labels, cores) = (&self.predictor.labels, self.predictor.get_cores());
        for &Neighbour { row, distance } in neighbors {
            let is_same_time = cores.get_time_key(row as usize) == self.scope.time_key;
            let is_eligible = is_same_time || self.predictor.border != Border::Noise;
            if is_eligible
                && cores.is_in_scope(row as usize, &self.scope)
                && distance <= self.get_max_distance()
            {
                let candidate =
                    (self.compute_effective_distance(distance, is_same_time), labels[row as usize]);
                if candidate < (self.effective_distance, self.label) {
                    (self.effective_distance, self.label) = candidate;
                }
            }
        }
    }

    fn get_max_distance(&self) -> f64 {
        if self.predictor.border == Border::Noise {
            0.0
        } else {
            self.predictor.eps.min(self.effective_distance)
        }
    }

    fn needs_exact_distances(&self) -> bool {
        self.predictor.border == Border::Nearest
    }

    fn find_next_relevant(&mut self, row: usize, min_distance: f64) -> usize {
        let limit = if self.compute_effective_distance(min_distance, true) < self.effective_distance
        {
            NO_LABEL
        } else {
            self.label
        };
        find_label_below(&self.predictor.labels, &self.predictor.next_lower_label, row, limit)
    }
}
