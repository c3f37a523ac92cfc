//! The nearest reference row of each query row. The reference is never compared with itself.

mod dense;
pub mod source;
mod sparse;

use crate::data::attributes::RowAttributes;
use crate::runtime::buffer;
use crate::{Params, Result};

/// For each query row, its nearest reference row.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct NearestRows {
    /// The index of the nearest reference row within `eps`, and on a tie the lowest. It is -1 if
    /// there is none at a finite distance, or if the query row is missing or has no group.
    pub indices: Vec<i64>,
    /// The distance to that row, and infinity where the index is -1.
    pub distances: Vec<f64>,
}

impl NearestRows {
    fn create_unmatched(query_count: usize) -> Self {
        Self {
            indices: buffer::from_fn(query_count, |_| -1),
            distances: buffer::from_fn(query_count, |_| f64::INFINITY),
        }
    }
}

fn check_arguments(references: RowAttributes, queries: RowAttributes, eps: f64) -> Result<()> {
    Params::new(eps, 1)?;
    queries.check_time_window(references.get_time_window())
}
