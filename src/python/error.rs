//! The engine's errors as Python exceptions.

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::Error;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        convert_error(error, "X")
    }
}

/// `points_name` is the Python argument that holds the points.
pub fn convert_error(error: Error, points_name: &str) -> PyErr {
    Python::attach(|py| match (&error, error.get_argument()) {
        (Error::Source(source), _) if let Some(exception) = source.downcast_ref::<PyErr>() => {
            exception.clone_ref(py)
        }
        (Error::Queries(cause), _) => convert_error((**cause).clone(), "Y"),
        (Error::OutOfMemory { .. }, _) => PyMemoryError::new_err(error.to_string()),
        (Error::Cancelled, _) => PyKeyboardInterrupt::new_err(error.to_string()),
        (_, None) => PyRuntimeError::new_err(error.to_string()),
        (_, Some(argument)) => {
            let argument = match argument {
                "points" => points_name,
                "weights" => "sample_weight",
                "times" => "time",
                "periods" => "boxsize",
                other => other,
            };
            create_argument_error(py, &error, argument).unwrap_or_else(|failure| failure)
        }
    })
}

fn create_argument_error(py: Python<'_>, error: &Error, argument: &str) -> PyResult<PyErr> {
    let module = py.import("gridscan._errors")?;
    let to_part = |text: &str| pyo3::types::PyString::new(py, text).into_any();
    let (problem, requirement) = error.describe();
    let mut parts =
        vec![module.call_method1("Argument", (argument,))?, to_part(&format!(" {problem}"))];
    if let Some(row) = error.get_row() {
        parts.extend([to_part(" in row "), module.call_method1("Row", (row,))?]);
    }
    parts.push(to_part(&requirement));
    match error {
        Error::NotFinite { .. } => {
            parts.extend([to_part(": drop such rows, or pass "), module.getattr("SKIP_MISSING")?]);
        }
        Error::Radians { .. } => parts.extend([
            to_part(": haversine takes radians and these look like degrees, see "),
            module.call_method1("Argument", ("cluster_geo",))?,
        ]),
        Error::Latitude { .. } => parts.push(to_part(": latitude and longitude may be swapped")),
        Error::Magnitude { .. } => parts.push(to_part(": rescale it")),
        _ => {}
    }
    Ok(PyErr::from_value(module.call_method1("ArgumentValueError", PyTuple::new(py, parts)?)?))
}
