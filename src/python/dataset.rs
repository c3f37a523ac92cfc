//! The engine's calls as Python methods.

#![allow(clippy::too_many_arguments, reason = "they are the facade's keywords")]

use numpy::{IntoPyArray, PyArray2, PyArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::attributes::PyRowAttributes;
use super::callback::DistanceCallback;
use super::convert::{
    CallContext, InputArray, OutputArray, PointArray, SparseRows, as_slice, parse_algorithm,
    parse_border, parse_metric,
};
use super::hierarchy::PyHierarchy;
use super::predictor::PyPredictor;
use super::rows::{BorrowedRows, Distances, Rows};
use crate::source::{self, Diagonal, SourceHdbscanPredictor, SourcePredictor};
use crate::{HdbscanPredictor, Params, Predictor, SparseHdbscanPredictor, SparsePredictor, queue};

#[pyclass(frozen, name = "Dataset", module = "gridscan._native")]
pub struct PyDataset(Rows);

/// Call the method of dense or sparse rows, of which only the former takes `$algorithm`, or evaluate
/// the expression for a callback.
macro_rules! dispatch {
    ($rows:expr, $context:ident, $method:ident($($argument:expr),* $(; $algorithm:expr)?), |$source:ident, $attributes:ident| $call:expr) => {
        $rows.borrow($context, |view| match view {
            BorrowedRows::Dense(data) => $context.run_detached(|runner| data.$method($($argument,)* $($algorithm,)? runner)),
            BorrowedRows::Sparse(data) => $context.run_detached(|runner| data.$method($($argument,)* runner)),
            BorrowedRows::Callback($source, $attributes) => $context.finish($call),
        })
    };
}

#[derive(FromPyObject)]
enum Eps<'py> {
    PerCluster(InputArray<'py, f64>),
    Scalar(f64),
}

fn parse_params<'a>(
    eps: f64,
    min_samples: u64,
    algorithm: &str,
    border: &str,
) -> PyResult<Params<'a>> {
    Ok(Params::new(eps, min_samples)?
        .algorithm(parse_algorithm(algorithm)?)
        .border(parse_border(border)?))
}

#[pymethods]
impl PyDataset {
    #[new]
    #[pyo3(signature = (points, metric, p, attributes, skip_missing, periods=None))]
    fn new(
        points: Py<PyAny>,
        metric: &str,
        p: Option<f64>,
        attributes: Py<PyRowAttributes>,
        skip_missing: bool,
        periods: Option<Vec<f64>>,
    ) -> PyResult<Self> {
        let metric = parse_metric(metric, p)?;
        Ok(Self(Rows {
            distances: Distances::Dense { points, metric, skip_missing, periods },
            attributes,
        }))
    }

    #[staticmethod]
    fn from_sparse(
        rows: Py<PyAny>,
        metric: &str,
        attributes: Py<PyRowAttributes>,
        skip_missing: bool,
    ) -> PyResult<Self> {
        let metric = parse_metric(metric, None)?;
        Ok(Self(Rows { distances: Distances::Sparse { rows, metric, skip_missing }, attributes }))
    }

    #[staticmethod]
    fn from_callback(
        distances: Py<DistanceCallback>,
        attributes: Py<PyRowAttributes>,
        zero_diagonal: bool,
    ) -> Self {
        let diagonal = if zero_diagonal { Diagonal::Zero } else { Diagonal::Submitted };
        Self(Rows { distances: Distances::Callback(distances, diagonal), attributes })
    }

    fn validate(&self, py: Python<'_>, n_jobs: Option<isize>) -> PyResult<()> {
        let context = CallContext { py, n_jobs, progress: None };
        dispatch!(self.0, context, validate(), |_source, _attributes| Ok(()))
    }

    #[pyo3(signature = (eps, min_samples, algorithm, border, n_jobs, progress=None, core_eligibility_mask=None))]
    fn cluster<'py>(
        &self,
        py: Python<'py>,
        eps: f64,
        min_samples: u64,
        algorithm: &str,
        border: &str,
        n_jobs: Option<isize>,
        progress: Option<Py<PyAny>>,
        core_eligibility_mask: Option<InputArray<bool>>,
    ) -> PyResult<(OutputArray<'py, i64>, OutputArray<'py, bool>, usize)> {
        let context = CallContext { py, n_jobs, progress: progress.as_ref() };
        let params = parse_params(eps, min_samples, algorithm, border)?;
        let params = as_slice(core_eligibility_mask.as_ref())?
            .map_or(params, |mask| params.may_be_core(mask));
        let result = dispatch!(self.0, context, cluster(&params), |source, attributes| {
            queue::expand(source, attributes, &params)
        })?;
        Ok((result.labels.into_pyarray(py), result.is_core.into_pyarray(py), result.clusters))
    }

    #[pyo3(signature = (min_samples, algorithm, n_jobs, progress=None, query_mask=None))]
    fn k_distances<'py>(
        &self,
        py: Python<'py>,
        min_samples: u64,
        algorithm: &str,
        n_jobs: Option<isize>,
        progress: Option<Py<PyAny>>,
        query_mask: Option<InputArray<bool>>,
    ) -> PyResult<OutputArray<'py, f64>> {
        let context = CallContext { py, n_jobs, progress: progress.as_ref() };
        let (algorithm, mask) = (parse_algorithm(algorithm)?, as_slice(query_mask.as_ref())?);
        let distances = dispatch!(self.0, context, k_distances(min_samples, mask; algorithm), |source, attributes| {
            source::compute_k_distances(source, attributes, min_samples)
        })?;
        Ok(distances.into_pyarray(py))
    }

    fn predictor(
        &self,
        labels: InputArray<i64>,
        is_core: InputArray<bool>,
        eps: f64,
        algorithm: &str,
        border: &str,
        n_jobs: Option<isize>,
    ) -> PyResult<PyPredictor> {
        let context = CallContext { py: labels.py(), n_jobs, progress: None };
        let (labels, is_core) = (labels.as_slice()?, is_core.as_slice()?);
        let params = &parse_params(eps, 1, algorithm, border)?;
        self.0.borrow(context, |view| match view {
            BorrowedRows::Dense(data) => context
                .run_detached(|runner| data.predictor(labels, is_core, params, runner))
                .map(|model| PyPredictor::from_dense(model, Predictor::predict_with_attributes)),
            BorrowedRows::Sparse(data) => context
                .run_detached(|runner| data.predictor(labels, is_core, params, runner))
                .map(|model| PyPredictor::from_sparse(model, SparsePredictor::predict)),
            BorrowedRows::Callback(_, attributes) => Ok(PyPredictor::from_callback(
                SourcePredictor::new(attributes, labels, is_core, params)?,
                SourcePredictor::get_cores,
                |model, source, queries, equal_rows| model.predict(source, queries, equal_rows),
            )),
        })
    }

    #[pyo3(signature = (min_samples, algorithm, n_jobs, progress=None))]
    fn build_hierarchy(
        &self,
        py: Python<'_>,
        min_samples: u64,
        algorithm: &str,
        n_jobs: Option<isize>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<PyHierarchy> {
        let context = CallContext { py, n_jobs, progress: progress.as_ref() };
        let algorithm = parse_algorithm(algorithm)?;
        let hierarchy = dispatch!(self.0, context, build_hierarchy(min_samples; algorithm), |source, attributes| {
            source::build_hierarchy(source, attributes, min_samples)
        });
        hierarchy.map(PyHierarchy)
    }

    fn hdbscan_predictor(
        &self,
        core_distances: InputArray<f64>,
        labels: InputArray<i64>,
        reachability_thresholds: InputArray<f64>,
        min_samples: u64,
        algorithm: &str,
        n_jobs: Option<isize>,
    ) -> PyResult<PyPredictor> {
        let context = CallContext { py: labels.py(), n_jobs, progress: None };
        let algorithm = parse_algorithm(algorithm)?;
        let model = crate::HdbscanModel {
            min_samples,
            core_distances: core_distances.as_slice()?,
            labels: labels.as_slice()?,
            reachability_thresholds: reachability_thresholds.as_slice()?,
        };
        self.0.borrow(context, |view| match view {
            BorrowedRows::Dense(data) => context
                .run_detached(|runner| data.hdbscan_predictor(model, algorithm, runner))
                .map(|model| PyPredictor::from_dense(model, HdbscanPredictor::predict)),
            BorrowedRows::Sparse(data) => context
                .run_detached(|runner| data.hdbscan_predictor(model, runner))
                .map(|model| PyPredictor::from_sparse(model, SparseHdbscanPredictor::predict)),
            BorrowedRows::Callback(_, attributes) => Ok(PyPredictor::from_callback(
                SourceHdbscanPredictor::new(attributes, model)?,
                SourceHdbscanPredictor::get_fitted_rows,
                |model, source, queries, equal_rows| model.predict(source, queries, equal_rows),
            )),
        })
    }

    #[pyo3(signature = (eps, visit_order, algorithm, n_jobs, progress=None))]
    fn find_duplicates<'py>(
        &self,
        py: Python<'py>,
        eps: f64,
        visit_order: Option<InputArray<u32>>,
        algorithm: &str,
        n_jobs: Option<isize>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(OutputArray<'py, i64>, OutputArray<'py, f64>)> {
        let context = CallContext { py, n_jobs, progress: progress.as_ref() };
        let (algorithm, order) = (parse_algorithm(algorithm)?, as_slice(visit_order.as_ref())?);
        let result = dispatch!(self.0, context, find_duplicates(eps, order; algorithm), |source, attributes| {
            source::find_duplicates(source, attributes, eps, order)
        })?;
        Ok((result.duplicate_of.into_pyarray(py), result.distances.into_pyarray(py)))
    }

    #[pyo3(signature = (rows, attributes, eps, algorithm, n_jobs, progress=None))]
    fn find_nearest<'py>(
        &self,
        rows: &Bound<'py, PyAny>,
        attributes: &PyRowAttributes,
        eps: f64,
        algorithm: &str,
        n_jobs: Option<isize>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<(OutputArray<'py, i64>, OutputArray<'py, f64>)> {
        let (py, algorithm) = (rows.py(), parse_algorithm(algorithm)?);
        let context = CallContext { py, n_jobs, progress: progress.as_ref() };
        let result = self.0.borrow(context, |view| match view {
            BorrowedRows::Dense(data) => {
                let rows: PointArray = rows.extract()?;
                let points = rows.as_points()?;
                attributes.borrow(py, points.rows(), |queries| {
                    context.run_detached(|runner| {
                        data.find_nearest(&points, queries, eps, algorithm, runner)
                    })
                })
            }
            BorrowedRows::Sparse(data) => {
                let rows: SparseRows = rows.extract()?;
                let points = rows.as_points()?;
                attributes.borrow(py, points.row_count(), |queries| {
                    context.run_detached(|runner| data.find_nearest(&points, queries, eps, runner))
                })
            }
            BorrowedRows::Callback(_, references) => {
                let callback = rows.cast::<DistanceCallback>()?.get();
                attributes.borrow(py, callback.row_count, |queries| {
                    let mut source =
                        callback.create_source(context, Diagonal::Absent, queries, references);
                    context.finish(source::find_nearest(&mut source, references, queries, eps))
                })
            }
        })?;
        Ok((result.indices.into_pyarray(py), result.distances.into_pyarray(py)))
    }

    #[pyo3(signature = (labels, is_core, n_clusters, n_jobs, eps=None))]
    fn summary<'py>(
        &self,
        labels: InputArray<'py, i64>,
        is_core: InputArray<bool>,
        n_clusters: usize,
        n_jobs: Option<isize>,
        eps: Option<Eps>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let py = labels.py();
        let context = CallContext { py, n_jobs, progress: None };
        let (labels, is_core) = (labels.as_slice()?, is_core.as_slice()?);
        let eps = match eps {
            Some(Eps::PerCluster(values)) => Some(values.to_vec()?),
            Some(Eps::Scalar(value)) => Some(vec![value; n_clusters]),
            None => None,
        };
        let summary = self.0.borrow(context, |view| match view {
            BorrowedRows::Dense(data) => context.run_detached(|runner| {
                data.summarize_with_eps(labels, is_core, n_clusters, eps.as_deref(), runner)
            }),
            BorrowedRows::Sparse(data) => {
                context.run_detached(|runner| data.summary(labels, is_core, n_clusters, runner))
            }
            BorrowedRows::Callback(_, attributes) => context
                .run_detached(|runner| attributes.summary(labels, is_core, n_clusters, runner)),
        })?;
        let columns = PyDict::new(py);
        columns.set_item("size", summary.sizes.into_pyarray(py))?;
        columns.set_item("cores", summary.cores.into_pyarray(py))?;
        columns.set_item("weight", summary.weights.into_pyarray(py))?;
        if !matches!(self.0.distances, Distances::Callback(..)) {
            columns.set_item("representative", summary.representatives.into_pyarray(py))?;
            columns.set_item("radius", summary.radii.into_pyarray(py))?;
        }
        if matches!(self.0.distances, Distances::Dense { .. }) {
            columns.set_item("mean", summary.means.into_pyarray(py))?;
            columns.set_item("min", summary.lows.into_pyarray(py))?;
            columns.set_item("max", summary.highs.into_pyarray(py))?;
        }
        if matches!(self.0.distances, Distances::Dense { periods: Some(_), .. }) {
            columns.set_item("spans_box", summary.spans_box.into_pyarray(py))?;
        }
        Ok(columns)
    }

    fn embedded<'py>(
        &self,
        py: Python<'py>,
        n_jobs: Option<isize>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let context = CallContext { py, n_jobs, progress: None };
        self.0.borrow(context, |view| {
            let BorrowedRows::Dense(data) = view else {
                return Err(PyTypeError::new_err("embedded requires dense rows"));
            };
            let (values, column_count) = context.run_detached(|runner| data.embedded(runner))?;
            values.into_pyarray(py).reshape([data.points.rows(), column_count])
        })
    }
}
