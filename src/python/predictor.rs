//! The predictors of every algorithm and kind of rows as one Python class.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::attributes::PyRowAttributes;
use super::callback::DistanceCallback;
use super::convert::{CallContext, Floats, Input, Output, SparseRows, as_slice};
use super::error::convert_error;
use crate::source::{
    Diagonal, NeighborSource, RowAttributes, SourceHdbscanPredictor, SourcePredictor,
};
use crate::{
    HdbscanPredictor, Points, Runner, SparseHdbscanPredictor, SparsePoints, SparsePredictor,
};

#[allow(clippy::large_enum_variant, reason = "it is stored in a Python object")]
pub enum Model {
    Dense(crate::Predictor),
    DenseHdbscan(HdbscanPredictor),
    Sparse(SparsePredictor),
    SparseHdbscan(SparseHdbscanPredictor),
    Callback(SourcePredictor),
    CallbackHdbscan(SourceHdbscanPredictor),
}

#[pyclass(frozen, module = "gridscan._native")]
pub struct Predictor(pub Model);

#[pymethods]
impl Predictor {
    #[pyo3(signature = (rows, attributes, n_jobs, equal_cores=None))]
    fn predict<'py>(
        &self,
        rows: Bound<'py, PyAny>,
        attributes: &PyRowAttributes,
        n_jobs: Option<isize>,
        equal_cores: Option<Input<i64>>,
    ) -> PyResult<Output<'py, i64>> {
        let (py, equal_rows) = (rows.py(), as_slice(equal_cores.as_ref())?);
        let queries =
            Queries { rows, attributes, context: CallContext { py, n_jobs, progress: None } };
        let labels = match &self.0 {
            Model::Dense(model) => {
                queries.label_dense(model, crate::Predictor::predict_with_attributes)
            }
            Model::DenseHdbscan(model) => queries.label_dense(model, HdbscanPredictor::predict),
            Model::Sparse(model) => queries.label_sparse(model, SparsePredictor::predict),
            Model::SparseHdbscan(model) => {
                queries.label_sparse(model, SparseHdbscanPredictor::predict)
            }
            Model::Callback(model) => queries.label_callback(model.get_cores(), |source, rows| {
                model.predict(source, rows, equal_rows)
            }),
            Model::CallbackHdbscan(model) => queries
                .label_callback(model.get_fitted_rows(), |source, rows| {
                    model.predict(source, rows, equal_rows)
                }),
        }?;
        Ok(labels.map_err(|error| convert_error(error, "Y"))?.into_pyarray(py))
    }
}

/// The engine's error stays unconverted, because it concerns `Y` and not `X`.
type Labels = crate::Result<Vec<i64>>;

struct Queries<'a> {
    rows: Bound<'a, PyAny>,
    attributes: &'a PyRowAttributes,
    context: CallContext<'a>,
}

impl Queries<'_> {
    fn label_dense<M: Sync>(
        &self,
        model: &M,
        predict: fn(&M, &Points, RowAttributes, Runner) -> Labels,
    ) -> PyResult<Labels> {
        let rows: Floats = self.rows.extract()?;
        let points = rows.as_points()?;
        self.attributes.borrow(self.context.py, points.rows(), |rows| {
            self.context.run_detached(|runner| Ok(predict(model, &points, rows, runner)))
        })
    }

    fn label_sparse<M: Sync>(
        &self,
        model: &M,
        predict: fn(&M, &SparsePoints, RowAttributes, Runner) -> Labels,
    ) -> PyResult<Labels> {
        let rows: SparseRows = self.rows.extract()?;
        let points = rows.as_points()?;
        self.attributes.borrow(self.context.py, points.row_count(), |rows| {
            self.context.run_detached(|runner| Ok(predict(model, &points, rows, runner)))
        })
    }

    fn label_callback(
        &self,
        references: RowAttributes,
        predict: impl FnOnce(&mut dyn NeighborSource, RowAttributes) -> Labels,
    ) -> PyResult<Labels> {
        let callback = self.rows.cast::<DistanceCallback>()?.get();
        self.attributes.borrow(self.context.py, callback.row_count, |rows| {
            Ok(predict(
                &mut callback.create_source(self.context, Diagonal::Absent, rows, references),
                rows,
            ))
        })
    }
}
