//! A Python function as the callback of a neighbor source.

use numpy::{PyArray1, PyArrayDyn, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use super::convert::{CallContext, InputArray, as_row_major, poll_interpreter};
use crate::Error;
use crate::source::{
    Batching, CallbackSource, Diagonal, DistanceRequest, NeighborSource, RowAttributes,
};

enum FloatArray<'py> {
    F64(PyReadonlyArrayDyn<'py, f64>),
    F32(PyReadonlyArrayDyn<'py, f32>),
}

impl<'py> FromPyObject<'_, 'py> for FloatArray<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match object.cast::<PyArrayDyn<f64>>() {
            Ok(_) => Ok(Self::F64(object.extract()?)),
            Err(_) => Ok(Self::F32(object.extract()?)),
        }
    }
}

#[derive(FromPyObject)]
struct SparseBlock<'py>(InputArray<'py, i64>, InputArray<'py, u32>, FloatArray<'py>);

#[pyclass(frozen, module = "gridscan._native")]
pub struct DistanceCallback {
    function: Py<PyAny>,
    pub row_count: usize,
    batching: Batching,
}

#[pymethods]
impl DistanceCallback {
    #[staticmethod]
    fn from_blocks(compute_block: Py<PyAny>, row_count: usize, block_row_count: usize) -> Self {
        Self { function: compute_block, row_count, batching: Batching::Blocks(block_row_count) }
    }

    #[staticmethod]
    fn from_pairs(compute_pairs: Py<PyAny>, row_count: usize) -> Self {
        Self { function: compute_pairs, row_count, batching: Batching::Pairs }
    }
}

impl DistanceCallback {
    pub fn create_source<'a>(
        &'a self,
        context: CallContext<'a>,
        diagonal: Diagonal,
        queries: RowAttributes<'a>,
        references: RowAttributes<'a>,
    ) -> impl NeighborSource {
        let callback = move |request: &mut DistanceRequest| {
            self.answer_request(context, request).map_err(Error::from_source)
        };
        CallbackSource::new(callback, self.batching, diagonal, queries, references)
    }

    fn answer_request(&self, context: CallContext, request: &mut DistanceRequest) -> PyResult<()> {
        let (py, function) = (context.py, self.function.bind(context.py));
        poll_interpreter(py, context.progress, request.fraction_done)?;
        let block = match request.targets {
            Some(rows) => function.call1((
                request.rows[0],
                PyArray1::from_iter(py, rows.iter().map(|&row| i64::from(row))),
            ))?,
            None => function
                .call1((PyArray1::from_iter(py, request.rows.iter().map(|&row| row as i64)),))?,
        };
        if block.is_instance_of::<pyo3::types::PyTuple>() {
            let SparseBlock(offsets, columns, distances) = block.extract()?;
            let (offsets, columns) = (offsets.as_slice()?, columns.as_slice()?);
            return Ok(match &distances {
                FloatArray::F64(array) => {
                    request.submit_sparse(offsets, columns, as_row_major(array)?)
                }
                FloatArray::F32(array) => {
                    request.submit_sparse(offsets, columns, as_row_major(array)?)
                }
            }?);
        }
        Ok(match &block.extract()? {
            FloatArray::F64(array) => request.submit_dense(as_row_major(array)?),
            FloatArray::F32(array) => request.submit_dense(as_row_major(array)?),
        }?)
    }
}
