//! The three kinds of rows, and borrowing their arrays for one call.

use pyo3::prelude::*;

use super::attributes::PyRowAttributes;
use super::callback::DistanceCallback;
use super::convert::{CallContext, PointArray, SparseRows};
use crate::source::{Diagonal, NeighborSource, RowAttributes};
use crate::{Dataset, Metric, SparseDataset};

pub enum Distances {
    Dense { points: Py<PyAny>, metric: Metric, skip_missing: bool, periods: Option<Vec<f64>> },
    Sparse { rows: Py<PyAny>, metric: Metric, skip_missing: bool },
    Callback(Py<DistanceCallback>, Diagonal),
}

pub struct Rows {
    pub distances: Distances,
    pub attributes: Py<PyRowAttributes>,
}

/// [`Rows`] whose arrays are borrowed.
pub enum BorrowedRows<'a> {
    Dense(Dataset<'a>),
    Sparse(SparseDataset<'a>),
    Callback(&'a mut dyn NeighborSource, RowAttributes<'a>),
}

impl Rows {
    pub fn borrow<T>(
        &self,
        context: CallContext,
        job: impl FnOnce(BorrowedRows) -> PyResult<T>,
    ) -> PyResult<T> {
        let (py, attributes) = (context.py, self.attributes.get());
        match self.distances {
            Distances::Dense { ref points, metric, skip_missing, ref periods } => {
                let points: PointArray = points.extract(py)?;
                let mut dataset =
                    Dataset::new(points.as_points()?, metric).skip_missing(skip_missing);
                if let Some(periods) = periods {
                    dataset = dataset.with_periods(periods)?;
                }
                attributes.borrow(py, dataset.points.rows(), |attributes| {
                    job(BorrowedRows::Dense(Dataset { attributes, ..dataset }))
                })
            }
            Distances::Sparse { ref rows, metric, skip_missing } => {
                let rows: SparseRows = rows.extract(py)?;
                let dataset =
                    SparseDataset::new(rows.as_points()?, metric)?.skip_missing(skip_missing);
                attributes.borrow(py, dataset.points.row_count(), |attributes| {
                    job(BorrowedRows::Sparse(SparseDataset { attributes, ..dataset }))
                })
            }
            Distances::Callback(ref callback, diagonal) => {
                attributes.borrow(py, callback.get().row_count, |rows| {
                    let mut source = callback.get().create_source(context, diagonal, rows, rows);
                    job(BorrowedRows::Callback(&mut source, rows))
                })
            }
        }
    }
}
