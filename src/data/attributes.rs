//! The per-row weights, groups and times.

use std::ops::RangeInclusive;

use super::times::{TimeWindow, Times};
use crate::runtime::{buffer, executor};
use crate::util::exact_sum::ExactSum;
use crate::{Error, NO_GROUP, Result};

/// The number of rows, and their attributes other than coordinates.
#[derive(Clone, Copy, Debug)]
pub struct RowAttributes<'a> {
    pub(crate) rows: usize,
    pub(crate) weights: Option<&'a [f64]>,
    pub(crate) groups: Option<&'a [u32]>,
    pub(crate) times: Option<Times<'a>>,
}

impl<'a> RowAttributes<'a> {
    /// `rows` rows, optionally with a weight and a group each. Rows of different groups are never
    /// neighbors, and a row of [`NO_GROUP`] is noise and has no weight.
    ///
    /// # Errors
    /// If a length is wrong, or a weight is not finite or so large that sums could overflow.
    pub fn new(rows: usize, weights: Option<&'a [f64]>, groups: Option<&'a [u32]>) -> Result<Self> {
        if rows > crate::MAX_ROWS {
            return Err(Error::TooManyRows(rows));
        }
        Error::check_length("groups", groups.map_or(rows, <[u32]>::len), rows)?;
        Error::check_length("weights", weights.map_or(rows, <[f64]>::len), rows)?;
        let weights_or_none = weights.unwrap_or_default();
        match weights_or_none.iter().position(|weight| !(-1e290..=1e290).contains(weight)) {
            Some(row) => Err(Error::Weight { row, value: weights_or_none[row] }),
            None => Ok(Self { rows, weights, groups, times: None }),
        }
    }

    /// Give each row a time. Rows whose times are more than `eps_time` apart are never neighbors.
    ///
    /// # Errors
    /// If the length is wrong, or the time of a row that has a group is not finite.
    pub fn with_times(self, times: Option<Times<'a>>) -> Result<Self> {
        self.check_length("times", times.map(|times| times.bits))?;
        let is_invalid = |times: Times, row| !times.is_finite(row) && self.group(row) != NO_GROUP;
        match times.and_then(|times| (0..self.rows).find(|&row| is_invalid(times, row))) {
            Some(row) => Err(Error::Time { row }),
            None => Ok(Self { times, ..self }),
        }
    }

    /// A copy of the groups and times of `rows`.
    pub(crate) fn select(&self, rows: &[u32]) -> SelectedRows {
        SelectedRows {
            row_count: rows.len(),
            groups: self.groups.map(|groups| buffer::gather(groups, rows)),
            times: self.times.map(|times| (buffer::gather(times.bits, rows), times.window)),
        }
    }

    /// A copy of the groups and times, in which a row that fails `is_included` has no group.
    pub(crate) fn mask_rows(&self, is_included: impl Fn(usize) -> bool + Sync) -> SelectedRows {
        let get_group = |row| if is_included(row) { self.group(row) } else { NO_GROUP };
        SelectedRows {
            row_count: self.rows,
            groups: Some(buffer::from_fn(self.rows, get_group)),
            times: self.times.map(|times| (buffer::copy(times.bits), times.window)),
        }
    }

    /// The attributes of consecutive `rows`.
    pub(crate) fn slice(&self, rows: std::ops::Range<usize>) -> Self {
        Self {
            rows: rows.len(),
            weights: self.weights.map(|weights| &weights[rows.clone()]),
            groups: self.groups.map(|groups| &groups[rows.clone()]),
            times: self.times.map(|times| Times { bits: &times.bits[rows], ..times }),
        }
    }

    /// Check that these new rows have the time window of the fitted ones.
    pub(crate) fn check_time_window(&self, window: Option<TimeWindow>) -> Result<()> {
        if self.get_time_window() == window { Ok(()) } else { Err(Error::TimeWindow) }
    }

    /// `rows` rows of weight 1 in one group.
    pub(crate) fn uniform(rows: usize) -> Self {
        Self { rows, weights: None, groups: None, times: None }
    }

    /// Check that the argument `name`, if given, has one value for each row.
    pub(crate) fn check_length<T>(&self, name: &'static str, values: Option<&[T]>) -> Result<()> {
        Error::check_length(name, values.map_or(self.rows, <[T]>::len), self.rows)
    }

    #[inline]
    pub(crate) fn group(&self, row: usize) -> u32 {
        self.groups.map_or(0, |groups| groups[row])
    }

    /// The rows that have a group.
    pub(crate) fn iter_included_rows(self) -> impl Iterator<Item = usize> + Clone {
        (0..self.rows).filter(move |&row| self.group(row) != NO_GROUP)
    }

    pub(crate) fn get_time_window(&self) -> Option<TimeWindow> {
        self.times.map(|times| times.window)
    }

    /// An integer in the order of the times, and 0 if there are none.
    #[inline]
    pub(crate) fn get_time_key(&self, row: usize) -> i64 {
        self.times.map_or(0, |times| times.get_key(row))
    }

    /// The scope of `row`, which must have a group.
    pub(crate) fn get_scope(&self, row: usize) -> NeighborScope {
        let time_keys =
            self.times.map_or(0..=0, |times| times.window.find_key_range(times.get_key(row)));
        NeighborScope { group: self.group(row), time_key: self.get_time_key(row), time_keys }
    }

    #[inline]
    pub(crate) fn is_in_scope(&self, row: usize, scope: &NeighborScope) -> bool {
        self.group(row) == scope.group
            && self.times.is_none_or(|times| scope.time_keys.contains(&times.get_key(row)))
    }
}

/// The group and the times that the neighbors of one query row can have.
#[derive(Clone)]
pub struct NeighborScope {
    pub group: u32,
    /// The query's own time.
    pub time_key: i64,
    pub time_keys: RangeInclusive<i64>,
}

impl Default for NeighborScope {
    fn default() -> Self {
        Self { group: NO_GROUP, time_key: 0, time_keys: 0..=0 }
    }
}

/// The groups and times of some rows of a [`RowAttributes`].
pub struct SelectedRows {
    row_count: usize,
    groups: Option<Vec<u32>>,
    times: Option<(Vec<i64>, TimeWindow)>,
}

impl SelectedRows {
    /// The rows, with weights of 1.
    pub fn as_attributes(&self) -> RowAttributes<'_> {
        let times = self.times.as_ref().map(|(bits, window)| Times { bits, window: *window });
        RowAttributes { rows: self.row_count, weights: None, groups: self.groups.as_deref(), times }
    }
}

/// Row weights. The weight of a row that stands for several duplicates is a list of terms, so that
/// sums stay exact.
#[derive(Clone, Copy)]
pub struct WeightTable<'a> {
    /// `None` if every weight is 1.
    terms: Option<&'a [f64]>,
    /// The range of each row in `terms`, or `None` if each row has one term.
    offsets: Option<&'a [usize]>,
}

impl<'a> WeightTable<'a> {
    pub fn new(weights: Option<&'a [f64]>) -> Self {
        Self { terms: weights, offsets: None }
    }

    pub fn is_unweighted(self) -> bool {
        self.terms.is_none()
    }

    /// The terms of a row have the sign of its weight.
    pub fn has_negative_weight(self) -> bool {
        self.terms.unwrap_or_default().iter().any(|&term| term < 0.0)
    }
}

/// The arrays of a [`WeightTable`].
#[derive(Default)]
pub struct OwnedWeights {
    terms: Option<Vec<f64>>,
    offsets: Option<Vec<usize>>,
}

impl OwnedWeights {
    pub fn copy_from(weights: Option<&[f64]>) -> Self {
        Self { terms: weights.map(buffer::copy), offsets: None }
    }

    /// The exact total of `weights` over each of `sets`.
    pub fn sum_sets<'a>(
        weights: Option<&[f64]>,
        sets: impl ExactSizeIterator<Item = &'a [u32]> + Clone,
    ) -> Self {
        if weights.is_none() && sets.clone().all(|set| set.len() == 1) {
            return Self::default();
        }
        let (mut terms, mut offsets) = (Vec::new(), buffer::collect(sets.len() + 1, [0]));
        for set in sets {
            executor::check_cancelled();
            let sum: ExactSum = match weights {
                Some(weights) => set.iter().map(|&row| weights[row as usize]).collect(),
                None => std::iter::once(set.len() as f64).collect(),
            };
            sum.into_terms().into_iter().for_each(|term| buffer::push(&mut terms, term));
            offsets.push(terms.len());
        }
        Self { terms: Some(terms), offsets: Some(offsets) }
    }

    pub fn as_table(&self) -> WeightTable<'_> {
        WeightTable { terms: self.terms.as_deref(), offsets: self.offsets.as_deref() }
    }
}

/// The exact total weight of some rows.
pub struct WeightSum<'a> {
    weights: WeightTable<'a>,
    row_count: usize,
    sum: ExactSum,
}

impl<'a> WeightSum<'a> {
    pub fn new(weights: WeightTable<'a>) -> Self {
        Self { weights, row_count: 0, sum: ExactSum::default() }
    }

    #[inline]
    pub fn add_row(&mut self, row: usize) {
        match (self.weights.terms, self.weights.offsets) {
            (None, _) => self.row_count += 1,
            (Some(weights), None) => self.sum.add(weights[row]),
            (Some(terms), Some(offsets)) => {
                terms[offsets[row]..offsets[row + 1]].iter().for_each(|&term| self.sum.add(term));
            }
        }
    }

    /// The total, correctly rounded.
    #[inline]
    pub fn get_value(&self) -> f64 {
        if self.weights.is_unweighted() { self.row_count as f64 } else { self.sum.value() }
    }
}
