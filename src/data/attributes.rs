//! The per-row weights, groups and times.

use std::ops::RangeInclusive;

use super::times::{TimeWindow, Times};
use crate::runtime::buffer;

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
        debug_assert_ne!(self.group(row), NO_GROUP);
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
