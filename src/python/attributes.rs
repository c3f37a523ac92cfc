//! The per-row arrays other than coordinates.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;

use super::convert::as_slice;
use crate::Times;
use crate::data::attributes::RowAttributes;

enum TimeColumn {
    Integers(Py<PyArray1<i64>>, u64),
    FloatArray(Py<PyArray1<f64>>, f64),
}

#[pyclass(frozen, name = "RowAttributes", module = "gridscan._native")]
pub struct PyRowAttributes {
    weights: Option<Py<PyArray1<f64>>>,
    groups: Option<Py<PyArray1<u32>>>,
    times: Option<TimeColumn>,
}

#[pymethods]
impl PyRowAttributes {
    #[new]
    #[pyo3(signature = (weights=None, groups=None, times=None, eps_time=None))]
    fn new(
        weights: Option<Py<PyArray1<f64>>>,
        groups: Option<Py<PyArray1<u32>>>,
        times: Option<Bound<'_, PyAny>>,
        eps_time: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let times = times.map(|times| {
            let eps_time = eps_time.unwrap_or_else(|| times.py().None().into_bound(times.py()));
            PyResult::Ok(match times.extract() {
                Ok(integers) => TimeColumn::Integers(integers, eps_time.extract()?),
                Err(_) => TimeColumn::FloatArray(times.extract()?, eps_time.extract()?),
            })
        });
        Ok(Self { weights, groups, times: times.transpose()? })
    }
}

impl PyRowAttributes {
    /// Borrow the arrays, which have `row_count` values each, while `job` runs.
    pub fn borrow<T>(
        &self,
        py: Python<'_>,
        row_count: usize,
        job: impl FnOnce(RowAttributes) -> PyResult<T>,
    ) -> PyResult<T> {
        let weights =
            self.weights.as_ref().map(|array| array.bind(py).try_readonly()).transpose()?;
        let groups = self.groups.as_ref().map(|array| array.bind(py).try_readonly()).transpose()?;
        let rows =
            RowAttributes::new(row_count, as_slice(weights.as_ref())?, as_slice(groups.as_ref())?)?;
        match &self.times {
            None => job(rows),
            Some(TimeColumn::Integers(times, eps_time)) => {
                let times = times.bind(py).try_readonly()?;
                job(rows.with_times(Some(Times::from_integers(times.as_slice()?, *eps_time)))?)
            }
            Some(TimeColumn::FloatArray(times, eps_time)) => {
                let times = times.bind(py).try_readonly()?;
                job(rows.with_times(Some(Times::from_floats(times.as_slice()?, *eps_time)?))?)
            }
        }
    }
}
