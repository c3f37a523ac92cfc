//! The arrays of a case, in the forms that the crate's interface borrows.

use gridscan::queue::RowAttributes;
use gridscan::{Dataset, Points, Result, SparseDataset, SparsePoints, Times};

use super::case::{Case, TimeRule};

pub struct Arguments<'a> {
    case: &'a Case,
    values: Vec<f64>,
    f32_values: Vec<f32>,
    sparse_offsets: Vec<usize>,
    sparse_columns: Vec<usize>,
    sparse_values: Vec<f64>,
    weights: Option<Vec<f64>>,
    groups: Option<Vec<u32>>,
    integer_times: Vec<i64>,
    float_times: Vec<f64>,
}

impl<'a> Arguments<'a> {
    pub fn new(case: &'a Case) -> Self {
        let values = case.collect_values();
        let (mut sparse_offsets, mut entries) = (vec![0], Vec::new());
        for row in &case.rows {
            let row_entries = row.values.iter().copied().enumerate();
            // Column 0 is stored even if it is zero.
            entries.extend(row_entries.filter(|&(column, value)| column == 0 || value != 0.0));
            sparse_offsets.push(entries.len());
        }
        let (sparse_columns, sparse_values) = entries.into_iter().unzip();
        Self {
            case,
            f32_values: values.iter().map(|&value| value as f32).collect(),
            values,
            sparse_offsets,
            sparse_columns,
            sparse_values,
            weights: case.collect_weights(),
            groups: case.collect_groups(),
            integer_times: case.rows.iter().map(|row| row.time + (1 << 62)).collect(),
            float_times: case.rows.iter().map(|row| 0.1 * row.time as f64).collect(),
        }
    }

    pub fn create_dataset(&self) -> Result<Dataset<'_>> {
        let row_count = self.case.fitted_row_count;
        let dataset = Dataset::new(self.create_points(row_count)?, self.case.metric)
            .skip_missing(true)
            .with(self.weights.as_deref(), self.get_groups(row_count))?
            .with_times(self.create_times(row_count)?)?;
        match &self.case.periods {
            Some(periods) => dataset.with_periods(periods),
            None => Ok(dataset),
        }
    }

    pub fn create_sparse_dataset(&self) -> Result<SparseDataset<'_>> {
        let row_count = self.case.fitted_row_count;
        SparseDataset::new(self.create_sparse_points(row_count)?, self.case.metric)?
            .skip_missing(true)
            .with(self.weights.as_deref(), self.get_groups(row_count))?
            .with_times(self.create_times(row_count)?)
    }

    /// The groups and times of all rows, fitted or not.
    pub fn create_queries(&self) -> Result<RowAttributes<'_>> {
        let row_count = self.case.rows.len();
        RowAttributes::new(row_count, None, self.get_groups(row_count))?
            .with_times(self.create_times(row_count)?)
    }

    /// The first `row_count` rows.
    pub fn create_points(&self, row_count: usize) -> Result<Points<'_>> {
        let column_count = self.case.column_count();
        if self.case.is_f32 {
            Points::new(&self.f32_values[..row_count * column_count], column_count)
        } else {
            Points::new(&self.values[..row_count * column_count], column_count)
        }
    }

    /// The first `row_count` rows.
    pub fn create_sparse_points(&self, row_count: usize) -> Result<SparsePoints<'_>> {
        let entry_count = self.sparse_offsets[row_count];
        SparsePoints::new(
            &self.sparse_offsets[..=row_count],
            &self.sparse_columns[..entry_count],
            &self.sparse_values[..entry_count],
            self.case.column_count(),
        )
    }

    fn get_groups(&self, row_count: usize) -> Option<&[u32]> {
        self.groups.as_deref().map(|groups| &groups[..row_count])
    }

    fn create_times(&self, row_count: usize) -> Result<Option<Times<'_>>> {
        let times = self.case.time_rule.map(|rule| match rule {
            TimeRule::Integer { eps_time } => {
                Ok(Times::from_integers(&self.integer_times[..row_count], eps_time))
            }
            TimeRule::Float { eps_time } => {
                Times::from_floats(&self.float_times[..row_count], 0.1 * eps_time as f64)
            }
        });
        times.transpose()
    }
}
