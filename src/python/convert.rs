//! Conversion of Python's arrays, option names and signals to the engine's types.

use std::ops::ControlFlow;

use half::f16;
use numpy::{
    Element, PyArray1, PyArrayDyn, PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::{Algorithm, Border, Coordinate, Metric, Points, Runner, SelectionMethod, SparsePoints};

pub type OutputArray<'py, T> = Bound<'py, PyArray1<T>>;
pub type InputArray<'py, T> = PyReadonlyArray1<'py, T>;

pub const ALGORITHMS: [&str; 5] = ["auto", "grid", "tree", "brute", "queue"];
pub const BORDERS: [&str; 3] = ["first", "nearest", "noise"];
pub const SELECTION_METHODS: [&str; 2] = ["eom", "leaf"];
pub const METRICS: [&str; 7] =
    ["euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine", "geo"];

pub fn parse_metric(name: &str, p: Option<f64>) -> PyResult<Metric> {
    use Metric::{Chebyshev, Cosine, Euclidean, Geo, Haversine, Manhattan, Minkowski};
    // Its rows are not coordinates, so the facade must not find it in `METRICS`.
    if name == "bit_hamming" {
        return Ok(Metric::BitHamming);
    }
    let minkowski = Minkowski(p.unwrap_or(2.0));
    parse_option(
        name,
        METRICS,
        [Euclidean, Manhattan, Chebyshev, minkowski, Cosine, Haversine, Geo],
    )
}

pub fn parse_algorithm(name: &str) -> PyResult<Algorithm> {
    use Algorithm::{Auto, Brute, Grid, Queue, Tree};
    parse_option(name, ALGORITHMS, [Auto, Grid, Tree, Brute, Queue])
}

pub fn parse_border(name: &str) -> PyResult<Border> {
    parse_option(name, BORDERS, [Border::First, Border::Nearest, Border::Noise])
}

pub fn parse_selection_method(name: &str) -> PyResult<SelectionMethod> {
    parse_option(name, SELECTION_METHODS, [SelectionMethod::ExcessOfMass, SelectionMethod::Leaf])
}

fn parse_option<T: Copy, const N: usize>(
    name: &str,
    names: [&str; N],
    values: [T; N],
) -> PyResult<T> {
    let value = names.iter().position(|&known| known == name).map(|index| values[index]);
    value.ok_or_else(|| PyValueError::new_err(format!("{name:?} is not one of {names:?}")))
}

/// Defines `PointArray`, an array of any of the given element types.
macro_rules! define_point_array {
    ($($variant:ident($element:ty)),*) => {
        pub enum PointArray<'py> {
            $($variant(PyReadonlyArrayDyn<'py, $element>)),*
        }

        impl<'py> FromPyObject<'_, 'py> for PointArray<'py> {
            type Error = PyErr;

            fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
                $(if object.is_instance_of::<PyArrayDyn<$element>>() {
                    return Ok(Self::$variant(object.extract()?));
                })*
                Err(PyTypeError::new_err("points must be an array of floats or 8-bit integers"))
            }
        }

        impl PointArray<'_> {
            pub fn as_points(&self) -> PyResult<Points<'_>> {
                match self {
                    $(Self::$variant(array) => convert_to_points(array)),*
                }
            }
        }
    };
}
define_point_array!(F64(f64), F32(f32), F16(f16), U8(u8), I8(i8));

fn convert_to_points<'a, T: Element + Coordinate>(
    array: &'a PyReadonlyArrayDyn<T>,
) -> PyResult<Points<'a>> {
    let &[_, column_count] = array.shape() else {
        return Err(PyValueError::new_err("points must have two dimensions"));
    };
    Ok(Points::new(as_row_major(array)?, column_count)?)
}

pub fn as_row_major<'a, T: Element>(array: &'a PyReadonlyArrayDyn<T>) -> PyResult<&'a [T]> {
    let values = array.as_slice().ok().filter(|_| array.is_c_contiguous());
    values.ok_or_else(|| PyValueError::new_err("the array must be C-contiguous and aligned"))
}

#[derive(FromPyObject)]
pub struct SparseRows<'py>(
    InputArray<'py, usize>,
    InputArray<'py, usize>,
    InputArray<'py, f64>,
    usize,
);

impl SparseRows<'_> {
    pub fn as_points(&self) -> PyResult<SparsePoints<'_>> {
        Ok(SparsePoints::new(self.0.as_slice()?, self.1.as_slice()?, self.2.as_slice()?, self.3)?)
    }
}

pub fn as_slice<'a, T: Element>(array: Option<&'a InputArray<T>>) -> PyResult<Option<&'a [T]>> {
    Ok(array.map(InputArray::as_slice).transpose()?)
}

pub fn create_runner<'a>(n_jobs: Option<isize>) -> Runner<'a> {
    Runner::default().jobs(n_jobs.unwrap_or(0))
}

/// The thread count and the progress callback of one call.
#[derive(Clone, Copy)]
pub struct CallContext<'a> {
    pub py: Python<'a>,
    pub n_jobs: Option<isize>,
    pub progress: Option<&'a Py<PyAny>>,
}

impl CallContext<'_> {
    /// Run `job` detached from the interpreter, while this thread polls for signals and progress.
    pub fn run_detached<T: Send>(
        self,
        job: impl FnOnce(Runner) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let Self { py, n_jobs, progress } = self;
        let mut interruption = None;
        let result = py.detach(|| {
            let mut progress_callback = |fraction| {
                interruption = Python::attach(|py| poll_interpreter(py, progress, fraction)).err();
                if interruption.is_some() {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            };
            job(create_runner(n_jobs).watch(&mut progress_callback))
        });
        interruption.map_or_else(|| self.finish(result), Err)
    }

    pub fn finish<T>(self, result: crate::Result<T>) -> PyResult<T> {
        let value = result?;
        poll_interpreter(self.py, self.progress, 1.0).map(|()| value)
    }
}

/// Run signal handlers, and report the completed `fraction`.
pub fn poll_interpreter(
    py: Python<'_>,
    progress: Option<&Py<PyAny>>,
    fraction: f64,
) -> PyResult<()> {
    py.check_signals()?;
    progress.map_or(Ok(()), |callback| callback.call1(py, (fraction,)).map(drop))
}
