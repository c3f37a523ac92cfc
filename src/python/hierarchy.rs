//! The density hierarchy as a Python class.

use numpy::{IntoPyArray, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::attributes::PyRowAttributes;
use super::convert::{CallContext, InputArray, OutputArray, parse_selection_method};
use crate::runtime::buffer::{collect_exact, copy};
use crate::runtime::executor::catch_error;
use crate::{Edge, Error, HdbscanParams, Hierarchy, Runner};

#[derive(FromPyObject)]
struct SelectionArguments(u64, String, f64, Option<u64>, bool);

impl SelectionArguments {
    fn parse(&self) -> PyResult<HdbscanParams> {
        let &Self(min_size, ref method, epsilon, max_size, allow_single_cluster) = self;
        let params = HdbscanParams::new(min_size)?
            .cluster_selection_method(parse_selection_method(method)?)
            .cluster_selection_epsilon(epsilon)?
            .allow_single_cluster(allow_single_cluster);
        Ok(max_size.map_or(Ok(params), |size| params.max_cluster_size(size))?)
    }
}

#[pyclass(frozen, name = "Hierarchy", module = "gridscan._native")]
pub struct PyHierarchy(pub Hierarchy);

fn run_job<T: Send>(
    py: Python<'_>,
    n_jobs: Option<isize>,
    job: impl FnOnce(Runner) -> crate::Result<T> + Send,
) -> PyResult<T> {
    CallContext { py, n_jobs, progress: None }.run_detached(job)
}

#[pymethods]
impl PyHierarchy {
    #[new]
    fn new(
        core_distances: InputArray<f64>,
        edge_rows: InputArray<u32>,
        edge_levels: InputArray<f64>,
        attributes: &PyRowAttributes,
        n_jobs: Option<isize>,
    ) -> PyResult<Self> {
        let (py, core_distances) = (core_distances.py(), core_distances.as_slice()?);
        let (rows, levels) = (edge_rows.as_slice()?.as_chunks().0, edge_levels.as_slice()?);
        Error::check_length("edge_rows", rows.len(), levels.len())?;
        let edges = rows.iter().zip(levels).map(|(&rows, &level)| Edge { rows, level });
        attributes.borrow(py, core_distances.len(), |attributes| {
            run_job(py, n_jobs, |runner| {
                catch_error(|| {
                    let (weights, groups) =
                        (attributes.weights.map(copy), attributes.groups.map(copy));
                    let edges = collect_exact(edges);
                    Hierarchy::new(copy(core_distances), edges, weights, groups, runner)
                })
            })
            .map(Self)
        })
    }

    fn get_core_distances<'py>(&self, py: Python<'py>) -> PyResult<OutputArray<'py, f64>> {
        Ok(catch_error(|| Ok(copy(self.0.core_distances())))?.into_pyarray(py))
    }

    fn get_edges<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(OutputArray<'py, u32>, OutputArray<'py, f64>)> {
        let edges = self.0.edges().iter();
        let (rows, levels) = catch_error(|| {
            Ok((
                collect_exact(edges.clone().map(|edge| edge.rows)),
                collect_exact(edges.map(|edge| edge.level)),
            ))
        })?;
        Ok((rows.into_flattened().into_pyarray(py), levels.into_pyarray(py)))
    }

    fn extract_hdbscan<'py>(
        &self,
        py: Python<'py>,
        selection: SelectionArguments,
        n_jobs: Option<isize>,
    ) -> PyResult<Bound<'py, pyo3::types::PyTuple>> {
        let params = selection.parse()?;
        let result = run_job(py, n_jobs, |runner| self.0.extract_hdbscan(&params, runner))?;
        (
            result.labels.into_pyarray(py),
            result.probabilities.into_pyarray(py),
            result.outlier_scores.into_pyarray(py),
            result.reachability_thresholds.into_pyarray(py),
            result.stabilities.into_pyarray(py),
        )
            .into_pyobject(py)
    }

    fn extract_cluster_tree<'py>(
        &self,
        py: Python<'py>,
        selection: SelectionArguments,
        n_jobs: Option<isize>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let params = selection.parse()?;
        let tree = run_job(py, n_jobs, |runner| self.0.extract_cluster_tree(&params, runner))?;
        let columns = PyDict::new(py);
        columns.set_item("parent", tree.parents.into_pyarray(py))?;
        columns.set_item("birth_lambda", tree.birth_lambdas.into_pyarray(py))?;
        columns.set_item("death_lambda", tree.death_lambdas.into_pyarray(py))?;
        columns.set_item("size", tree.sizes.into_pyarray(py))?;
        columns.set_item("stability", tree.stabilities.into_pyarray(py))?;
        columns.set_item("label", tree.labels.into_pyarray(py))?;
        columns.set_item("row_cluster", tree.row_clusters.into_pyarray(py))?;
        columns.set_item("row_lambda", tree.row_lambdas.into_pyarray(py))?;
        Ok(columns)
    }

    fn extract_dbscan<'py>(
        &self,
        py: Python<'py>,
        eps: f64,
        n_jobs: Option<isize>,
    ) -> PyResult<(OutputArray<'py, i64>, OutputArray<'py, bool>, usize)> {
        let result = run_job(py, n_jobs, |runner| self.0.extract_dbscan(eps, runner))?;
        Ok((result.labels.into_pyarray(py), result.is_core.into_pyarray(py), result.clusters))
    }

    fn to_linkage<'py>(
        &self,
        py: Python<'py>,
        n_jobs: Option<isize>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let merges = run_job(py, n_jobs, |runner| self.0.to_linkage(runner))?;
        let shape = [merges.len(), 4];
        merges.into_flattened().into_pyarray(py).reshape(shape)
    }
}
