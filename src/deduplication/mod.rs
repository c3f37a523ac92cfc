//! Greedy removal of near-duplicates: rows are visited in order, and a row is kept unless a row
//! already kept is within `eps`.

mod dense;
mod pairs;
pub mod source;

use crate::runtime::buffer;
use crate::{Error, Result};

/// For each row, the row that it duplicates.
#[derive(Clone, Debug, PartialEq)]
pub struct NearDuplicates {
    /// The nearest row that was kept before this one was visited, if one is within `eps`; on a tie,
    /// the one visited first. A kept row has its own index.
    pub duplicate_of: Vec<i64>,
    /// The distance to that row, and 0 for a kept row.
    pub distances: Vec<f64>,
}

/// `visit_order` if it is a permutation of the rows, and by default the input order.
pub(crate) fn resolve_visit_order(
    visit_order: Option<&[u32]>,
    row_count: usize,
) -> Result<Vec<u32>> {
    let Some(order) = visit_order else { return Ok(buffer::from_fn(row_count, |row| row as u32)) };
    Error::check_length("visit_order", order.len(), row_count)?;
    let mut is_seen = buffer::zeroed::<bool>(row_count);
    for &row in order {
        if is_seen.get_mut(row as usize).is_none_or(|is_seen| std::mem::replace(is_seen, true)) {
            let expected = "a permutation of the rows";
            return Err(Error::Parameter { name: "visit_order", expected, value: row.into() });
        }
    }
    Ok(buffer::copy(order))
}
