//! The predictors of every algorithm and kind of rows as one Python class.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::attributes::PyRowAttributes;
use super::callback::DistanceCallback;
use super::convert::{CallContext, InputArray, OutputArray, PointArray, SparseRows, as_slice};
use super::error::convert_error;
use crate::source::{Diagonal, NeighborSource, RowAttributes};
use crate::{Points, Runner, SparsePoints};

/// The engine's error stays unconverted, because it concerns `Y` and not `X`.
type Labels = crate::Result<Vec<i64>>;
type LabelFunction = dyn Fn(Queries) -> PyResult<Labels> + Send + Sync;

/// The arguments of one `predict` call.
struct Queries<'a> {
    rows: Bound<'a, PyAny>,
    attributes: &'a PyRowAttributes,
    equal_rows: Option<&'a [i64]>,
    context: CallContext<'a>,
}

#[pyclass(frozen, name = "Predictor", module = "gridscan._native")]
pub struct PyPredictor(Box<LabelFunction>);

#[pymethods]
impl PyPredictor {
    #[pyo3(signature = (rows, attributes, n_jobs, equal_cores=None))]
    fn predict<'py>(
        &self,
        rows: Bound<'py, PyAny>,
        attributes: &PyRowAttributes,
        n_jobs: Option<isize>,
        equal_cores: Option<InputArray<i64>>,
    ) -> PyResult<OutputArray<'py, i64>> {
        let (py, equal_rows) = (rows.py(), as_slice(equal_cores.as_ref())?);
        let context = CallContext { py, n_jobs, progress: None };
        let labels = self.0(Queries { rows, attributes, equal_rows, context })?;
        Ok(labels.map_err(|error| convert_error(error, "Y"))?.into_pyarray(py))
    }
}

impl PyPredictor {
    pub fn from_dense<M: Send + Sync + 'static>(
        model: M,
        predict: fn(&M, &Points, RowAttributes, Runner) -> Labels,
    ) -> Self {
        Self(Box::new(move |Queries { rows, attributes, context, .. }| {
            let rows: PointArray = rows.extract()?;
            let points = rows.as_points()?;
            attributes.borrow(context.py, points.rows(), |attributes| {
                context.run_detached(|runner| Ok(predict(&model, &points, attributes, runner)))
            })
        }))
    }

    pub fn from_sparse<M: Send + Sync + 'static>(
        model: M,
        predict: fn(&M, &SparsePoints, RowAttributes, Runner) -> Labels,
    ) -> Self {
        Self(Box::new(move |Queries { rows, attributes, context, .. }| {
            let rows: SparseRows = rows.extract()?;
            let points = rows.as_points()?;
            attributes.borrow(context.py, points.row_count(), |attributes| {
                context.run_detached(|runner| Ok(predict(&model, &points, attributes, runner)))
            })
        }))
    }

    pub fn from_callback<M: Send + Sync + 'static>(
        model: M,
        get_references: fn(&M) -> RowAttributes,
        predict: fn(&M, &mut dyn NeighborSource, RowAttributes, Option<&[i64]>) -> Labels,
    ) -> Self {
        Self(Box::new(move |Queries { rows, attributes, equal_rows, context }| {
            let callback = rows.cast::<DistanceCallback>()?.get();
            attributes.borrow(context.py, callback.row_count, |queries| {
                let mut source = callback.create_source(
                    context,
                    Diagonal::Absent,
                    queries,
                    get_references(&model),
                );
                Ok(predict(&model, &mut source, queries, equal_rows))
            })
        }))
    }
}
