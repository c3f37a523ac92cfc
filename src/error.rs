//! Errors, with the invalid argument and row as fields.

use std::fmt;
use std::sync::Arc;

/// The result of a call into the engine.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. [`Self::get_argument`] and [`Self::get_row`] locate the cause.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`describe` documents each variant")]
pub enum Error {
    Parameter { name: &'static str, expected: &'static str, value: f64 },
    Shape { values: usize, columns: usize },
    TooManyRows(usize),
    Length { name: &'static str, found: usize, rows: usize },
    Columns { found: usize, expected: usize },
    NotLatLon { found: usize },
    NotBytes,
    NotFinite { row: usize },
    Latitude { row: usize, value: f64 },
    Radians { row: usize, value: f64 },
    Magnitude { row: usize, value: f64, limit: f64 },
    SparseFormat { row: usize },
    SparseMetric,
    DistanceBlock { row: usize, columns: usize },
    Weight { row: usize, value: f64 },
    NegativeWeight { row: usize, value: f64 },
    Time { row: usize },
    TimeWindow,
    PeriodicMetric,
    Label { row: usize, value: i64 },
    Queries(Box<Error>),
    OutOfMemory { bytes: usize },
    Threads(String),
    Cancelled,
    Source(#[source] SourceError),
}

impl Error {
    /// Wrap an error of a neighbor source's own, for the caller to downcast.
    pub fn from_source(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Source(SourceError(Arc::new(error)))
    }

    /// The name of the invalid argument, or `None` if no argument is the cause.
    #[must_use]
    pub fn get_argument(&self) -> Option<&'static str> {
        match self {
            Self::Parameter { name, .. } | Self::Length { name, .. } => Some(name),
            Self::Shape { .. }
            | Self::TooManyRows(_)
            | Self::Columns { .. }
            | Self::NotLatLon { .. }
            | Self::NotBytes
            | Self::NotFinite { .. }
            | Self::Latitude { .. }
            | Self::Radians { .. }
            | Self::Magnitude { .. }
            | Self::SparseFormat { .. } => Some("points"),
            Self::SparseMetric | Self::DistanceBlock { .. } => Some("metric"),
            Self::Weight { .. } | Self::NegativeWeight { .. } => Some("weights"),
            Self::Time { .. } | Self::TimeWindow => Some("times"),
            Self::PeriodicMetric => Some("periods"),
            Self::Label { .. } => Some("labels"),
            Self::Queries(_) => Some("queries"),
            Self::OutOfMemory { .. } | Self::Threads(_) | Self::Cancelled | Self::Source(_) => None,
        }
    }

    /// The index of the first invalid row, or `None` if no single row is the cause.
    #[must_use]
    pub fn get_row(&self) -> Option<usize> {
        self.clone().get_row_mut().copied()
    }

    fn get_row_mut(&mut self) -> Option<&mut usize> {
        match self {
            Self::NotFinite { row }
            | Self::Latitude { row, .. }
            | Self::Radians { row, .. }
            | Self::Magnitude { row, .. }
            | Self::SparseFormat { row }
            | Self::Time { row }
            | Self::DistanceBlock { row, .. }
            | Self::Weight { row, .. }
            | Self::NegativeWeight { row, .. }
            | Self::Label { row, .. } => Some(row),
            Self::Queries(cause) => cause.get_row_mut(),
            _ => None,
        }
    }

    /// The text between the argument and "in row N", and the text after them.
    pub(crate) fn describe(&self) -> (String, String) {
        let problem = match self {
            Self::Queries(cause) => return cause.describe(),
            Self::Parameter { expected, value, .. } => format!("must be {expected}, not {value}"),
            Self::Shape { values, columns } => {
                format!("has {values} values, which do not make rows of {columns} columns")
            }
            Self::TooManyRows(rows) => {
                format!("has {rows} rows, and the limit is {}", crate::MAX_ROWS)
            }
            Self::Length { found, rows, .. } => {
                format!("has {found} values, but there are {rows} rows")
            }
            Self::Columns { found, expected } => {
                format!("has {found} columns, but must have {expected}")
            }
            Self::NotLatLon { found } => {
                format!("has {found} columns, but this metric takes two: latitude and longitude")
            }
            Self::NotBytes => "must have rows of at most 33554432 bytes under this metric".into(),
            Self::NotFinite { .. } | Self::Time { .. } => "has NaN or infinity".into(),
            Self::TimeWindow => {
                "must have the type and the window of the fitted rows' times".into()
            }
            Self::PeriodicMetric => {
                "needs the Euclidean, Manhattan, Chebyshev or Minkowski metric".into()
            }
            Self::Latitude { value, .. } | Self::Radians { value, .. } => {
                format!("has the latitude {value}")
            }
            Self::Magnitude { value, .. } => format!("has the largest magnitude {value:e}"),
            Self::SparseFormat { .. } => "has invalid offsets or column indices".into(),
            Self::SparseMetric => "must be Euclidean, Manhattan or cosine for sparse rows".into(),
            Self::DistanceBlock { .. } => "returned an invalid distance block".into(),
            Self::Weight { value, .. } => format!("is {value:e}"),
            Self::NegativeWeight { value, .. } => format!("is {value}"),
            Self::Label { value, .. } => format!("has {value}"),
            Self::OutOfMemory { bytes } => format!("could not allocate {bytes} bytes"),
            Self::Threads(cause) => format!("could not start threads: {cause}"),
            Self::Cancelled => "the call was cancelled".into(),
            Self::Source(_) => "the neighbor source failed".into(),
        };
        let requirement = match self {
            Self::Latitude { .. } => ", outside -90 to 90".into(),
            Self::Radians { .. } => ", outside -pi/2 to pi/2".into(),
            Self::Magnitude { limit, .. } => {
                format!(", outside {:.0e} to {limit:e}", limit.recip())
            }
            Self::SparseFormat { .. } => ": indices must be in range and ascend strictly".into(),
            Self::DistanceBlock { columns, .. } => {
                format!(": expected {columns} columns, or CSR indices below {columns}")
            }
            Self::Weight { .. } => ": it must be finite, with a magnitude of at most 1e290".into(),
            Self::NegativeWeight { .. } => {
                ": k-distances are undefined for negative weights".into()
            }
            Self::Label { .. } => ", which is not a cluster label".into(),
            _ => String::new(),
        };
        (problem, requirement)
    }

    /// The same error for a selection of rows, whose indices `get_input_row` maps to the caller's.
    pub(crate) fn map_row(mut self, get_input_row: impl FnOnce(usize) -> usize) -> Self {
        if let Some(row) = self.get_row_mut() {
            *row = get_input_row(*row);
        }
        self
    }

    /// The same error for the query rows of a call that also takes reference rows.
    pub(crate) fn attribute_to_queries(self) -> Self {
        Self::Queries(Box::new(self))
    }

    pub(crate) fn check_length(name: &'static str, found: usize, rows: usize) -> Result<()> {
        if found == rows { Ok(()) } else { Err(Self::Length { name, found, rows }) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let argument = self.get_argument().map_or_default(|name| format!("{name} "));
        let row = self.get_row().map_or_default(|row| format!(" in row {row}"));
        let (problem, requirement) = self.describe();
        write!(formatter, "{argument}{problem}{row}{requirement}")
    }
}

/// An error of a neighbor source's own. It equals only its clones.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct SourceError(Arc<dyn std::error::Error + Send + Sync>);

impl SourceError {
    /// The original error, if it has the type `T`.
    #[must_use]
    pub fn downcast_ref<T: std::error::Error + 'static>(&self) -> Option<&T> {
        self.0.downcast_ref()
    }
}

impl PartialEq for SourceError {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
