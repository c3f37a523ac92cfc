//! A matrix in compressed sparse row (CSR) format, with one row for each point.

use std::borrow::Cow;

use crate::runtime::{buffer, executor};
use crate::{Error, MAX_ROWS, Result};

/// Points in compressed sparse row format. Memory does not depend on the number of columns.
#[derive(Clone, Debug)]
pub struct SparsePoints<'a> {
    offsets: Cow<'a, [usize]>,
    columns: Cow<'a, [usize]>,
    values: Cow<'a, [f64]>,
    column_count: usize,
}

/// The stored entries of one row, in ascending column order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SparseRow<'a> {
    pub columns: &'a [usize],
    pub values: &'a [f64],
}

impl SparseRow<'_> {
    pub fn iter_entries(self) -> impl Iterator<Item = (usize, f64)> {
        self.columns.iter().copied().zip(self.values.iter().copied())
    }
}

impl<'a> SparsePoints<'a> {
    /// Borrow CSR arrays. Row `i` has the entries `offsets[i]..offsets[i + 1]` of `columns` and
    /// `values`. Zeros may be stored.
    ///
    /// # Errors
    /// If `offsets` is empty or has a range outside the entries, the columns of a row do not ascend
    /// strictly or reach `column_count`, or there are more than [`MAX_ROWS`] rows.
    pub fn new(
        offsets: &'a [usize],
        columns: &'a [usize],
        values: &'a [f64],
        column_count: usize,
    ) -> Result<Self> {
        let row_count = offsets.len().checked_sub(1).ok_or(Error::SparseFormat { row: 0 })?;
        if row_count > MAX_ROWS {
            return Err(Error::TooManyRows(row_count));
        }
        let is_valid = |&[start, end]: &[usize; 2]| {
            columns.get(start..end).filter(|_| end <= values.len()).is_some_and(|columns| {
                columns.is_sorted_by(|a, b| a < b)
                    && columns.last().is_none_or(|&column| column < column_count)
            })
        };
        if let Some(row) = offsets.array_windows().position(|bounds| !is_valid(bounds)) {
            return Err(Error::SparseFormat { row });
        }
        Ok(Self {
            offsets: offsets.into(),
            columns: columns.into(),
            values: values.into(),
            column_count,
        })
    }

    /// The number of points.
    #[must_use]
    pub fn row_count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of coordinates of each point, including those that are not stored.
    #[must_use]
    pub fn column_count(&self) -> usize {
        self.column_count
    }

    pub(crate) fn entry_count(&self) -> usize {
        self.values.len()
    }

    #[inline]
    pub(crate) fn get_row(&self, row: usize) -> SparseRow<'_> {
        let range = self.offsets[row]..self.offsets[row + 1];
        SparseRow { columns: &self.columns[range.clone()], values: &self.values[range] }
    }

    /// Copy `rows`. `transform` edits the values of each copy, whose zeros are then dropped.
    pub(crate) fn copy_rows(
        &self,
        rows: impl ExactSizeIterator<Item = usize> + Clone,
        mut transform: impl FnMut(usize, &mut [f64]) -> Result<()>,
    ) -> Result<SparsePoints<'static>> {
        let entry_count = rows.clone().map(|row| self.get_row(row).values.len()).sum();
        let mut offsets = buffer::collect(rows.len() + 1, [0]);
        let mut columns = buffer::collect(entry_count, []);
        let mut values = buffer::collect(entry_count, []);
        for row in rows {
            executor::check_cancelled();
            let (source, start) = (self.get_row(row), values.len());
            values.extend_from_slice(source.values);
            transform(row, &mut values[start..])?;
            for (index, &column) in source.columns.iter().enumerate() {
                if values[start + index] != 0.0 {
                    values[columns.len()] = values[start + index];
                    columns.push(column);
                }
            }
            values.truncate(columns.len());
            offsets.push(columns.len());
        }
        Ok(SparsePoints {
            offsets: offsets.into(),
            columns: columns.into(),
            values: values.into(),
            column_count: self.column_count,
        })
    }
}
